"""Writes one HTML page about one or several runs, to open in a browser.

Usage: lqac report --run=RUN[,RUN] --out=FILE.html [--queries=FILE] [--max_queries=N]

It shows the results beside the controls, learning curves, calibration, example queries with
their answers, and a summary of the data. The page needs no other file and no network.
"""

from absl import flags

from lqac_jax.reporting import settings
from lqac_jobs import display, setting_flags, source_flags
lazy from lqac_data import text
lazy from lqac_jax.reporting import page


def define_flags(fv: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "run", None, "Folders written by `lqac train`. Required.", flag_values=fv
    )
    flags.register_validator("run", bool, "--run is required", flag_values=fv)
    setting_flags.define_path(fv, "out", "The file to write.")
    flags.DEFINE_multi_string("query", [], "A query of your own to show.", flag_values=fv)
    flags.DEFINE_string("queries", None, "A file of such queries, one to a line.", flag_values=fv)
    setting_flags.define(fv, [settings.Reporting])
    flags.DEFINE_string("mesh", None, "As for `lqac train`.", flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    config = settings.Reporting(**setting_flags.given(fv, settings.Reporting))
    queries = [*fv.query, *(text.read_queries(fv.queries).values() if fv.queries else ())]
    with display.reporter() as report:
        page.write_report(
            source_flags.listed(fv, "run"),
            fv.out,
            queries=queries,
            config=config,
            devices=fv.mesh,
            report=report,
        )
    display.say(f"Wrote {fv.out}")
