"""Tells a file's syntax from its first lines or, where those say too little, from its name."""

import re

from lqac_data import text
from lqac_jax import errors, storage

TURTLE, TRIG, N_TRIPLES, N_QUADS = "Turtle", "TriG", "N-Triples", "N-Quads"
RDF_XML, JSON_LD = "RDF/XML", "JSON-LD"
FUNCTIONAL, OWL_XML, MANCHESTER = "OWL functional syntax", "OWL/XML", "Manchester syntax"
OBO, GAF, PARQUET, ARROW = "OBO", "GAF", "Parquet", "Arrow"
RDF = (TURTLE, TRIG, N_TRIPLES, N_QUADS, RDF_XML, JSON_LD)
OWL = (FUNCTIONAL, OWL_XML, MANCHESTER)
ONTOLOGIES = (*RDF, *OWL, OBO)

_SUFFIXES = {
    ".ttl": TURTLE,
    ".n3": TURTLE,
    ".trig": TRIG,
    ".nt": N_TRIPLES,
    ".nq": N_QUADS,
    ".jsonld": JSON_LD,
    ".ofn": FUNCTIONAL,
    ".omn": MANCHESTER,
    ".obo": OBO,
    ".gaf": GAF,
    ".parquet": PARQUET,
    ".arrow": ARROW,
    ".feather": ARROW,
}
_NODE = r"(?:<[A-Za-z][\w+.-]*:[^\s<>]*>|_:\S+)"
_TRIPLE = rf'{_NODE}[ \t]+{_NODE}[ \t]+(?:{_NODE}|".*"\S*)'
_XML_PROLOGUE = r"(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>|\s)*+"
_STARTS = {
    PARQUET: r"PAR1[\x00-\x08\x15]",
    ARROW: r"ARROW1\x00",
    GAF: r"(?:!.*\n\s*)*?!\s*gaf-version",
    OBO: r"(?:!.*\n\s*)*(?:[\w-]+: .*\n\s*)*?(?:format-version:|\[(?:Term|Typedef)\]\s)",
    FUNCTIONAL: r"Prefix\s*\(\s*[\w.-]*:\s*=|Ontology\s*\(",
    MANCHESTER: r"Prefix:\s+[\w.-]*:\s*<|Ontology:[ \t]*[<\n]",
    OWL_XML: rf"(?s:{_XML_PROLOGUE})<(?:\w+:)?Ontology[\s>](?![^>]*:about)",
    RDF_XML: r"<\?xml|<!DOCTYPE\s+rdf|<!--|<[\w:]+\s+xmlns",
    JSON_LD: r'(?s:[\[\s]*\{\s*".*?(?<=")@(?:context|id|graph)")',
    N_TRIPLES: rf"{_TRIPLE}\s*\.\s(?!(?s:.*)\n(?:[ \t]+\S|@|PREFIX))",
    TURTLE: rf"@prefix\s|@base\s|(?i:prefix\s+[\w.-]*:|base)\s*<|{_TRIPLE}\s*(?:;|\.\s)",
    N_QUADS: rf"{_TRIPLE}[ \t]+{_NODE}\s*\.\s",
}
_ALIKE = {TURTLE, TRIG, N_TRIPLES, N_QUADS}  # Any of these can start as another does.
_PACKED = r"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd|(?s:.{257})ustar *\x00"
_HEAD_BYTES = 1 << 16


def of(path: storage.PathLike) -> str | None:
    """One of the syntaxes above, or None for what can only be a text table."""
    file, named = storage.to_path(path), _SUFFIXES.get(text.suffix(path))
    if file.exists() and not (file.is_file() or file.is_dir()):  # A pipe can be read only once.
        return named
    with text.opened(path) as stream:
        head = stream.read(_HEAD_BYTES).decode("latin-1") + "\n"
    if named and head.isspace():
        raise errors.InputError(f"{path} is empty.")
    if re.match(_PACKED, head):
        raise errors.InputError(
            f"{path} is compressed or an archive; unpack it, or end its name in .gz, .bz2 or .xz "
            "if it is one such file."
        )
    head = re.sub(r"\A(?:\s|#.*)*+", "", head.replace("\r", "\n"))
    found = next((syntax for syntax, start in _STARTS.items() if re.match(start, head)), None)
    return named if not found or {named, found} <= _ALIKE else found
