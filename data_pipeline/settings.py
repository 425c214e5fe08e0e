"""What `prepare` is given: the files, and how to split and sample them."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Protocol

from lqac_jax import config, errors, storage


class Frame(Protocol):
    """An Arrow table, or a data frame of pandas, Polars or any library that exports to Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@dataclasses.dataclass(frozen=True)
class Table:
    """A table, with the answers to whatever its contents leave ambiguous.

    Attributes:
        source: A `Frame`, or a file, compressed if its name ends in .gz, .bz2 or .xz.
        separator: The character between cells. By default a tab, comma, semicolon or bar.
        first_row: The line on which the data starts. By default a header is recognised.
        columns: Which columns to read, counted from 1, in the order that the table's kind needs.
        comments: Whether a full row that starts with `#` is a comment.
        relation: The relation of every fact, for a table that has no column for it.
        min_score: Rows with a lower score are left out.
    """

    source: storage.PathLike | Frame
    _: dataclasses.KW_ONLY
    separator: str | None = None
    first_row: int | None = None
    columns: tuple[int, ...] | None = None
    comments: bool | None = None
    relation: str | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise errors.InputError(f"The separator must be one character, not {self.separator!r}.")
        if min((*(self.columns or ()), 1 if self.first_row is None else self.first_row)) < 1:
            raise errors.InputError(f"{self.path}: lines and columns are counted from 1.")
        if self.relation is not None and not self.relation.strip():
            raise errors.InputError(f"{self.path}: the relation's name is empty.")
        if self.min_score is not None and math.isnan(self.min_score):
            raise errors.InputError(f"{self.path}: min_score must be a number.")

    @property
    def is_file(self) -> bool:
        return isinstance(self.source, str | os.PathLike)

    @property
    def path(self) -> storage.PathLike:
        """The file, or what messages call a frame."""
        if isinstance(self.source, str | os.PathLike):
            return self.source
        return f"the {type(self.source).__name__}"


Tables = Table | storage.PathLike | Frame | Sequence[Table | storage.PathLike | Frame]
ROLES = ("facts", "valid", "test", "types", "subclass", "labels", "aliases", "ontology")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sources:
    """The sources of a knowledge base. Each is a path, a `Frame`, a `Table`, or a list of them.

    An RDF, OWL, OBO or GAF file is read as what it is, wherever it is given.

    Attributes:
        facts: (head, relation, tail) rows.
        valid: Facts held out for validation. With `test`, replaces our own split of the facts.
        test: Facts held out for testing.
        types: (entity, concept) rows.
        subclass: (subclass, superclass) rows.
        labels: (id, label) rows for entities, relations or concepts.
        aliases: (id, alias) rows. An entity that is named by an alias becomes its id.
        ontology: RDF, OWL and OBO files.
        betae: A folder in the BetaE benchmark layout, in place of `facts`, `valid` and `test`.
        evidence: The evidence codes to keep of GAF files or, each after a `-`, to leave out.
        part_of: Whether a member of a concept also gets the concepts that it is part of.
        skip_bad_lines: Whether to skip and count the bad lines of N-Triples, N-Quads and GAF.
    """

    facts: Tables = ()
    valid: Tables = ()
    test: Tables = ()
    types: Tables = ()
    subclass: Tables = ()
    labels: Tables = ()
    aliases: Tables = ()
    ontology: Tables = ()
    betae: storage.PathLike | None = None
    evidence: Sequence[str] = ()
    part_of: bool = False
    skip_bad_lines: bool = False

    def __post_init__(self) -> None:
        if self.betae and any(map(self.tables, ("facts", "valid", "test"))):
            raise errors.InputError("A BetaE folder has its own facts; give no others with it.")
        if bool(self.tables("valid")) != bool(self.tables("test")):
            raise errors.InputError("Give both valid and test facts, or neither.")

    def tables(self, role: str) -> list[Table]:
        given = getattr(self, role)
        items = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
        return [item if isinstance(item, Table) else Table(item) for item in items]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preparation(config.Settings):
    """How a knowledge base becomes a data set."""

    seed: int = config.setting(0, "Seed for the split and the queries.", least=0)
    split: str = config.setting(
        "facts",
        "What is held out together: a fact and its mirrors, or all facts between two entities.",
        choices=("facts", "pairs"),
    )
    holdout: float = config.setting(
        0.05, "Share of facts and types held out for validation and test.", least=0, most=0.5
    )
    min_degree: int = config.setting(
        0, "Leave out entities that are in fewer facts than this.", least=0
    )
    train_queries: int = config.setting(
        10_000,
        "Training queries of each shape, and a tenth as many with negation. 1p is complete.",
        least=1,
        most=10**7,
    )
    eval_queries: int = config.setting(
        1_000, "Validation queries of each shape, and as many for test.", least=1, most=10**6
    )
    max_answers: int = config.setting(
        10_000, "Sampled queries with more answers than this are passed over.", least=1
    )
