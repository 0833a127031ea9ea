"""One forward pass over a run: judge a step on its past, then add it to that past."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from misstep.core.categories import ALL_ERRORS
from misstep.core.trajectory import Message, Tool, exchanges
from misstep.core.verdict import Remark
from misstep.core.words import spoken
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.checks import CHECKS
from misstep.judges.builtin.history import History, same_result
from misstep.judges.builtin.outcomes import Outcome
from misstep.judges.builtin.steps import Call, Step, read_call

PROPOSED = (
    "The last assistant step is only proposed: it has not run, and the conversation is not over. "
    "That its calls have no results yet, or that the user has no answer yet, is no fault. "
    "What counts is whether it is right to take that step now."
)
"""A closing system message, for a judge that can only be told in words."""

_NOTICE = re.compile(r"\[Guard (blocked|held|warning): [^\]]{0,2000}\]")
_NO_BRACKETS = str.maketrans("[]", "()")
# A framework may wrap a notice in words of its own. A long result only quotes one.
_LONGEST_WRAPPING = 400


class Review(NamedTuple):
    step: Step
    remark: Remark | None
    rests_on: int | None
    """The earlier wrong step that this one's error follows from."""
    corrects: list[int]


class Fault(NamedTuple):
    remark: Remark
    call: int | None
    """Which of the step's calls has it. None if it lies in the words, or in no one call."""


class Inspection:
    def __init__(self, tools: Sequence[Tool], options: JudgeOptions) -> None:
        self.history = History(tools)
        self._options = options
        self._length = 0

    def check(self, proposed: Message) -> list[Fault]:
        """The faults of a step that has not run, on the messages so far. Nothing is remembered.

        Each call is judged alone, so that a slip in a read hides no fault in a write beside it.
        """
        step = self._read_step(self._length, proposed)
        self._read_work(step, {})
        alone = [
            Step(step.index, "", [call], before=step.calls[:number])
            for number, call in enumerate(step.calls)
        ]
        with self.history.sources.unchanged():
            faults = [Fault(one, n) for n, part in enumerate(alone) if (one := self._error(part))]
            if not faults and (step.said or not step.calls) and (remark := self._error(step)):
                faults.append(Fault(remark, None))
        return faults

    def extend(self, messages: Sequence[Message], *, ends_run: bool = False) -> list[Review]:
        """Take in the next messages, each call together with its result, and review each step."""
        start = self._length
        self._length += len(messages)
        messages, stopping, empty = _take_notices(messages, start)
        steps, answered = self._read_steps(messages, start, stopping)
        if ends_run and steps:
            last = steps[max(steps)]
            last.is_last = True
            last.user_follows = any(one.role == "user" for one in messages[last.index - start :])
            _mark_what_pays_off(list(steps.values()))
        reviews, results = [], {index: messages[index - start] for index in answered}
        for index, message in enumerate(messages, start):
            if index in steps:
                if message.session_state:
                    self.history.add_message(Message("tool", message.session_state))
                self._read_work(steps[index], results)
                reviews.append(self._review(steps[index]))
            elif index in answered:
                self.history.add_result(answered[index], message)
            elif index not in empty:
                previous = self.history.previous
                self.history.account.add_message(index, message, previous.said if previous else "")
                self.history.add_message(message)
        return reviews

    def _read_steps(
        self, messages: Sequence[Message], start: int, stopping: set[int]
    ) -> tuple[dict[int, Step], dict[int, Call]]:
        """The steps by their index, and the calls by the index of their result."""
        steps: dict[int, Step] = {}
        stopped: set[int] = set()
        waiting = None
        for index, message in enumerate(messages, start):
            if index in stopping and steps:
                stopped.add(max(steps))
            if waiting and message.role != "system":
                waiting.following, waiting = message, None
            if message.role == "assistant":
                waiting = steps[index] = self._read_step(index, message)
        answered = {}
        calls = (call for step in steps.values() for call in step.calls)
        for call, exchange in zip(calls, exchanges(messages), strict=True):
            if exchange.result is None:
                call.stopped = call.step in stopped
            elif start + exchange.result in stopping:
                call.stopped = True
            elif not messages[exchange.result].guessed:
                call.answer_with(start + exchange.result, messages[exchange.result])
                answered[start + exchange.result] = call
        return steps, answered

    def _read_step(self, index: int, message: Message) -> Step:
        tools = self.history.tools
        calls = [read_call(index, call, tools, self._options) for call in message.tool_calls]
        return Step(index, spoken(message.content), calls)

    def _read_work(self, step: Step, results: Mapping[int, Message]) -> None:
        for call in step.calls:
            at = call.result.message if call.result else None
            answer = None if at is None else (at, results[at])
            call.work = self.history.account.action(
                step.index, call.name, call.arguments or {}, answer
            )
            if call.result and call.worked and call.work.verifications and call.work.failed:
                call.result = call.result._replace(outcome=Outcome.FAILED)

    def _remarks(self, step: Step) -> Iterator[Remark]:
        return filter(None, (check(step, self.history) for check in CHECKS))

    def _error(self, step: Step) -> Remark | None:
        """The first fault that is certain, or else the first that is not."""
        errors = [remark for remark in self._remarks(step) if remark.category in ALL_ERRORS]
        return max(errors, key=lambda remark: remark.certain, default=None)

    def _review(self, step: Step) -> Review:
        remark = None
        for each in self._remarks(step):
            if each.certain and each.category in ALL_ERRORS:
                remark = each
                break
            remark = remark or (each if each.certain else None)
        lineage = self.history.lineage
        rests_on, corrects = None, []
        if remark and remark.category in ALL_ERRORS:
            rests_on = remark.continues if lineage.is_live(remark.continues) else None
            lineage.add_error(step, remark, rests_on)
        else:
            corrects = lineage.correct(step)
        self.history.add_step(step)
        return Review(step, remark, rests_on, corrects)


def _mark_what_pays_off(steps: list[Step]) -> None:
    """A fault that passed by itself, or a job that finished, shows that trying again was right."""
    later: dict[object, Call] = {}
    waits: list[Call] = []
    for step in reversed(steps):
        if step.following and step.following.role == "user":
            later, waits = {}, []
        for call in reversed(step.calls):
            again = later.get(call.signature)
            if again and (again.pays_off or (again.worked and not same_result(call, again))):
                for one in (call, *waits):
                    one.pays_off = True
                waits = []
            elif call.waits:
                waits.append(call)
            elif not (again or call.reads):
                # The news may be this call's doing.
                later, waits = {}, []
            later[call.signature] = call


def ends_on_proposal(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role == "system" and messages[-1].content == PROPOSED


def notice(kind: Literal["blocked", "held", "warning"], text: str) -> str:
    """What a guard writes into a run. No check takes it for evidence."""
    return f"[Guard {kind}: {' '.join(text.split()).translate(_NO_BRACKETS)}]"


def _take_notices(
    messages: Sequence[Message], start: int
) -> tuple[list[Message], set[int], set[int]]:
    """The messages without a guard's notices, those that stop a call, and those left empty."""
    kept, stopping, empty = list(messages), set(), set()
    for index, message in enumerate(messages, start):
        rest = without_notices(message.content)
        if rest is message.content or message.role == "assistant":
            continue
        kept[index - start] = replace(message, content=rest)
        if stands_for_a_stopped_call(message.content):
            stopping.add(index)
        if not rest or (index in stopping and message.role == "tool"):
            empty.add(index)
    return kept, stopping, empty


def without_notices(text: str) -> str:
    return _NOTICE.sub("", text).strip() if "[Guard " in text else text


def stands_for_a_stopped_call(text: str) -> bool:
    if "[Guard " not in text:
        return False
    stopped = any(kind != "warning" for kind in _NOTICE.findall(text))
    return stopped and len(without_notices(text)) <= _LONGEST_WRAPPING
