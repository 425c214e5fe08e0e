"""Answers a question with entities, and with the concepts that describe them.

Usage: lqac ask --run=RUN ('QUERY' | --queries=FILE)

  Person                         the members of a concept
  {Paris, Rome}                  the entities named
  r some X,  r only X            those with some, or only, r edges into X
  inverse r some X               the tails of the r edges that leave X
  r value e,  inverse r value e  short for `some {e}`
  X and Y,  X or Y,  not X,  (X)

A name with spaces goes in single quotes: "member_of value 'European Union'".
"""

from absl import flags

from lqac_jobs import answer_formats, display, setting_flags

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
    flags.DEFINE_float("min_score", 0, "List only answers that score this much.", flag_values=fv)
    flags.DEFINE_enum(
        "format", "table", list(answer_formats.WRITERS), "How to print.", flag_values=fv
    )


def run(fv: flags.FlagValues) -> int:
    if (fv.query is None) == (fv.queries is None):
        raise flags.Error("Give one query, or --queries=FILE")
    from lqac_data import text
    from lqac_jax import answering, runs

    selection = answering.Selection(
        top_k=None if fv.top_k == "all" else int(fv.top_k),
        statuses=fv.status or answering.STATUSES,
        min_score=fv.min_score,
        predicted_apart=fv.format == "table",
    )
    if fv.queries is None:
        questions = {"": fv.query}
    else:
        lines = text.read_queries(fv.queries).items()
        questions = {f"{fv.queries}, line {number}: ": query for number, query in lines}
    answers = answering.ask_many(runs.load_run(fv.run), questions.values(), selection)
    write, failures = answer_formats.WRITERS[fv.format](), 0
    for place, answer in zip(questions, answers, strict=True):
        if place or not answer.error or fv.format != "table":
            write(answer)
        if answer.error:
            display.say(f"lqac: {place}{answer.error}")
            failures += 1
    return min(failures, 1)
