"""Times whole `lqac reason` processes and conjunctive closures, and a large synthetic case.

Usage: python -m lqac_jobs.benchmarks.reasoning [--ontology=F[,F]] [--peer='CMD {ontology} {out}']

Each file is timed by itself. A peer is another reasoner's command line: it gets the file and an
empty folder, and runs in turn with ours.
"""

import pathlib
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

import numpy as np
from absl import app, flags

from lqac_data import assembly, settings
from lqac_jax import axioms, expressions, knowledge, vocabulary
from lqac_jobs import display

_ONTOLOGY = flags.DEFINE_list("ontology", [], "Ontology files.")
_PEER = flags.DEFINE_string("peer", None, "A command line with {ontology} and {out} in it.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Processes for each file.", lower_bound=1)
_FACTS = flags.DEFINE_integer("facts", 10**6, "Facts in the synthetic case; 0 for none.", 0)
_CLOSURES = 1_000


def _process_seconds(command: Sequence[str], ontology: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        words = [word.replace("{out}", out).replace("{ontology}", ontology) for word in command]
        start = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - start


def _closure_milliseconds(ontology: str) -> list[float]:
    """The mean for one to five random classes: from a cold start, then after classification."""
    kb, rng = assembly.assemble(settings.Sources(ontology=ontology)).kb, random.Random(0)
    concepts, means = list(map(expressions.Concept, kb.names.concepts.ids)), []
    for _ in range(2):
        questions = [rng.choices(concepts, k=rng.randint(1, 5)) for _ in range(_CLOSURES)]
        start = time.perf_counter()
        for premises in questions:
            kb.reasoner.closure(premises)
        means.append(1e3 * (time.perf_counter() - start) / _CLOSURES)
        for concept in concepts:
            kb.reasoner.closure([concept])
    return means


def _ontology_row(path: str) -> list[str]:
    ours = [sys.executable, "-m", "lqac_jobs", "reason", "--ontology={ontology}", "--out={out}"]
    commands = [ours, shlex.split(_PEER.value)] if _PEER.value else [ours]
    turns = [[_process_seconds(own, path) for own in commands] for _ in range(_REPEATS.value)]
    seconds = list(map(statistics.median, zip(*turns, strict=True)))
    ratios = [peer / seconds[0] for peer in seconds[1:]]
    return [
        "/".join(pathlib.Path(path).parts[-2:]),
        *(f"{figure:.2f}" for figure in (*seconds, *ratios)),
        *(f"{figure:.3f}" for figure in _closure_milliseconds(path)),
    ]


def synthetic(num_facts: int) -> knowledge.KnowledgeBase:
    """Random facts over 100 relations and a tree of 500 classes, with 361 axioms."""
    rng, size = np.random.default_rng(0), max(num_facts // 5, 2)
    names = vocabulary.Vocabulary(
        *(
            vocabulary.Names(kind, ids := [f"{kind[0]}{i}" for i in range(count)], ids)
            for kind, count in (("entity", size), ("relation", 100), ("concept", 500))
        )
    )
    roles = names.relations.ids

    def concept() -> expressions.Concept:
        return expressions.Concept(names.concepts.ids[int(rng.integers(500))])

    ontology: list[axioms.Axiom] = [axioms.SubPropertyOf((roles[-1],) * 2, roles[-1])]
    for role in roles:
        some = expressions.Some(role, concept())
        ontology += [axioms.Domain(role, concept()), axioms.Range(role, concept())]
        ontology.append(axioms.Equivalent((concept(), concept() & some)))
    ontology += [axioms.SubPropertyOf((roles[i],), roles[40 + i // 4]) for i in range(40)]
    ontology += [axioms.Inverse(roles[i], roles[i + 1]) for i in range(50, 90, 2)]
    facts = np.unique(rng.integers([size, 100, size], size=(num_facts, 3), dtype=np.int32), axis=0)
    types = np.c_[np.arange(size), rng.integers(500, size=size)].astype(np.int32)
    tree = np.c_[np.arange(1, 500), np.arange(499) // 8].astype(np.int32)
    return knowledge.KnowledgeBase(names, facts, types, knowledge.Hierarchy(tree, 500), ontology)


def _synthetic_row(num_facts: int) -> list[str]:
    kb, start = synthetic(num_facts), time.perf_counter()
    kb.reasoner.check()
    sizes = {name: len(kb.entailed(name)) for name in knowledge.ENTAILED}
    counts = (len(kb.facts), len(kb.ontology), sizes["facts"], sizes["types"])
    return [*(f"{count:,}" for count in counts), f"{time.perf_counter() - start:.2f}"]


def main(argv: Sequence[str]) -> None:
    if _ONTOLOGY.value:
        peer = ["Peer, s", "Peer / ours"] if _PEER.value else []
        header = ["Ontology", "Process, s", *peer, "Closure, cold, ms", "Warm, ms"]
        display.table("Ontologies", header, map(_ontology_row, _ONTOLOGY.value), left=1)
    if _FACTS.value:
        header = ["Facts", "Axioms", "Entailed facts", "Entailed types", "Seconds"]
        display.table("Synthetic", header, [_synthetic_row(_FACTS.value)], left=0)


if __name__ == "__main__":
    app.run(main)
