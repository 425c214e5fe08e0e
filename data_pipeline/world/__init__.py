"""A small knowledge base of countries, languages, rivers and currencies. Credits: NOTICE.md."""

import pathlib

from lqac_data import settings

_FOLDER = pathlib.Path(__file__).parent

WORLD = settings.Sources(
    facts=_FOLDER / "facts.tsv", types=_FOLDER / "types.tsv", subclass=_FOLDER / "subclass.tsv"
)
