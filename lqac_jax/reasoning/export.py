"""Writes all that a knowledge base entails as tables of full IRIs (docs/formats.md)."""

import itertools
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import axioms, iris, knowledge, ragged, storage

FORMAT = storage.Format("lqac-entailments", 1, "lqac reason")


class Written(NamedTuple):
    """How many rows each table has, and the numbers of the concepts that can have no member."""

    subsumptions: int
    types: int
    facts: int
    unsatisfiable: list[int]


def write_entailments(kb: knowledge.KnowledgeBase, out: storage.PathLike) -> Written:
    """Writes `subsumptions.tsv`, `types.tsv` and `facts.tsv` to the folder `out`.

    Raises:
        Inconsistent: if the knowledge base contradicts itself. Nothing is written then.
        InputError: if `out` holds anything but the output of an earlier call.
    """
    with storage.staged(storage.to_path(out), FORMAT, replace=True) as folder:
        kb.reasoner.check()
        relations, concepts = (list(map(iris.to_iri, own.ids)) for own in kb.names[1:])
        built_in = (axioms.THING.name, axioms.NOTHING.name)
        is_class = np.array([own not in built_in for own in concepts], bool)
        empty = [own for own in kb.reasoner.unsatisfiable().tolist() if is_class[own]]
        nothing = knowledge.incidence(np.array(empty), np.zeros(len(empty)), (len(concepts), 1))
        classes = sparse.hstack([kb.hierarchy.ancestors, nothing], format="csr")
        supers = _Column([*concepts, axioms.NOTHING.name], np.r_[is_class, True])
        entities, owners = _individuals(kb)
        individuals, edges = _Column(entities, np.ones(len(entities), bool)), kb.edges
        firsts = edges.first_groups
        sources, groups = ragged.expand(firsts[owners], np.diff(firsts)[owners])
        starts = zip(sources.tolist(), (edges.relations[groups] // 2).tolist(), strict=True)
        heads = _Column(
            [f"{entities[head]}\t{relations[relation]}" for head, relation in starts],
            edges.relations[groups] % 2 == 0,
        )
        written = Written(
            _write(folder / "subsumptions.tsv", classes, _Column(concepts, is_class), supers, True),
            _write(folder / "types.tsv", kb.entailed_types[owners], individuals, supers),
            _write(folder / "facts.tsv", edges.targets[groups][:, owners], heads, individuals),
            empty,
        )
        counts = written._asdict() | {"unsatisfiable": [concepts[own] for own in empty]}
        storage.write_manifest(folder, FORMAT, counts)
    return written


def _individuals(kb: knowledge.KnowledgeBase) -> tuple[list[str], np.ndarray]:
    """The IRIs of the named individuals, and each one's entity. Several may be the same."""
    same = {own.names[0]: own.names for own in kb.ontology if isinstance(own, axioms.Same)}
    named = [
        (name, number)
        for number, first in enumerate(kb.names.entities.ids)
        for name in same.get(first, (first,))
        if not name.startswith(iris.BLANK)
    ]
    return [iris.to_iri(name) for name, _ in named], np.array([n for _, n in named], np.int32)


class _Column(NamedTuple):
    texts: Sequence[str]
    is_listed: np.ndarray


def _write(
    path: pathlib.Path,
    pairs: sparse.csr_array,
    first: _Column,
    second: _Column,
    skip_diagonal: bool = False,
) -> int:
    """Writes a line for each true place, and returns how many."""
    count, texts = 0, np.array(second.texts, object)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for number, start in itertools.compress(enumerate(first.texts), first.is_listed):
            columns = knowledge.row(pairs, number)
            columns = columns[second.is_listed[columns]]
            if ends := texts[columns[columns != number] if skip_diagonal else columns].tolist():
                file.write(f"{start}\t" + f"\n{start}\t".join(ends) + "\n")
                count += len(ends)
    return count
