"""An OWL 2 EL reasoner over a knowledge base (docs/reasoning.md)."""

from lqac_jax import lazy

__getattr__, __all__ = lazy.exports(
    __name__, {"export": ["write_entailments"], "reasoner": ["Inconsistent", "Reasoner"]}
)
