"""PAC learning of concept inclusions from an oracle (docs/learning.md)."""

lazy from lqac_jax.learning.base_set import class_names, restrictions
lazy from lqac_jax.learning.oracles import from_data, from_model, from_ontology
lazy from lqac_jax.learning.parts import assertions, terminology
lazy from lqac_jax.learning.questions import Conflict, Expert, Question, Stop, Withdraw
lazy from lqac_jax.learning.results import Learned
lazy from lqac_jax.learning.scores import compare
lazy from lqac_jax.learning.session import learn
lazy from lqac_jax.learning.settings import Evidence, Learning

__all__ = [
    "Conflict",
    "Evidence",
    "Expert",
    "Learned",
    "Learning",
    "Question",
    "Stop",
    "Withdraw",
    "assertions",
    "class_names",
    "compare",
    "from_data",
    "from_model",
    "from_ontology",
    "learn",
    "restrictions",
    "terminology",
]
