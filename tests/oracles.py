"""Slow, plain restatements that the tests compare the product with."""

import jax
import numpy as np
from hypothesis import strategies as st

from lqac_jax import expressions as ex
from lqac_jax import knowledge, vocabulary


def make_kb(facts, types=(), subclass=(), sizes=(6, 2, 4)):
    """Entities e0..., relations r0... and concepts c0..., from rows of numbers."""
    spaces = []
    for kind, size in zip(("entity", "relation", "concept"), sizes, strict=True):
        ids = [f"{kind[0]}{i}" for i in range(size)]
        spaces.append(vocabulary.Names(kind, ids, ids))
    facts, types, subclass = (
        np.array(sorted(rows), np.int32).reshape(-1, width)
        for rows, width in ((facts, 3), (types, 2), (subclass, 2))
    )
    hierarchy = knowledge.Hierarchy(subclass, sizes[2])
    return knowledge.KnowledgeBase(vocabulary.Vocabulary(*spaces), facts, types, hierarchy)


def closed_types(kb):
    types = set(map(tuple, kb.types.tolist()))
    parents = {}
    for sub, parent in kb.hierarchy.rows.tolist():
        parents.setdefault(sub, []).append(parent)
    while new := {(e, parent) for e, c in types for parent in parents.get(c, ())} - types:
        types |= new
    return types


class Sets:
    """Answers by the definitions, on Python sets."""

    def __init__(self, kb, types=None):
        self.names = kb.names
        self.everything = set(range(kb.num_entities))
        self.facts = kb.facts.tolist()
        self.types = closed_types(kb) if types is None else types

    def answers(self, node):
        match node:
            case ex.OneOf(names):
                return {self.names.entities.ids.index(name) for name in names}
            case ex.Concept(name):
                return {e for e, c in self.types if self.names.concepts.ids[c] == name}
            case ex.Not(operand):
                return self.everything - self.answers(operand)
            case ex.And(operands):
                return set.intersection(*map(self.answers, operands))
            case ex.Or(operands):
                return set.union(*map(self.answers, operands))
        number = self.names.relations.ids.index(node.relation)
        edges = [(t, h) if node.inverse else (h, t) for h, r, t in self.facts if r == number]
        inside = self.answers(node.filler)
        if isinstance(node, ex.Some):
            return {x for x, y in edges if y in inside}
        return self.everything - {x for x, y in edges if y not in inside}

    def concepts(self, entities):
        return {c for e, c in self.types if e in entities}


def named(batch, row, names):
    """The expression for one row of a batch."""
    anchors, relations = iter(batch.anchors[row]), iter(batch.relations[row])

    def fill(node):
        parts = tuple(map(fill, node.children))
        if isinstance(node, ex.OneOf):
            return ex.entities(names.entities.ids[next(anchors)])
        if isinstance(node, ex.Some):
            relation, backward = divmod(next(relations), 2)
            return parts[0].follow(names.relations.ids[relation], backward=bool(backward))
        return ~parts[0] if isinstance(node, ex.Not) else type(node)(parts)

    return fill(batch.shape)


def expressions(entities, relations, concepts):
    leaves = st.builds(ex.Concept, concepts) | st.builds(
        ex.OneOf, st.lists(entities, max_size=3).map(tuple)
    )

    def grow(parts):
        several = st.lists(parts, min_size=2, max_size=3).map(tuple)
        return st.one_of(
            st.builds(ex.Some, relations, parts, st.booleans()),
            st.builds(ex.Only, relations, parts, st.booleans()),
            st.builds(ex.And, several),
            st.builds(ex.Or, several),
            st.builds(ex.Not, parts),
        )

    return st.recursive(leaves, grow, max_leaves=6)


ENTITY, RELATION, CONCEPT = st.integers(0, 5), st.integers(0, 1), st.integers(0, 3)
FACTS = st.sets(st.tuples(ENTITY, RELATION, ENTITY), max_size=20)
TYPES = st.sets(st.tuples(ENTITY, CONCEPT), max_size=8)
SUBCLASS = st.sets(st.tuples(CONCEPT, CONCEPT), max_size=5)
QUERIES = expressions(
    ENTITY.map("e{}".format), RELATION.map("r{}".format), CONCEPT.map("c{}".format)
)


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x, np.float64)))


def jensen_shannon(first, second, p=1):
    """Equations 12 and 13, in float64."""
    first, second = (np.asarray(x, np.float64) for x in (first, second))
    first, second = (x / max(np.linalg.norm(x, p), 1e-12) for x in (first, second))
    mean = (first + second) / 2
    return sum((x[x > 0] * np.log(x[x > 0] / mean[x > 0])).sum() for x in (first, second)) / 2


T_NORMS = {
    "product": lambda x, y: x * y,
    "godel": np.minimum,
    "lukasiewicz": lambda x, y: np.maximum(0, x + y - 1),
}


def first_batch(objective, seed=0):
    """The whole batch of an objective's first step."""
    return jax.tree.map(lambda block: block[0], objective.draw(seed, 0, lambda count: slice(count)))
