"""Draws training queries, each with an answer and some non-answers, for a block of steps.

A batch is stratified: sample `i` of `n` comes from the `i`-th `n`-th of the stored queries. So a
process that holds some of the samples opens only the files of its own stretch, and the batches are
the same however they are shared out.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from lqac_jax import datasets, errors, negatives
from lqac_jax.models import interface


class Samples(NamedTuple):
    """Each array is (`interface.BLOCK`, samples, ...), and 0 where another process holds it.

    Attributes:
        anchors: As in `queries.Queries`.
        relations: As in `queries.Queries`.
        candidates: An answer, then the negatives.
        is_real: For each negative, whether it is truly no answer.
        num_answers: How many answers the query has.
    """

    anchors: np.ndarray
    relations: np.ndarray
    candidates: np.ndarray
    is_real: np.ndarray
    num_answers: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """The training queries of one shape that have an answer in `task`.

    Attributes:
        by_answers: Whether a query counts once for each of its instance answers, or just once.
    """

    data: datasets.Dataset
    shape: str
    task: str
    by_answers: bool = False

    @property
    def size(self) -> int:
        """How much there is to draw from."""
        return int(self._ends[-1])

    def draw(
        self,
        count: int,
        num_negatives: int,
        own: interface.Share,
        rng: np.random.Generator,
        *,
        shared: bool = False,
    ) -> Samples:
        """`count` samples for each step. With `shared`, those of a step have the same negatives."""
        # Samples come first and steps second, so that neighbours read neighbouring rows.
        held, shape = own(count), (count, interface.BLOCK)
        strata = (np.arange(count)[:, None] + rng.random(shape))[held] / count
        places = np.minimum(strata.ravel() * self.size, self.size - 1).astype(int)
        right = rng.random(shape)[held].ravel()
        chances = rng.random((1 if shared else count, interface.BLOCK, num_negatives))
        wrong = np.broadcast_to(chances, (*shape, num_negatives))[held].reshape(len(places), -1)
        files = np.searchsorted(self._ends, places, "right")
        order = np.argsort(files, kind="stable")
        pieces = [
            self._files[files[own[0]]].draw(places[own], right[own], wrong[own], shared)
            for own in np.split(order, np.flatnonzero(np.diff(files[order])) + 1)
        ]
        positions, steps = np.divmod(order, interface.BLOCK)
        positions = np.arange(count)[held][positions]

        def by_step(parts: tuple[np.ndarray, ...]) -> np.ndarray:
            block = np.zeros((interface.BLOCK, count, *parts[0].shape[1:]), parts[0].dtype)
            block[steps, positions] = np.concatenate(parts)
            return block

        return Samples(*map(by_step, zip(*pieces, strict=True)))

    @functools.cached_property
    def _files(self) -> list[_File]:
        files, start, unit = [], 0, "answers" if self.by_answers else "queries"
        for part in self.data.parts("train")[self.shape]:
            files.append(_File(part, self.task, unit, start, start + part.weight(self.task, unit)))
            start = files[-1].stop
        return files

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        return np.array([file.stop for file in self._files])


@dataclasses.dataclass(frozen=True, eq=False)
class _File:
    """The queries that take up the places from `start` to `stop` of a source."""

    part: datasets.Part
    task: str
    unit: str
    start: int
    stop: int

    def draw(
        self, places: np.ndarray, right: np.ndarray, wrong: np.ndarray, shared: bool
    ) -> Samples:
        """A sample for each place, given the chances that pick its answer and its negatives."""
        rows, shard = np.searchsorted(self._ends, places, "right"), self.part.shard
        batch, answers = shard.batch[rows], shard.answers[self.task].easy
        draw_others = negatives.uniform if shared else negatives.outsiders
        others, is_real = draw_others(answers, rows, wrong)
        candidates = np.column_stack([negatives.members(answers, rows, right), others])
        sizes = answers.indptr[rows + 1] - answers.indptr[rows]
        return Samples(batch.anchors, batch.relations, candidates, is_real, sizes)

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        weights = datasets.weights(self.part.shard, self.task, self.unit)
        if self.start + weights.sum() != self.stop:
            raise errors.InputError(f"{self.part.path} is not the file that the manifest lists.")
        return self.start + np.cumsum(weights)
