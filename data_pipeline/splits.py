"""Holds out facts and types so that no held-out row can be read off the training rows."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lqac_data import settings
from lqac_jax import datasets, knowledge

# One relation mirrors another if they share at least this part of the smaller one's facts.
_MIRROR_OVERLAP = 0.5


def split(
    kb: knowledge.KnowledgeBase, given: np.ndarray | None, config: settings.Preparation
) -> datasets.SplitKnowledge:
    """Splits the types, and the facts unless their splits are `given`.

    A row that an earlier split entails is moved there.

    Raises:
        Inconsistent: if the knowledge base contradicts itself.
    """
    if kb.ontology:
        kb.reasoner.check()
    rng, fact_splits = np.random.default_rng(config.seed), given
    if fact_splits is None:
        fact_splits = split_facts(
            kb.facts,
            rng,
            holdout=config.holdout,
            by_pairs=config.split == "pairs",
            implied=kb.implied_relations,
        )
    type_splits = split_types(kb, kb.facts[fact_splits == 0], rng, config.holdout)
    dealt = datasets.SplitKnowledge(kb, fact_splits, type_splits)
    if not kb.ontology:
        return dealt
    fact_splits, type_splits = fact_splits.copy(), type_splits.copy()
    for position in (1, 0):
        known = dealt.up_to(datasets.SPLITS[position])
        type_splits[knowledge.look_up(known.entailed_types, *kb.types.T)] = position
        if given is None:
            fact_splits[known.edges.holds(kb.facts)] = position
    return datasets.SplitKnowledge(kb, fact_splits, type_splits)


def split_facts(
    facts: np.ndarray,
    rng: np.random.Generator,
    *,
    holdout: float,
    by_pairs: bool,
    implied: sparse.csr_array | None = None,
) -> np.ndarray:
    """The split (0, 1 or 2) of each fact. Every entity and relation stays in training.

    `implied` says which directed relations are declared to imply which, and so mirror them.
    """
    heads, relations, tails = facts.astype(np.int64).T
    ends = np.minimum(heads, tails) << 32 | np.maximum(heads, tails)
    pairs = np.unique(ends, return_inverse=True)[1]
    groups = pairs if by_pairs else _mirror_groups(facts, pairs, implied)
    names = np.concatenate([heads, tails, -1 - relations])
    return _hold_out(groups, names, np.tile(groups, 3), rng, holdout)


def split_types(
    kb: knowledge.KnowledgeBase, train_facts: np.ndarray, rng: np.random.Generator, holdout: float
) -> np.ndarray:
    """The split of each listed type: the first in which a most specific type implies it."""
    if not len(kb.types):
        return np.zeros(0, np.int8)
    ancestors, classes = kb.hierarchy.ancestors, kb.hierarchy.classes
    implied = kb.stated_members.T.tocsr() @ (ancestors > ancestors.T)
    entities, concepts = kb.types[~implied[*kb.types.T]].astype(np.int64).T
    groups = np.unique(entities << 32 | classes[concepts], return_inverse=True)[1]
    # Only a name that occurs in no fact and no subclass row needs a type to stay in training.
    lone_entities = ~np.isin(entities, train_facts[:, ::2])
    lone_concepts = ~np.isin(concepts, kb.hierarchy.rows)
    names = np.concatenate([entities[lone_entities], -1 - concepts[lone_concepts]])
    owners = np.concatenate([groups[lone_entities], groups[lone_concepts]])
    specific_splits = _hold_out(groups, names, owners, rng, holdout)
    splits = np.full(len(kb.types), 2, np.int8)
    for split in (1, 0):
        known = specific_splits <= split
        shape = (kb.num_entities, kb.num_concepts)
        closed = knowledge.incidence(entities[known], concepts[known], shape) @ ancestors
        splits[closed[*kb.types.T]] = split
    return splits


def _mirror_groups(
    facts: np.ndarray, pairs: np.ndarray, implied: sparse.csr_array | None
) -> np.ndarray:
    """Numbers the facts so that each shares its number with its reverse and its copies."""
    heads, relations, tails = facts.astype(np.int64).T
    on_pair = knowledge.incidence(np.arange(len(facts)), pairs, (len(facts), pairs.max() + 1))
    one, other = (on_pair @ on_pair.T).nonzero()
    opposed = heads[one] != heads[other]
    kinds = (relations[one] << 31 | relations[other]) << 1 | opposed
    _, kind, shared = np.unique(kinds, return_inverse=True, return_counts=True)
    sizes = np.bincount(relations)
    smaller = np.minimum(sizes[relations[one]], sizes[relations[other]])
    mirrored = (relations[one] == relations[other]) | (shared[kind] >= _MIRROR_OVERLAP * smaller)
    if implied is not None:
        mirrored |= implied[2 * relations[one], 2 * relations[other] + opposed]
        mirrored |= (heads == tails)[one] & implied[2 * relations[one], 2 * relations[other] + 1]
    links = knowledge.incidence(one[mirrored], other[mirrored], (len(tails), len(tails)))
    return csgraph.connected_components(links, directed=False)[1]


def _hold_out(
    groups: np.ndarray,
    names: np.ndarray,
    owners: np.ndarray,
    rng: np.random.Generator,
    holdout: float,
) -> np.ndarray:
    """Deals whole groups to validation, then test, leaving each name one of its `owners`."""
    sizes = np.bincount(groups)
    turn = rng.permutation(len(sizes))
    distinct, names = np.unique(names, return_inverse=True)
    last_turn = np.zeros(len(distinct), int)
    np.maximum.at(last_turn, names, turn[owners])
    order = np.delete(np.argsort(turn), last_turn)
    dealt = np.cumsum(sizes[order])
    quota = min(round(holdout * len(groups)), int(sizes[order].sum()))
    splits = np.zeros(len(sizes), np.int8)
    splits[order[dealt <= quota]] = 2
    splits[order[dealt <= quota / 2]] = 1
    return splits[groups]
