"""Reads RDF, OWL and OBO files into facts, types, subclass rows and axioms."""

from lqac_jax import lazy

__getattr__, __all__ = lazy.exports(__name__, {"reading": ["read"]})
