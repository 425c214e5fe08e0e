"""Reads any RDF syntax into arrays of numbered terms, through pyoxigraph."""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph

from lqac_data import syntaxes, text
from lqac_data.ontologies import markup
from lqac_jax import errors, iris, storage

_FORMATS = {
    syntaxes.TURTLE: pyoxigraph.RdfFormat.TURTLE,
    syntaxes.TRIG: pyoxigraph.RdfFormat.TRIG,
    syntaxes.N_TRIPLES: pyoxigraph.RdfFormat.N_TRIPLES,
    syntaxes.N_QUADS: pyoxigraph.RdfFormat.N_QUADS,
    syntaxes.RDF_XML: pyoxigraph.RdfFormat.RDF_XML,
    syntaxes.JSON_LD: pyoxigraph.RdfFormat.JSON_LD,
}
_CHUNK_BYTES, _CHUNK_TRIPLES = 1 << 22, 30_000
_NO_BASE = iris.BASE.removesuffix("#")
# A line that is valid, and as pyoxigraph would write it. Most are, and need no parser.
_IRI = "<" + iris.pattern(r"\x{a0}-\x{d7ff}") + ">"
_LITERAL = rf'"(?:[^"\\\r]|\\["\\nrt])*"(?:@[a-z]{{2,3}}|\^\^{_IRI})?'
_PLAIN_LINE = rf"^{_IRI} {_IRI} (?:{_IRI}|{_LITERAL}) \.$"


class Document(NamedTuple):
    """The triples of one file.

    Attributes:
        chunks: Subject, predicate, object, subject...: each term as N-Triples writes it.
        prefixes: Those that the file declares.
        skipped: The numbers of the lines that could not be read.
    """

    chunks: list[pa.Array]
    prefixes: dict[str, str]
    skipped: list[int]


def read(path: storage.PathLike, syntax: str, *, skip_bad_lines: bool = False) -> Document:
    """Reads a file. The graphs of a data set are merged."""
    document = Document([], {}, [])
    if syntax in (syntaxes.N_TRIPLES, syntaxes.N_QUADS):
        parts = _by_lines(path, syntax, document.skipped if skip_bad_lines else None)
    else:
        parts = _whole(path, syntax, document.prefixes)
    for lines in parts:
        triples = pc.binary_slice(lines.view(pa.large_binary()), 0, -2).view(pa.large_string())
        document.chunks.append(pc.split_pattern(triples, " ", max_splits=2).flatten())
    return document


def _lines(data: bytes) -> pa.Array:
    whole = pa.array([data.removesuffix(b"\n")] if data else [], pa.large_binary())
    return pc.split_pattern(whole, "\n").flatten().view(pa.large_string())


def _written(quads: Iterator[pyoxigraph.Quad]) -> pa.Array:
    triples = map(operator.attrgetter("triple"), quads)
    return _lines(pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.N_TRIPLES) or b"")


def _whole(path: storage.PathLike, syntax: str, prefixes: dict[str, str]) -> Iterator[pa.Array]:
    is_xml = syntax == syntaxes.RDF_XML
    with text.opened(path) as stream:
        source = markup.read(path) if is_xml else stream
        # With no base of its own, `#Paris` is the name `Paris`, wherever the file lies.
        parser = pyoxigraph.parse(source, _FORMATS[syntax], base_iri=_NO_BASE, lenient=is_xml)
        try:
            while len(lines := _written(itertools.islice(parser, _CHUNK_TRIPLES))):
                prefixes.update(parser.prefixes)
                yield lines
        except SyntaxError as error:
            if "remote context" in error.msg:
                raise errors.InputError(
                    f"{path}: its @context is remote, and nothing is fetched; put it in the file."
                ) from None
            raise _mistake(path, syntax, error, error.lineno) from None


def _by_lines(path: storage.PathLike, syntax: str, skipped: list[int] | None) -> Iterator[pa.Array]:
    first = 1
    with text.opened(path) as stream:
        while data := stream.read(_CHUNK_BYTES) + stream.readline():
            lines = _lines(data.replace(b"\r\n", b"\n") if b"\r" in data else data)
            is_plain = pc.match_substring_regex(lines, _PLAIN_LINE)
            yield lines.filter(is_plain)
            others = np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False))
            raw = lines.take(others).view(pa.large_binary()).to_pylist()
            yield from _parsed(path, syntax, raw, first + others, skipped)
            first += len(lines)


def _parsed(
    path: storage.PathLike,
    syntax: str,
    lines: list[bytes],
    numbers: np.ndarray,
    skipped: list[int] | None,
) -> Iterator[pa.Array]:
    """Halves the lines until the bad ones stand alone, since a parser may blame a neighbour."""
    try:
        yield _written(pyoxigraph.parse(b"\n".join(lines), _FORMATS[syntax]))
    except SyntaxError as error:
        if len(lines) > 1:
            for half in (slice(len(lines) // 2), slice(len(lines) // 2, None)):
                yield from _parsed(path, syntax, lines[half], numbers[half], skipped)
        elif skipped is None:
            advice = "; --skip_bad_lines skips and counts such lines"
            raise _mistake(path, syntax, error, numbers[0], advice) from None
        else:
            skipped.append(int(numbers[0]))


def _mistake(
    path: storage.PathLike, syntax: str, error: SyntaxError, line: int | None, advice: str = ""
) -> errors.InputError:
    reason = error.msg.partition(": ")[2] if error.msg.startswith("Parser error") else error.msg
    place = f"{path}, line {line}" if line else path
    return errors.InputError(f"{place}: not {syntax} ({' '.join(reason.split())[:200]}){advice}.")
