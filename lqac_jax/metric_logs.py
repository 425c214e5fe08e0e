"""The metrics of training as JSON lines, and as TensorBoard events.

Both are views of a checkpoint's record. A job writes them afresh from the record that it resumes,
so a step that is taken twice is logged once.
"""

import contextlib
import importlib.util
import json
import pathlib
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

lazy from tensorboardX import event_file_writer, summary
lazy from tensorboardX.proto import event_pb2

from lqac_jax import checkpoints, distributed, errors, storage

LINES = "metrics.jsonl"
EVENTS = "tensorboard"

_EVENTS_PREFIX = "events.out.tfevents."
_UPLOAD_SECONDS = 30

# Logs what the record has gained since the last call.
Log = Callable[[checkpoints.Record], None]
_Write = Callable[[dict[str, Any]], None]


def check_tensorboard() -> None:
    """Raises `InputError` unless events can be written."""
    if not importlib.util.find_spec("tensorboardX"):
        raise errors.InputError("TensorBoard events need `pip install 'lqac-jax[tensorboard]'`.")


@contextlib.contextmanager
def opened(folder: storage.Location, *, tensorboard: bool) -> Iterator[Log]:
    """Starts a run's logs anew. On object storage they are uploaded at intervals and at the end."""
    if not distributed.is_first():
        yield lambda _: None
        return
    with contextlib.ExitStack() as stack:
        if isinstance(folder, pathlib.Path):
            own = folder
        else:
            own = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        writers = [stack.enter_context(_lines(own / LINES))]
        if tensorboard:
            names = storage.sizes(folder / EVENTS)
            storage.remove(folder / EVENTS, [n for n in names if n.startswith(_EVENTS_PREFIX)])
            writers.append(stack.enter_context(_events(own / EVENTS)))
        num_logged, uploaded = 0, time.monotonic()

        def upload() -> None:
            if not isinstance(folder, pathlib.Path):
                folder.upload(own, list(storage.sizes(own)))

        def log(record: checkpoints.Record) -> None:
            nonlocal num_logged, uploaded
            for step, loss in record.curve[num_logged:]:
                mrr = next((entry.mrr for entry in record.history if entry.step == step), {})
                row = {"step": step, "loss": loss} | {f"{task}_mrr": mrr[task] for task in mrr}
                for write in writers:
                    write(row)
            num_logged = len(record.curve)
            if time.monotonic() - uploaded > _UPLOAD_SECONDS:
                uploaded = time.monotonic()
                with contextlib.suppress(OSError):  # The next upload makes up for it.
                    upload()

        yield log
        upload()


@contextlib.contextmanager
def _lines(file: pathlib.Path) -> Iterator[_Write]:
    with file.open("w", encoding="utf-8", buffering=1) as lines:
        yield lambda row: print(json.dumps(row), file=lines)


@contextlib.contextmanager
def _events(folder: pathlib.Path) -> Iterator[_Write]:
    folder.mkdir(exist_ok=True)
    # Unlike `SummaryWriter`, this has no queue that would hold back the last events.
    events = event_file_writer.EventsWriter(str(folder.resolve() / "events"))

    def write(row: dict[str, Any]) -> None:
        for tag in sorted(row.keys() - {"step"}):
            scalar = summary.scalar(tag, row[tag])
            events.write_event(
                event_pb2.Event(wall_time=time.time(), step=row["step"], summary=scalar)
            )
        events.flush()

    with contextlib.closing(events):
        yield write
