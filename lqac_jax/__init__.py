"""Logical queries over an incomplete knowledge base, answered with entities and concepts."""

from lqac_jax import lazy

__getattr__, __all__ = lazy.exports(
    __name__,
    {
        "answering": ["Answer", "Selection", "ask", "ask_many"],
        "comparing.running": ["compare"],
        "comparing.settings": ["Comparison"],
        "comparing.tables": ["write_tables"],
        "config": ["Schedule"],
        "datasets": ["Dataset", "load_dataset"],
        "errors": ["InputError"],
        "evaluation": ["evaluate"],
        "expressions": [
            "And",
            "Concept",
            "Expression",
            "Not",
            "OneOf",
            "Only",
            "Or",
            "Some",
            "entities",
        ],
        "learning": ["Learning", "learn"],
        "models": ["Lqac", "Popularity", "Propagation", "Traversal"],
        "models.baselines.betae": ["Betae"],
        "models.baselines.fuzzqe": ["Fuzzqe"],
        "models.baselines.gqe": ["Gqe"],
        "models.baselines.q2b": ["Q2b"],
        "parser": ["parse"],
        "reporting.page": ["write_report"],
        "reporting.settings": ["Reporting"],
        "runs": ["Run", "load_run"],
        "training": ["train"],
    },
)
