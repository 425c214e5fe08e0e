"""Reads any RDF syntax into arrays of numbered terms, through pyoxigraph."""

import itertools
import operator
import re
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
PIECES = 4
_CHUNK_BYTES, _CHUNK_TRIPLES = 1 << 20, 30_000
_NO_BASE = "lqac://relative/"
# A line that is valid, and as pyoxigraph would write it. Most are, and need no parser.
_IRI = "<" + iris.pattern(r"\x{a0}-\x{d7ff}") + ">"
_LITERAL = rf'"(?:[^"\\\x{{d800}}-\x{{dfff}}]|\\["\\nrt])*"(?:@[a-z]{{2,3}}|\^\^{_IRI})?'
_PLAIN_LINE = rf"^{_IRI} {_IRI} (?:{_IRI}|{_LITERAL}) \.\n$"


class Document(NamedTuple):
    """The triples of one file.

    Attributes:
        chunks: Lines of N-Triples cut into `PIECES`: three terms, each with its space, and a dot.
        prefixes: Those that the file declares.
        skipped: The numbers of the lines that could not be read.
        ignored: How many values of JSON-LD make no triple.
    """

    chunks: list[pa.Array]
    prefixes: dict[str, str]
    skipped: list[int]
    ignored: int = 0

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks)) // PIECES


def read(path: storage.PathLike, syntax: str, *, skip_bad_lines: bool = False) -> Document:
    """Reads a file. The graphs of a data set are merged."""
    document = Document([], {}, [])
    if syntax in (syntaxes.N_TRIPLES, syntaxes.N_QUADS):
        parts = _by_lines(path, syntax, document.skipped if skip_bad_lines else None)
    else:
        parts = _whole(path, syntax, document.prefixes)
    document.chunks.extend(map(_pieces, filter(None, parts)))
    if syntax == syntaxes.JSON_LD:
        return document._replace(ignored=_count_ignored(path, document.size))
    return document


def _count_ignored(path: storage.PathLike, size: int) -> int:
    """How many more triples JSON-LD would give if every key were defined and every IRI legal."""
    whole = f'{{"@context": {{"@vocab": "{_NO_BASE}"}}, "@graph": {text.read(path)}}}'
    quads = pyoxigraph.parse(whole, _FORMATS[syntaxes.JSON_LD], base_iri=_NO_BASE, lenient=True)
    return sum(1 for _ in quads) - size


def _places(data: bytes, mark: str) -> np.ndarray:
    """The position after each `mark`."""
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(mark)) + 1


def _strings(data: bytes, ends: np.ndarray) -> pa.Array:
    """Cuts bytes without copying them."""
    offsets = pa.py_buffer(np.concatenate([[0], ends], dtype=np.int64))
    return pa.Array.from_buffers(pa.large_string(), len(ends), [None, offsets, pa.py_buffer(data)])


def _pieces(data: bytes) -> pa.Array:
    """Only a literal holds spaces, so a line's first two end its subject and its predicate."""
    ends, spaces = _places(data, "\n"), _places(data, " ")
    firsts = np.searchsorted(spaces, np.concatenate([[0], ends[:-1]]))
    return _strings(data, np.stack([spaces[firsts], spaces[firsts + 1], ends - 2, ends], 1).ravel())


def _written(quads: Iterator[pyoxigraph.Quad]) -> bytes:
    triples = map(operator.attrgetter("triple"), quads)
    return pyoxigraph.serialize(triples, format=pyoxigraph.RdfFormat.N_TRIPLES) or b""


def _whole(path: storage.PathLike, syntax: str, prefixes: dict[str, str]) -> Iterator[bytes]:
    with text.opened(path) as stream:
        source = markup.read(path) if syntax == syntaxes.RDF_XML else stream
        if isinstance(source, str):  # pyoxigraph does not report XML's name spaces.
            declared = re.findall(r"""xmlns:([\w.-]+)\s*=\s*["']([^"']*)""", source[:_CHUNK_BYTES])
            prefixes.update(reversed(declared))
        parser = pyoxigraph.parse(source, _FORMATS[syntax], base_iri=_NO_BASE)
        try:
            while lines := _written(itertools.islice(parser, _CHUNK_TRIPLES)):
                prefixes.update({key: _rebased(iri) for key, iri in parser.prefixes.items()})
                yield _rebased(lines.decode()).encode() if _NO_BASE.encode() in lines else lines
        except SyntaxError as error:
            if "remote context" in error.msg:
                raise errors.InputError(
                    f"{path}: its @context is remote, and nothing is fetched; put it in the file."
                ) from None
            raise _mistake(path, syntax, error, error.lineno) from None


def _rebased(written: str) -> str:
    """With no base of its own, `<Paris>` or `<#Paris>` is the name `Paris`, as in a table."""
    return re.sub(f"{_NO_BASE}#?", iris.BASE, written)


def _by_lines(path: storage.PathLike, syntax: str, skipped: list[int] | None) -> Iterator[bytes]:
    first = 1
    with text.opened(path) as stream:
        while data := stream.read(_CHUNK_BYTES) + stream.readline():
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
            data += b"" if data.endswith(b"\n") else b"\n"
            lines = _strings(data, _places(data, "\n"))
            is_plain = pc.match_substring_regex(lines, _PLAIN_LINE)
            if is_plain.false_count:
                plain = lines.filter(is_plain)
                yield plain.buffers()[2][
                    : pc.sum(pc.binary_length(plain), min_count=0).as_py()
                ].to_pybytes()
                others = np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False))
                raw = lines.take(others).view(pa.large_binary()).to_pylist()
                yield from _parsed(path, syntax, raw, first + others, skipped)
            else:
                yield data
            first += len(lines)


def _parsed(
    path: storage.PathLike,
    syntax: str,
    lines: list[bytes],
    numbers: np.ndarray,
    skipped: list[int] | None,
) -> Iterator[bytes]:
    """Halves the lines until the bad ones stand alone, since a parser may blame a neighbour."""
    try:
        yield _written(pyoxigraph.parse(b"".join(lines), _FORMATS[syntax]))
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
