"""Names and labels, and the way from what a user types to a row number."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from lqac_jax import errors, expressions


@dataclasses.dataclass(frozen=True, eq=False)
class Names:
    """The entities, relations or concepts of a knowledge base. A name's position is its number.

    Attributes:
        kind: "entity", "relation" or "concept", for messages.
        ids: Distinct names, as in the user's tables.
        labels: What to show for each; the id itself where no label was given.
        synonyms: Further labels that can be asked, as (number, label).
    """

    kind: str
    ids: Sequence[str]
    labels: Sequence[str]
    synonyms: Sequence[tuple[int, str]] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, name: str) -> list[int]:
        """The number of the id `name`; failing that, of all it labels or abbreviates."""
        if name in self._by_id:
            return [self._by_id[name]]
        name = _composed(name)
        return sorted(self._by_label.get(name) or self._by_short_form.get(name) or ())

    def resolve(self, name: str) -> int:
        """The one number that `name` stands for.

        Raises:
            InputError: listing the ids if there are several, or the closest names if none.
        """
        found = self.find(name)
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(expressions.quote(self.ids[number]) for number in found[:10])
            raise errors.InputError(
                f"{name!r} names {len(found)} {self.kind} ids; use one of: {ids}."
            )
        closest = ", ".join(map(expressions.quote, self._closest(name)))
        raise errors.InputError(
            f"Unknown {self.kind} {name[:200]!r}." + (f" Closest: {closest}." if closest else "")
        )

    def _closest(self, name: str) -> list[str]:
        import rapidfuzz

        matches = rapidfuzz.process.extract(
            name[:200],
            sorted({*self.ids, *self._by_label, *self._by_short_form}),
            scorer=rapidfuzz.fuzz.ratio,
            processor=str.casefold,
            limit=3,
            score_cutoff=50,
        )
        return [match for match, _, _ in matches]

    @functools.cached_property
    def _by_id(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.ids)}

    @functools.cached_property
    def _by_label(self) -> dict[str, set[int]]:
        index = collections.defaultdict(set)
        for number, label in (*enumerate(self.labels), *self.synonyms):
            index[_composed(label)].add(number)
        return index

    @functools.cached_property
    def _by_short_form(self) -> dict[str, set[int]]:
        index = collections.defaultdict(set)
        for number, name in enumerate(self.ids):
            for form in _short_forms(name):
                index[_composed(form)].add(number)
        return index


class Vocabulary(NamedTuple):
    """Three separate name spaces: one id may be both an entity and a concept."""

    entities: Names
    relations: Names
    concepts: Names


def _composed(name: str) -> str:
    """An accent matches whether it was saved as part of its letter or after it."""
    return unicodedata.normalize("NFC", name)


def _short_forms(name: str) -> list[str]:
    """An IRI without its brackets, its last part, and the CURIE of an OBO IRI."""
    iri = name[1:-1] if name.startswith("<") and name.endswith(">") else name
    if "://" not in iri:
        return [iri]
    last = re.split("[/#]", iri)[-1]
    return [iri, last, last.replace("_", ":", 1)] if "/obo/" in iri else [iri, last]
