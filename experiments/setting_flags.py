"""Flags made from the fields of `Settings` classes, so that a setting is described only once."""

import dataclasses
import typing
from collections.abc import Iterable
from typing import Any

from absl import flags

from lqac_jax import config

_DEFINERS: dict[Any, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define(fv: flags.FlagValues, classes: Iterable[type[config.Settings]]) -> None:
    """Defines a flag for each field. Classes may share one, each with a default of its own."""
    owners: dict[str, dict[str, dataclasses.Field[Any]]] = {}
    kinds = {}
    for settings in classes:
        for name, hint in typing.get_type_hints(settings).items():
            kinds[name] = (*typing.get_args(hint), hint)[0]  # `int | None` is an integer flag.
        for field in dataclasses.fields(settings):
            owners.setdefault(field.name, {})[getattr(settings, "name", "")] = field
    for name, fields in owners.items():
        first = next(iter(fields.values()))
        choices = "|".join(first.metadata["choices"])
        defaults = "; ".join(
            f"{owner or 'default'}: {field.default}"
            for owner, field in fields.items()
            if field.default is not None
        )
        parts = (choices and f"<{choices}>:", first.metadata["help"], defaults and f"({defaults})")
        _DEFINERS[kinds[name]](name, None, " ".join(filter(None, parts)), flag_values=fv)


def given(fv: flags.FlagValues, settings: type[config.Settings]) -> dict[str, Any]:
    """The fields of `settings` that the user set."""
    names = (field.name for field in dataclasses.fields(settings))
    return {name: fv[name].value for name in names if fv[name].present}


def define_path(fv: flags.FlagValues, name: str, meaning: str) -> None:
    """A path that must be given."""
    flags.DEFINE_string(name, None, f"{meaning} Required.", flag_values=fv)
    flags.register_validator(name, bool, f"--{name} is required", flag_values=fv)
