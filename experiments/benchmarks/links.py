"""Races the link predictor against PyKEEN's ComplEx, on the same one-hop validation queries.

Usage: python -m lqac_jobs.benchmarks.links --data=DATA [--minutes=10]

Set-up and compilation count as training time on both sides; validation counts on neither.
"""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pykeen.models
import pykeen.training
import pykeen.triples
import torch
from absl import app, flags, logging

from lqac_jax import datasets, mesh, models, queries, ranking, updates
from lqac_jobs import display

_DATA = flags.DEFINE_string("data", None, "A folder written by `lqac prepare`.")
_MINUTES = flags.DEFINE_float("minutes", 10, "PyKEEN's training time.")
_LOOP = flags.DEFINE_enum("loop", "lcwa", ["lcwa", "slcwa"], "PyKEEN's training loop.")
_NUM_QUERIES = 1_000
_NUM_PEER_CHECKS = 5
_STEPS_BETWEEN_CHECKS = 250


@dataclasses.dataclass
class _Curve:
    """Validation MRR by seconds of training."""

    data: datasets.Dataset
    points: list[tuple[float, float]] = dataclasses.field(default_factory=list)
    started: float = dataclasses.field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def check(self, scorer: Any) -> float:
        seconds, shards = self.seconds, {"1p": self.data.shards("valid")["1p"]}
        results = ranking.measure(
            scorer, shards, "instance", self.data.knowledge.whole, _NUM_QUERIES
        )
        self.points.append((seconds, results["1p"]["mrr"]))
        self.started = time.perf_counter() - seconds
        return results["1p"]["mrr"]


def _ours(data: datasets.Dataset, goal: float) -> _Curve:
    """Embeddings and tail counts only: no rules, and nothing fitted on validation."""
    curve, model, devices = _Curve(data), models.Propagation(), mesh.make_mesh()
    objective, kb = model.objective(data), data.knowledge.up_to("train")
    state, done, end = updates.start(objective, 0, devices), 0, objective.num_steps or 0
    with updates.stepper(objective, 0, devices) as stepper:
        for last in range(_STEPS_BETWEEN_CHECKS, end + 1, _STEPS_BETWEEN_CHECKS):
            while done < last:
                state, losses = stepper.advance(state, done, last)
                done += len(losses)
            if curve.check(model.scorer(stepper.publish(state), kb, devices)) >= goal:
                break
    return curve


class _Peer(pykeen.training.TrainingCallback):
    """Validates PyKEEN's model at even intervals, and stops it when its time is up."""

    def __init__(self, curve: _Curve) -> None:
        super().__init__()
        self.curve, self.devices = curve, mesh.make_mesh()

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        due = 60 * _MINUTES.value * (len(self.curve.points) + 1) / _NUM_PEER_CHECKS
        if self.curve.seconds >= due:
            self.curve.check(self)
        if len(self.curve.points) == _NUM_PEER_CHECKS:
            raise TimeoutError

    def instances(self, batch: queries.Queries) -> np.ndarray:
        pairs = torch.as_tensor(np.hstack([batch.anchors, batch.relations])).long()
        with torch.no_grad():
            return self.model.score_t(pairs).numpy()


def _pykeen(data: datasets.Dataset) -> _Curve:
    """ComplEx of our size with inverse relations, small first weights, a softmax and Adagrad."""
    curve, edges, ours = _Curve(data), data.knowledge.up_to("train").edges, models.Propagation()
    groups, targets = edges.follow(np.arange(len(edges.keys)))
    rows = np.column_stack([edges.sources[groups], edges.relations[groups], targets])
    triples = pykeen.triples.CoreTriplesFactory.create(
        torch.as_tensor(rows).long(), edges.targets.shape[1], edges.num_directed
    )
    small = functools.partial(torch.nn.init.normal_, std=1e-3)
    model = pykeen.models.ComplEx(
        triples_factory=triples,
        embedding_dim=ours.dim // 2,
        loss="crossentropy",
        entity_initializer=small,
        relation_initializer=small,
        random_seed=0,
    )
    sampling = {"negative_sampler_kwargs": {"num_negs_per_pos": 32}}
    loop = pykeen.training.training_loop_resolver.make(
        _LOOP.value,
        model=model,
        triples_factory=triples,
        optimizer=torch.optim.Adagrad(model.parameters(), lr=0.1),
        automatic_memory_optimization=False,
        **(sampling if _LOOP.value == "slcwa" else {}),
    )
    with contextlib.suppress(TimeoutError):
        loop.train(triples, 10**6, ours.batch_size, use_tqdm=False, callbacks=_Peer(curve))
    return curve


def main(argv: Sequence[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    data = datasets.load_dataset(_DATA.value or "")
    peer = _pykeen(data)
    ours = _ours(data, goal=max(mrr for _, mrr in peer.points))
    rows = [
        [name, f"{seconds:.0f}", f"{100 * mrr:.1f}"]
        for name, curve in (("PyKEEN", peer), ("lqac-jax", ours))
        for seconds, mrr in curve.points
    ]
    display.table(f"1p on {data.folder}", ["Contestant", "Seconds", "MRR"], rows, left=1)


if __name__ == "__main__":
    flags.mark_flag_as_required(_DATA)
    app.run(main)
