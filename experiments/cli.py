"""The `lqac` command: finds the job, reads its flags, and turns a user's mistake into one line."""

import contextlib
import gc
import io
import os
import shutil
import signal
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType

from absl import app, flags, logging

from lqac_jax import errors, storage
from lqac_jobs import ask, compare, demo, display, evaluate, learn, prepare, reason, report, train

# Each job has a docstring, `define_flags(fv)` and `run(fv)`. With `ARGUMENT`, it takes one word
# that is not a flag, as the value of the flag so named.
JOBS = {
    "demo": demo,
    "prepare": prepare,
    "train": train,
    "evaluate": evaluate,
    "ask": ask,
    "reason": reason,
    "learn": learn,
    "report": report,
    "compare": compare,
}

_HELP = {"-h", "--help", "--helpfull", "help"}
_ABSL_REPEAT = ";\n    repeat this option to specify a list of values"


def main() -> None:
    """The console script."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    _keep_compiled_code()
    app.run(_absl_main, flags_parser=_leave_to_job)


def dispatch(words: Sequence[str]) -> int:
    """Runs the command line `lqac *words` and returns its exit status."""
    if not words or words[0] in _HELP:
        print(_overview())
        return 0
    if words[0] not in JOBS:
        return _fail(f"Unknown command {words[0]!r}; use one of {', '.join(JOBS)}.", 2)
    job, fv = JOBS[words[0]], flags.FlagValues()
    job.define_flags(fv)
    if (_HELP - {"help"}) & set(words):
        print(_job_help(job, fv))
        return 0
    try:
        _parse(job, fv, words)
        return job.run(fv) or 0
    except BrokenPipeError:
        raise
    except flags.Error as error:
        return _fail(f"{str(error).rstrip('.')}. See `lqac {words[0]} --help`.", 2)
    except (errors.InputError, OSError) as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)


def _leave_to_job(argv: list[str]) -> list[str]:
    flags.FLAGS.mark_as_parsed()
    return argv


def _absl_main(argv: list[str]) -> int:
    logging.set_verbosity(logging.ERROR)  # Orbax narrates every save.
    try:
        status = dispatch(argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # Piped into `head`. SIGPIPE would end a job for any closed socket too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    gc.freeze()  # Spares the collection on leaving, which would walk all that JAX imported.
    return status


def _keep_compiled_code() -> None:
    """Turns on JAX's compilation cache, unless the user has set it up. JAX is not yet imported."""
    own = storage.cache_folder()
    with contextlib.suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    if os.access(own, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(own))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _parse(job: ModuleType, fv: flags.FlagValues, words: Sequence[str]) -> None:
    _, *rest = fv(words)
    argument = getattr(job, "ARGUMENT", None)
    if rest and argument and not fv[argument].present:
        fv[argument].parse(rest.pop(0))
    if rest:
        hint = f"; put the {argument} in quotes" if argument else ""
        raise flags.Error(f"Unexpected word {rest[0]!r}{hint}")


def _fail(message: str, status: int) -> int:
    display.say(f"lqac: {message}")
    return status


def _overview() -> str:
    lines = [f"  {name:10}{(job.__doc__ or '').splitlines()[0]}" for name, job in JOBS.items()]
    return "\n".join(
        [
            "Logical queries over an incomplete knowledge base.\n\nUsage: lqac COMMAND [FLAGS]\n",
            *lines,
            "\n`lqac COMMAND --help` lists a command's flags.",
        ]
    )


def _job_help(job: ModuleType, fv: flags.FlagValues) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    entries = {
        f"--[no]{name}" if fv[name].boolean else f"--{name}": _flag_help(fv[name]) for name in fv
    }
    entries["--flagfile"] = "Read more flags from this file, one to a line."
    lines = [
        textwrap.fill(text, width, initial_indent=f"  {name:25} ", subsequent_indent=" " * 28)
        for name, text in entries.items()
    ]
    return "\n".join([job.__doc__ or "", "Flags:", *lines])


def _flag_help(flag: flags.Flag) -> str:
    text = flag.help.replace(_ABSL_REPEAT, " It can be repeated.")
    return f"{text} (default: {flag.default})" if flag.default else text
