"""What a knowledge base's axioms add to it, as the tables of `knowledge.ENTAILED`."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from lqac_jax import knowledge
from lqac_jax.reasoning import paths, saturation
lazy from lqac_jax.reasoning import reasoner


def _rows(matrix: sparse.csr_array) -> np.ndarray:
    return np.column_stack(matrix.sorted_indices().nonzero())


def _facts(own: reasoner.Reasoner) -> np.ndarray:
    parts = [np.empty((0, 3), np.int32)]
    for relation, steps in sorted(own.individuals.paths.steps.items()):
        if relation < own.kb.num_relations:
            heads, tails = paths.unpack(np.sort(np.concatenate([step.keys for step in steps])))
            parts.append(np.c_[heads, np.full_like(heads, relation), tails].astype(np.int32))
    return np.concatenate(parts)


def _types(own: reasoner.Reasoner) -> np.ndarray:
    kb = own.kb
    listed = kb.stated_members.T.tocsr() @ kb.hierarchy.stated.ancestors
    return _rows(own.individuals.holders(range(kb.num_concepts)) > listed)


def _subclass(own: reasoner.Reasoner) -> np.ndarray:
    return _rows(own.subsumers(range(own.kb.num_concepts)) > own.kb.hierarchy.stated.ancestors)


def _subproperty(own: reasoner.Reasoner) -> np.ndarray:
    directed = range(2 * own.kb.num_relations)
    above = [own.rules.roles.above(role).keys() - {role} for role in directed]
    return _rows(saturation.matrix(above, directed))


def _targets(own: reasoner.Reasoner) -> np.ndarray:
    entered = map(own.rules.entered, range(2 * own.kb.num_relations))
    return _rows(saturation.matrix(list(map(own.close, entered)), range(own.kb.num_concepts)))


def _disjoint(own: reasoner.Reasoner) -> np.ndarray:
    """The topmost satisfiable concepts under each two nodes that a rule joins into Nothing."""
    rules, size = own.rules, own.kb.num_concepts
    pairs = [
        (one, other)
        for one, partners in rules.pairs.items()
        for other, results in partners.items()
        if one < other
        and any(rules.bottom in own.close(nodes) for nodes in (results, [one, other]))
    ]
    if not pairs:
        return np.empty((0, 2), np.int32)
    nodes, places = np.unique(pairs, return_inverse=True)
    is_empty = own.subsumers([rules.bottom]).toarray()
    below = sparse.csr_array(own.subsumers(nodes.tolist()).multiply(~is_empty))
    ancestors = own.kb.hierarchy.stated.ancestors + own.subsumers(range(size))
    topmost = below > (ancestors > ancestors.T) @ below
    clashing = knowledge.incidence(places[:, 0], places[:, 1], (len(nodes), len(nodes)))
    return _rows(topmost @ (clashing + clashing.T) @ topmost.T)


TABLES: dict[str, Callable[[reasoner.Reasoner], np.ndarray]] = {
    "facts": _facts,
    "types": _types,
    "subclass": _subclass,
    "subproperty": _subproperty,
    "targets": _targets,
    "disjoint": _disjoint,
    "unnamed_edges": lambda own: own.unnamed.edges,
    "unnamed_types": lambda own: own.unnamed.types,
}
