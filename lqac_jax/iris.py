"""The one reversible rule by which names get IRIs. Two names with one IRI are the same thing."""

import re
import urllib.parse
from collections.abc import Mapping

BASE = "urn:lqac:name#"
OBO = "http://purl.obolibrary.org/obo/"
BLANK = "_:"  # Starts the id of an anonymous individual.


def pattern(letters: str = "") -> str:
    """A regular expression, for `re` and RE2, of RFC 3987's IRIs in ASCII and `letters`."""

    def run(marks: str) -> str:
        return rf"(?:[A-Za-z0-9._~!$&'()*+,;={marks}{letters}-]|%[0-9A-Fa-f]{{2}})"

    host = rf"(?:{run(':')}*@)?(?:{run('')}*|\[[0-9A-Fa-f]*:[0-9A-Fa-f:.]+\])(?::[0-9]*)?"
    path = rf"//{host}(?:/{run(':@/')}*)?|/?(?:{run(':@')}{run(':@/')}*)?"
    return rf"[A-Za-z][A-Za-z0-9+.-]*:(?:{path})(?:\?{run(':@/?')}*)?(?:#{run(':@/?')}*)?"


_IRI = re.compile(pattern("\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U0003fffd"))
_OBO_ID = re.compile(r"[A-Z][A-Za-z0-9_]*:[A-Za-z]*[0-9][A-Za-z0-9.-]*")


def to_iri(name: str) -> str:
    """An IRI stays, less its angle brackets; an OBO id gets its PURL; the rest go under `BASE`.

    >>> for name in ("<http://example.org/a>", "GO:0008150", "New York"):
    ...     print(to_iri(name))
    http://example.org/a
    http://purl.obolibrary.org/obo/GO_0008150
    urn:lqac:name#New%20York
    """
    bare = name[1:-1] if name.startswith("<") and name.endswith(">") else name
    if _OBO_ID.fullmatch(bare):
        return OBO + bare.replace(":", "_")
    return bare if _IRI.fullmatch(bare) else BASE + urllib.parse.quote(name, safe="")


def from_iri(iri: str) -> str:
    """The plainest name that `to_iri` turns into `iri`. Under `BASE`, escapes may be left out.

    >>> from_iri(to_iri("New York")), from_iri("http://purl.obolibrary.org/obo/GO_0008150")
    ('New York', 'GO:0008150')
    """
    if iri.startswith(OBO):
        name = ":".join(iri[len(OBO) :].rsplit("_", 1))
        return name if _OBO_ID.fullmatch(name) else iri
    if iri.startswith(BASE):
        name = urllib.parse.unquote(iri[len(BASE) :])
        escaped = BASE + urllib.parse.quote(iri[len(BASE) :], safe="%")
        return name if name and to_iri(name) == escaped else iri
    return iri


def plain(name: str) -> str:
    """`from_iri(to_iri(name))`: the spelling that all names of one thing share."""
    return from_iri(to_iri(name) if name.startswith("<") else name)


def last_part(name: str) -> str:
    """What follows an IRI's last `/` or `#`. Any other name has none.

    >>> last_part("http://example.org/pets#Dog"), last_part("AC/DC")
    ('Dog', '')
    """
    return name.replace("#", "/").rpartition("/")[2] if "://" in name or name[:4] == "urn:" else ""


def expand(curie: str, prefixes: Mapping[str, str]) -> str | None:
    """The IRI that `prefix:name` stands for, if the prefix is known."""
    prefix, colon, local = curie.partition(":")
    return prefixes[prefix] + local if colon and prefix in prefixes else None
