"""Names and labels, and the way from what a user types to a row number."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

lazy import rapidfuzz

from lqac_jax import errors, expressions, iris


@dataclasses.dataclass(frozen=True, eq=False)
class Names:
    """The entities, relations or concepts of a knowledge base. A name's position is its number.

    Attributes:
        kind: "entity", "relation" or "concept", for messages.
        ids: Distinct names, as in the user's tables.
        labels: What to show for each; the id itself where no label was given.
        synonyms: Further labels that can be asked, as (number, label).
        prefixes: What the CURIEs that can be asked stand for.
    """

    kind: str
    ids: Sequence[str]
    labels: Sequence[str]
    synonyms: Sequence[tuple[int, str]] = ()
    prefixes: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, name: str) -> list[int]:
        """The number of the id `name`; failing that, of all it labels or abbreviates.

        A label that is shown comes before a synonym, and both before an IRI's last part.
        """
        if name in self._by_id:
            return [self._by_id[name]]
        expanded = iris.expand(name, self.prefixes) or name
        for same in map(iris.plain, (expanded, name)):
            if same in self._by_id:
                return [self._by_id[same]]
        name = _composed(name)
        return sorted(
            self._by_label.get(name)
            or self._by_synonym.get(name)
            or self._by_short_form.get(name)
            or self._by_short_form.get(_composed(expanded), set())
        )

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
        matches = rapidfuzz.process.extract(
            name[:200],
            sorted({*self.ids, *self._by_label, *self._by_synonym, *self._by_short_form}),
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
        return _index(enumerate(self.labels))

    @functools.cached_property
    def _by_synonym(self) -> dict[str, set[int]]:
        return _index(self.synonyms)

    @functools.cached_property
    def _by_short_form(self) -> dict[str, set[int]]:
        other_iris = (pair for pair in self.synonyms if "://" in pair[1])
        theirs, own = (
            _index((number, form) for number, name in named for form in _short_forms(name))
            for named in (other_iris, enumerate(self.ids))
        )
        return theirs | own


class Vocabulary(NamedTuple):
    """Three separate name spaces: one id may be both an entity and a concept."""

    entities: Names
    relations: Names
    concepts: Names


def _index(named: Iterable[tuple[int, str]]) -> dict[str, set[int]]:
    index = collections.defaultdict(set)
    for number, name in named:
        index[_composed(name)].add(number)
    return index


def _composed(name: str) -> str:
    """An accent matches whether it was saved as part of its letter or after it."""
    return unicodedata.normalize("NFC", name)


def _short_forms(name: str) -> list[str]:
    """The IRI of a name that has one of its own, its last part, and its plain spelling."""
    iri = iris.to_iri(name) if ":" in name else iris.BASE
    if iri.startswith(iris.BASE):
        iri = name[1:-1] if name.startswith("<") and name.endswith(">") else name
    return [iri, iris.from_iri(iri), iris.last_part(iri) or iri]
