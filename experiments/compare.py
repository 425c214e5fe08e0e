"""Runs the paper's experiments on your data, and writes its tables.

Usage: lqac compare --data=DATA[,DATA] --out=FOLDER [--preset=world|equal_time|paper]

Repeat the command to resume, or start it several times to share out the runs. Without --data,
it only writes FOLDER/tables.md and FOLDER/tables.json from the results that FOLDER has.
"""

import pathlib
from typing import Any

from absl import flags

from lqac_jax import models, storage
from lqac_jax.comparing import settings
from lqac_jobs import display, setting_flags, source_flags
lazy from lqac_jax.comparing import running, tables

_PRESETS = pathlib.Path(__file__).with_name("configs")


def define_flags(fv: flags.FlagValues) -> None:
    flags.DEFINE_multi_string("data", None, "Folders written by `lqac prepare`.", flag_values=fv)
    setting_flags.define_path(fv, "out", "The folder to write, or to resume.")
    flags.DEFINE_enum(
        "preset",
        None,
        sorted(file.stem for file in _PRESETS.glob("*.flags")),
        f"A flagfile in {_PRESETS}. Your own flags override it.",
        flag_values=fv,
    )
    flags.DEFINE_list(
        "models",
        None,
        f"Which to run. By default all: {', '.join(settings.NAMES)}.",
        flag_values=fv,
    )
    flags.DEFINE_list("seeds", "0", "One run of each model for each, as in 0,1,2.", flag_values=fv)
    flags.DEFINE_multi_string(
        "set",
        [],
        "MODEL.SETTING=VALUE, such as gqe.dim=128, with the settings of `lqac train`. "
        "Those of lqac hold for its variants too.",
        flag_values=fv,
    )
    setting_flags.define(fv, [settings.Comparison])
    flags.DEFINE_string("mesh", None, "As for `lqac train`.", flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    if fv.preset:
        _apply_preset(fv)
    config = settings.Comparison(**setting_flags.given(fv, settings.Comparison))
    chosen, data = _models(fv), source_flags.listed(fv, "data")
    if not fv.seeds or not all(seed.isdecimal() for seed in fv.seeds):
        raise flags.Error(f"--seeds must be whole numbers, not {','.join(fv.seeds)!r}")
    if data:
        with display.reporter() as report:
            summary = running.compare(
                data,
                fv.out,
                models=chosen,
                seeds=list(map(int, fv.seeds)),
                config=config,
                devices=fv.mesh,
                report=report,
            )
    else:
        summary = tables.write_tables(fv.out)
    if not summary:
        display.say("Other processes have taken every run, and will write the tables.")
        return
    folder = storage.to_path(fv.out)
    display.say(f"Wrote {folder / tables.MARKDOWN} and {folder / tables.JSON}")


def _apply_preset(fv: flags.FlagValues) -> None:
    preset = flags.FlagValues()
    define_flags(preset)
    preset(["compare", f"--flagfile={_PRESETS / fv.preset}.flags", f"--out={fv.out}"])
    if preset.preset:
        _apply_preset(preset)
    fv.set = [*preset.set, *fv.set]
    for name in preset:
        if name != "set" and preset[name].present and not fv[name].present:
            fv[name].parse(preset[name].value)


def _models(fv: flags.FlagValues) -> dict[str, models.Model]:
    defaults, names = settings.lineup(), fv.models or settings.NAMES
    changes: dict[str, dict[str, Any]] = {}
    for change in fv.set:
        name, _, assignment = change.partition(".")
        _check_known(name)
        model, own = type(defaults[name]), flags.FlagValues()
        setting_flags.define(own, [model])
        setting, is_given, value = assignment.partition("=")
        if not is_given or setting not in own:
            known = ", ".join(own) or "none"
            raise flags.Error(
                f"--set={change} must give one of {name}'s settings ({known}) a value"
            )
        own[setting].parse(value)
        changes.setdefault(name, {})[setting] = own[setting].value
    for name in names:
        _check_known(name)
    changed = settings.lineup(changes)
    return {name: changed[name] for name in names}


def _check_known(name: str) -> None:
    if name not in settings.NAMES:
        raise flags.Error(f"Unknown model {name!r}; use one of {', '.join(settings.NAMES)}")
