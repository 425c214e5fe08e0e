"""What learned axioms do to the certain answers of queries (the paper's definitions 1 and 2)."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import axioms, expressions, iris, knowledge, reasoning
from lqac_jax.learning import base_set, parts


class Quality(NamedTuple):
    """Precision and recall, in which 0/0 is 1.

    The micro figures pool all answers and the macro ones average over the queries. The `answered`
    ones leave out the queries that have no answer on either side, as PACLO does.
    """

    micro_precision: float
    micro_recall: float
    macro_precision: float
    macro_recall: float
    answered_precision: float
    answered_recall: float


class Outcome(NamedTuple):
    """The certain answers under some axioms: how many each query has, and how good they are."""

    counts: list[int]
    quality: Quality | None = None
    quality_of_names: Quality | None = None  # Of the class names alone, if there are others.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Outcomes with no axioms ("empty"), with the "known" ones, and with those "learned" too."""

    queries: base_set.Members
    outcomes: Mapping[str, Outcome]


def compare(
    kb: knowledge.KnowledgeBase,
    learned: Sequence[axioms.SubClassOf],
    queries: Sequence[str | expressions.Expression],
    truth: Sequence[axioms.Axiom] | None = None,
) -> Comparison:
    """Counts the answers to `queries`, and judges them by those under `truth` if it is given.

    Raises:
        InputError: if `learned` contradicts `kb`, which the result of `learn` never does.
    """
    wanted = list(dict.fromkeys(base_set.resolve(query, kb.names) for query in queries))
    named = np.flatnonzero([not own.startswith(iris.BLANK) for own in kb.names.entities.ids])
    right = None if truth is None else base_set.certain_instances(kb, truth, wanted)[:, named]

    is_name = np.array([isinstance(query, expressions.Concept) for query in wanted])

    def outcome(found: sparse.csr_array) -> Outcome:
        if right is None:
            return Outcome(_sizes(found).tolist())
        is_mixed = is_name.any() and not is_name.all()
        of_names = quality(found[is_name], right[is_name]) if is_mixed else None
        return Outcome(_sizes(found).tolist(), quality(found, right), of_names)

    reasoner = reasoning.Reasoner(kb=kb, ontology=learned, watched=wanted)
    reasoner.check()
    empty, known = (
        base_set.certain_instances(own, (), wanted) for own in (parts.assertions(kb), kb)
    )
    found = {"empty": empty, "known": known, "learned": reasoner.members()}
    return Comparison(wanted, {name: outcome(own[:, named]) for name, own in found.items()})


def quality(found: sparse.csr_array, right: sparse.csr_array) -> Quality:
    """Compares two Boolean (queries, entities) matrices."""
    hits, sizes = _sizes(found * right), np.stack([_sizes(found), _sizes(right)])
    each = np.where(sizes > 0, hits / np.maximum(sizes, 1), 1)
    answered = each[:, sizes.any(axis=0)] if sizes.any() else each
    micro = [hits.sum() / total if total else 1 for total in sizes.sum(axis=1)]
    return Quality(*map(float, (*micro, *each.mean(axis=1), *answered.mean(axis=1))))


def _sizes(rows: sparse.csr_array) -> np.ndarray:
    return rows.count_nonzero(axis=1)
