"""Answers a user's questions by name, from every fact that the user gave."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import batching, errors, expressions, parser, queries, runs, traversal, vocabulary

STATUSES = tuple(status.name.lower() for status in traversal.Status)[: traversal.Status.EXCLUDED]

# Queries read ahead, so that those of one shape can be batched while answers keep their order.
_WINDOW = 2_048


class Instance(NamedTuple):
    """An entity answer. `status` is one of `STATUSES`."""

    id: str
    label: str
    score: float
    status: str


class ConceptAnswer(NamedTuple):
    """A concept answer."""

    id: str
    label: str
    score: float


@dataclasses.dataclass(frozen=True)
class Answer:
    """The answers to one query, best first.

    Attributes:
        query: The query as it was given.
        instances: Stated and entailed answers, then the rest by score.
        concepts: The concepts that describe the answers.
        counts: For each status, how many entities passed the filters, before `top_k`.
        note: Why there are no concepts, if the knowledge base has none to give.
        error: Why the query could not be answered. Only `ask_many` sets it.
    """

    query: str
    instances: Sequence[Instance] = ()
    concepts: Sequence[ConceptAnswer] = ()
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    note: str | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """Which answers to list.

    Attributes:
        top_k: How many entities, and how many concepts. None for all.
        statuses: List only entities with these statuses.
        min_score: List only answers that score at least this.
        predicted_apart: Allow `top_k` predicted entities beside `top_k` known ones.
    """

    top_k: int | None = 10
    statuses: Collection[str] = STATUSES
    min_score: float = 0.0
    predicted_apart: bool = False

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise errors.InputError(f"top_k must be at least 1, not {self.top_k}.")
        if not 0 <= self.min_score <= 1:
            raise errors.InputError(f"min_score must be between 0 and 1, not {self.min_score}.")
        if not self.statuses or not set(self.statuses) <= set(STATUSES):
            raise errors.InputError(
                f"status must be among {', '.join(STATUSES)}, not {list(self.statuses)}."
            )


def ask(
    run: runs.Run, query: str | expressions.Expression, selection: Selection = Selection()
) -> Answer:
    """Answers one query, given as text or as an expression.

    Raises:
        InputError: if it cannot be read, or has a name that is unknown or ambiguous.
    """
    (answer,) = ask_many(run, [query], selection)
    if answer.error:
        raise errors.InputError(answer.error)
    return answer


def ask_many(
    run: runs.Run,
    questions: Iterable[str | expressions.Expression],
    selection: Selection = Selection(),
) -> Iterator[Answer]:
    """Answers queries in order, in batches. A bad query gets an `Answer` with an `error`."""
    remaining = iter(questions)
    size = _WINDOW if selection.top_k else 16
    while window := list(itertools.islice(remaining, size)):
        yield from _answer_window(run, window, selection)


def _answer_window(
    run: runs.Run, window: Sequence[str | expressions.Expression], selection: Selection
) -> list[Answer]:
    kb = run.data.knowledge.whole
    answers: dict[int, Answer] = {}
    by_shape = collections.defaultdict(dict)
    for position, query in enumerate(window):
        try:
            bound = queries.bind(parser.parse(query) if isinstance(query, str) else query, kb.names)
            by_shape[bound.shape][position] = bound
        except errors.InputError as error:
            answers[position] = Answer(str(query), error=str(error))
    for group in by_shape.values():
        positions, batch = list(group), queries.concatenate(list(group.values()))
        for rows, count in batching.chunks(np.arange(len(batch)), kb):
            texts = [str(window[positions[row]]) for row in rows[:count]]
            found = _answer_batch(run, batch[rows], texts, selection)
            answers.update(zip((positions[row] for row in rows[:count]), found, strict=True))
    return [answers[position] for position in range(len(window))]


def _answer_batch(
    run: runs.Run, batch: queries.Queries, texts: Sequence[str], selection: Selection
) -> Iterator[Answer]:
    """Answers the first `len(texts)` queries; the rest of the batch is padding."""
    kb = run.data.knowledge.whole
    has_types = len(kb.types) > 0
    instance_scores = run.scorer.instances(batch)
    concept_scores = run.scorer.concepts(batch) if has_types else np.empty((len(batch), 0))
    statuses = traversal.statuses(kb, batch[: len(texts)])
    note = None if has_types else "There are no concept answers because no entity has a type."
    for text, status, by_entity, by_concept in zip(
        texts, statuses, np.asarray(instance_scores), np.asarray(concept_scores), strict=False
    ):
        instances, counts = _instances(kb.names.entities, status, by_entity, selection)
        is_satisfiable = (status != traversal.Status.EXCLUDED).any()
        concepts = _concepts(kb.names.concepts, by_concept, selection) if is_satisfiable else []
        yield Answer(text, instances, concepts, counts, note)


def _instances(
    names: vocabulary.Names, statuses: np.ndarray, log_scores: np.ndarray, selection: Selection
) -> tuple[list[Instance], dict[str, int]]:
    is_predicted = statuses == traversal.Status.PREDICTED
    scores = np.where(is_predicted, np.exp(log_scores, dtype=np.float64), 1.0)
    is_wanted = np.array([status in selection.statuses for status in STATUSES] + [False])
    passes = is_wanted[statuses] & (scores > 0) & (scores >= selection.min_score)
    known = np.flatnonzero(passes & ~is_predicted)
    known = known[np.argsort(statuses[known], kind="stable")][: selection.top_k]
    predicted = _best(scores, passes & is_predicted, selection.top_k)
    chosen = np.concatenate([known, predicted])
    chosen = chosen if selection.predicted_apart else chosen[: selection.top_k]
    instances = [
        Instance(names.ids[i], names.labels[i], float(scores[i]), STATUSES[statuses[i]])
        for i in chosen.tolist()
    ]
    counts = np.bincount(statuses[passes], minlength=len(STATUSES)).tolist()
    return instances, dict(zip(STATUSES, counts, strict=True))


def _concepts(
    names: vocabulary.Names, log_scores: np.ndarray, selection: Selection
) -> list[ConceptAnswer]:
    scores = np.exp(log_scores, dtype=np.float64)
    chosen = _best(scores, (scores > 0) & (scores >= selection.min_score), selection.top_k)
    return [ConceptAnswer(names.ids[i], names.labels[i], float(scores[i])) for i in chosen.tolist()]


def _best(scores: np.ndarray, allowed: np.ndarray, count: int | None) -> np.ndarray:
    """The allowed positions by falling score; ties go in the order of the names."""
    positions = np.flatnonzero(allowed)
    if count and count < len(positions):
        values = scores[positions]
        positions = positions[values >= np.partition(values, -count)[-count]]
    return positions[np.argsort(-scores[positions], kind="stable")][:count]
