"""Hands each ontology file to the reader of its syntax, importing only those that are needed."""

import os
from collections.abc import Sequence

from lqac_data import statements, syntaxes
from lqac_data.ontologies import collecting, obo, owl
from lqac_jax import errors, storage
lazy from lqac_data.ontologies import rdf, triples


def read(
    paths: storage.PathLike | Sequence[storage.PathLike],
    *,
    skip_bad_lines: bool = False,
    first_document: int = 1,
) -> statements.Statements:
    """What RDF, OWL and OBO files say together. No other file or address is opened.

    Args:
        paths: Plain or compressed files, in any mixture of syntaxes.
        skip_bad_lines: Whether to skip and count the bad lines of N-Triples and N-Quads.
        first_document: The blank nodes of the files become `_:N.label`, counting from this N.

    Raises:
        InputError: naming the file and, where the parser knows it, the line.
    """
    into, graphs = collecting.Collector(), []
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    for into.document, path in enumerate(files, start=first_document):
        syntax, detail = syntaxes.of(path), ""
        if syntax in syntaxes.OWL:
            owl.read(path, syntax, into)
        elif syntax == syntaxes.OBO:
            obo.read(path, into)
        elif syntax in syntaxes.RDF:
            document = triples.read(path, syntax, skip_bad_lines=skip_bad_lines)
            into.add_prefixes(document.prefixes)
            graphs.append((into.document, document.chunks))
            detail = f": triples {document.size:,}"
            into.leave_out("JSON-LD values with an undefined key or illegal IRI", document.ignored)
            if bad := document.skipped:
                detail += f", bad lines skipped {len(bad):,} (the first is line {bad[0]})"
        else:
            raise errors.InputError(
                f"{path} does not start as an RDF, OWL or OBO file does; if it is one, end its "
                "name in .ttl, .nt, .nq, .jsonld, .ofn, .omn or .obo."
            )
        into.said.notes.append(f"Read {path} as {syntax}{detail}.")
    if graphs:
        rdf.read(graphs, into)
    return into.finish()
