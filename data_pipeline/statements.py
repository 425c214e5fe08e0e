"""What files say, by name: the form that every reader gives and `assembly` numbers."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import axioms, knowledge

KINDS = ("entity", "relation", "concept")
FACT_ROLES = ("facts", "valid", "test")
# The name space of each column of each kind of row.
ROLES: dict[str, tuple[str, ...]] = dict.fromkeys(FACT_ROLES, ("entity", "relation", "entity"))
ROLES |= {"types": ("entity", "concept"), "subclass": ("concept", "concept")}

# For each kind, the names that change and what they become.
Renaming = Mapping[str, Mapping[str, str]]


class Column(NamedTuple):
    """Row `i` holds `names[codes[i]]`. Every name is used."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Sequence[str]) -> Column:
        numbers = dict(zip(dict.fromkeys(cells), itertools.count()))
        return cls(list(numbers), np.fromiter(map(numbers.__getitem__, cells), np.int32))

    @classmethod
    def taken(cls, names: Sequence[str], codes: np.ndarray) -> Column:
        """From names of which the codes may use only some."""
        used, codes = compact(codes, len(names))
        return cls([names[number] for number in used.tolist()], codes)


Block = Sequence[Column]


def compact(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, for numbers below `size` and without sorting."""
    is_used = np.zeros(size, bool)
    is_used[codes] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[codes]


@dataclasses.dataclass
class Statements:
    """The content of some files. Rows and axioms may repeat.

    Attributes:
        blocks: Rows, for each of `ROLES`.
        ontology: The axioms that are no row.
        declared: For each of `KINDS`, names that exist even if no row has them.
        order: For each of `KINDS`, the names that already have numbers.
        labels: (id, label). An id's first is shown.
        synonyms: (id, another name by which it can be asked).
        alternatives: (id, another id by which a table may refer to it).
        same: Pairs of names of one entity.
        obsolete: Concepts that were withdrawn, and left out.
        prefixes: What the CURIEs of the files stand for.
        notes: The account of what was read and what was left out.
    """

    blocks: dict[str, list[Block]] = dataclasses.field(
        default_factory=lambda: {role: [] for role in ROLES}
    )
    ontology: list[axioms.Axiom] = dataclasses.field(default_factory=list)
    declared: dict[str, set[str]] = dataclasses.field(
        default_factory=lambda: {kind: set() for kind in KINDS}
    )
    order: dict[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    labels: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    synonyms: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    alternatives: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    same: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    obsolete: set[str] = dataclasses.field(default_factory=set)
    prefixes: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, kb: knowledge.KnowledgeBase) -> Statements:
        """Everything in a knowledge base."""
        said, spaces = cls(), dict(zip(KINDS, kb.names, strict=True))
        for axiom in kb.ontology:
            if isinstance(axiom, axioms.Same):  # Further sources may use any of its names.
                said.same += itertools.pairwise(axiom.names)
                said.declared["entity"].update(axiom.names)
            else:
                said.ontology.append(axiom)
        numbered = {"facts": kb.facts, "types": kb.types, "subclass": kb.hierarchy.rows}
        for role, rows in numbered.items():
            columns = zip(ROLES[role], rows.T, strict=True)
            said.blocks[role].append([Column.taken(spaces[k].ids, codes) for k, codes in columns])
        for kind, names in spaces.items():
            said.declared[kind].update(names.ids)
            said.order[kind] = names.ids
            said.labels += [p for p in zip(names.ids, names.labels, strict=True) if p[0] != p[1]]
            said.synonyms += [(names.ids[number], label) for number, label in names.synonyms]
            said.prefixes |= names.prefixes
        return said

    def add_rows(self, role: str, rows: Iterable[Sequence[str]]) -> None:
        if columns := list(zip(*rows, strict=True)):
            self.blocks[role].append(list(map(Column.of, columns)))

    def count(self, role: str) -> int:
        return sum(len(block[0].codes) for block in self.blocks[role])

    def names(self, kind: str) -> set[str]:
        """The declared names of one kind, and those in the rows."""
        return set(self.mentions(kind))

    def mentions(self, kind: str) -> Iterator[str]:
        """`names`, with repeats."""
        columns = (
            column.names
            for role, blocks in self.blocks.items()
            for block in blocks
            for own, column in zip(ROLES[role], block, strict=True)
            if own == kind
        )
        return itertools.chain(self.declared[kind], *columns)

    def extend(self, other: Statements) -> None:
        """Adds what `other` says. Labels and prefixes that are here already come first."""
        for role, blocks in other.blocks.items():
            self.blocks[role] += blocks
        for kind, names in other.declared.items():
            self.declared[kind] |= names
        self.ontology += other.ontology
        self.labels += other.labels
        self.synonyms += other.synonyms
        self.alternatives += other.alternatives
        self.same += other.same
        self.obsolete |= other.obsolete
        self.prefixes = other.prefixes | self.prefixes
        self.notes += other.notes

    def rename(self, renaming: Renaming) -> None:
        """Replaces names everywhere. Labels follow their ids."""
        if not any(renaming.values()):
            return
        maps = {kind: renaming.get(kind, {}) for kind in KINDS}
        for role, blocks in self.blocks.items():
            for number, block in enumerate(blocks):
                blocks[number] = [
                    column._replace(names=[maps[kind].get(name, name) for name in column.names])
                    for kind, column in zip(ROLES[role], block, strict=True)
                ]
        for kind, names in self.declared.items():
            self.declared[kind] = {maps[kind].get(name, name) for name in names}
        for kind, ordered in self.order.items():
            self.order[kind] = [maps[kind].get(name, name) for name in ordered]
        self.ontology = [
            axioms.renamed(axiom, lambda kind, name: maps[kind].get(name, name))
            for axiom in self.ontology
        ]
        entity = maps["entity"].get
        self.same = [(entity(one, one), entity(other, other)) for one, other in self.same]
        kept = {name for kind in KINDS for name in self.names(kind)}
        for pairs in (self.labels, self.synonyms, self.alternatives):
            pairs[:] = [
                (new, text)
                for name, text in pairs
                for new in {own[name] for own in maps.values() if name in own} | ({name} & kept)
                or (name,)
            ]


def names_in(axiom: axioms.Axiom) -> set[tuple[str, str]]:
    """The (kind, name) of everything that an axiom mentions."""
    found = set()

    def note(kind: str, name: str) -> str:
        found.add((kind, name))
        return name

    axioms.renamed(axiom, note)
    return found


def unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The first names that are paired with only one second name, and that name."""
    found: dict[str, str] = {}
    shared = {name for name, target in pairs if found.setdefault(name, target) != target}
    return {name: target for name, target in found.items() if name not in shared}


def listing(counts: Mapping[str, int]) -> str:
    """Counts by kind, for a note.

    >>> listing({"unions": 2, "keys": 0, "literals": 1200})
    'unions 2, literals 1,200'
    """
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count)
