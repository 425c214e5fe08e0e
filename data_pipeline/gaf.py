"""Reads GO annotation files (GAF 1.0 to 2.2): which gene products have which terms."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from lqac_data import statements, text
from lqac_jax import errors, storage

_EXPERIMENTAL = "EXP IDA IPI IMP IGI IEP HTP HDA HMP HGI HEP"
_CODES = f"{_EXPERIMENTAL} IBA IBD IKR IRD ISS ISO ISA ISM IGC RCA TAS NAS IC IEA".split()
_TERM = re.compile(r"[A-Za-z_]+:\d+")
_NUM_COLUMNS, _NUM_NEEDED = 11, 7  # Up to the synonyms, and up to the evidence code.


class Product(NamedTuple):
    """A gene product, with all that its rows call it.

    Attributes:
        accession: Its id without the database's prefix.
        symbols: Usually one.
        synonyms: Other symbols and ids.
        descriptions: Its full names.
        terms: Those of the rows that were kept.
    """

    accession: str
    symbols: set[str]
    synonyms: set[str]
    descriptions: set[str]
    terms: set[str]


def read(
    paths: Sequence[storage.PathLike], *, evidence: Sequence[str] = (), skip_bad_lines: bool = False
) -> tuple[dict[str, Product], list[str]]:
    """The products by `DB:accession`, and notes. `NOT` and `ND` rows never give a term."""
    wanted, unwanted = _evidence_codes(evidence)
    products: dict[str, Product] = {}
    notes = []
    for path in paths:
        kept, left_out = 0, collections.Counter[str]()
        for number, line in enumerate(text.read(path).split("\n"), start=1):
            cells = [cell.strip(' "') for cell in line.split("\t", _NUM_COLUMNS)[:_NUM_COLUMNS]]
            if cells[0].startswith(("!", "#")) or not any(cells):
                continue
            if problem := _problem(cells):
                if not skip_bad_lines:
                    advice = "--skip_bad_lines skips and counts such lines"
                    raise errors.InputError(f"{path}, line {number}: {problem}; {advice}.")
                left_out["bad lines"] += 1
                continue
            product, code = _product(cells, products), cells[6].upper()
            if "NOT" in re.split(r"[|,\s]+", cells[3].upper()):
                left_out["NOT"] += 1
            elif code in unwanted or (wanted and code not in wanted):
                left_out[f"evidence {code}"] += 1
            else:
                product.terms.add(cells[4].upper() if cells[4].islower() else cells[4])
                kept += 1
        rest = f"; left out: {statements.listing(left_out)}" if left_out else ""
        notes.append(f"Read {path} as GAF: annotations {kept:,}{rest}.")
    return dict(sorted(products.items())), notes


def _evidence_codes(evidence: Sequence[str]) -> tuple[set[str], set[str]]:
    wanted: set[str] = set()
    unwanted = {"ND"}
    for entry in evidence.split(",") if isinstance(evidence, str) else evidence:
        word = entry.strip().upper()
        code = word.removeprefix("-")
        if code not in (*_CODES, "EXPERIMENTAL") and word != "-ND":
            why = "ND rows say that nothing is known" if code == "ND" else f"{entry!r} is unknown"
            raise errors.InputError(f"{why}; evidence takes experimental, {', '.join(_CODES)}.")
        codes = _EXPERIMENTAL.split() if code == "EXPERIMENTAL" else [code]
        (wanted if code == word else unwanted).update(codes)
    return wanted, unwanted


def _problem(cells: list[str]) -> str | None:
    if len(cells) < _NUM_NEEDED:
        return f"expected GAF's 15 to 17 tab-separated cells, found {len(cells)}"
    if not _TERM.fullmatch(cells[4]):
        return f"column 5 should be a term such as GO:0008150, not {cells[4][:40]!r}"
    if not (cells[0] and cells[1] and cells[6].isalpha()):
        return "the database, the id or the evidence code (columns 1, 2 and 7) is missing"
    return None


def _product(cells: list[str], products: dict[str, Product]) -> Product:
    database, accession, symbol, *_, description, synonyms = cells + [""] * (
        _NUM_COLUMNS - len(cells)
    )
    name = f"{database}:{accession.removeprefix(f'{database}:')}"  # MGI's ids repeat its prefix.
    if name not in products:
        products[name] = Product(accession, set(), set(), set(), set())
    product = products[name]
    product.symbols.update(filter(None, [symbol]))
    product.synonyms.update(filter(None, map(str.strip, synonyms.split("|"))))
    product.descriptions.update(filter(None, [description]))
    return product
