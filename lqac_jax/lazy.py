"""Lazy re-exports, so that importing a package does not import JAX, Arrow or SciPy."""

import importlib
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def exports(
    package: str, modules: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], list[str]]:
    """The `__getattr__` and `__all__` of a package that offers these names of its modules."""
    homes = {name: module for module, names in modules.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return get, sorted(homes)


def module(name: str) -> Any:
    """Stands for a module, which is imported when one of its names is first used."""
    stand_in = types.ModuleType(name)
    vars(stand_in)["__getattr__"] = lambda own: getattr(importlib.import_module(name), own)
    return stand_in
