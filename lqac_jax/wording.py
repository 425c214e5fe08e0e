"""Names and counts as they are shown to a reader, on a terminal or a page."""

import re

# Control characters, those that reorder the text after them, and halves of a character.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot break a line or steer the display."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, several: str) -> str:
    """A count with its noun, which is given in the plural.

    >>> counted(1, "entities"), counted(1, "subclass rows"), counted(1200, "facts")
    ('1 entity', '1 subclass row', '1,200 facts')
    """
    one = several.removesuffix("ies") + "y" if several.endswith("ies") else several[:-1]
    return f"{count:,} {one if count == 1 else several}"
