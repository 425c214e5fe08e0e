"""The expressions that axioms are built from, and what a knowledge base says about them."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import axioms, errors, expressions, knowledge, parser, reasoning, vocabulary
from lqac_jax.learning import horn, questions

MAX_MEMBERS = 5_000

Members = Sequence[expressions.Expression]

_BUILT_IN = {
    name: own.name
    for own, short in ((axioms.THING, "Thing"), (axioms.NOTHING, "Nothing"))
    for name in (short, f"owl:{short}", own.name)
}


def resolve(
    item: str | expressions.Expression, names: vocabulary.Vocabulary
) -> expressions.Expression:
    """An expression over ids, from one with labels or short names.

    Raises:
        InputError: for an unknown name, or an expression whose instances cannot be certain.
    """
    spaces = {space.kind: space for space in names}

    def to_id(kind: str, name: str) -> str:
        if kind == "concept" and name in _BUILT_IN and not names.concepts.find(name):
            return _BUILT_IN[name]
        return spaces[kind].ids[spaces[kind].resolve(name)]

    expression = parser.parse(item) if isinstance(item, str) else item
    if not axioms.is_condition(expression):
        raise errors.InputError(f"Nothing is certain under `not` or `only`, as in: {expression}.")
    return axioms.renamed(expression, to_id)


def member(
    item: str | expressions.Expression, names: vocabulary.Vocabulary
) -> expressions.Expression:
    """`resolve`, for an expression that can stand on either side of an axiom."""
    expression = resolve(item, names)
    if not axioms.is_consequence(expression):
        raise errors.InputError(
            f"A base set is built with `and`, `some` and `value` only, unlike: {item}."
        )
    return expression


def checked(members: Iterable[expressions.Expression]) -> tuple[expressions.Expression, ...]:
    """The distinct members, if there are neither none nor too many."""
    distinct = tuple(dict.fromkeys(members))
    if not distinct:
        raise errors.InputError(
            "The base set is empty; give class expressions, or data with types."
        )
    _check_size(len(distinct))
    return distinct


def class_names(kb: knowledge.KnowledgeBase) -> list[expressions.Expression]:
    """The default base set."""
    return list(map(expressions.Concept, kb.names.concepts.ids))


def restrictions(kb: knowledge.KnowledgeBase, depth: int) -> list[expressions.Expression]:
    """The existential restrictions, nested up to `depth` deep, that have an instance.

    Those are `r some Thing`, `r some A`, `r some (s some A)` and so on, for domains and
    definitions, and `inverse r some Thing`, for ranges.
    """
    if not depth or not kb.num_relations:
        return []
    fillers, relations = [axioms.THING, *class_names(kb)], kb.names.relations.ids
    everything = sparse.csr_array(np.ones((1, kb.num_entities), bool))
    instances = sparse.vstack([everything, kb.entailed_members], format="csr")
    edges = [kb.edges.of_relation(2 * number) for number in range(len(relations))]
    backward = [knowledge.incidence(tails, heads, (kb.num_entities,) * 2) for heads, tails in edges]
    members: list[expressions.Expression] = [
        expressions.Some(relation, axioms.THING, inverse=True)
        for relation, matrix in zip(relations, backward, strict=True)
        if matrix.nnz
    ]
    for _ in range(depth):
        instances = sparse.vstack([instances @ matrix for matrix in backward], format="csr")
        kept = np.flatnonzero(np.diff(instances.indptr))
        _check_size(len(members) + len(kept))
        places = (divmod(row, len(fillers)) for row in kept.tolist())
        fillers = [expressions.Some(relations[row], fillers[column]) for row, column in places]
        members, instances = members + fillers, instances[kept]
    return members


def closure(ontology: Sequence[axioms.Axiom], members: Members) -> horn.Closure:
    """What `ontology` makes of each set of members. Even an empty one relates complex members."""
    reasoner = reasoning.Reasoner(ontology=ontology, watched=members)
    marks = {own: 1 << position for position, own in enumerate(members)}

    @functools.lru_cache(2**16)
    def close(premise: int) -> int:
        if not premise >> len(members):
            found = reasoner.closure(members[position] for position in horn.bits(premise))
            if axioms.NOTHING not in found:
                return premise | sum(marks.get(own, 0) for own in found)
        return (2 << len(members)) - 1

    return close


def spell(members: Members, subset: int) -> tuple[expressions.Expression, ...]:
    """The expressions in a set. One that holds the contradiction is just `owl:Nothing`."""
    if subset >> len(members):
        return (axioms.NOTHING,)
    return tuple(members[position] for position in sorted(horn.bits(subset)))


def to_axiom(members: Members, implication: horn.Implication) -> axioms.SubClassOf:
    premise, conclusion = implication
    sides = (spell(members, side) for side in (premise, conclusion & ~premise))
    return axioms.SubClassOf(*map(questions.conjunction, sides))


def certain_instances(
    kb: knowledge.KnowledgeBase, added: Sequence[axioms.Axiom], members: Members
) -> sparse.csr_array:
    """(members, entities), under the axioms of `kb` and those `added`."""
    return reasoning.Reasoner(kb=kb, ontology=added, watched=members).members()


def _check_size(size: int) -> None:
    if size > MAX_MEMBERS:
        raise errors.InputError(
            f"The base set would have {size:,} members or more, and the limit is {MAX_MEMBERS:,}; "
            "list those that matter in a base set of your own."
        )
