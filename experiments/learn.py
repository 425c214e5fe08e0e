"""Learns the axioms that your data lacks, by asking someone or something that knows.

Usage: lqac learn [--data=DATA] [--ontology=F[,F]] --oracle=KIND[:WHERE] --out=FILE

Oracles:
  reasoner:FILE   an ontology to distil, or a table of (subclass, superclass)
  data[:DATA]     the instances themselves, or those of another data set
  model:RUN       a trained model
  human           you, at the terminal
  llm:URL         an OpenAI-compatible endpoint; any key goes in LQAC_LLM_API_KEY

Every answer is saved as it is given. Repeat the command to go on after a stop.
"""

import contextlib
import dataclasses
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from absl import flags

from lqac_data import settings as sources
from lqac_jax import axioms, errors, expressions, progress, storage
from lqac_jax.learning import questions, settings
from lqac_jobs import display, reason, setting_flags, source_flags
lazy from lqac_data import assembly, base_sets, owl_writer
lazy from lqac_jax import datasets, knowledge, runs
lazy from lqac_jax.learning import base_set, oracles, parts, scores, session
lazy from lqac_jobs import learned_formats
lazy from lqac_jobs.oracles import human, llm

_ORACLES = ("reasoner:FILE", "data", "data:DATA", "model:RUN", "human", "llm:URL")
_LLM_BUDGET = 2_000  # Its questions may cost money.
_TEXT_FLAGS = {
    "data": "A folder written by `lqac prepare`.",
    "base_set": "A file of class expressions, one to a line. By default the class names.",
    "queries": "A file of queries whose answers to count. By default the base set.",
    "truth": "An ontology to measure precision and recall by. By default the reasoner oracle's.",
    "answers": "Where answers are saved. By default beside the output, as FILE.answers.jsonl.",
    "llm_model": "llm: the model's name.",
    "llm_options": "llm: a JSON object of fields to add to each request; null removes one.",
}


def define_flags(fv: flags.FlagValues) -> None:
    setting_flags.define_path(fv, "oracle", f"One of {', '.join(_ORACLES)}.")
    setting_flags.define_path(fv, "out", "The file to write: .owl, .owx, .ofn or .ttl.")
    source_flags.define_ontology(fv)
    for name, meaning in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, meaning, flag_values=fv)
    flags.DEFINE_float("llm_timeout", 60, "llm: seconds to wait for a reply.", flag_values=fv)
    meaning = "Add restrictions such as `r some A`, nested this deep, to the base set."
    flags.DEFINE_integer("existentials", 0, meaning, 0, 10, flag_values=fv)
    setting_flags.define(fv, [settings.Learning, settings.Evidence])
    flags.DEFINE_enum("format", "table", ["table", "json"], "How to print.", flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    kind, _, where = fv.oracle.partition(":")
    if (kind, bool(where)) not in {(own.partition(":")[0], ":" in own) for own in _ORACLES}:
        raise flags.Error(f"--oracle takes one of {', '.join(_ORACLES)}")
    config, question_file = _config(fv, kind)
    answers = fv.answers or f"{fv.out}.answers.jsonl"
    _check_out(fv, [where, answers, fv.truth, *source_flags.listed(fv, "ontology")])
    task = _task(fv, kind, where)
    names = task.kb.names
    posed = base_sets.read_questions(question_file, names) if question_file else None
    members = base_set.checked(_members(fv, task.kb, posed or ()))
    queries = base_sets.read_queries(fv.queries, names) if fv.queries else members
    truth = task.ontology
    if fv.truth:
        whole = _extended(task.kb, fv.truth, fv)
        truth = parts.respelled(parts.terminology(whole), whole.names, names)
    reporter = contextlib.nullcontext(progress.ignore) if kind == "human" else display.reporter()
    with _resumable(answers), _expert(fv, kind, where, task, members) as expert, reporter as report:
        learned = session.learn(
            task.kb,
            expert,
            base_set=members,
            config=config,
            sampler=posed,
            answers=answers,
            report=report,
        )
    origin = "Model-labelled. " if kind in ("model", "llm") else ""
    comment = f"{origin}Learned from the {kind} oracle. {learned.statement}"
    owl_writer.write(fv.out, learned.axioms, names, comment)
    comparison = scores.compare(task.kb, learned.axioms, queries, truth)
    write = learned_formats.write_json if fv.format == "json" else learned_formats.write_tables
    write(learned, comparison, names)
    learned_formats.warn(learned, names)
    display.say(f"{origin}Wrote {fv.out}; the answers are in {answers}.")


# A dataclass evaluates its annotations, which would end these lazy imports. An alias waits.
type _Knowledge = knowledge.KnowledgeBase
type _Run = runs.Run


@dataclasses.dataclass(frozen=True)
class _Task:
    """What is known, and whatever the oracle answers from."""

    kb: _Knowledge
    ontology: Sequence[axioms.Axiom] | None = None
    examples: _Knowledge | None = None
    trained: _Run | None = None


@contextlib.contextmanager
def _resumable(answers: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        display.say("")  # Ends the line of the prompt.
        display.say(f"The answers so far are in {answers}. Repeat the command to go on from here.")
        raise


def _config(fv: flags.FlagValues, kind: str) -> tuple[settings.Learning, str | None]:
    given, question_file = setting_flags.given(fv, settings.Learning), None
    if re.match("file:.", given.get("distribution", "")):
        question_file = given.pop("distribution").removeprefix("file:")
    if kind == "llm":
        given.setdefault("max_questions", _LLM_BUDGET)
    if kind == "human":  # A person knows which classes exclude each other, so pools save nothing.
        given.setdefault("pool", 1)
    return settings.Learning(**given), question_file


def _check_out(fv: flags.FlagValues, others: Sequence[str | None]) -> None:
    out, *rest = (os.path.realpath(storage.to_path(path)) for path in (fv.out, *others) if path)
    if out in rest:
        raise errors.InputError(f"{fv.out} is an input too; name another file for --out.")
    owl_writer.check_writable(fv.out)


def _task(fv: flags.FlagValues, kind: str, where: str) -> _Task:
    kb = reason.load(fv) if fv.data or fv.ontology else None
    if kind == "reasoner":
        whole = _extended(kb, where, fv)
        return _Task(parts.starting_point(kb, whole), ontology=parts.terminology(whole))
    if kind == "model":
        trained = runs.load_run(where)
        other = trained.data.knowledge.whole
        return _Task(parts.with_classes_of(kb or other, other), trained=trained)
    if kind == "data" and where:
        other = datasets.load_dataset(where).knowledge.whole
        return _Task(parts.with_classes_of(kb or other, other), examples=other)
    if kb is None:
        raise flags.Error("Give --data or --ontology")
    return _Task(kb, examples=kb if kind == "data" else None)


def _extended(
    kb: knowledge.KnowledgeBase | None, path: str, fv: flags.FlagValues
) -> knowledge.KnowledgeBase:
    """`kb` and a file of axioms. An ontology is read as one wherever it is given."""
    files = sources.Sources(subclass=path, skip_bad_lines=fv.skip_bad_lines)
    assembled = assembly.assemble(files, base=kb)
    for note in assembled.notes:
        display.say(f"Note: {note}")
    return assembled.kb


def _members(
    fv: flags.FlagValues, kb: knowledge.KnowledgeBase, posed: Sequence[questions.Question]
) -> Iterator[expressions.Expression]:
    if fv.base_set:
        yield from base_sets.read_base_set(fv.base_set, kb.names)
    else:
        yield from base_set.class_names(kb)
    yield from base_set.restrictions(kb, fv.existentials)
    for premise, conclusion in posed:
        yield from (*premise, conclusion)


@contextlib.contextmanager
def _expert(
    fv: flags.FlagValues,
    kind: str,
    where: str,
    task: _Task,
    members: Sequence[expressions.Expression],
) -> Iterator[questions.Expert]:
    evidence = settings.Evidence(**setting_flags.given(fv, settings.Evidence))
    if task.ontology is not None:
        yield oracles.from_ontology(task.ontology, members)
    elif task.examples is not None:
        yield oracles.from_data(task.examples, members, evidence)
    elif task.trained is not None:
        yield oracles.from_model(task.trained, members, evidence)
    elif kind == "human":
        yield human.expert(task.kb.names)
    else:
        if not 0 < fv.llm_timeout < math.inf:
            raise flags.Error("--llm_timeout must be a positive number")
        options = {"model": fv.llm_model, **_json_object(fv.llm_options or "{}")}
        with llm.expert(where, task.kb.names, options=options, seconds=fv.llm_timeout) as expert:
            yield expert


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(options := json.loads(text), dict):
            return options
    raise flags.Error('--llm_options takes a JSON object, such as {"max_tokens": 500}')
