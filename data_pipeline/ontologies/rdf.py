"""Sorts RDF triples: facts and types stay in arrays, and OWL's vocabulary goes to `mapping`."""

import itertools
import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import statements
from lqac_data.ontologies import collecting, mapping
from lqac_jax import iris

_BUILT_IN = "^<(?:" + "|".join(mapping.NAMESPACES.values()) + ")"


def read(documents: Sequence[tuple[int, list[pa.Array]]], into: collecting.Collector) -> None:
    """Adds the chunks of numbered documents as one graph: one may declare what another uses."""
    terms = _Terms(documents)
    subjects, predicates, objects = terms.triples.T
    is_typing = terms.among([mapping.TYPE])[predicates]
    is_naming = terms.among(collecting.NAMING)[predicates] & terms.is_literal[objects]
    is_schema = terms.is_built_in[predicates] & ~is_naming
    is_schema &= ~is_typing | terms.is_built_in[objects] | ~terms.is_iri[objects]
    _annotate(terms, terms.triples[is_naming], into)
    schema = mapping.Graph(zip(*map(terms.names, terms.triples[is_schema].T), strict=True), into)
    schema.translate()

    is_left = ~(is_naming | is_schema)

    def leave_out(kind: str, mask: np.ndarray) -> None:
        into.leave_out(kind, int(np.count_nonzero(is_left & mask)))
        is_left[mask] = False

    is_structure = terms.among(schema.structures)
    is_about_schema = is_structure | terms.among(schema.properties)
    is_individual = terms.among(schema.individuals)
    is_individual[subjects[is_left & is_typing]] = True
    is_class = terms.among(schema.classes) & ~is_individual
    is_relation = terms.among(schema.relations)
    leave_out(
        collecting.ANNOTATIONS,
        terms.among(into.annotations)[predicates]
        | is_about_schema[subjects]
        | (is_class[subjects] & ~is_relation[predicates]),
    )
    leave_out(collecting.LITERALS, terms.is_literal[objects])
    leave_out("triple terms", terms.starting("<<")[objects])
    leave_out("lists and expressions as values", (is_structure | terms.is_built_in)[objects])
    types = terms.triples[is_left & is_typing][:, ::2]
    for role, rows in (("facts", terms.triples[is_left & ~is_typing]), ("types", types)):
        into.said.blocks[role].append(list(map(terms.column, rows.T)))


class _Terms:
    """The distinct terms of a graph, and its triples as their numbers."""

    def __init__(self, documents: Sequence[tuple[int, list[pa.Array]]]) -> None:
        chunks = [pa.array([], pa.large_string())]
        for number, own in documents:
            chunks += _with_own_blanks(own, number)
            own.clear()
        encoded = pa.chunked_array(chunks).dictionary_encode().combine_chunks()
        self.triples = encoded.indices.to_numpy().reshape(-1, 3)
        self._written = encoded.dictionary
        self.is_literal, self.is_iri = self.starting('"'), self.starting("<")
        self.is_built_in = _mask(pc.match_substring_regex(self._written, _BUILT_IN))
        self._names = pc.ascii_trim(self._written, "<>")

    def starting(self, mark: str) -> np.ndarray:
        return _mask(pc.starts_with(self._written, mark))

    def among(self, names: Iterable[str]) -> np.ndarray:
        if not (wanted := list(names)):
            return np.zeros(len(self._names), bool)
        return _mask(pc.is_in(self._names, pa.array(wanted, pa.large_string())))

    def names(self, numbers: np.ndarray) -> list[str]:
        """IRIs without their brackets, blank nodes, and literals with their quotes."""
        return self._names.take(numbers).to_pylist()

    def column(self, numbers: np.ndarray) -> statements.Column:
        used, codes = statements.compact(numbers, len(self._names))
        names = self._names.take(used)
        plain = names.to_pylist()
        may_change = pc.match_substring_regex(names, f"^(?:{iris.OBO}|{iris.BASE})")
        for number in np.flatnonzero(_mask(may_change)).tolist():
            plain[number] = iris.plain(plain[number])
        return statements.Column(plain, codes)


def _mask(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _with_own_blanks(chunks: list[pa.Array], document: int) -> Iterable[pa.Array]:
    """Numbers a document's blank nodes as they appear. A parser gives `[]` a random label."""
    numbers: dict[str, int] = {}
    for chunk in chunks:
        is_blank = pc.starts_with(chunk, iris.BLANK)
        if is_blank.true_count:
            own = [
                f"{iris.BLANK}{document}.{numbers.setdefault(label, len(numbers))}"
                for label in chunk.filter(is_blank).to_pylist()
            ]
            chunk = pc.replace_with_mask(chunk, is_blank, pa.array(own, pa.large_string()))
        yield chunk


def _annotate(terms: _Terms, triples: np.ndarray, into: collecting.Collector) -> None:
    subjects, predicates, literals = map(terms.names, triples.T)
    parts = [literal.rpartition('"') for literal in literals]
    # N-Triples' escapes are JSON's. Control characters that need none may stand as they are.
    values = json.loads("[" + ",".join(quoted + '"' for quoted, _, _ in parts) + "]", strict=False)
    languages = (tail[1:] if tail.startswith("@") else "" for _, _, tail in parts)
    rows = zip(subjects, predicates, values, languages, strict=True)
    into.leave_out(
        collecting.ANNOTATIONS, len(values) - sum(itertools.starmap(into.annotate, rows))
    )
