"""Generates knowledge bases of any size, with hubs, typed relations and a deep hierarchy.

Usage: python -m lqac_jobs.benchmarks.graphs --entities=100000 --out=FOLDER

Each entity has one type and lives in one community. A relation leads from one branch of the
hierarchy to another. Its tails are the popular members of that branch, by Zipf's law, or members in
the head's own community. One relation in eight has only twenty tails, as a country or a gender has,
and those are the largest hubs. Some facts close a path of two others, so there are rules to find.
"""

import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import app, flags
from pyarrow import csv

FACTS_PER_ENTITY = 10
ENTITIES_PER_CONCEPT = 100

_NUM_BRANCHES = 10
_NUM_RELATIONS = 200
_COMMUNITY_SIZE = 100
_LOCAL_SHARE = 0.6
_ATTRIBUTE_EVERY = 8
_NUM_VALUES = 20
_NUM_RULES = 20
_SECOND_PARENT_SHARE = 0.05


class Graph(NamedTuple):
    """Distinct (head, relation, tail), (entity, concept) and (sub, super) rows."""

    facts: np.ndarray
    types: np.ndarray
    subclass: np.ndarray


def generate(num_entities: int, *, seed: int = 0) -> Graph:
    """Ten facts for each entity, and a concept for every hundred; at least 1,000 entities."""
    rng = np.random.default_rng(seed)
    per_branch = num_entities // ENTITIES_PER_CONCEPT // _NUM_BRANCHES
    # Entities and concepts alike are in branch `number % _NUM_BRANCHES`.
    entities = np.arange(num_entities)
    ranks = per_branch - 1 - _zipf(rng, per_branch, num_entities, offset=3)
    types = np.column_stack([entities, ranks * _NUM_BRANCHES + entities % _NUM_BRANCHES])
    return Graph(_facts(rng, num_entities), types, _hierarchy(rng, per_branch))


def write(graph: Graph, folder: pathlib.Path) -> None:
    """Writes facts.tsv, types.tsv and subclass.tsv."""
    folder.mkdir(parents=True, exist_ok=True)
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    for name, rows, prefixes in zip(Graph._fields, graph, ("ere", "ec", "cc"), strict=True):
        columns = [
            pc.binary_join_element_wise(prefix, pa.array(column).cast(pa.string()), "")
            for prefix, column in zip(prefixes, rows.T, strict=True)
        ]
        csv.write_csv(pa.table(columns, names=list(prefixes)), folder / f"{name}.tsv", options)


def _zipf(rng: np.random.Generator, size: int, count: int, *, offset: float) -> np.ndarray:
    """Numbers below `size`, each with a chance of about 1 / (number + offset)."""
    return (offset * ((size / offset + 1) ** rng.random(count) - 1)).astype(np.int64)


def _hierarchy(rng: np.random.Generator, per_branch: int) -> np.ndarray:
    """A parent has a rank of between half its child's and its child's, so the trees are deep."""
    children = np.arange(_NUM_BRANCHES, per_branch * _NUM_BRANCHES)
    children = np.append(children, children[rng.random(len(children)) < _SECOND_PARENT_SHARE])
    ranks, branches = np.divmod(children, _NUM_BRANCHES)
    parents = rng.integers(ranks // 2, ranks) * _NUM_BRANCHES + branches
    return np.unique(np.column_stack([children, parents]), axis=0)


def _facts(rng: np.random.Generator, num_entities: int) -> np.ndarray:
    wanted, shape = FACTS_PER_ENTITY * num_entities, (num_entities, _NUM_RELATIONS, num_entities)
    domains, ranges = rng.integers(_NUM_BRANCHES, size=(2, _NUM_RELATIONS))
    domains[:_NUM_BRANCHES] = np.arange(_NUM_BRANCHES)
    keys = np.empty(0, np.int64)
    while len(keys) < wanted:
        count = wanted - len(keys) + num_entities
        drawn = _draw(rng, num_entities, domains, ranges, count)
        facts = np.hstack([drawn, _close_paths(drawn, num_entities, domains, ranges)])
        keys = np.sort(np.append(keys, np.ravel_multi_index(facts[:, facts[0] != facts[2]], shape)))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack(np.unravel_index(rng.permutation(keys)[:wanted], shape))


def _draw(
    rng: np.random.Generator, num_entities: int, domains: np.ndarray, ranges: np.ndarray, count: int
) -> np.ndarray:
    """(3, count): facts of all relations but the last `_NUM_RULES`."""
    size, nearby = num_entities // _NUM_BRANCHES, _COMMUNITY_SIZE // _NUM_BRANCHES
    relations = _zipf(rng, _NUM_RELATIONS - _NUM_RULES, count, offset=5)
    heads = rng.integers(size, size=count)
    local = np.minimum(heads // nearby * nearby + _zipf(rng, nearby, count, offset=1), size - 1)
    # Scattered, so that the hubs of a branch are not all in one community.
    popular = _zipf(rng, size, count, offset=1) * 7_919 % size
    tails = np.where(rng.random(count) < _LOCAL_SHARE, local, popular)
    is_attribute = relations % _ATTRIBUTE_EVERY == _ATTRIBUTE_EVERY - 1
    tails[is_attribute] = _zipf(rng, _NUM_VALUES, int(is_attribute.sum()), offset=0.5)
    ends = heads * _NUM_BRANCHES + domains[relations], tails * _NUM_BRANCHES + ranges[relations]
    return np.stack([ends[0], relations, ends[1]])


def _close_paths(
    facts: np.ndarray, num_entities: int, domains: np.ndarray, ranges: np.ndarray
) -> np.ndarray:
    """Facts of the last relations: each follows from one relation and then another."""
    closing = []
    for rule in range(1, _NUM_RULES + 1):
        first = _NUM_BRANCHES + rule
        second = np.flatnonzero(domains == ranges[first])[0]
        onward = np.full(num_entities, -1)
        starts, _, ends = facts[:, facts[1] == second]
        onward[starts] = ends
        heads, _, middles = facts[:, facts[1] == first]
        found = np.stack([heads, np.full_like(heads, _NUM_RELATIONS - rule), onward[middles]])
        closing.append(found[:, found[2] >= 0])
    return np.hstack(closing)


def main(argv: Sequence[str]) -> None:
    write(generate(flags.FLAGS.entities), pathlib.Path(flags.FLAGS.out))


if __name__ == "__main__":
    flags.DEFINE_integer("entities", 10_000, "The graph's size.", lower_bound=1_000)
    flags.DEFINE_string("out", None, "The folder to write the tables to.", required=True)
    app.run(main)
