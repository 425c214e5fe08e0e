"""Trains a model on a prepared data set. Repeat the command to resume.

Usage: lqac train --data=DATA --out=RUN [--model=NAME] [--max_minutes=M]

Training stops at a limit, or when validation stops improving, and keeps the best weights.
On SIGTERM it saves and exits with status 143. DATA and RUN may be s3:// or gs:// addresses.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator

from absl import flags
lazy import jax

from lqac_jax import config, models
from lqac_jobs import device_flags, display, setting_flags
lazy from lqac_jax import checkpoints, runs, training


def define_flags(fv: flags.FlagValues) -> None:
    setting_flags.define_path(fv, "data", "A folder written by `lqac prepare`.")
    setting_flags.define_path(fv, "out", "The folder to write, or to resume.")
    flags.DEFINE_enum(
        "model", models.DEFAULT.name, list(models.MODELS), "The model.", flag_values=fv
    )
    setting_flags.define(fv, [config.Schedule, *models.MODELS.values()])
    flags.DEFINE_boolean("tensorboard", False, "Log to RUN/tensorboard too.", flag_values=fv)
    device_flags.define(fv)


def run(fv: flags.FlagValues) -> int:
    model = models.MODELS[fv.model]
    chosen = setting_flags.given(fv, model)
    for other in models.MODELS.values():
        if stray := sorted(setting_flags.given(fv, other).keys() - chosen.keys()):
            raise flags.Error(f"--{stray[0]} is not a setting of --model={fv.model}")
    schedule = config.Schedule(**setting_flags.given(fv, config.Schedule))
    settings = model(**chosen)
    with _set_by_sigterm() as stop, device_flags.joined(fv) as devices:
        try:
            trained = train(
                fv.data, fv.out, settings, schedule, devices, stop=stop, tensorboard=fv.tensorboard
            )
        except training.Stopped as stopped:
            display.say(f"lqac: {stopped} Repeat the command to go on.")
            return 128 + signal.SIGTERM
        print(display.printable(summary(trained)))
    return 0


@contextlib.contextmanager
def _set_by_sigterm() -> Iterator[threading.Event]:
    event = threading.Event()
    before = signal.signal(signal.SIGTERM, lambda *_: event.set())
    try:
        yield event
    finally:
        signal.signal(signal.SIGTERM, before)


def train(
    data: str,
    out: str,
    model: models.Model,
    schedule: config.Schedule,
    devices: jax.sharding.Mesh | None = None,
    *,
    stop: threading.Event | None = None,
    tensorboard: bool = False,
) -> runs.Run:
    """Trains a model, showing progress."""
    with display.reporter() as report, display.noting(checkpoints.DamageWarning):
        run = training.train(
            data,
            out,
            model=model,
            schedule=schedule,
            devices=devices,
            report=report,
            stop=stop,
            tensorboard=tensorboard,
        )
    if caveat := model.caveat(run.params):
        display.say(f"Note: {caveat}")
    return run


def load(folder: str, devices: jax.sharding.Mesh | None = None) -> runs.Run:
    """Opens a run, and says so if it was cut short."""
    with display.noting(checkpoints.DamageWarning):
        run = runs.load_run(folder, devices=devices)
    if run.history and not run.history[-1].is_final:
        display.say(
            f"Note: {folder} has not finished training, so its scores are not final. Repeat "
            "`lqac train` to resume, or add --max_steps=1 to finish it now."
        )
    return run


def summary(run: runs.Run) -> str:
    """One line on how long a run trained and which weights it kept."""
    if not run.history:
        return f"{run.folder}: {run.model.name}, which has nothing to learn."
    last, best = run.history[-1], training.best_of(run.history)
    figures = ", ".join(f"{task} {100 * mrr:.1f}" for task, mrr in best.mrr.items())
    return (
        f"{run.folder}: {run.model.name}, {last.step:,} steps in {last.seconds:,.0f} s. Kept step "
        f"{best.step:,} ({f'validation MRR: {figures}' if figures else 'nothing to validate on'})."
    )
