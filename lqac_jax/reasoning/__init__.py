"""An OWL 2 EL reasoner over a knowledge base (docs/reasoning.md)."""

lazy from lqac_jax.reasoning.export import write_entailments
lazy from lqac_jax.reasoning.reasoner import Inconsistent, Reasoner

__all__ = ["Inconsistent", "Reasoner", "write_entailments"]
