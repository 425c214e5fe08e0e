"""Builds a model by applying every axiom to every element until nothing changes."""

import collections
import dataclasses
import itertools

import oracles

from lqac_jax import axioms
from lqac_jax import expressions as ex

NOTHING = axioms.NOTHING.name


class Model:
    """With a `depth`, each element gets its own successors, that far down, and all that holds in
    the model is entailed. Without, they are shared, which is exact for OWL 2 EL."""

    def __init__(self, ontology, entities, depth=None):
        self.depths, self.limit = dict.fromkeys(entities, 0), depth
        self.types, self.edges = collections.defaultdict(set), collections.defaultdict(set)
        size = None
        while size != (size := self._size()):
            for axiom in ontology:
                self._apply(axiom)

    @property
    def is_consistent(self):
        return not self.types[NOTHING]

    def answers(self, node):
        match node:
            case axioms.THING:
                return set(self.depths)
            case ex.Concept(name):
                return set(self.types[name])
            case ex.OneOf(names):
                return set(names)
            case ex.And(operands):
                return set.intersection(*map(self.answers, operands))
            case ex.Or(operands):
                return set.union(*map(self.answers, operands))
        inside = self.answers(node.filler)
        edges = (edge[::-1] if node.inverse else edge for edge in self.edges[node.relation])
        return {x for x, y in edges if y in inside}

    def _size(self):
        return len(self.depths) + sum(map(len, [*self.types.values(), *self.edges.values()]))

    def _apply(self, axiom):
        match axiom:
            case axioms.SubClassOf(sub, sup):
                for element in self.answers(sub):
                    self._put(element, sup)
            case axioms.Equivalent(operands):
                for pair in itertools.permutations(operands, 2):
                    self._apply(axioms.SubClassOf(*pair))
            case axioms.Disjoint(operands):
                for pair in itertools.combinations(operands, 2):
                    self.types[NOTHING] |= self.answers(ex.And(pair))
            case axioms.Domain(relation, concept) | axioms.Range(relation, concept):
                for edge in list(self.edges[relation]):
                    self._put(edge[isinstance(axiom, axioms.Range)], concept)
            case axioms.SubPropertyOf(chain, sup):
                paths = set(self.edges[chain[0]])
                for relation in chain[1:]:
                    paths = {(x, z) for x, y in paths for w, z in self.edges[relation] if w == y}
                self.edges[sup] |= paths
            case axioms.Inverse(first, second):
                self.edges[first] |= {edge[::-1] for edge in self.edges[second]}
                self.edges[second] |= {edge[::-1] for edge in self.edges[first]}
            case axioms.Reflexive(relation):
                self.edges[relation] |= {(element, element) for element in self.depths}

    def _put(self, element, node):
        match node:
            case ex.Concept(name):
                self.types[name].add(element)
            case ex.And(operands):
                for operand in operands:
                    self._put(element, operand)
            case ex.Not(operand):
                self.types[NOTHING] |= self.answers(operand) & {element}
            case ex.Some(relation, filler, inverse):
                if isinstance(filler, ex.OneOf):
                    (successor,) = filler.names
                elif self.depths[element] == self.limit:
                    return
                else:
                    successor = (element if self.limit else None, str(node))
                    self.depths.setdefault(successor, self.depths[element] + 1)
                    self._put(successor, filler)
                self.edges[relation].add((successor, element) if inverse else (element, successor))


def as_axioms(kb):
    """All that a knowledge base says."""
    entities, relations, concepts = (names.ids for names in kb.names)
    one = [ex.entities(name) for name in entities]
    rows = [(one[h], ex.Some(relations[r], one[t])) for h, r, t in kb.facts.tolist()]
    rows += [(one[e], ex.Concept(concepts[c])) for e, c in kb.types.tolist()]
    rows += [tuple(ex.Concept(concepts[c]) for c in row) for row in kb.hierarchy.rows.tolist()]
    return [*itertools.starmap(axioms.SubClassOf, rows), *kb.ontology]


SIZES = (4, 3, 5)


def expression(rng, depth=2, *, is_left=False, inverses=False, existentials=True):
    def part():
        return expression(
            rng, depth - 1, is_left=is_left, inverses=inverses, existentials=existentials
        )

    kind, relation = rng.random() if depth else 0, f"r{rng.randrange(SIZES[1])}"
    inverse = inverses and rng.random() < 0.3
    if kind < 0.4:
        return axioms.THING if rng.random() < 0.08 else ex.Concept(f"c{rng.randrange(SIZES[2])}")
    if kind < 0.6:
        return (ex.Or if is_left and rng.random() < 0.2 else ex.And)((part(), part()))
    if kind < 0.68 or not existentials:
        return ex.Some(relation, ex.entities(f"e{rng.randrange(SIZES[0])}"), inverse)
    return ex.Some(relation, part(), inverse)


def knowledge_base(rng, *, inverses=False, existentials=True):
    """A small random one. Without `inverses` it keeps OWL 2 EL's rule on ranges and chains."""

    def left():
        return expression(rng, is_left=True, inverses=inverses)

    def right():
        return expression(rng, inverses=inverses, existentials=existentials)

    def role():
        return f"r{rng.randrange(SIZES[1])}"

    def rows(most, *sizes):
        return {tuple(map(rng.randrange, sizes)) for _ in range(rng.randint(0, most))}

    has_ranges, has_chains = (True, True) if inverses else rng.choice([(1, 0), (0, 1)])
    kinds = [
        (10, lambda: axioms.SubClassOf(left(), right())),
        (2, lambda: axioms.Equivalent((right(), right()))),
        (0.5, lambda: axioms.Disjoint((left(), left()))),
        (0.3, lambda: axioms.SubClassOf(left(), rng.choice([~left(), axioms.NOTHING]))),
        (1, lambda: axioms.SubClassOf(ex.entities("e0"), right())),
        (2, lambda: axioms.SubPropertyOf((role(),), role())),
        (1.5, lambda: axioms.SubPropertyOf((own := role(), own), own)),
        (
            3 * has_chains,
            lambda: axioms.SubPropertyOf(
                tuple(role() for _ in range(rng.choice([2, 2, 3]))), role()
            ),
        ),
        (1, lambda: axioms.Domain(role(), right())),
        (3 * has_ranges, lambda: axioms.Range(role(), right())),
        (0.4, lambda: axioms.Reflexive(role())),
        (3 * inverses, lambda: axioms.Inverse(role(), role())),
    ]
    weights, makers = zip(*kinds, strict=True)
    ontology = tuple(make() for make in rng.choices(makers, weights, k=rng.randint(1, 8)))
    entities, relations, concepts = SIZES
    facts, types = rows(5, entities, relations, entities), rows(4, entities, concepts)
    kb = oracles.make_kb(facts, types, rows(3, concepts, concepts), SIZES)
    return dataclasses.replace(kb, ontology=ontology)
