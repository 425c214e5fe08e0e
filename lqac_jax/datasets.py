"""The schema of a prepared data set, with its writer and reader (docs/formats.md)."""

import contextlib
import dataclasses
import functools
import hashlib
import pathlib
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from lqac_jax import errors, knowledge, queries, storage, vocabulary

FORMAT = storage.Format("lqac-data", 1, "lqac prepare")
SPLITS = ("train", "valid", "test")
TASKS = ("instance", "concept")
# Each set of queries, with its split and whether it is natural. A benchmark query has a missing
# answer; a natural one is drawn whether or not it has, as calibration needs.
QUERY_SETS = {split: (split, False) for split in SPLITS} | {
    f"{split}-natural": (split, True) for split in SPLITS[1:]
}

_NAME_TABLES = {"entities": "entity", "relations": "relation", "concepts": "concept"}
_COLUMNS = {
    "facts": ("head", "relation", "tail", "split"),
    "types": ("entity", "concept", "split"),
    "subclass": ("sub", "super"),
}


def before(split: str) -> str:
    """The split whose facts give the easy answers of "valid" or "test"."""
    return SPLITS[SPLITS.index(split) - 1]


@dataclasses.dataclass(frozen=True, eq=False)
class SplitKnowledge:
    """A knowledge base, with the position in `SPLITS` of each fact and each type."""

    whole: knowledge.KnowledgeBase
    fact_splits: np.ndarray
    type_splits: np.ndarray

    def up_to(self, split: str) -> knowledge.KnowledgeBase:
        """What is known in `split` and those before it."""
        return self._cumulative[SPLITS.index(split)]

    @functools.cached_property
    def _cumulative(self) -> list[knowledge.KnowledgeBase]:
        return [
            dataclasses.replace(
                self.whole,
                facts=self.whole.facts[self.fact_splits <= last],
                types=self.whole.types[self.type_splits <= last],
            )
            for last in range(len(SPLITS))
        ]


class Answers(NamedTuple):
    """Disjoint Boolean (queries, candidates) matrices with sorted columns.

    Training queries have easy answers only.
    """

    easy: sparse.csr_array
    hard: sparse.csr_array


class Shard(NamedTuple):
    """The queries of one split and shape, with their `Answers` for each of `TASKS`."""

    batch: queries.Queries
    answers: Mapping[str, Answers]


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A prepared data set. Its tables are read when first used."""

    folder: pathlib.Path
    manifest: Mapping[str, Any]

    @functools.cached_property
    def knowledge(self) -> SplitKnowledge:
        names = vocabulary.Vocabulary(*map(self._names, _NAME_TABLES))
        facts, types, subclass = map(self._numbers, _COLUMNS)
        hierarchy = knowledge.Hierarchy(subclass, len(names.concepts))
        whole = knowledge.KnowledgeBase(names, facts[:, :-1], types[:, :-1], hierarchy)
        return SplitKnowledge(whole, facts[:, -1], types[:, -1])

    def shards(self, query_set: str) -> dict[str, Shard]:
        """One of `QUERY_SETS` by shape, memory-mapped. Shapes with none are left out."""
        counts = self.manifest["queries"][query_set]
        return {shape: self._shard(query_set, shape) for shape in counts if counts[shape]}

    def copy_for_run(self, folder: pathlib.Path) -> None:
        """Copies everything but the training queries."""
        for name in self.manifest["files"]:
            if not name.startswith("queries/train/"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / name, folder / name)
        counts = {**self.manifest["queries"], "train": {}}
        storage.write_manifest(folder, FORMAT, {**self.manifest, "queries": counts})

    def _table(self, name: str) -> pa.Table:
        with _reading(self.folder / f"{name}.parquet") as path:
            return pq.ParquetFile(path).read()

    def _names(self, name: str) -> vocabulary.Names:
        table = self._table(name)
        synonyms = table["synonyms"].combine_chunks()
        pairs = zip(
            synonyms.value_parent_indices().to_pylist(), synonyms.flatten().to_pylist(), strict=True
        )
        return vocabulary.Names(
            _NAME_TABLES[name], table["id"].to_pylist(), table["label"].to_pylist(), list(pairs)
        )

    def _numbers(self, name: str) -> np.ndarray:
        table = self._table(name)
        return np.stack([table[column].to_numpy() for column in _COLUMNS[name]], axis=1)

    def _shard(self, query_set: str, shape: str) -> Shard:
        with _reading(_shard_path(self.folder, query_set, shape)) as path:
            table = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
        anchors, relations = (
            table[column].values.to_numpy().reshape(len(table), -1)
            for column in ("anchors", "relations")
        )
        batch = queries.Queries(queries.SHAPES[shape], anchors, relations, anchors[:, :0])
        kb = self.knowledge.whole
        answers = {
            task: Answers(*(_matrix(table[f"{part}_{task}s"], width) for part in Answers._fields))
            for task, width in zip(TASKS, (kb.num_entities, kb.num_concepts), strict=True)
        }
        return Shard(batch, answers)


def load_dataset(folder: storage.PathLike) -> Dataset:
    """Opens a folder written by `lqac prepare`."""
    path = storage.to_path(folder)
    return Dataset(path, storage.read_manifest(path, FORMAT))


def write_knowledge(folder: pathlib.Path, split: SplitKnowledge) -> None:
    """Writes the names, facts, types and hierarchy."""
    kb = split.whole
    for name, names in zip(_NAME_TABLES, kb.names, strict=True):
        synonyms: list[list[str]] = [[] for _ in names.ids]
        for number, label in names.synonyms:
            synonyms[number].append(label)
        columns = {
            "id": pa.array(names.ids, pa.string()),
            "label": pa.array(names.labels, pa.string()),
            "synonyms": pa.array(synonyms, pa.list_(pa.string())),
        }
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    tables = (
        np.column_stack([kb.facts, split.fact_splits]),
        np.column_stack([kb.types, split.type_splits]),
        kb.hierarchy.rows,
    )
    for (name, header), rows in zip(_COLUMNS.items(), tables, strict=True):
        table = pa.table(list(rows.T.astype(np.int32)), names=header)
        pq.write_table(table, folder / f"{name}.parquet")


def write_shard(folder: pathlib.Path, query_set: str, shape: str, shard: Shard) -> None:
    """Writes one uncompressed record batch, so that reading it back copies nothing."""
    columns = {
        name: pa.FixedSizeListArray.from_arrays(ids.astype(np.int32).ravel(), ids.shape[1])
        for name, ids in (("anchors", shard.batch.anchors), ("relations", shard.batch.relations))
    }
    for task, answers in shard.answers.items():
        for part, matrix in answers._asdict().items():
            columns[f"{part}_{task}s"] = pa.LargeListArray.from_arrays(
                matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
            )
    path = _shard_path(folder, query_set, shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.record_batch(columns)
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_batch(table)


def seal(folder: pathlib.Path, description: Mapping[str, Any]) -> None:
    """Writes the manifest, with a fingerprint of the files by which a run knows its data."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*.*")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    storage.write_manifest(folder, FORMAT, {"fingerprint": digest.hexdigest(), **description})


def _shard_path(folder: pathlib.Path, query_set: str, shape: str) -> pathlib.Path:
    return folder / "queries" / query_set / f"{shape}.arrow"


def _matrix(lists: pa.LargeListArray, width: int) -> sparse.csr_array:
    return knowledge.from_lists(lists.offsets.to_numpy(), lists.values.to_numpy(), width)


@contextlib.contextmanager
def _reading(path: pathlib.Path) -> Iterator[pathlib.Path]:
    try:
        yield path
    except (pa.ArrowInvalid, OSError) as error:
        raise errors.InputError(f"{path} is missing or damaged ({error}).") from None
