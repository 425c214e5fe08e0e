"""The models by name, each as its settings. Their code, and JAX, is imported on first use."""

import dataclasses
import pkgutil
from typing import ClassVar

lazy import jax

from lqac_jax import config, errors
lazy from lqac_jax import datasets, knowledge
lazy from lqac_jax.models import controls, interface
lazy from lqac_jax.models.lqac import objective as lqac_objective
lazy from lqac_jax.models.lqac import operators
lazy from lqac_jax.models.lqac import scorer as lqac_scorer
lazy from lqac_jax.models.propagation import objective as propagation_objective
lazy from lqac_jax.models.propagation import scorer as propagation_scorer


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model(config.Settings):
    """A model's settings, and the way to its code. By default there is nothing to learn."""

    name: ClassVar[str]
    # Whether an instance score is the probability of being an answer, the known ones' too.
    is_calibrated: ClassVar[bool] = False
    # Whether its scorer stays on the devices, so that a caller can trace it.
    is_traceable: ClassVar[bool] = False

    def init(self, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
        """The parameters that a scorer takes, before training."""
        return {}

    def objective(self, data: datasets.Dataset) -> interface.Objective | None:
        """How to train on the training split of `data`."""
        return None

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        """Scores queries, knowing nothing but `params` and `kb`."""
        raise NotImplementedError

    def caveat(self, params: interface.Params) -> str | None:
        """What a user should know about the scores that these parameters give."""
        return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Propagation(Model):
    """Moves fuzzy sets along known and predicted edges."""

    name = "propagation"
    is_calibrated = True

    dim: int = config.setting(256, "Numbers in an embedding.", least=2, most=8_192)
    batch_size: int = config.setting(512, "Samples in a step.", least=16, most=2**20)
    learning_rate: float = config.setting(0.3, "The optimiser's first step size.", least=0)
    epochs: float | None = config.setting(
        None, "Passes over the facts. By default 40, and fewer for large data.", least=0.01
    )
    negatives: int = config.setting(512, "Negative samples for each positive.", least=2, most=2**16)
    regularization: float = config.setting(0.05, "The weight of the N3 penalty.", least=0)
    members: int = config.setting(
        4,
        "How many members of a set have their missing edges predicted in a hop.",
        least=1,
        most=256,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % 2:
            raise errors.InputError(f"dim must be even, not {self.dim}.")

    def init(self, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
        return propagation_scorer.init(self, kb)

    def objective(self, data: datasets.Dataset) -> interface.Objective:
        return propagation_objective.build(self, data)

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        return propagation_scorer.Scorer(self, params, kb, mesh)

    def caveat(self, params: interface.Params) -> str | None:
        if params["calibration"].any():
            return None
        return "Validation had too few right predictions to calibrate on: scores are a first guess."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lqac(Model):
    """The model of Tang et al., "Neural Multi-hop Logical Query Answering with Concept-level
    Answers"."""

    name = "lqac"
    is_traceable = True

    dim: int = config.setting(256, "Numbers in an embedding.", least=1, most=8_192)
    batch_size: int = config.setting(1_024, "Samples in a step.", least=16, most=2**20)
    learning_rate: float = config.setting(0.003, "The optimiser's step size.", least=0)
    negatives: int = config.setting(4, "Negative samples for each positive.", least=1, most=2**16)
    margin: float = config.setting(
        12.0, "The paper's margin. It cancels, so changes only rounding."
    )
    norm: float = config.setting(1.0, "The norm that scales fuzzy sets.", least=1, most=100)
    t_norm: str = config.setting(
        "product", "The fuzzy `and`.", choices=("product", "godel", "lukasiewicz")
    )
    chain_scores: str = config.setting(
        "dot", "How chains and their unions score concepts.", choices=("dot", "divergence")
    )
    instance_sets: str = config.setting(
        "distance",
        "What an atomic query's fuzzy set is made from, where one is needed to rank entities.",
        choices=("distance", "dot"),
    )
    subsumption_loss: bool = config.setting(True, "Learn from the subclass rows.")
    instantiation_loss: bool = config.setting(True, "Learn from the type rows.")

    def init(self, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
        return operators.init(self, key, kb)

    def objective(self, data: datasets.Dataset) -> interface.Objective:
        return lqac_objective.build(self, data)

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        return lqac_scorer.Scorer(self, params, kb, mesh)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Popularity(Model):
    """A control: ranks by how often each answer ends the query's last relations."""

    name = "popularity"

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        return controls.PopularityScorer(kb, mesh)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Traversal(Model):
    """A control: the exact answers on the known facts, and nothing else."""

    name = "traversal"

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        return controls.TraversalScorer(kb, mesh)


# The models that have a file of their own.
_FILED = (
    "lqac_jax.models.baselines.gqe:Gqe",
    "lqac_jax.models.baselines.q2b:Q2b",
    "lqac_jax.models.baselines.betae:Betae",
    "lqac_jax.models.baselines.fuzzqe:Fuzzqe",
)
_ALL: list[type[Model]] = [
    Propagation,
    Lqac,
    *map(pkgutil.resolve_name, _FILED),
    Popularity,
    Traversal,
]
MODELS = {model.name: model for model in _ALL}
CONTROLS = (Popularity(), Traversal())
DEFAULT = Propagation()
