"""PAC learning of concept inclusions from an oracle (docs/learning.md)."""

from lqac_jax import lazy

__getattr__, __all__ = lazy.exports(
    __name__,
    {
        "base_set": ["class_names", "restrictions"],
        "oracles": ["from_data", "from_model", "from_ontology"],
        "parts": ["assertions", "terminology"],
        "questions": ["Conflict", "Expert", "Question", "Stop", "Withdraw"],
        "results": ["Learned"],
        "scores": ["compare"],
        "session": ["learn"],
        "settings": ["Evidence", "Learning"],
    },
)
