"""The checks. Each sees one step and its past, and may make a remark."""

from collections.abc import Callable

from misstep.core.verdict import Remark
from misstep.judges.builtin.checks import (
    coding,
    false_success,
    invalid_calls,
    invented_values,
    no_answer,
    repeats,
    unsupported_answer,
)
from misstep.judges.builtin.history import History
from misstep.judges.builtin.steps import Step

Check = Callable[[Step, History], Remark | None]

# The first error stands, or else the first neutral remark.
CHECKS: tuple[Check, ...] = (
    coding.check,
    repeats.repeated_failure,
    invalid_calls.unknown_tool,
    invalid_calls.bad_arguments,
    invented_values.invented_value,
    false_success.check,
    invented_values.follows_error,
    repeats.loop,
    no_answer.check,
    unsupported_answer.check,
    repeats.setback,
)
