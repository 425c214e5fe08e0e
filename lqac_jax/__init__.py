"""Logical queries over an incomplete knowledge base, answered with entities and concepts."""

lazy from lqac_jax.answering import Answer, Selection, ask, ask_many
lazy from lqac_jax.comparing.running import compare
lazy from lqac_jax.comparing.settings import Comparison
lazy from lqac_jax.comparing.tables import write_tables
lazy from lqac_jax.config import Schedule
lazy from lqac_jax.datasets import Dataset, load_dataset
lazy from lqac_jax.errors import InputError
lazy from lqac_jax.evaluation import evaluate
lazy from lqac_jax.expressions import And, Concept, Expression, Not, OneOf, Only, Or, Some, entities
lazy from lqac_jax.learning import Learning, learn
lazy from lqac_jax.models import Lqac, Popularity, Propagation, Traversal
lazy from lqac_jax.models.baselines.betae import Betae
lazy from lqac_jax.models.baselines.fuzzqe import Fuzzqe
lazy from lqac_jax.models.baselines.gqe import Gqe
lazy from lqac_jax.models.baselines.q2b import Q2b
lazy from lqac_jax.parser import parse
lazy from lqac_jax.reporting.page import write_report
lazy from lqac_jax.reporting.settings import Reporting
lazy from lqac_jax.runs import Run, load_run
lazy from lqac_jax.training import train

__all__ = [
    "And",
    "Answer",
    "Betae",
    "Comparison",
    "Concept",
    "Dataset",
    "Expression",
    "Fuzzqe",
    "Gqe",
    "InputError",
    "Learning",
    "Lqac",
    "Not",
    "OneOf",
    "Only",
    "Or",
    "Popularity",
    "Propagation",
    "Q2b",
    "Reporting",
    "Run",
    "Schedule",
    "Selection",
    "Some",
    "Traversal",
    "ask",
    "ask_many",
    "compare",
    "entities",
    "evaluate",
    "learn",
    "load_dataset",
    "load_run",
    "parse",
    "train",
    "write_report",
    "write_tables",
]
