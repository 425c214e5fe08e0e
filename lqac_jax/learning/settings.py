"""How axioms are learned, and when instances count as confirming one."""

import dataclasses

from lqac_jax import config, errors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learning(config.Settings):
    """What to approximate, how closely, and at what cost."""

    epsilon: float = config.setting(
        0.01, "The share of questions that the result may get wrong.", least=1e-6
    )
    delta: float = config.setting(0.001, "The chance that it gets more wrong than that.")
    approximation: str = config.setting(
        "lower",
        "Whether to keep only confirmed axioms, or also those that no drawn question refuted.",
        choices=("lower", "plain"),
    )
    distribution: str = config.setting(
        "two_stage",
        "Which questions matter. On the command line also file:F, a file of them.",
        choices=("two_stage", "instance_count", "uniform"),
    )
    exhaustive: bool = config.setting(
        False, "Also ask all that follows from each member, and from each individual's types."
    )
    seed: int = config.setting(0, "Seed for the drawn questions.", least=0)
    max_questions: int | None = config.setting(
        None,
        "Stop after this many questions, not counting saved answers. For `llm`, 2,000 by default.",
        least=0,
    )
    pool: int = config.setting(
        4,
        "How many kinds of individual one question may combine. For `human`, 1 by default.",
        least=1,
        most=1_024,
    )
    check_samples: int = config.setting(
        300, "Fresh questions on which the error is then measured.", least=0, most=10**7
    )

    def __post_init__(self) -> None:
        for name in ("epsilon", "delta"):
            if not 0 < (value := getattr(self, name)) < 1:
                raise errors.InputError(f"{name} must be above 0 and below 1, not {value!r}.")
        if self.exhaustive and self.approximation != "lower":
            raise errors.InputError("exhaustive needs the lower approximation.")
        super().__post_init__()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evidence(config.Settings):
    """What the data and model oracles take for a yes."""

    min_support: int = config.setting(
        5, "data, model: a premise with fewer instances confirms nothing.", least=0
    )
    min_confidence: float | None = config.setting(
        None,
        "data, model: the share of them that must have the conclusion. By default 1 for data and "
        "0.9 for a model.",
        least=0.5,
        most=1,
    )
