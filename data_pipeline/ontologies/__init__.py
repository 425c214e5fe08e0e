"""Reads RDF, OWL and OBO files into facts, types, subclass rows and axioms."""

lazy from lqac_data.ontologies.reading import read

__all__ = ["read"]
