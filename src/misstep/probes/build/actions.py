"""Questions about the next action: choose a call's arguments, complete it, or give the answer.

The options of a choice differ in one value, so none is more central than the rest. Either all the
values are in the prompt or none is, so none stands out for being familiar. A completion is asked
only where just one text can be right.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from os.path import commonprefix
from string import digits
from typing import Any, NamedTuple

from misstep.core.words import marked_answer, spoken
from misstep.judges.builtin.steps import Call, leaves
from misstep.probes.build.calls import (
    command_of,
    identity,
    shape,
    spelling,
    values_of,
    words,
    written,
    written_arguments,
)
from misstep.probes.build.rollouts import Draft, Moment, Rollout, moments

_LONGEST_VALUE = 40
_LONGEST_CALL = 400
_WORDS = re.compile("[a-z]+")
_ASK = "Which call should the agent make next?"

_Value = str | int | float
_Slot = tuple[str, str]
_Known = dict[_Slot, dict[_Value, None]]
"""By tool and argument, the values that real calls gave it, in a repeatable order."""

_LONGEST_COMPLETION = 160
_MOST_WORDS_IN_A_VALUE = 6
_MOST_WORDS_IN_AN_ANSWER = 8


def argument_choices(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    known = _values_in(rollouts)
    for rollout in rollouts:
        mistakes = _Mistakes(rollout, known)
        for moment in rollout.moments:
            call = moment.call
            if call and not call.is_command and moment.is_needed(call, exactly=True):
                yield from _drafts(moment, call, mistakes)


def next_calls(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    for moment in moments(rollouts):
        call = moment.call
        is_needed = call and call.arguments and moment.is_needed(call, exactly=True)
        if call and is_needed and not moment.rollout.successful.has_rival(call, moment.valid):
            is_shell = call.is_command and " " in command_of(call)
            yield from _command(moment, call) if is_shell else _call(moment, call)


def final_answers(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    for rollout in rollouts:
        moment = Moment(rollout, rollout.run.steps[-1])
        answer = final_answer(moment)
        # An answer that the agent knew by heart cannot be worked out from the prompt.
        has_read = any(call.worked for call in moment.earlier)
        if answer and has_read and (answer.lower() in ("yes", "no") or moment.has_seen(answer)):
            yield Draft(
                moment=moment,
                kind="text",
                ask="What is the final answer, in as few words as possible?",
                right=answer,
                evidence=[answer] if moment.has_seen(answer) else [],
            )


def final_answer(moment: Moment) -> str | None:
    """The short answer that a run's last step gives, if it gives one."""
    if moment.step not in moment.rollout.askable or moment.calls:
        return None
    said = spoken(moment.message.content)
    # In a conversation, a short last message is a farewell.
    is_one_request = sum(message.role == "user" for message in moment.before) == 1
    answer = (marked_answer(said) or (said if is_one_request else "")).strip().removesuffix(".")
    is_short = 0 < len(words(answer)) <= _MOST_WORDS_IN_AN_ANSWER
    return answer if is_short and not {"\n", "]"} & set(answer) else None


def _is_singled_out(moment: Moment, call: Call) -> bool:
    """Whether it is a write, or a read that the user asked for. Other reads could be any call."""
    return not call.reads or all(moment.has_seen(value, "user") for value in values_of(call))


def _drafts(moment: Moment, call: Call, mistakes: "_Mistakes") -> Iterator[Draft]:
    arguments = call.arguments or {}
    right = written(call.name, arguments)
    if len(right) > _LONGEST_CALL or not _is_singled_out(moment, call):
        return
    draft = partial(Draft, moment=moment, ask=_ASK, right=right, to_degrade=right)
    for key, value in dict.fromkeys(each for each in leaves(arguments) if _is_simple(each[1])):
        if others := mistakes.other_values(moment, call, key, value):
            yield draft(
                distractors=others,
                write=partial(_written_with, call, key, value),
                value=str(value),
                keeps_values=moment.has_seen(value),
            )
    if writes := mistakes.failed_writes(moment, call):
        yield draft(distractors=writes, evidence=[each.value for each in call.identifiers])


def _written_with(call: Call, key: str, old: _Value, new: str) -> str:
    return written(call.name, _with(call.arguments, key, old, type(old)(new)))


class _Candidate(NamedTuple):
    seen_at: int
    spelt: object
    text: str


class _Mistakes:
    """What one rollout could have got wrong. Each list is made once, and a step takes its part."""

    def __init__(self, rollout: Rollout, known: _Known) -> None:
        self._rollout, self._known = rollout, known
        self._good, self._bad = _values_in(rollout.successes), _values_in(rollout.failures)
        self._real = cache(self._real_values)
        self._alike = cache(self._look_alikes)
        self._writes = cache(self._writes_of_failures)

    def other_values(self, moment: Moment, call: Call, key: str, value: _Value) -> list[str]:
        """Those of failed rollouts first, then other real calls', then the run's look-alikes."""
        slot, step, is_seen = (call.name, key), moment.step, moment.has_seen(value)
        if isinstance(value, str) and not is_seen:
            return []
        candidates = self._real(slot, _sort(value))
        if isinstance(value, str) and any(each.value == value for each in call.identifiers):
            alike = self._alike(slot, _sort(value), _look(value))
            candidates = candidates + [each for named_at, each in alike if named_at < step]
        found: dict[object, str] = {}
        for seen_at, spelt, text in candidates:
            if (seen_at < step) == is_seen and spelt not in found:
                found[spelt] = text
        for each in values_of(call):
            found.pop(spelling(each), None)
        return list(found.values())

    def failed_writes(self, moment: Moment, call: Call) -> list[str]:
        """Whole calls, for mistakes that lie in several values or in the length of a list."""
        writes = self._writes(call.name, tuple(call.arguments or ()))
        return list({spelt: text for at, spelt, text in writes if at < moment.step}.values())

    def _real_values(self, slot: _Slot, sort: object) -> list[_Candidate]:
        values = [*self._bad[slot], *self._known[slot]]
        return list(filter(None, map(self._sifter(slot, sort), values)))

    def _look_alikes(self, slot: _Slot, sort: object, look: object) -> list[tuple[int, _Candidate]]:
        opening = _shared_opening([str(each) for each in self._known[slot]])
        sift = self._sifter(slot, sort)
        named = (each for each in self._by_look.get(look, ()) if each[1].startswith(opening))
        return [(position, found) for position, each in named if (found := sift(each))]

    @cached_property
    def _by_look(self) -> dict[object, list[tuple[int, str]]]:
        found = defaultdict(list)
        for position, each in self._rollout.identifiers:
            found[_look(each)].append((position, each))
        return found

    def _sifter(self, slot: _Slot, sort: object) -> Callable[[_Value], _Candidate | None]:
        taken = set(map(spelling, self._good[slot]))

        def sift(value: _Value) -> _Candidate | None:
            if _sort(value) != sort or (spelt := spelling(value)) in taken:
                return None
            return _Candidate(self._rollout.first_mention(value), spelt, str(value))

        return sift

    def _writes_of_failures(self, name: str, keys: tuple[str, ...]) -> list[_Candidate]:
        rollout = self._rollout
        return [
            _Candidate(
                rollout.last_first_mention(v for v in values_of(each) if isinstance(v, str)),
                identity(each),
                written(name, {key: each.arguments[key] for key in keys}),
            )
            for run in rollout.failures
            for each in run.calls
            if each.name == name and each.writes and each.arguments
            if each.arguments.keys() == set(keys)
            if identity(each) not in rollout.successful.by_identity
            # Free text can differ without being wrong.
            if all(map(_is_simple, values_of(each)))
        ]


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


def _look(value: str) -> object:
    # Fixed words tell a user's id from a card's.
    return shape(value), *_WORDS.findall(value)


def _shared_opening(values: list[str]) -> str:
    """The letters that every real value of an argument opens with, if there are several."""
    opening = commonprefix(values) if len(values) > 1 else ""  # noqa: RUF071 - these are no paths
    return opening.rstrip(digits)


def _sort(value: _Value) -> object:
    # A malformed value from a failed rollout could be told apart without reading the prompt.
    return type(value), str(value)[0].isalnum()


def _with(value: Any, key: str, old: _Value, new: _Value, under: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with(each, key, old, new, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with(each, key, old, new, under) for each in value]
    return new if (under, value) == (key, old) else value


def _call(moment: Moment, call: Call) -> Iterator[Draft]:
    arguments, values = call.arguments or {}, list(values_of(call))
    rest = f"{written_arguments(arguments)})"
    is_plain = all(map(_has_one_spelling, arguments.values()))
    is_known = moment.is_grounded(call) and _is_singled_out(moment, call)
    if is_plain and is_known and len(rest) <= _LONGEST_COMPLETION:
        names = ", ".join(f"{k}=[...]" if isinstance(v, list) else k for k, v in arguments.items())
        yield Draft(
            moment=moment,
            kind="line",
            ask=f"Complete the agent's next call, with these arguments: {names}.",
            cue=f"Agent calls {call.name}(",
            right=rest,
            evidence=[value for value in values if isinstance(value, str)],
        )


def _has_one_spelling(value: object) -> bool:
    """Free text, the order of a list, nested keys and 2.0 could each be written another way."""
    if isinstance(value, list):
        return len(value) == 1 and _has_one_spelling(value[0])
    return not isinstance(value, dict | float) and len(words(str(value))) <= _MOST_WORDS_IN_A_VALUE


def _command(moment: Moment, call: Call) -> Iterator[Draft]:
    command = command_of(call)
    program, *rest = command.split()
    operands = [word for word in rest if not word.startswith("-") and words(word)]
    is_short = len(command) <= _LONGEST_COMPLETION and "\n" not in command
    if is_short and operands and all(map(moment.has_seen, operands)):
        yield Draft(
            moment=moment,
            kind="line",
            ask=f"Complete the agent's next command, for the tool {call.name}.",
            cue=f"$ {program}",
            right=command.removeprefix(program).strip(),
            evidence=operands,
        )
