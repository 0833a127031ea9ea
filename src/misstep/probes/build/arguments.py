"""Which arguments a call should have.

The options differ in one value, so none is more central than the rest. Either all the values are
in the prompt or none is, so none stands out for being familiar.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os.path import commonprefix
from string import digits
from typing import Any

from misstep.judges.builtin.steps import Call, leaves
from misstep.probes.build.calls import identity, shape, spelling, values_of, written
from misstep.probes.build.draft import Draft, moments
from misstep.probes.build.rollouts import Moment, Rollout

_LONGEST_VALUE = 40
_LONGEST_CALL = 400
_WORDS = re.compile("[a-z]+")
_ASK = "Which call should the agent make next?"

_Value = str | int | float
_Known = dict[tuple[str, str], dict[_Value, None]]
"""By tool and argument, the values that real calls gave it, in a repeatable order."""


def argument_choices(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    known = _values_in(rollouts)
    for moment in moments(rollouts):
        call = moment.call
        if call and not call.is_command and moment.is_needed(call, exactly=True):
            yield from _drafts(moment, call, known)


def is_singled_out(moment: Moment, call: Call) -> bool:
    """A look-up that the user did not point to may be any of several, so it is never asked."""
    return not call.reads or all(moment.has_seen(value, "user") for value in values_of(call))


def _drafts(moment: Moment, call: Call, known: _Known) -> Iterator[Draft]:
    arguments = call.arguments or {}
    right = written(call.name, arguments)
    if len(right) > _LONGEST_CALL or not is_singled_out(moment, call):
        return
    draft = partial(Draft, moment=moment, ask=_ASK, right=right, in_full=right)
    for key, value in dict.fromkeys(each for each in leaves(arguments) if _is_simple(each[1])):
        others = _other_values(moment, call, key, value, known)
        options = {written(call.name, _with(arguments, key, value, each)): each for each in others}
        if options:
            yield draft(
                rivals=list(options),
                values={option: str(each) for option, each in {right: value, **options}.items()},
                keeps_values=moment.has_seen(value),
            )
    if mistakes := _failed_writes(moment, call):
        yield draft(rivals=mistakes, evidence=[each.value for each in call.identifiers])


def _other_values(
    moment: Moment, call: Call, key: str, value: _Value, known: _Known
) -> list[_Value]:
    """Those of failed rollouts come first, then other real calls', then the run's look-alikes."""
    slot, rollout, is_seen = (call.name, key), moment.rollout, moment.has_seen(value)
    if isinstance(value, str) and not is_seen:
        return []
    taken = {spelling(each) for each in (*_values_in(rollout.successes)[slot], *values_of(call))}
    candidates = [*_values_in(rollout.failures)[slot], *known[slot]]
    if isinstance(value, str) and any(each.value == value for each in call.identifiers):
        opening = _shared_opening([str(each) for each in known[slot]])
        alike = (each for each in moment.identifiers if _look_alike(each, value))
        candidates += [each for each in alike if each.startswith(opening)]
    found: dict[str, _Value] = {}
    for each in candidates:
        if _is_same_sort(each, value) and moment.has_seen(each) == is_seen:
            found.setdefault(spelling(each), each)
    return [each for spelt, each in found.items() if spelt not in taken]


def _failed_writes(moment: Moment, call: Call) -> list[str]:
    """Whole calls, for mistakes that lie in several values or in the length of a list."""
    good = {identity(each) for run in moment.rollout.successes for each in run.calls}
    mistakes = {
        identity(each): written(each.name, {key: each.arguments[key] for key in call.arguments})
        for run in moment.rollout.failures
        for each in run.calls
        if each.name == call.name and each.writes and each.arguments and call.arguments
        if each.arguments.keys() == call.arguments.keys() and moment.is_grounded(each)
        # Free text can differ without being wrong.
        if all(map(_is_simple, values_of(each)))
    }
    return [text for key, text in mistakes.items() if key not in good]


def _values_in(rollouts: Iterable[Rollout]) -> _Known:
    found: _Known = defaultdict(dict)
    for call in (call for rollout in rollouts for call in rollout.calls):
        for key, value in leaves(call.arguments or {}):
            if _is_simple(value):
                found[call.name, key][value] = None
    return found


def _is_simple(value: object) -> bool:
    if isinstance(value, str):
        return 1 < len(value) <= _LONGEST_VALUE and "\n" not in value
    return type(value) in (int, float)


def _look_alike(other: str, value: str) -> bool:
    # Fixed words tell a user's id from a card's.
    return shape(other) == shape(value) and _WORDS.findall(other) == _WORDS.findall(value)


def _shared_opening(values: list[str]) -> str:
    """The letters that every real value of an argument opens with, if there are several."""
    opening = commonprefix(values) if len(values) > 1 else ""  # noqa: RUF071 - these are no paths
    return opening.rstrip(digits)


def _is_same_sort(other: _Value, value: _Value) -> bool:
    # A malformed value from a failed rollout could be told apart without reading the prompt.
    return type(other) is type(value) and str(other)[0].isalnum() == str(value)[0].isalnum()


def _with(value: Any, key: str, old: _Value, new: _Value, under: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with(each, key, old, new, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with(each, key, old, new, under) for each in value]
    return new if (under, value) == (key, old) else value
