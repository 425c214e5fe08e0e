"""Writes the report's page from its templates."""

import os
from collections.abc import Iterable, Sequence

import jinja2
import markupsafe

from lqac_jax import errors, expressions, mesh, progress, runs, sealed_files, storage, wording
from lqac_jax.reporting import charts, contents, examples, settings, tables

_SEAL = sealed_files.Seal("lqac report", 1)
_LONGEST_NAME = 120


def write_report(
    trained: runs.Run | storage.PathLike | Iterable[runs.Run | storage.PathLike],
    out: storage.PathLike,
    *,
    queries: Sequence[str | expressions.Expression] = (),
    config: settings.Reporting = settings.Reporting(),
    devices: mesh.Mesh | str | None = None,
    report: progress.Reporter = progress.ignore,
) -> None:
    """Writes one HTML page that needs no other file, no network and no script.

    Args:
        trained: One or several runs, or their folders. They may be on different data.
        out: A new file, or an earlier report that nobody has changed.
        queries: Your own, answered from every fact as by `ask`.
        config: Which held-out queries to measure and to show.
        devices: The mesh on which runs given as folders are opened; by default all devices.
        report: Told of each finished batch.

    Raises:
        InputError: if `out` is another file, or a query fits none of the runs' data.
    """
    given = [trained] if isinstance(trained, runs.Run | str | os.PathLike) else list(trained)
    questions = [queries] if isinstance(queries, str | expressions.Expression) else list(queries)
    if not given:
        raise errors.InputError("A report needs at least one run.")
    if len(questions) > settings.MAX_EXAMPLES:
        raise errors.InputError(
            f"A report shows at most {settings.MAX_EXAMPLES} of your queries, not "
            f"{len(questions):,}; `lqac ask` answers any number."
        )
    sealed_files.check_writable(out, _SEAL)
    loaded = [
        own if isinstance(own, runs.Run) else runs.load_run(own, devices=devices) for own in given
    ]
    sections = contents.gather(loaded, questions, config, report)
    page = _environment().get_template("page.html").render(sections=sections, config=config)
    sealed_files.write(out, page, _SEAL)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lqac_jax.reporting"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "top_k": examples.TOP_K}
    environment.filters |= {
        "counted": wording.counted,
        "number": "{:,}".format,
        "percent": tables.percent,
        "shortened": _shortened,
    }
    return environment


def _printable(value: object) -> object:
    """Applied to all that a template writes. Markup is what the templates themselves have made."""
    is_text = isinstance(value, str) and not isinstance(value, markupsafe.Markup)
    return wording.printable(str(value)) if is_text else value


def _shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """Leaves out the middle, as long IRIs differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
