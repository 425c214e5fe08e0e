"""Answers a user's questions by name, from every fact that the user gave."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import (
    batching,
    errors,
    explanations,
    expressions,
    knowledge,
    mesh,
    parser,
    queries,
    runs,
    summaries,
    traversal,
)

STATUSES = tuple(status.name.lower() for status in traversal.Status)[: traversal.Status.EXCLUDED]

# Queries read ahead, so that those of one shape can be batched while answers keep their order.
_WINDOW = 2_048
# A summary ends at the first concept that scores less than this share of the best one's score.
_WORTH_LISTING = 0.1


class Instance(NamedTuple):
    """An entity answer. `status` is one of `STATUSES`; `explanation` is given on request."""

    id: str
    label: str
    score: float
    status: str
    explanation: Sequence[explanations.Support] | None = None


class ConceptAnswer(NamedTuple):
    """A concept answer. In a summary it has all the figures of `summaries.Description`."""

    id: str
    label: str
    score: float
    coverage: float | None = None
    precision: float | None = None
    p_value: float | None = None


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
        num_known: How many answers are true of the listed facts, before any filter.
    """

    query: str
    instances: Sequence[Instance] = ()
    concepts: Sequence[ConceptAnswer] = ()
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    note: str | None = None
    error: str | None = None
    num_known: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """Which answers to list.

    Attributes:
        top_k: How many entities, and how many concepts. None for all.
        statuses: List only entities with these statuses.
        min_score: List only entities, and concepts of the paper's ranking, that score this much.
        predicted_apart: Allow `top_k` predicted entities beside `top_k` known ones.
        explain: Give each entity the facts that support it.
        concepts: "summary" for those that best describe the answers as a set, or "paper" for the
            paper's ranking, in which one answer is enough.
        background: A query whose known answers are the only entities that a summary counts.
    """

    top_k: int | None = 10
    statuses: Collection[str] = STATUSES
    min_score: float = 0.0
    predicted_apart: bool = False
    explain: bool = False
    concepts: str = "summary"
    background: str | expressions.Expression | None = None

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise errors.InputError(f"top_k must be at least 1, not {self.top_k}.")
        if not 0 <= self.min_score <= 1:
            raise errors.InputError(f"min_score must be between 0 and 1, not {self.min_score}.")
        if self.concepts not in ("summary", "paper"):
            raise errors.InputError(f"concepts must be summary or paper, not {self.concepts!r}.")
        if self.concepts == "paper" and self.background is not None:
            raise errors.InputError("A background applies to summaries, not the paper's ranking.")
        if not self.statuses or not set(self.statuses) <= set(STATUSES):
            raise errors.InputError(
                f"status must be among {', '.join(STATUSES)}, not {list(self.statuses)}."
            )


def ask(
    run: runs.Run, query: str | expressions.Expression, selection: Selection = Selection()
) -> Answer:
    """Answers one query, given as text or as an expression.

    Raises:
        InputError: if it cannot be read, has a name that is unknown or ambiguous, or has an
            operator that the model lacks.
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
    answerer = _Answerer(run, run.data.knowledge.whole, selection, _summarizer(run, selection))
    remaining = iter(questions)
    size = _WINDOW if selection.top_k else 32
    while window := list(itertools.islice(remaining, size)):
        yield from answerer.window(window)


def _bind(query: str | expressions.Expression, kb: knowledge.KnowledgeBase) -> queries.Queries:
    return queries.bind(parser.parse(query) if isinstance(query, str) else query, kb.names)


def _summarizer(run: runs.Run, selection: Selection) -> summaries.Summarizer:
    if selection.background is None:
        return run.summarizer
    kb = run.data.knowledge.whole
    try:
        (statuses,) = traversal.statuses(kb, _bind(selection.background, kb))
    except errors.InputError as error:
        raise errors.InputError(f"In the background: {error}") from None
    if not (background := statuses <= traversal.Status.ASSUMED).any():
        raise errors.InputError("The background has no known member.")
    return summaries.Summarizer(kb, background)


@dataclasses.dataclass(frozen=True)
class _Answerer:
    run: runs.Run
    kb: knowledge.KnowledgeBase
    selection: Selection
    summarizer: summaries.Summarizer

    def window(self, questions: Sequence[str | expressions.Expression]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        by_shape: dict[expressions.Expression, dict[int, queries.Queries]] = {}
        for position, query in enumerate(questions):
            try:
                bound = _bind(query, self.kb)
                by_shape.setdefault(bound.shape, {})[position] = bound
            except errors.InputError as error:
                answers[position] = Answer(str(query), error=str(error))
        for group in by_shape.values():
            positions, batch = list(group), queries.concatenate(list(group.values()))
            for rows, count in batching.chunks(np.arange(len(batch)), self.kb):
                own = [positions[row] for row in rows[:count]]
                texts = [str(questions[position]) for position in own]
                try:
                    found = list(self._batch(batch[rows], texts))
                except errors.Unanswerable as error:
                    found = [Answer(text, error=str(error)) for text in texts]
                answers.update(zip(own, found, strict=True))
        return [answers[position] for position in range(len(questions))]

    def _batch(self, batch: queries.Queries, texts: Sequence[str]) -> Iterator[Answer]:
        """Answers the first `len(texts)` queries; the rest of the batch is padding."""
        has_types, scorer = self.kb.has_types, self.run.scorer
        note = None if has_types else "There are no concept answers because no entity has a type."
        by_entity = mesh.unpadded(scorer.instances(batch), len(texts), self.kb.num_entities)
        by_paper = has_types and self.selection.concepts == "paper"
        by_concept = None
        if by_paper:
            by_concept = mesh.unpadded(scorer.concepts(batch), len(texts), self.kb.num_concepts)
        for row, statuses in enumerate(traversal.statuses(self.kb, batch[: len(texts)])):
            scores = self._scores(statuses, by_entity[row])
            instances, counts = self._instances(batch[row : row + 1], statuses, scores)
            num_known = int((statuses <= traversal.Status.ASSUMED).sum())
            if not has_types or not scores.any():
                concepts = []
            elif by_concept is not None:
                concepts = self._ranked_concepts(np.exp(by_concept[row], dtype=float))
            else:
                concepts = self._summary(scores, num_known > 0)
            yield Answer(texts[row], instances, concepts, counts, note, num_known=num_known)

    def _scores(self, statuses: np.ndarray, log_scores: np.ndarray) -> np.ndarray:
        """Only a calibrated model can say how far to doubt an assumed answer."""
        is_calibrated = self.run.model.is_calibrated
        scores = np.exp(log_scores, dtype=float)
        scores[
            statuses <= (traversal.Status.ENTAILED if is_calibrated else traversal.Status.ASSUMED)
        ] = 1
        scores[statuses == traversal.Status.EXCLUDED] = 0
        return scores

    def _instances(
        self, query: queries.Queries, statuses: np.ndarray, scores: np.ndarray
    ) -> tuple[list[Instance], dict[str, int]]:
        selection, names = self.selection, self.kb.names.entities
        is_wanted = np.array([status in selection.statuses for status in STATUSES] + [False])
        is_predicted = statuses == traversal.Status.PREDICTED
        passes = (
            is_wanted[statuses] & (scores >= selection.min_score) & (~is_predicted | (scores > 0))
        )
        keys = scores + np.array([2, 1, 0, 0, 0])[statuses]  # Stated first, then entailed.
        parts = [~is_predicted, is_predicted] if selection.predicted_apart else [passes]
        chosen = np.concatenate([_best(keys, passes & part, selection.top_k) for part in parts])
        instances = [
            Instance(names.ids[i], names.labels[i], float(scores[i]), STATUSES[statuses[i]])
            for i in chosen.tolist()
        ]
        if selection.explain and instances:
            explain = explanations.explainer(self.run.scorer, self.kb, query)
            instances = [
                own._replace(explanation=explain(i))
                for own, i in zip(instances, chosen, strict=True)
            ]
        counts = np.bincount(statuses[passes], minlength=len(STATUSES)).tolist()
        return instances, dict(zip(STATUSES, counts, strict=True))

    def _ranked_concepts(self, scores: np.ndarray) -> list[ConceptAnswer]:
        names, allowed = self.kb.names.concepts, (scores > 0) & (scores >= self.selection.min_score)
        order = summaries.by_score(scores, self.kb)
        chosen = order[allowed[order]][: self.selection.top_k].tolist()
        return [ConceptAnswer(names.ids[i], names.labels[i], float(scores[i])) for i in chosen]

    def _summary(self, scores: np.ndarray, has_known: bool) -> list[ConceptAnswer]:
        names, concepts = self.kb.names.concepts, list[ConceptAnswer]()
        found = self.summarizer.describe(scores, has_known)
        for number, score, *figures in itertools.islice(found, self.selection.top_k):
            if concepts and score < _WORTH_LISTING * concepts[0].score:
                break
            concepts.append(ConceptAnswer(names.ids[number], names.labels[number], score, *figures))
        return concepts


def _best(scores: np.ndarray, allowed: np.ndarray, count: int | None) -> np.ndarray:
    """The allowed positions by falling score; ties go in the order of the names."""
    positions = np.flatnonzero(allowed)
    if count and count < len(positions):
        values = scores[positions]
        positions = positions[values >= np.partition(values, -count)[-count]]
    return positions[np.argsort(-scores[positions], kind="stable")][:count]
