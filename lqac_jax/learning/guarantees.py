"""Which guarantee a run has earned, and how to say it."""

import math

from lqac_jax.learning import learner, results, settings

STATISTICAL = "this oracle is statistical, and may contradict itself"
CONTRADICTED = "the oracle contradicted itself or the known axioms"
LEFT_OUT = "axioms that contradict the data were left out"
UNTESTED = "through relations, unconfirmed axioms have consequences that no test has seen"


def earned(
    pupil: learner.Learner, config: settings.Learning, *, obstacle: str | None, follows_types: bool
) -> tuple[results.Guarantee | None, str]:
    """The guarantee of the learner's last test, if any, and the same in words.

    Args:
        pupil: A learner that has finished or been stopped.
        config: What it was asked for.
        obstacle: Why the test says nothing of the result, if that is so.
        follows_types: Whether the distribution depends on what has been learned.
    """
    epsilon = config.epsilon if pupil.is_finished else _rounded_up(pupil.error_bound(config.delta))
    if not obstacle and epsilon >= 1:
        obstacle = "the run stopped before the axioms had passed enough drawn questions"
    if not obstacle and pupil.num_unanswered == pupil.num_passed:
        obstacle = "the oracle could answer none of the questions in the last test"
    if obstacle:
        return None, f"No guarantee holds: {obstacle}."
    words = (
        f"With probability at least 1 - {config.delta:g}, the axioms differ from the oracle on at "
        f"most {epsilon:g} of the drawn questions, if the oracle is consistent."
    )
    if pupil.num_unanswered:
        words += (
            f' A "don\'t know" counts as no difference, and was the answer to '
            f"{pupil.num_unanswered:,} of the last {pupil.num_passed:,} drawn questions."
        )
    if follows_types and not pupil.is_finished:
        words += (
            " The run stopped early, so the questions were drawn from the individuals' types "
            "as known at an earlier stage."
        )
    return results.Guarantee(epsilon, config.delta), words


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    scale = 10 ** (1 - math.floor(math.log10(value)))
    return math.ceil(value * scale) / scale
