import numpy as np
import pytest

from lqac_jax import knowledge, ragged
from lqac_jobs.benchmarks import graphs


def test_a_generated_graph_has_hubs_typed_relations_and_a_deep_hierarchy():
    graph = graphs.generate(10_000)
    assert len(np.unique(graph.facts, axis=0)) == len(graph.facts) == 100_000
    degrees = np.bincount(graph.facts[:, ::2].ravel())
    assert degrees.max() > 50 * np.median(degrees)
    ancestors = knowledge.Hierarchy(graph.subclass, 100).ancestors
    assert np.diff(ancestors.indptr).max() >= 6
    roots = ancestors.indices[ancestors.indptr[graph.types[:, 1]]]
    heads, relations, tails = graph.facts.T
    signatures = set(zip(relations, roots[heads], roots[tails], strict=True))
    assert len(signatures) == len(set(relations)) > 150
    assert (graphs.generate(10_000).facts == graph.facts).all()


@pytest.mark.parametrize("size", [50, 2**31 - 1])
def test_edges_are_indexed_alike_at_any_size(size):
    rows = np.random.default_rng(0).integers([size - 9, 0, size - 9], [size, 6, size], (300, 3))
    edges = knowledge.Edges.directed(*rows.T, size, 6)
    groups, ends = edges.follow(np.arange(len(edges.keys)))
    found = np.column_stack([edges.sources[groups], edges.relations[groups], ends])
    assert found.tolist() == np.unique(rows, axis=0).tolist()


def test_values_are_located_among_many_keys():
    wanted = np.random.default_rng(0).integers(-5, 300_005, size=(40, 50))
    is_key = (wanted % 3 == 0) & (wanted >= 0) & (wanted < 300_000)
    found = ragged.locate(np.arange(0, 300_000, 3), wanted)
    assert (found == np.where(is_key, wanted // 3, -1)).all()
