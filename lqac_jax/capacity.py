"""Whether a job fits in memory, worked out from shapes before anything large is allocated.

Tables and optimiser state are counted exactly. The working set and the host's indexes are
estimates, with factors measured on a CPU (docs/memory.md).
"""

import dataclasses
import math
import os
import pathlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import psutil

from lqac_jax import datasets, errors, mesh, models
from lqac_jax.kernels import tiling
from lqac_jax.models import interface

LIMIT_VARIABLE = "LQAC_MEMORY_GB"

_PROCESS = 0.4e9  # Python, JAX and compiled code.
_HOST_PER_FACT, _HOST_PER_TYPE, _HOST_PER_ENTITY = 120, 20, 250
# Training also indexes the held-out splits, fits on validation, and buffers checkpoints.
_TRAINING, _TRAINING_PER_FACT = 0.5e9, 60
_FEWEST_PAIRS = 32  # Whose edges `propagation` predicts together.
_SETS_AT_ONCE = 4  # Arrays of (queries, entities) that scoring holds together.
_CGROUPS = pathlib.Path("/sys/fs/cgroup")
_OWN_CGROUPS = pathlib.Path("/proc/self/cgroup")


@dataclasses.dataclass(frozen=True)
class Need:
    """Bytes over all devices, by how a mesh shares them out.

    Attributes:
        tables: Embeddings with their optimiser state and copies; split over the entity axis.
        known: Edges, memberships and constant tables; split over the entity axis.
        whole: Parameters that every device holds.
        samples: A step's arrays with a row for each sample; split over the data axis.
        sets: A step's arrays with a column for each entity; split over both axes.
        scoring: The like for a batch of queries, which never runs during a step.
        host: The knowledge base and its indexes, in each process's own memory.
    """

    tables: float
    known: float
    whole: float
    samples: float
    sets: float
    scoring: float
    host: float

    def per_device(self, data_axis: int, entity_axis: int) -> float:
        size = data_axis * entity_axis
        working = max(self.samples / data_axis + self.sets / size, self.scoring / size)
        return (self.tables + self.known) / entity_axis + self.whole + working


class Machine(NamedTuple):
    """What one process has: bytes of its own, and on each accelerator; None for CPU devices."""

    host: float
    device: float | None
    num_processes: int = 1

    def demand(self, need: Need, data_axis: int, entity_axis: int) -> tuple[float, float, str]:
        """The bytes needed and the bytes there are, of the memory that is tightest, and where."""
        each = need.per_device(data_axis, entity_axis)
        if self.device is None:
            local = data_axis * entity_axis / self.num_processes
            return need.host + local * each, self.host, "this machine"
        if need.host > self.host:
            return need.host, self.host, "this machine"
        return each, self.device, "each device"

    def holds(self, need: Need, data_axis: int, entity_axis: int) -> bool:
        needed, limit, _ = self.demand(need, data_axis, entity_axis)
        return needed <= limit


def machine(devices: mesh.Mesh) -> Machine:
    """The memory that this process may use, whatever others are using now."""
    limit = (devices.local_devices[0].memory_stats() or {}).get("bytes_limit")
    host = min([psutil.virtual_memory().total, *_cgroup_limits()])
    if stated := os.environ.get(LIMIT_VARIABLE):
        try:
            size = float(stated) * 1e9
        except ValueError:
            size = math.nan
        if not size > 0:
            raise errors.InputError(f"{LIMIT_VARIABLE} must be above 0, not {stated!r}.")
        host, limit = (host, size) if limit else (size, None)
    return Machine(host, limit, devices.size // len(devices.local_devices))


def check_training(
    model: models.Model, data: datasets.Dataset, objective: interface.Objective, devices: mesh.Mesh
) -> None:
    """Raises `InputError`, with settings that would fit, if training cannot."""
    need, own = to_train(model, data, objective, devices), machine(devices)
    layout = _layout(devices)
    if not own.holds(need, *layout):
        ways = [*_smaller_models(need, own, layout, model), *_other_meshes(need, own, layout)]
        raise _refusal("Training", need, own, layout, ways)


def check_run(
    model: models.Model, data: datasets.Dataset, template: interface.Params, devices: mesh.Mesh
) -> None:
    """Raises `InputError`, with a mesh that would fit, if a run with these shapes cannot answer."""
    need, own, layout = to_answer(model, data, template), machine(devices), _layout(devices)
    if not own.holds(need, *layout):
        ways = list(_other_meshes(need, own, layout))
        ways += [f"a run trained with {way}" for way in _smaller_models(need, own, layout, model)]
        raise _refusal("This run", need, own, layout, ways)


def to_answer(model: models.Model, data: datasets.Dataset, params: interface.Params) -> Need:
    """What a scorer needs. Only the shapes of `params` are read."""
    counts, tiles = data.manifest["counts"], tiling.tiles()
    entities, entailed = counts["entities"], counts.get("entailed", {})
    facts, types = (entailed.get(name, sum(counts[name].values())) for name in ("facts", "types"))
    host = _PROCESS + _HOST_PER_FACT * facts + _HOST_PER_TYPE * types + _HOST_PER_ENTITY * entities
    cells, known = max(entities, min(tiles.cells, tiles.queries * entities)), 0
    if isinstance(model, models.Propagation):
        cells, known = max(cells, _FEWEST_PAIRS * entities), 8 * (2 * facts + types)
    tables, whole = _tables_and_rest(params)
    return Need(tables, known, whole, 0, 0, 4 * _SETS_AT_ONCE * cells, host)


def to_train(
    model: models.Model, data: datasets.Dataset, objective: interface.Objective, devices: mesh.Mesh
) -> Need:
    """What a scorer needs, the training state, the best parameters so far, and a step's arrays."""
    params = jax.eval_shape(lambda: objective.init(jax.random.key(0)))
    tables, whole = _tables_and_rest((params, jax.eval_shape(objective.optimizer.init, params)))
    published = jax.eval_shape(lambda: model.init(jax.random.key(0), data.knowledge.whole))
    scorer = to_answer(model, data, published)
    need = dataclasses.replace(
        scorer,
        tables=tables + 2 * scorer.tables,
        known=scorer.known + _bytes(dict(objective.constants)),
        whole=whole + 2 * scorer.whole,
        host=scorer.host + _TRAINING + _TRAINING_PER_FACT * len(data.knowledge.whole.facts),
    )
    try:
        block = objective.draw(0, 0, lambda count: mesh.own_rows(count, devices))
    except MemoryError:
        raise errors.InputError(
            "The batches do not fit in memory; lower --batch_size or --negatives."
        ) from None
    params |= jax.eval_shape(lambda own: own, dict(objective.constants))
    # Tracing the loss takes a while, and is spared where even every pair of rows would fit.
    rows = sum(ids[0].size for ids in jax.tree.leaves(block.rows))
    widest = max(rows, *(max(params[name].shape) for name in block.rows))
    ample = dataclasses.replace(need, samples=32 * rows * widest)
    if machine(devices).holds(ample, *_layout(devices)):
        return need
    samples, sets = _step_arrays(objective, params, block)
    return dataclasses.replace(need, samples=samples + _bytes(block), sets=sets)


def _step_arrays(
    objective: interface.Objective, params: interface.Params, block: interface.Batch
) -> tuple[int, int]:
    """The bytes that the loss keeps for its gradient: without an axis of entities, and with."""

    def kept(params: interface.Params, block: interface.Batch) -> Any:
        batch = jax.tree.map(lambda steps: steps[0], block)
        rows = {
            name: jax.tree.map(params[name].__getitem__, batch.rows[name]) for name in batch.rows
        }
        _, backward = jax.vjp(lambda own: objective.loss(params, batch._replace(rows=own)), rows)
        return rows, rows, jax.tree.leaves(backward)

    table = params["entities"].shape
    arrays = jax.tree.leaves(jax.eval_shape(kept, params, block))
    sets = [
        own for own in arrays if table[0] in own.shape and own.shape not in (table, table[::-1])
    ]
    return _bytes([own for own in arrays if table[0] not in own.shape]), _bytes(sets)


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _tables_and_rest(tree: Any) -> tuple[int, int]:
    tables = _bytes([leaf for path, leaf in jax.tree.leaves_with_path(tree) if mesh.table_at(path)])
    return tables, _bytes(tree) - tables


def _layout(devices: mesh.Mesh) -> tuple[int, int]:
    return devices.axis_sizes[0], mesh.num_shards(devices)


def _smaller_models(
    need: Need, own: Machine, layout: tuple[int, int], model: models.Model
) -> Iterator[str]:
    """Halves whichever setting saves more, until the job fits."""
    values = {name: getattr(model, name) for name in ("dim", "batch_size") if hasattr(model, name)}
    changed = {}
    while not own.holds(need, *layout):
        options = {}
        if values.get("dim", 0) >= 8:
            options["dim"] = dataclasses.replace(need, tables=need.tables / 2)
        if values.get("batch_size", 0) >= 32 and need.samples + need.sets:
            halves = {"samples": need.samples / 2, "sets": need.sets / 2}
            options["batch_size"] = dataclasses.replace(need, **halves)
        if not options:
            return
        name = min(options, key=lambda name: options[name].per_device(*layout))
        need, changed[name] = options[name], values[name] // 4 * 2  # Some models need it even.
        values |= changed
    yield " ".join(f"--{name}={value}" for name, value in changed.items())


def _other_meshes(need: Need, own: Machine, layout: tuple[int, int]) -> Iterator[str]:
    """The fewest shards that would do: on these devices or, for accelerators, on more."""
    size = math.prod(layout)
    for shards in (2**power for power in range(mesh.TABLE_MULTIPLE.bit_length())):
        if size % shards == 0 and own.holds(need, size // shards, shards):
            yield f"--mesh={size // shards}x{shards}"
            return
        if shards > size and own.device and own.holds(need, 1, shards):
            yield f"--mesh=1x{shards} on {shards} such devices"
            return


def _refusal(
    job: str, need: Need, own: Machine, layout: tuple[int, int], ways: list[str]
) -> errors.InputError:
    needed, limit, where = own.demand(need, *layout)
    advice = f"It would fit with {', or with '.join(ways)}" if ways else "No setting would fit"
    return errors.InputError(
        f"{job} needs about {needed / 1e9:,.1f} GB on {where}, which has {limit / 1e9:,.1f} GB. "
        f"{advice}. To state another limit, set {LIMIT_VARIABLE}."
    )


def _cgroup_limits() -> Iterator[int]:
    """What a container or Slurm allows: the limits of our control groups and those above them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = pathlib.PurePosixPath(path.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, and 2.
        for file in (_CGROUPS / controllers / own / name for own in (group, *group.parents)):
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                yield int(text)
