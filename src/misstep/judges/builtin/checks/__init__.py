"""The checks. Each sees one step and its past, and may make a remark."""

from collections.abc import Callable

from misstep.judges.builtin.checks.false_success import false_success
from misstep.judges.builtin.checks.invalid_calls import bad_arguments, unknown_tool
from misstep.judges.builtin.checks.invented_values import follows_error, invented_value
from misstep.judges.builtin.checks.no_answer import no_answer
from misstep.judges.builtin.checks.repeats import loop, repeated_failure, setback
from misstep.judges.builtin.checks.unsupported_answer import unsupported_answer
from misstep.judges.builtin.history import History
from misstep.judges.builtin.steps import Remark, Step

Check = Callable[[Step, History], Remark | None]

# The first remark stands, so errors come before what is only neutral.
CHECKS: tuple[Check, ...] = (
    repeated_failure,
    unknown_tool,
    bad_arguments,
    invented_value,
    false_success,
    follows_error,
    loop,
    no_answer,
    unsupported_answer,
    setback,
)
