"""Answers a question with entities, and with the concepts that describe them.

Usage: lqac ask --run=RUN ['QUERY' | --queries=FILE] [--explain]

With no query it opens a prompt.

  Person                         the members of a concept
  {Paris, Rome}                  the entities named
  r some X,  r only X            those with some, or only, r edges into X
  inverse r some X               the tails of the r edges that leave X
  r value e,  inverse r value e  short for `some {e}`
  X and Y,  X or Y,  not X,  (X)

A name with spaces goes in single quotes: "member_of value 'European Union'".
"""

import sys
from collections.abc import Mapping

from absl import flags
lazy import jax

from lqac_jax import errors
from lqac_jobs import answer_formats, device_flags, display, setting_flags, train
lazy from lqac_data import text
lazy from lqac_jax import answering, distributed
lazy from lqac_jobs import prompt

ARGUMENT = "query"


def define_flags(fv: flags.FlagValues) -> None:
    setting_flags.define_path(fv, "run", "A folder written by `lqac train`.")
    flags.DEFINE_string("query", None, "The query; it can also stand alone.", flag_values=fv)
    flags.DEFINE_string("queries", None, "A file of queries, one to a line.", flag_values=fv)
    flags.DEFINE_string("top_k", "10", "How many answers to list, or `all`.", flag_values=fv)
    flags.register_validator(
        "top_k", lambda text: text == "all" or text.isdecimal(), "give a number or `all`", fv
    )
    flags.DEFINE_list(
        "status", None, "List only these: stated, entailed, assumed, predicted.", flag_values=fv
    )
    flags.DEFINE_float("min_score", 0, "List only entities that score this much.", flag_values=fv)
    flags.DEFINE_enum(
        "format", "table", list(answer_formats.WRITERS), "How to print.", flag_values=fv
    )
    flags.DEFINE_boolean("explain", False, "Show the facts behind each answer.", flag_values=fv)
    flags.DEFINE_enum(
        "concepts",
        "summary",
        ["summary", "paper"],
        "Those that best describe the answers as a set, or the paper's ranking.",
        flag_values=fv,
    )
    flags.DEFINE_string(
        "background", None, "A query: summaries count only its known answers.", flag_values=fv
    )
    device_flags.define(fv)


def run(fv: flags.FlagValues) -> int:
    if fv.query is not None and fv.queries is not None:
        raise flags.Error("Give one query or --queries=FILE, not both")
    with device_flags.joined(fv) as devices:
        return _answer(fv, devices)


def _listed(fv: flags.FlagValues) -> dict[str, str]:
    """The queries of a file or a pipe, each under the words that locate it."""
    path = fv.queries
    if fv.query is None and path is None and not sys.stdin.isatty():
        path = "/dev/stdin"
    lines = text.read_queries(path) if path is not None else {}
    return {f"{path}, line {number}: ": query for number, query in lines.items()}


def _answer(fv: flags.FlagValues, devices: jax.sharding.Mesh) -> int:
    selection = answering.Selection(
        top_k=None if fv.top_k == "all" else int(fv.top_k),
        statuses=fv.status or answering.STATUSES,
        min_score=fv.min_score,
        predicted_apart=fv.format == "table",
        explain=fv.explain,
        concepts=fv.concepts,
        background=fv.background,
    )
    listed = distributed.on_first(lambda: _listed(fv))
    if not listed and fv.query is None and devices.is_multi_process:
        raise errors.InputError("There is no prompt for several processes; give --queries=FILE.")
    trained, write = train.load(fv.run, devices), answer_formats.WRITERS[fv.format]()

    def respond(questions: Mapping[str, str]) -> int:
        """Answers queries, each under the words that locate it. Returns the exit status."""
        status, answers = 0, answering.ask_many(trained, questions.values(), selection)
        for place, answer in zip(questions, answers, strict=True):
            if place or not answer.error or fv.format != "table":
                write(answer)
            if answer.error:
                display.say(f"lqac: {place}{answer.error}")
                status = 1
        return status

    if listed:
        return respond(listed)
    if fv.query is not None:
        return respond({"": fv.query})
    for query in prompt.questions(trained.data.knowledge.whole.names):
        respond({"": query})
    return 0
