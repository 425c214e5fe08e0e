"""How much a report measures and shows."""

import dataclasses

from lqac_jax import config

MAX_EXAMPLES = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reporting(config.Settings):
    """Which held-out queries a report measures, and how many of them it shows."""

    split: str = config.setting("test", "Which held-out queries.", choices=("valid", "test"))
    max_queries: int = config.setting(200, "Measure only this many of each shape.", least=1)
    examples: int = config.setting(
        5, "Held-out queries to show with their answers.", least=0, most=MAX_EXAMPLES
    )
