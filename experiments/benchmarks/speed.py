"""Times the paper's model beside a plain eager PyTorch version, in alternating rounds.

Usage: python -m lqac_jobs.benchmarks.speed --data=DATA
"""

import itertools
import operator
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
from absl import app, flags
lazy import torch

from lqac_jax import datasets, mesh, models, queries, ranking, updates
from lqac_jax.kernels import tiling
from lqac_jax.models import interface
from lqac_jobs import display
from lqac_jobs.benchmarks import ceilings
lazy from lqac_jobs.benchmarks import eager

_DATA = flags.DEFINE_string("data", None, "A folder written by `lqac prepare`.")
_MESH = flags.DEFINE_string("mesh", "1x1", "Our devices, as DATAxENTITY.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds; the median is shown.", lower_bound=1)

# Does some work and returns how many samples or queries that was.
Work = Callable[[], int]

_LEAST_SECONDS = 0.5  # Of one timing.
_LOG_OPERATIONS = 16  # In one term of a divergence, nearly all in its logarithm.
_TRAINING = "Training samples, loading included"
_RANKINGS = {
    "Queries ranking all entities (1p)": ("1p", "instance"),
    "Queries ranking all concepts by divergence (2i)": ("2i", "concept"),
}


def ours(data: datasets.Dataset, config: models.Lqac, stepper: updates.Stepper) -> dict[str, Work]:
    """The product's own training steps and evaluator."""
    kb, devices, done = data.knowledge.up_to("train"), mesh.make_mesh(_MESH.value), 0
    state = updates.start(config.objective(data), 0, devices)
    scorer = config.scorer(stepper.publish(state), kb, devices)

    def train() -> int:
        nonlocal state, done
        state, losses = stepper.advance(state, done, done + interface.BLOCK)
        done += len(losses)
        return len(losses) * config.batch_size

    return {_TRAINING: train, **_rankings(scorer, data, tiling.tiles().queries)}


def eager_pytorch(data: datasets.Dataset, config: models.Lqac) -> dict[str, Work]:
    """The yardstick on one device, with batches drawn beforehand and with our ranking."""
    on_gpu = jax.default_backend() == "gpu"
    torch.backends.cuda.matmul.allow_tf32 = True  # As ours.
    model = eager.Eager(config, data.knowledge.up_to("train"), "cuda" if on_gpu else "cpu")
    block = config.objective(data).draw(0, 0, slice)
    batches = itertools.cycle(
        [jax.tree.map(operator.itemgetter(step), block) for step in range(interface.BLOCK)]
    )

    def train() -> int:
        losses = [model.step(next(batches)) for _ in range(16 if on_gpu else 2)]
        return len(torch.stack(losses).tolist()) * config.batch_size

    def handed_over(scores: torch.Tensor) -> jax.Array:
        padding = mesh.padded_size(scores.shape[1]) - scores.shape[1]
        return jax.dlpack.from_dlpack(torch.nn.functional.pad(scores, (0, padding)))

    class Scorer:
        devices = mesh.make_mesh("1x1")

        def instances(self, batch: queries.Queries) -> jax.Array:
            return handed_over(model.instance_scores(batch.anchors, batch.relations))

        def concepts(self, batch: queries.Queries) -> jax.Array:
            return handed_over(model.concept_scores(batch.anchors, batch.relations))

        def types(self, batch: queries.Queries) -> jax.Array:
            return handed_over((model.entities[batch.anchors[:, 0]] @ model.concepts.T).detach())

    count = tiling.tiles().queries if on_gpu else 32
    return {_TRAINING: train, **_rankings(Scorer(), data, count)}


def _rankings(scorer: interface.Scorer, data: datasets.Dataset, count: int) -> dict[str, Work]:
    shards, kb = data.shards("test"), data.knowledge.up_to("train")

    def work(shape: str, task: str) -> Work:
        rows = np.resize(ranking.rankable(shards[shape], task, count), count)

        def rank() -> int:
            return sum(len(own) for own, _ in ranking.ranks(scorer, shards[shape], task, rows, kb))

        return rank

    return {name: work(*which) for name, which in _RANKINGS.items()}


def _least_work(data: datasets.Dataset, config: models.Lqac) -> list[ceilings.Work]:
    """What one training sample, and one query of each ranking, cannot do without."""
    kb, dim, queries = data.knowledge.whole, config.dim, tiling.tiles().queries
    table, batch = kb.num_entities * dim, config.objective(data).draw(0, 0, slice)
    rows = sum(ids[0].size for ids in jax.tree.leaves(batch.rows))
    # By divergence: each sample's atoms and own concept, and the group's negative concepts.
    sets = sum(
        own["anchors"][0].size + own["anchors"].shape[1] + config.negatives
        for group, own in batch.rows["entities"].items()
        if group.task == "concept" and group.shape.endswith("i")
    )
    # The table is read forwards and backwards; a row and its two moments are read and written.
    step = ceilings.Work(4 * sets * table, 0, 4 * (2 * table + 6 * rows * dim))
    read = 4 * table / queries
    return [
        ceilings.Work(*(part / config.batch_size for part in step)),
        ceilings.Work(0, 2 * table, read + 4 * kb.num_entities),
        ceilings.Work(4 * table, _LOG_OPERATIONS * kb.num_entities * kb.num_concepts, read),
    ]


def compare(contestants: Mapping[str, Mapping[str, Work]], rounds: int) -> list[float]:
    """Prints each contestant's rates and the first's lead, and gives the first's rates."""
    rows, firsts = [], []
    for name in next(iter(contestants.values())):
        works = [own[name] for own in contestants.values()]
        for work in works:  # Compiles and warms up.
            work()
        rates = ([_rate(work) for work in works] for _ in range(rounds))
        first, *others = map(statistics.median, zip(*rates, strict=True))
        cells = [f"{rate:,.1f} ({first / rate:.1f}x)" for rate in others]
        rows.append([name, f"{first:,.1f}", *cells])
        firsts.append(first)
    display.table("Per second (and our lead)", ["Work", *contestants], rows, left=1)
    return firsts


def _rate(work: Work) -> float:
    started, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _LEAST_SECONDS:
        done += work()
    return done / seconds


def main(argv: Sequence[str]) -> None:
    data, config = datasets.load_dataset(_DATA.value or ""), models.Lqac()
    with updates.stepper(config.objective(data), 0, mesh.make_mesh(_MESH.value)) as stepper:
        contestants = {"lqac-jax": ours(data, config, stepper)}
        if jax.default_backend() != "tpu":  # Where PyTorch does not run eagerly.
            contestants["Eager PyTorch"] = eager_pytorch(data, config)
        rates = compare(contestants, _ROUNDS.value)
    ceilings.show([_TRAINING, *_RANKINGS], _least_work(data, config), rates)


if __name__ == "__main__":
    flags.mark_flag_as_required(_DATA)
    app.run(main)
