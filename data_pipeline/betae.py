"""Reads a folder in the layout of the BetaE benchmarks (Ren and Leskovec, 2020).

Its pickles may hold plain containers only. Nothing in them is ever run.
"""

import collections
import contextlib
import pathlib
import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lqac_data import layouts, sampling, settings, tables
from lqac_jax import datasets, errors, knowledge, queries, storage, vocabulary

_CONTAINERS = {
    ("collections", "defaultdict"): collections.defaultdict,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
}
_HOP, _NOT_HOP, _TWO_HOPS = ("e", ("r",)), ("e", ("r", "n")), ("e", ("r", "r"))
# Read depth first, each lists its anchors and relations in the order of our slots.
_STRUCTURES = {
    "1p": _HOP,
    "2p": _TWO_HOPS,
    "3p": ("e", ("r", "r", "r")),
    "2i": (_HOP, _HOP),
    "3i": (_HOP, _HOP, _HOP),
    "pi": (_TWO_HOPS, _HOP),
    "ip": ((_HOP, _HOP), ("r",)),
    "2u": (_HOP, _HOP, ("u",)),
    "up": ((_HOP, _HOP, ("u",)), ("r",)),
    "2in": (_HOP, _NOT_HOP),
    "3in": (_HOP, _HOP, _NOT_HOP),
    "inp": ((_HOP, _NOT_HOP), ("r",)),
    "pin": (_TWO_HOPS, _NOT_HOP),
    "pni": (("e", ("r", "r", "n")), _HOP),
}


class Supplied(NamedTuple):
    """Queries of one shape with their instance answers, in our numbering."""

    batch: queries.Queries
    easy: sparse.csr_array
    hard: sparse.csr_array


def read_facts(folder: storage.PathLike, split: str) -> layouts.Rows:
    """A split's facts by name. Each inverse line gives the same fact as the line it inverts."""
    table = settings.Table(storage.to_path(folder) / f"{split}.txt", first_row=1)
    entities, relations = _names(folder)
    with _interpreting(table.path):
        columns = tables.read(table, layouts.FACTS).columns
        lines = np.unique([pc.cast(column, pa.uint32()).to_numpy() for column in columns], axis=1)
        forward = np.where(lines[1] % 2, lines[::-1], lines) // np.array([[1], [2], [1]])
        heads, numbers, tails = np.unique(forward, axis=1)
        if 2 * len(heads) != lines.shape[1]:
            raise ValueError(
                "each fact must be listed under relation 2k, and reversed under 2k + 1"
            )
        named = [entities.take(heads), relations.take(numbers), entities.take(tails)]
    return layouts.Rows(table, named)


def read_queries(
    folder: storage.PathLike, split: str, names: vocabulary.Vocabulary
) -> dict[str, Supplied]:
    """The split's queries by shape, with their answers as given; none if it has no query file."""
    path = storage.to_path(folder) / f"{split}-queries.pkl"
    if not path.exists():
        return {}
    parts = ["answers"] if split == "train" else ["easy-answers", "hard-answers"]
    by_structure = _load(path)
    easy, hard, *_ = [_load(storage.to_path(folder) / f"{split}-{part}.pkl") for part in parts] + [
        {}
    ]
    entity_numbers, relation_numbers = (
        np.array([(space.find(name) or [-1])[0] for name in own.to_pylist()], np.int32)
        for own, space in zip(_names(folder), names, strict=False)
    )
    supplied = {}
    wanted = sampling.TRAINING_SHAPES if split == datasets.SPLITS[0] else queries.SHAPES
    with _interpreting(path):
        for shape in wanted:
            if asked := sorted(by_structure.get(_STRUCTURES[shape], ())):
                random.Random(0).shuffle(asked)  # So that the first few are a fair sample.
                kinds = np.array(list(_leaves(_STRUCTURES[shape])))
                ids = np.array([list(_leaves(query)) for query in asked])
                anchors, directed = (
                    _look_up(entity_numbers, ids[:, kinds == "e"]),
                    ids[:, kinds == "r"],
                )
                relations = (2 * _look_up(relation_numbers, directed // 2) + directed % 2).astype(
                    np.int32
                )
                batch = queries.Queries(queries.SHAPES[shape], anchors, relations, anchors[:, :0])
                sets = [
                    _matrix(own, asked, entity_numbers, len(names.entities)) for own in (easy, hard)
                ]
                supplied[shape] = Supplied(batch, sets[0] > sets[1], sets[1])
    return supplied


def _names(folder: storage.PathLike) -> tuple[pa.Array, pa.Array]:
    """Entity names by number, and relation names by half the number of their forward direction."""
    found = []
    for file, step in (("id2ent.pkl", 1), ("id2rel.pkl", 2)):
        path = storage.to_path(folder) / file
        names = _load(path)
        with _interpreting(path):
            own = [str(names[number]) for number in range(0, len(names), step)]
        own = own if step == 1 else [name.removeprefix("+") for name in own]
        found.append(pa.array(own, pa.large_string()))
    return found[0], found[1]


def _look_up(numbers: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if (ids < 0).any() or (numbers[ids] < 0).any():
        raise ValueError("it names an entity or relation that is in no fact")
    return numbers[ids]


def _matrix(
    answers: Mapping[Any, Any], asked: Sequence[Any], numbers: np.ndarray, width: int
) -> sparse.csr_array:
    lists = [np.fromiter(answers.get(query, ()), int) for query in asked]
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return knowledge.incidence(rows, _look_up(numbers, np.concatenate(lists)), (len(lists), width))


def _leaves(nested: Any) -> Iterator[Any]:
    for item in nested:
        yield from _leaves(item) if isinstance(item, tuple) else (item,)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _CONTAINERS:
            raise pickle.UnpicklingError(
                f"it holds {module}.{name}, which is not a plain container"
            )
        return _CONTAINERS[module, name]


def _load(path: pathlib.Path) -> dict[Any, Any]:
    with _interpreting(path), path.open("rb") as file:
        return dict(_PlainUnpickler(file).load())


@contextlib.contextmanager
def _interpreting(path: storage.PathLike) -> Iterator[None]:
    try:
        yield
    except errors.InputError:
        raise
    except FileNotFoundError:
        raise errors.InputError(f"{path} does not exist.") from None
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
        raise errors.InputError(f"{path} is not in the BetaE layout: {error}.") from None
