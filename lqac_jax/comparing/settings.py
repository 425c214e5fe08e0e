"""What a comparison trains and measures. The command line reads this, so it imports no JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lqac_jax import config, models

# The paper's model with one thing changed.
ABLATIONS: dict[str, dict[str, Any]] = {
    "lqac_no_sub": {"subsumption_loss": False},
    "lqac_no_ins": {"instantiation_loss": False},
}
T_NORMS: dict[str, dict[str, Any]] = {
    f"lqac_{name}": {"t_norm": name} for name in ("godel", "lukasiewicz")
}
VARIANTS = ABLATIONS | T_NORMS
NAMES = (*models.MODELS, *VARIANTS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(config.Settings):
    """What is the same for every model on a data set."""

    seconds: float | None = config.setting(
        None,
        "Each model's time for training steps. Without it, each trains until it stops improving.",
        least=0.001,
    )
    validations: int = config.setting(
        4, "With --seconds: how many, to keep the best weights. 0 keeps the last.", least=0
    )
    max_steps: int = config.setting(10_000_000, "No model takes more steps than this.", least=1)
    patience: int = config.setting(
        3, "Without --seconds: stop after this many validations without a gain.", least=1
    )
    validation_queries: int = config.setting(128, "Queries of each shape in a validation.", least=1)
    split: str = config.setting(
        "test", "The queries to measure on. Choose settings on valid.", choices=("valid", "test")
    )
    max_queries: int | None = config.setting(
        None, "Measure only this many queries of each shape.", least=1
    )
    max_concept_queries: int | None = config.setting(
        None, "Another such limit for concept answers, which can cost far more.", least=1
    )

    def limit(self, task: str) -> int | None:
        """How many queries of each shape are measured, at most."""
        return (self.max_concept_queries if task == "concept" else None) or self.max_queries


def lineup(changes: Mapping[str, Mapping[str, Any]] = {}) -> dict[str, models.Model]:
    """Every one of `NAMES`, given changes to the defaults. The variants start from `lqac`.

    >>> chosen = lineup({"lqac": {"dim": 8}})["lqac_godel"]
    >>> chosen.dim, chosen.t_norm
    (8, 'godel')
    """
    chosen = {name: model(**changes.get(name, {})) for name, model in models.MODELS.items()}
    for name, own in VARIANTS.items():
        chosen[name] = dataclasses.replace(chosen["lqac"], **{**own, **changes.get(name, {})})
    return chosen
