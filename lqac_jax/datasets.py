"""The schema of a prepared data set, with its writer and reader (docs/formats.md)."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import pathlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from lqac_jax import axioms, buckets, errors, knowledge, queries, storage, vocabulary

FORMAT = storage.Format("lqac-data", 3, "lqac prepare")
SPLITS = ("train", "valid", "test")
TASKS = ("instance", "concept")
# A training query counts once, or once for each of its instance answers.
UNITS = ("queries", "answers")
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
    """A knowledge base, with the position in `SPLITS` of each fact and each type.

    `stored(split, table)` gives a split's entailments, if they need not be computed.
    """

    whole: knowledge.KnowledgeBase
    fact_splits: np.ndarray
    type_splits: np.ndarray
    stored: Callable[[str, str], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if self.stored:
            self.whole.recall(functools.partial(self.stored, SPLITS[-1]))

    def up_to(self, split: str) -> knowledge.KnowledgeBase:
        """What is known in `split` and those before it."""
        return self._cumulative[SPLITS.index(split)]

    def new_edges(self, split: str) -> knowledge.Edges:
        """The edges, listed or entailed, that "valid" or "test" adds to the splits before it."""
        if split not in self._new_edges:
            facts = self.up_to(split).entailed_facts
            is_old = self.up_to(before(split)).edges.holds(facts)
            self._new_edges[split] = self.whole.edges_of(facts[~is_old])
        return self._new_edges[split]

    @functools.cached_property
    def _new_edges(self) -> dict[str, knowledge.Edges]:
        return {}

    @functools.cached_property
    def _cumulative(self) -> list[knowledge.KnowledgeBase]:
        whole, smaller = self.whole, []
        for last, split in enumerate(SPLITS[:-1]):
            facts = whole.facts[self.fact_splits <= last]
            kb = dataclasses.replace(
                whole, facts=facts, types=whole.types[self.type_splits <= last]
            )
            if self.stored:
                kb.recall(functools.partial(self.stored, split))
            elif kb.ontology:
                kb.recall(whole.reasoner.on(kb).table)
            smaller.append(kb)
        return [*smaller, whole]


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


def weights(shard: Shard, task: str, unit: str) -> np.ndarray:
    """How many of one of `UNITS` each training query counts for; 0 with no answer in `task`."""
    has_answer = np.diff(shard.answers[task].easy.indptr) > 0
    each = np.diff(shard.answers["instance"].easy.indptr) if unit == "answers" else 1
    return has_answer.astype(np.int64) * each


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """One file of queries, opened when its `shard` is first used.

    Attributes:
        path: The file.
        shape: The name of its queries' shape.
        widths: The number of entities, and of concepts.
        listed: What the manifest says of it. Before version 3, that is no weights.
    """

    path: storage.Location
    shape: str
    widths: tuple[int, int]
    listed: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def shard(self) -> Shard:
        """Memory-mapped."""
        with _reading(self.path) as path:
            table = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
        anchors, relations = (
            table[name].values.to_numpy().reshape(len(table), table[name].type.list_size)
            for name in ("anchors", "relations")
        )
        batch = queries.Queries(queries.SHAPES[self.shape], anchors, relations, anchors[:, :0])
        answers = {
            task: Answers(*(_matrix(table[f"{part}_{task}s"], width) for part in Answers._fields))
            for task, width in zip(TASKS, self.widths, strict=True)
        }
        return Shard(batch, answers)

    def weight(self, task: str, unit: str) -> int:
        """The sum of its queries' `weights`. The file is not opened if the manifest has that."""
        listed = self.listed.get(f"{task}_{unit}")
        return int(weights(self.shard, task, unit).sum()) if listed is None else listed

    def listing(self) -> dict[str, int]:
        """What the manifest is to say of it."""
        return {f"{task}_{unit}": self.weight(task, unit) for task in TASKS for unit in UNITS}


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A prepared data set. Its tables are read when first used."""

    folder: storage.Location
    manifest: Mapping[str, Any]

    @functools.cached_property
    def knowledge(self) -> SplitKnowledge:
        names = vocabulary.Vocabulary(*map(self._names, _NAME_TABLES))
        facts, types, subclass = itertools.starmap(self._numbers, _COLUMNS.items())
        hierarchy = knowledge.Hierarchy(subclass, len(names.concepts))
        has_axioms = "axioms.parquet" in self.manifest["files"]
        ontology = _StoredAxioms(self._table("axioms")["axiom"]) if has_axioms else ()
        whole = knowledge.KnowledgeBase(names, facts[:, :-1], types[:, :-1], hierarchy, ontology)
        return SplitKnowledge(whole, facts[:, -1], types[:, -1], self._entailed)

    def counts(self, query_set: str) -> dict[str, int]:
        """The number of queries of each shape that one of `QUERY_SETS` has any of."""
        return {shape: n for shape, n in self.manifest["queries"][query_set].items() if n}

    def parts(self, query_set: str) -> dict[str, list[Part]]:
        """The files of each shape that has queries. None is opened."""
        return self._parts[query_set]

    def shards(self, query_set: str) -> dict[str, Shard]:
        """All queries of each shape. Those in several files are copied: training uses `parts`."""
        return {
            shape: _joined([part.shard for part in parts])
            for shape, parts in self.parts(query_set).items()
        }

    def copy_for_run(self, folder: pathlib.Path) -> None:
        """Copies everything but the training queries."""
        for name in self.manifest["files"]:
            if not name.startswith("queries/train/"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(storage.local(self.folder / name), folder / name)
        counts = {**self.manifest["queries"], "train": {}}
        emptied = {"queries": counts, "training_files": {}}
        storage.write_manifest(folder, FORMAT, {**self.manifest, **emptied})

    @functools.cached_property
    def _parts(self) -> dict[str, dict[str, list[Part]]]:
        widths = self.manifest["counts"]["entities"], self.manifest["counts"]["concepts"]

        def files(query_set: str, shape: str) -> list[Part]:
            listed = self.manifest.get("training_files") if query_set == "train" else None
            entries = listed[shape] if listed else [{"file": shard_name(query_set, shape)}]
            return [Part(self.folder / entry["file"], shape, widths, entry) for entry in entries]

        return {
            query_set: {shape: files(query_set, shape) for shape in self.counts(query_set)}
            for query_set in self.manifest["queries"]
        }

    def _table(self, name: str) -> pa.Table:
        with _reading(self.folder / f"{name}.parquet") as path:
            return pq.ParquetFile(path).read()

    def _names(self, name: str) -> vocabulary.Names:
        table = self._table(name)
        synonyms = table["synonyms"].combine_chunks()
        pairs = zip(
            synonyms.value_parent_indices().to_pylist(), synonyms.flatten().to_pylist(), strict=True
        )
        ids, labels = table["id"].to_pylist(), table["label"].to_pylist()
        prefixes = json.loads((table.schema.metadata or {}).get(b"prefixes", "{}"))
        return vocabulary.Names(_NAME_TABLES[name], ids, labels, list(pairs), prefixes)

    def _numbers(self, name: str, columns: Sequence[str]) -> np.ndarray:
        table = self._table(name)
        # Not `to_numpy`, which imports pandas wherever that is installed.
        return np.stack([np.from_dlpack(table[name].combine_chunks()) for name in columns], axis=1)

    def _entailed(self, split: str, table: str) -> np.ndarray:
        return self._numbers(f"entailed/{split}/{table}", knowledge.ENTAILED[table])


@dataclasses.dataclass(frozen=True, eq=False)
class _StoredAxioms(Sequence[axioms.Axiom]):
    """Decoded when first read: most jobs need only the stored entailments."""

    texts: pa.ChunkedArray

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: Any) -> Any:
        return self._decoded[position]

    @functools.cached_property
    def _decoded(self) -> tuple[axioms.Axiom, ...]:
        return tuple(map(axioms.from_json, self.texts.to_pylist()))


def load_dataset(folder: storage.PathLike | storage.Location) -> Dataset:
    """Opens a folder written by `lqac prepare`."""
    path = storage.locate(folder)
    return Dataset(path, storage.read_manifest(path, FORMAT))


def write_knowledge(folder: pathlib.Path, split: SplitKnowledge) -> None:
    """Writes the names, facts, types, hierarchy and axioms, and what each split entails."""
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
        metadata = {"prefixes": json.dumps(dict(names.prefixes))} if names.prefixes else None
        pq.write_table(pa.table(columns, metadata=metadata), folder / f"{name}.parquet")
    tables = (
        np.column_stack([kb.facts, split.fact_splits]),
        np.column_stack([kb.types, split.type_splits]),
        kb.hierarchy.rows,
    )
    for (name, header), rows in zip(_COLUMNS.items(), tables, strict=True):
        _write_numbers(folder / f"{name}.parquet", header, rows)
    if kb.ontology:
        texts = {"axiom": map(axioms.to_json, kb.ontology), "text": map(str, kb.ontology)}
        table = pa.table({name: pa.array(own, pa.string()) for name, own in texts.items()})
        pq.write_table(table, folder / "axioms.parquet")
        for part, (name, header) in itertools.product(SPLITS, knowledge.ENTAILED.items()):
            rows = split.up_to(part).entailed(name)
            _write_numbers(folder / "entailed" / part / f"{name}.parquet", header, rows)


def _write_numbers(path: pathlib.Path, header: Sequence[str], rows: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(list(rows.T.astype(np.int32)), names=header), path)


def shard_name(query_set: str, shape: str, part: int = 0) -> str:
    """Where in a data set a file of queries goes."""
    return f"queries/{query_set}/{shape}{f'.{part}' if part else ''}.arrow"


def write_shard(path: pathlib.Path, shard: Shard) -> None:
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
    table = pa.record_batch(columns)
    with storage.replacing(path) as fresh, pa.ipc.new_file(str(fresh), table.schema) as writer:
        writer.write_batch(table)


def fingerprint(paths: Iterable[pathlib.Path]) -> str:
    """A hash of the files' contents."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def seal(folder: pathlib.Path, description: Mapping[str, Any]) -> None:
    """Writes the manifest, with a fingerprint of the files by which a run knows its data."""
    contents = {"fingerprint": fingerprint(folder.rglob("*.*")), **description}
    storage.write_manifest(folder, FORMAT, contents)


def _joined(shards: Sequence[Shard]) -> Shard:
    if len(shards) == 1:
        return shards[0]
    answers = {}
    for task in TASKS:
        sides = zip(*(shard.answers[task] for shard in shards), strict=True)
        answers[task] = Answers(*(sparse.vstack(side, format="csr") for side in sides))
    return Shard(queries.concatenate([shard.batch for shard in shards]), answers)


def _matrix(lists: pa.LargeListArray, width: int) -> sparse.csr_array:
    return knowledge.from_lists(lists.offsets.to_numpy(), lists.values.to_numpy(), width)


@contextlib.contextmanager
def _reading(path: storage.Location) -> Iterator[pathlib.Path]:
    try:
        yield storage.local(path)
    except buckets.RequestError:
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise errors.InputError(
            f"{path} is missing or damaged ({error}); restore it, or repeat `{FORMAT.command}`."
        ) from None
