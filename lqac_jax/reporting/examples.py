"""Example queries: held-out ones, asked without the held-out facts, and the user's own."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import (
    answering,
    datasets,
    expressions,
    knowledge,
    naming,
    ranking,
    runs,
    traversal,
)

TOP_K = 5
_SELECTION = answering.Selection(top_k=TOP_K, predicted_apart=True, explain=True)


class Reply(NamedTuple):
    """One run's answer. `ranks` has the filtered rank of each held-out answer by id, best first."""

    answer: answering.Answer
    ranks: Mapping[str, float]


class Example(NamedTuple):
    """A query, with the reply of each run.

    Attributes:
        query: As `lqac ask` takes it.
        replies: In the order of the runs.
        shape: Its name, for a held-out query; None for the user's own.
        held_out: The labels, by id, of the answers that need a held-out fact.
        refuted: The ids of the answers that a held-out fact takes away.
    """

    query: str
    replies: Sequence[Reply]
    shape: str | None = None
    held_out: Mapping[str, str] = {}
    refuted: frozenset[str] = frozenset()


def own(
    group: Sequence[runs.Run], questions: Sequence[str | expressions.Expression]
) -> list[Example]:
    """Answers the user's queries as `ask` does, from every fact."""
    by_run = [answering.ask_many(run, questions, _SELECTION) for run in group]
    return [
        Example(str(query), [Reply(answer, {}) for answer in answers])
        for query, *answers in zip(questions, *by_run, strict=True)
    ]


def held_out(group: Sequence[runs.Run], split: str, count: int) -> list[Example]:
    """Asks some queries of `split` of runs that share a data set, and know only the splits before.

    The choice depends on the data alone, so it favours no model.
    """
    data = group[0].data
    shards, larger = data.shards(split), data.knowledge.up_to(split)
    earlier = _Earlier(data.folder, data.manifest, data.knowledge.up_to(datasets.before(split)))
    blind = [dataclasses.replace(run, data=earlier) for run in group]
    ids, labels = larger.names.entities.ids, larger.names.entities.labels
    examples = []
    for shape, row in _choose(shards, count):
        shard = shards[shape]
        batch = shard.batch[row : row + 1]
        query = naming.unbind(batch, larger.names)
        hard = knowledge.row(shard.answers["instance"].hard, row).tolist()
        before, after = (traversal.answers(kb, batch).indices for kb in (earlier.kb, larger))
        replies = [_reply(run, query, shard, row, [ids[i] for i in hard]) for run in blind]
        refuted = frozenset(ids[i] for i in np.setdiff1d(before, after))
        examples.append(
            Example(str(query), replies, shape, {ids[i]: labels[i] for i in hard}, refuted)
        )
    return examples


def _choose(shards: Mapping[str, datasets.Shard], count: int) -> list[tuple[str, int]]:
    """The first query of shapes spread evenly over the list; then the second of each, and so on."""
    stride = math.ceil(len(shards) / max(count, 1))
    candidates = sorted(
        (turn, position % stride, position, shape, int(row))
        for position, (shape, shard) in enumerate(shards.items())
        for turn, row in enumerate(np.sort(ranking.rankable(shard, "instance", count)))
    )
    return [(shape, row) for _, shape, row in sorted(own[2:] for own in candidates[:count])]


def _reply(
    run: runs.Run,
    query: expressions.Expression,
    shard: datasets.Shard,
    row: int,
    hard: Sequence[str],
) -> Reply:
    (answer,) = answering.ask_many(run, [query], _SELECTION)
    if answer.error:
        return Reply(answer, {})
    kb = run.data.knowledge.whole
    ((_, (ranks,)),) = ranking.ranks(run.scorer, shard, "instance", np.array([row]), kb)
    pairs = zip(hard, ranks[: len(hard)].tolist(), strict=True)
    return Reply(answer, dict(sorted(pairs, key=lambda pair: pair[1])))


@dataclasses.dataclass(frozen=True, eq=False)
class _Earlier(datasets.Dataset):
    """A data set in which nothing is known but `kb`."""

    kb: knowledge.KnowledgeBase

    @functools.cached_property
    def knowledge(self) -> datasets.SplitKnowledge:
        splits = (np.zeros(len(rows), np.int32) for rows in (self.kb.facts, self.kb.types))
        return datasets.SplitKnowledge(self.kb, next(splits), next(splits))
