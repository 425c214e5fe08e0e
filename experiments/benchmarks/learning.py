"""The PAC learning paper's experiment, question counts against PACLO's, and a run at scale.

Usage: python -m lqac_jobs.benchmarks.learning --ontologies=F[,F] [--part=paper|questions|speed]

Each ontology's individuals are the data and its other axioms the oracle. None of those is known.
"""

import itertools
import pathlib
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from absl import app, flags

from lqac_data import assembly
from lqac_data import settings as sources
from lqac_jax import axioms, knowledge, vocabulary
from lqac_jax.learning import base_set, learner, oracles, parts, scores, session, settings
from lqac_jobs import display
from lqac_jobs.benchmarks import paclo

_ONTOLOGIES = flags.DEFINE_list("ontologies", None, "Ontologies with individuals.")
_PARTS = flags.DEFINE_multi_enum("part", [], ["paper", "questions", "speed"], "By default all.")
_SEEDS = flags.DEFINE_integer("seeds", 10, "Runs to average for the question counts.", 1)


class Task(NamedTuple):
    name: str
    kb: knowledge.KnowledgeBase
    truth: Sequence[axioms.Axiom]


class Figures(NamedTuple):
    """Of one run, or the means of several. Precision and recall are micro, over the class names."""

    questions: float
    axioms: float
    precision: float
    recall: float
    seconds: float = 0
    left_out: float = 0

    def cell(self) -> str:
        mark = "*" if self.left_out else ""
        return f"{self.questions:,.0f} / {self.precision:.3f} / {self.recall:.3f}{mark}"


def load(path: str) -> Task:
    whole = assembly.assemble(sources.Sources(ontology=path)).kb
    name = "/".join(pathlib.Path(path).with_suffix("").parts[-2:])
    return Task(name, parts.assertions(whole), parts.terminology(whole))


def synthetic(num_concepts: int, num_entities: int) -> Task:
    """A random hierarchy, a fifth as many conjunctive axioms, and 1 to 3 Zipf types an entity."""
    rng = np.random.default_rng(0)
    spaces = [("entity", num_entities), ("relation", 0), ("concept", num_concepts)]
    ids = {kind: [f"{kind}{number}" for number in range(size)] for kind, size in spaces}
    names = vocabulary.Vocabulary(*(vocabulary.Names(kind, own, own) for kind, own in ids.items()))
    entities = np.repeat(np.arange(num_entities), rng.integers(1, 4, num_entities))
    weights = rng.permutation(1 / np.arange(1, num_concepts + 1))
    concepts = rng.choice(num_concepts, len(entities), p=weights / weights.sum())
    types = np.unique(np.stack([entities, concepts], axis=1), axis=0)
    hierarchy = knowledge.Hierarchy(types[:0], num_concepts)
    kb = knowledge.KnowledgeBase(names, np.empty((0, 3), int), types, hierarchy)
    own = base_set.class_names(kb)
    truth = [axioms.SubClassOf(own[sub], own[rng.integers(sub)]) for sub in range(1, num_concepts)]
    for first, second, implied in rng.integers(num_concepts, size=(num_concepts // 5, 3)):
        truth.append(axioms.SubClassOf(own[first] & own[second], own[implied]))
    return Task(f"{num_concepts:,} concepts, {num_entities:,} individuals", kb, truth)


def ours(
    task: Task, config: settings.Learning, depth: int = 0, answers: pathlib.Path | None = None
) -> Figures:
    start = time.perf_counter()
    members = base_set.class_names(task.kb) + base_set.restrictions(task.kb, depth)
    expert = oracles.from_ontology(task.truth, members)
    learned = session.learn(task.kb, expert, base_set=members, config=config, answers=answers)
    seconds = time.perf_counter() - start
    figures = _judged(task, learned.num_questions, learned.axioms)
    return figures._replace(seconds=seconds, left_out=len(learned.left_out))


def theirs(task: Task, config: settings.Learning) -> Figures:
    members = base_set.class_names(task.kb)
    asker = paclo.Asker(len(members), base_set.closure(task.truth, members))
    pupil = learner.Learner(asker)
    distribution = session.choose_distribution(task.kb, members, config.distribution)
    pupil.run(distribution, config, np.random.default_rng(config.seed))
    found = [base_set.to_axiom(members, own) for own in pupil.learned]
    return _judged(task, asker.num_questions, found)


def _with_disjointness(task: Task) -> Task:
    """The oracle also knows, as a person might, that classes with no common member are disjoint."""
    members = base_set.class_names(task.kb)
    instances = base_set.certain_instances(task.kb, task.truth, members)
    meet = (instances @ instances.T).toarray()
    disjoint = [
        axioms.SubClassOf(members[first] & members[second], axioms.NOTHING)
        for first, second in itertools.combinations(np.flatnonzero(meet.diagonal()), 2)
        if not meet[first, second]
    ]
    return task._replace(truth=[*task.truth, *disjoint])


def _judged(task: Task, num_questions: int, found: Sequence[axioms.SubClassOf]) -> Figures:
    comparison = scores.compare(task.kb, found, base_set.class_names(task.kb), task.truth)
    quality = comparison.outcomes["learned"].quality
    assert quality
    return Figures(num_questions, len(found), *quality[:2])


def _paper(tasks: Sequence[Task]) -> None:
    rows = [["no axioms", "", "", *(_judged(task, 0, []).cell() for task in tasks)]]
    distributions = ("uniform", "instance_count", "two_stage")
    for name, kind, epsilon in itertools.product(
        distributions, ("plain", "lower"), (0.1, 0.01, 0.005)
    ):
        config = settings.Learning(distribution=name, approximation=kind, epsilon=epsilon)
        rows.append([name, kind, f"{epsilon:g}", *(ours(task, config).cell() for task in tasks)])
    header = ["Distribution", "Approximation", "Epsilon", *(task.name for task in tasks)]
    display.table(
        "Questions / precision / recall; * some contradicted the data", header, rows, left=3
    )


def _questions(tasks: Sequence[Task]) -> None:
    rows, yardstick = [], None
    ways: list[tuple[str, Callable[..., Figures], int, Sequence[Task]]] = [
        ("PACLO's cache", theirs, 1, tasks),
        *((f"pool={pool}", ours, pool, tasks) for pool in (1, 2, 4, 8)),
        ("pool=4, disjoint classes", ours, 4, list(map(_with_disjointness, tasks))),
    ]
    for name, way, pool, variants in ways:
        configs = [settings.Learning(seed=seed, pool=pool) for seed in range(_SEEDS.value)]
        runs = np.array([[way(task, config) for config in configs] for task in variants])
        means, lowest = (Figures(*own.T) for own in (runs.mean(axis=1), runs.min(axis=1)))
        yardstick = means.questions if yardstick is None else yardstick
        cells = np.column_stack([means.questions, means.recall, lowest.recall]).tolist()
        share = np.mean(means.questions / yardstick)
        rows.append(
            [name, *itertools.starmap("{:,.0f} / {:.3f} / {:.3f}".format, cells), f"{share:.2f}"]
        )
    header = ["Asking", *(task.name for task in tasks), "Mean share"]
    display.table("Mean questions / mean recall / lowest recall", header, rows, left=1)


def _speed(tasks: Sequence[Task]) -> None:
    rows = []
    for task, depth in [*itertools.product(tasks, (0, 1)), (synthetic(1_000, 30_000), 0)]:
        with tempfile.TemporaryDirectory() as folder:
            own = ours(task, settings.Learning(), depth, pathlib.Path(folder, "answers"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        figures = f"{own.axioms:,}", f"{own.seconds:.1f}", f"{megabytes:,.0f}"
        rows.append([task.name, str(depth), own.cell(), *figures])
    header = ["", "Existentials", "Questions / precision / recall", "Axioms", "Seconds", "Peak MB"]
    display.table("With the defaults, and every answer saved", header, rows, left=1)


def main(argv: Sequence[str]) -> None:
    tasks = list(map(load, _ONTOLOGIES.value or ()))
    for name, part in {"speed": _speed, "questions": _questions, "paper": _paper}.items():
        if name in (_PARTS.value or [name]):
            part(tasks)


if __name__ == "__main__":
    flags.mark_flag_as_required(_ONTOLOGIES)
    app.run(main)
