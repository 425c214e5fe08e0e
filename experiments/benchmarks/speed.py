"""Times the paper's model beside a plain eager PyTorch version, in alternating rounds.

Usage: python -m lqac_jobs.benchmarks.speed --data=DATA
"""

import itertools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
from absl import app, flags

from lqac_jax import datasets, mesh, models, queries, ranking, training, updates
from lqac_jax.models import interface
from lqac_jobs import display

_DATA = flags.DEFINE_string("data", None, "A folder written by `lqac prepare`.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds; the median is shown.", lower_bound=1)

# Does some work and returns how many samples or queries that was.
Work = Callable[[], int]

_TRAINING = "Training samples, loading included"
_RANKINGS = {
    "Queries ranking all entities (1p)": ("1p", "instance"),
    "Queries ranking all concepts by divergence (2i)": ("2i", "concept"),
}


def ours(data: datasets.Dataset, config: models.Lqac) -> dict[str, Work]:
    """The product's own training loop and evaluator."""
    kb, devices, objective = (
        data.knowledge.up_to("train"),
        mesh.default_mesh(),
        config.objective(data),
    )
    params, fixed = (
        jax.device_put(config.init(jax.random.key(0), kb), mesh.replicated(devices)) for _ in "ab"
    )
    state = jax.device_put(
        updates.State(params, objective.optimizer.init(params)), mesh.replicated(devices)
    )
    steps = training.steps(objective, state, devices, seed=0, first=0)
    scorer = config.scorer(fixed, kb, devices)
    return {
        _TRAINING: lambda: sum(config.batch_size for _ in itertools.islice(steps, 30)),
        **_rankings(scorer, data, 128),
    }


def eager_pytorch(data: datasets.Dataset, config: models.Lqac) -> dict[str, Work]:
    """The yardstick, with our loader and our ranking, so that only the model differs."""
    from lqac_jobs.benchmarks import eager

    model = eager.Eager(config, data.knowledge.up_to("train"))
    draw, steps = config.objective(data).draw, itertools.count()

    def train() -> int:
        for _ in range(4):
            model.step(draw(0, next(steps)))
        return 4 * config.batch_size

    class Scorer:
        def instances(self, batch: queries.Queries) -> np.ndarray:
            return model.instance_scores(batch.anchors, batch.relations).numpy()

        def concepts(self, batch: queries.Queries) -> np.ndarray:
            return model.concept_scores(batch.anchors, batch.relations).numpy()

        def types(self, batch: queries.Queries) -> np.ndarray:
            return (model.entities[batch.anchors[:, 0]] @ model.concepts.T).detach().numpy()

    return {_TRAINING: train, **_rankings(Scorer(), data, 16)}


def _rankings(scorer: interface.Scorer, data: datasets.Dataset, count: int) -> dict[str, Work]:
    shards, kb = data.shards("test"), data.knowledge.up_to("train")

    def work(shape: str, task: str) -> Work:
        rows = ranking.rankable(shards[shape], task, count)

        def rank() -> int:
            return sum(len(own) for own, _ in ranking.ranks(scorer, shards[shape], task, rows, kb))

        return rank

    return {name: work(*which) for name, which in _RANKINGS.items()}


def compare(contestants: Mapping[str, Mapping[str, Work]], rounds: int) -> None:
    """Prints each contestant's rate, and how many times as fast the first one is."""
    rows = []
    for name in next(iter(contestants.values())):
        works = [own[name] for own in contestants.values()]
        # The first round compiles and warms up, and is dropped.
        _, *rates = ([_rate(work) for work in works] for _ in range(1 + rounds))
        first, *others = map(statistics.median, zip(*rates, strict=True))
        cells = [f"{rate:,.1f} ({first / rate:.1f}x)" for rate in others]
        rows.append([name, f"{first:,.1f}", *cells])
    display.table("Per second (and our lead)", ["Work", *contestants], rows, left=1)


def _rate(work: Work) -> float:
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def main(argv: Sequence[str]) -> None:
    data, config = datasets.load_dataset(_DATA.value or ""), models.Lqac()
    contestants = {"lqac-jax": ours(data, config), "Eager PyTorch": eager_pytorch(data, config)}
    compare(contestants, _ROUNDS.value)


if __name__ == "__main__":
    flags.mark_flag_as_required(_DATA)
    app.run(main)
