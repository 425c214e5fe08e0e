"""Draws training queries, each with an answer and some non-answers, for a block of steps.

A batch is stratified: sample `i` of `n` comes from the `i`-th `n`-th of the stored queries. So a
process that holds some of the samples reads only its own stretch of them, and the batches are the
same however they are shared out.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from lqac_jax import datasets, negatives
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
        rows = np.searchsorted(self._ends[:-1], (strata.ravel() * self.size).astype(int), "right")
        answers = self._shard.answers[self.task].easy
        right = negatives.members(answers, rows, rng.random(shape)[held].ravel())
        chances = rng.random((1 if shared else count, interface.BLOCK, num_negatives))
        chances = np.broadcast_to(chances, (*shape, num_negatives))[held].reshape(len(rows), -1)
        wrong, is_real = (negatives.uniform if shared else negatives.outsiders)(
            answers, rows, chances
        )
        batch, sizes = self._shard.batch[rows], answers.indptr[rows + 1] - answers.indptr[rows]

        def by_step(values: np.ndarray) -> np.ndarray:
            block = np.zeros((interface.BLOCK, count, *values.shape[1:]), values.dtype)
            block[:, held] = values.reshape(-1, interface.BLOCK, *values.shape[1:]).swapaxes(0, 1)
            return block

        drawn = batch.anchors, batch.relations, np.column_stack([right, wrong]), is_real, sizes
        return Samples(*map(by_step, drawn))

    @functools.cached_property
    def _shard(self) -> datasets.Shard:
        return self.data.shards("train")[self.shape]

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        sizes = {task: np.diff(own.easy.indptr) for task, own in self._shard.answers.items()}
        return np.cumsum((sizes[self.task] > 0) * (sizes["instance"] if self.by_answers else 1))
