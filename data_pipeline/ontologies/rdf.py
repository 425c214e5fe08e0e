"""Sorts RDF triples: facts and types stay in arrays, and OWL's vocabulary goes to `mapping`."""

import bisect
import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import statements
from lqac_data.ontologies import collecting, mapping, triples
from lqac_jax import iris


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
        self._written, numbers = _encoded(pa.chunked_array(chunks))
        self.triples = numbers.reshape(-1, triples.PIECES)[:, :3]
        self.is_literal, self.is_iri = self.starting('"'), self.starting("<")
        self.is_built_in = self.starting(*(f"<{own}" for own in mapping.NAMESPACES.values()))
        self._may_change = self.starting(f"<{iris.OBO}", f"<{iris.BASE}")
        self._names = pc.ascii_trim(self._written, "<> ")

    def starting(self, *marks: str) -> np.ndarray:
        """The terms are sorted, so those that start alike stand together."""
        found = np.zeros(len(self._written), bool)
        for mark in marks:
            bounds = mark, mark[:-1] + chr(ord(mark[-1]) + 1)
            start, stop = (bisect.bisect_left(self._written, bound, key=str) for bound in bounds)
            found[start:stop] = True
        return found

    def among(self, names: Iterable[str]) -> np.ndarray:
        if not (wanted := list(names)):
            return np.zeros(len(self._names), bool)
        found = pc.is_in(self._names, pa.array(wanted, pa.large_string()))
        return found.to_numpy(zero_copy_only=False)

    def take(self, numbers: np.ndarray) -> pa.Array:
        """IRIs without their brackets, blank nodes, and literals with their quotes."""
        return self._names.take(numbers)

    def names(self, numbers: np.ndarray) -> list[str]:
        return self.take(numbers).to_pylist()

    def column(self, numbers: np.ndarray) -> statements.Column:
        used, codes = statements.compact(numbers, len(self._names))
        return statements.Column(self.ids(used), codes)

    def ids(self, numbers: np.ndarray) -> list[str]:
        plain = self.names(numbers)
        for number in np.flatnonzero(self._may_change[numbers]).tolist():
            plain[number] = iris.plain(plain[number])
        return plain


def _encoded(terms: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The sorted distinct terms, and each term's number. Grouping is twice as fast as encoding."""
    keys = terms.cast(pa.string()) if terms.nbytes < 2**31 else terms
    table = pa.table({"term": keys, "place": np.arange(len(terms), dtype=np.uint32)})
    groups = table.group_by("term", use_threads=False).aggregate([("place", "list")])
    places, numbers = groups["place_list"], np.empty(len(terms), np.int32)
    distinct = groups["term"].cast(pa.large_string()).combine_chunks()
    order = pc.sort_indices(distinct).to_numpy()  # Far quicker than later, as Python's strings.
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    sizes = pc.list_value_length(places).to_numpy()
    numbers[pc.list_flatten(places).to_numpy()] = np.repeat(ranks, sizes)
    return distinct.take(order), numbers


def _with_own_blanks(chunks: list[pa.Array], document: int) -> Iterable[pa.Array]:
    """Numbers a document's blank nodes as they appear. A parser gives `[]` a random label."""
    numbers: dict[str, int] = {}
    for chunk in chunks:
        is_blank = pc.starts_with(chunk, iris.BLANK)
        if is_blank.true_count:
            own = [
                f"{iris.BLANK}{document}.{numbers.setdefault(label, len(numbers))} "
                for label in chunk.filter(is_blank).to_pylist()
            ]
            chunk = pc.replace_with_mask(chunk, is_blank, pa.array(own, pa.large_string()))
        yield chunk


def _annotate(terms: _Terms, rows: np.ndarray, into: collecting.Collector) -> None:
    subjects, predicates, literals = rows[np.argsort(rows[:, 2])].T  # The collector sorts by text.
    parts = pc.split_pattern(terms.take(literals), '"', max_splits=1, reverse=True)
    quoted, tails = pc.list_element(parts, 0), pc.list_element(parts, 1)
    # N-Triples' escapes are JSON's. Control characters that need none may stand as they are.
    values = np.array(
        json.loads("[" + '",'.join([*quoted.to_pylist(), "0]"]), strict=False)[:-1], object
    )
    languages = tails.dictionary_encode()
    kinds = predicates.astype(np.int64) * len(tails) + languages.indices.to_numpy()
    order = np.argsort(kinds, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(kinds[order], prepend=-1)))[1:]:
        predicate, language = divmod(int(kinds[own[0]]), len(tails))
        tail = languages.dictionary[language].as_py()
        into.annotate_all(
            zip(terms.ids(subjects[own]), values[own].tolist(), strict=True),
            terms.names(np.array([predicate]))[0],
            tail[1:] if tail.startswith("@") else "",
        )
