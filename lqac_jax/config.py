"""Settings as frozen dataclasses whose fields carry their own help text and valid range.

The command line builds its flags from these fields, so this module imports nothing heavy.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from lqac_jax import errors


def setting[T](
    default: T,
    meaning: str,
    *,
    least: float = -math.inf,
    most: float = math.inf,
    choices: Sequence[str] = (),
) -> T:
    """A field of a `Settings` class. The bounds are inclusive."""
    metadata = {"help": meaning, "least": least, "most": most, "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks each field against what its `setting` allows."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and (problem := _problem(value, field)):
                raise errors.InputError(f"{field.name} must be {problem}, not {value!r}.")


def _problem(value: Any, field: dataclasses.Field[Any]) -> str | None:
    choices, least, most = (field.metadata[key] for key in ("choices", "least", "most"))
    if choices:
        return None if value in choices else "one of " + ", ".join(choices)
    if not math.isfinite(value):
        return "a finite number"
    if value < least:
        return f"at least {least:,}"
    return f"at most {most:,}" if value > most else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule(Settings):
    """When training validates and when it stops."""

    seed: int = setting(0, "Seed for the first weights and the batches.", least=0, most=2**31 - 1)
    max_steps: int = setting(100_000, "Stop after this many steps.", least=1)
    max_minutes: float | None = setting(None, "Stop after this much training time.", least=0)
    validate_every: int | None = setting(
        None, "Steps between validations and checkpoints. By default the model chooses.", least=1
    )
    log_every: int = setting(50, "Steps between the lines of RUN/metrics.jsonl.", least=1)
    patience: int = setting(3, "Stop after this many validations without a gain.", least=1)
    validation_queries: int | None = setting(
        None, "Queries of each shape in a validation. By default the model chooses.", least=1
    )
