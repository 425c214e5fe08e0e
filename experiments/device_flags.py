"""The flags for a job's mesh and processes, and how a process joins the others and leaves."""

import contextlib
import faulthandler
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
lazy import subprocess

from absl import flags
lazy import jax

from lqac_jax import errors
from lqac_jobs import display
lazy from lqac_jax import distributed, mesh

_BY_HAND = ("coordinator", "num_processes", "process_id")
_OWN = ("coordinator", "process_id", "data", "queries")  # These may differ from host to host.
_CLUSTERS = ("slurm", "ompi", "gcetpu", "gketpu")  # As `jax.distributed` names them.
# What the libraries for collectives and JAX's coordination service call themselves in an error.
_LOST_CONTACT = re.compile("gloo|nccl|coordination.?service", re.IGNORECASE)
_REPEAT = "Repeat the command on every host: training goes on from the last checkpoint."
_ENDED = f"This process was killed, or lost contact with another of this job. {_REPEAT}"
_NOT_JOINED = (
    "The processes did not all meet. Start each once, and see that the coordinator's port is free "
    "and open to every host."
)


def define(fv: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "mesh",
        None,
        "DATAxENTITY, such as 2x4: over how many devices to split each batch, and each table. "
        "By default all devices are used.",
        flag_values=fv,
    )
    flags.DEFINE_string(
        "coordinator", None, "For several processes: HOST:PORT of process 0.", flag_values=fv
    )
    flags.DEFINE_integer(
        "num_processes", None, "With --coordinator: how many.", lower_bound=1, flag_values=fv
    )
    flags.DEFINE_integer(
        "process_id", None, "With --coordinator: this one, from 0.", lower_bound=0, flag_values=fv
    )
    flags.DEFINE_enum(
        "cluster", None, _CLUSTERS, "Let JAX find the processes on this cluster.", flag_values=fv
    )


@contextlib.contextmanager
def joined(fv: flags.FlagValues) -> Iterator[jax.sharding.Mesh]:
    """Joins the job's other processes, if any, and yields the mesh. Only the first one prints."""
    _check(fv)
    if not (fv.cluster or fv.coordinator):
        yield mesh.make_mesh(fv.mesh)
        return
    results = _set_aside_stdout()
    with _last_words(_NOT_JOINED):
        if fv.cluster:
            distributed.join_cluster(fv.cluster)
        else:
            distributed.join(fv.coordinator, fv.num_processes, fv.process_id)
    is_first = distributed.is_first()
    with (
        _last_words(_ENDED) as withdraw,
        os.fdopen(results, "w", encoding="utf-8") as out,
        contextlib.redirect_stdout(out if is_first else sys.stdout),
        contextlib.nullcontext() if is_first else display.silenced(),
    ):
        try:
            distributed.check_same({name: fv[name].value for name in fv if name not in _OWN})
            yield mesh.make_mesh(fv.mesh)
            out.flush()
            distributed.gather(None)  # The first may still be printing.
        except errors.InputError:
            raise  # The others raise it too.
        except BaseException as error:
            print(display.printable(f"lqac: {_explain(error)}"), file=sys.stderr, flush=True)
            withdraw()
            os._exit(1)  # In an orderly exit, the processes would wait for each other.


@contextlib.contextmanager
def _last_words(message: str) -> Iterator[Callable[[], object]]:
    """Has a child print a line if this process dies within the block. Yields a way to prevent it.

    When JAX misses a process, it aborts the others from C++, and no handler of ours can run.
    """
    faulthandler.disable()  # Its stack of every thread would bury the reason.
    script = "import sys; sys.stdin.read() or print(sys.argv[1], file=sys.stderr)"
    child = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", script, f"lqac: {message}"],
        stdin=subprocess.PIPE,
        start_new_session=True,  # Signals for the job are not for it.
    )

    def withdraw() -> None:
        child.communicate(b"alive")

    try:
        yield withdraw
    finally:
        withdraw()


def _check(fv: flags.FlagValues) -> None:
    given = [name for name in _BY_HAND if fv[name].value is not None]
    if given and fv.cluster:
        raise flags.Error(f"Give --cluster or --{given[0]}, not both")
    if given and len(given) < len(_BY_HAND):
        raise flags.Error("Give --coordinator, --num_processes and --process_id together")
    if given and fv.process_id >= fv.num_processes:
        raise flags.Error("--process_id counts from 0, so it must be below --num_processes")
    address = re.fullmatch(r"[^/\s]+:([0-9]{1,5})", fv.coordinator or "")
    if given and not (address and 0 < int(address[1]) < 2**16):
        raise flags.Error(f"--coordinator must be HOST:PORT, not {fv.coordinator!r}")


def _set_aside_stdout() -> int:
    """Gloo greets on standard output, so that now leads nowhere. Returns where it led."""
    results = os.dup(sys.stdout.fileno())
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return results


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError | KeyboardInterrupt):
        return str(error) or "Interrupted."
    if lost := _LOST_CONTACT.search(str(error)):
        return f"Lost contact with another process of this job ({lost[0]}). {_REPEAT}"
    traceback.print_exception(error)
    return "This process failed, which ends the job."
