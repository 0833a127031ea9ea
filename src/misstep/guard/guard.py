"""The guard: its judges first, and then a person for what is held or cannot be undone."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable
from copy import deepcopy
from os import PathLike
from typing import Any

from msgspec.structs import replace

from misstep.core.concurrency import run_blocking
from misstep.core.errors import CostLimitError, FatalServiceError, MisstepError, UnscoredError
from misstep.core.trajectory import Trajectory
from misstep.guard.judging import Judging, Settings
from misstep.guard.opinion import run_in_background
from misstep.guard.policy import IRREVERSIBLE, Decision, Proposal, held, refused
from misstep.guard.reading import MessageReader, read_tools
from misstep.judges.base import JudgeOptions
from misstep.models.meter import Meter

Approve = Callable[[Trajectory, Decision], bool | Awaitable[bool | None] | None]

# Not even a bad key or a spent budget may bring down the agent that is guarded.
_FAILURES = (UnscoredError, FatalServiceError, CostLimitError)
_DEFAULTS = Settings()
_LOG = logging.getLogger(__name__)


class Guard:
    """Judges a step before it runs. One guard serves any number of conversations and threads.

    `judge` sees every step, and `irreversible_judge` those that cannot be undone. Each is a SPEC
    or your own function, and has `timeout` seconds. A clear fault blocks a step whose effect is
    in `block`. Where a judge has probabilities, a fault is clear from `confidence` up. When a
    judge fails, a step whose effect is in `hold_on_failure` is held. `approve(run, decision)` is
    asked about steps that are held or irreversible: it returns True, False, or None to hold.
    `rules` is a rules file, and `rule` a sentence for an LLM judge; a breach is a clear fault.
    The other keywords are those of `misstep.grade`.
    """

    def __init__(
        self,
        tools: object = None,
        judge: object = "builtin",
        *,
        irreversible_judge: object = None,
        approve: Approve | None = None,
        block: Iterable[str] = _DEFAULTS.block,
        hold_on_failure: Iterable[str] = _DEFAULTS.hold_on_failure,
        confidence: float = _DEFAULTS.confidence,
        timeout: float = _DEFAULTS.timeout,
        max_cost: float | None = None,
        rules: str | PathLike[str] | None = None,
        rule: str | Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        if isinstance(tools, str):
            raise MisstepError(f"a guard's first argument is its tools: write judge={tools!r:.60}")
        if approve is not None and not callable(approve):
            raise MisstepError("approve must be a function of a run and a decision")
        self._approve = approve
        self._tools = read_tools(tools)
        self._reader = MessageReader()
        settings = Settings(
            judge=judge,
            irreversible_judge=irreversible_judge,
            block=block,
            hold_on_failure=hold_on_failure,
            confidence=confidence,
            timeout=timeout,
            rules=rules,
            rule=rule,
        )
        self._judging = Judging(
            settings, JudgeOptions.from_keywords(options), Meter(max_cost), _FAILURES
        )
        self._warm_up()

    def check(
        self, messages: Iterable[object], *, system: object = None, tools: object = None
    ) -> Decision:
        """Judge the last message, which is the assistant's proposed step, on those before it.

        `system` is a system prompt that is kept apart from the messages, as Anthropic's is.
        `tools` stands in for the guard's own.
        """
        proposal = self._read(messages, system, tools)
        decision = self._judging.by_checks(proposal)
        if self._judging.still_to_ask(proposal, decision):
            decision = run_in_background(self._judging.by_judges(proposal, decision))
        if not self._approve or not (waiting := _for_a_person(proposal, decision)):
            return decision
        try:
            answer = self._approve(deepcopy(proposal.run), waiting)
            if inspect.isawaitable(answer):
                answer = run_blocking(_awaited(answer))
        except Exception as error:  # noqa: BLE001 - a person who cannot be asked has not said yes
            return _answered(decision, waiting, error)
        return _answered(decision, waiting, answer)

    async def check_async(
        self, messages: Iterable[object], *, system: object = None, tools: object = None
    ) -> Decision:
        """`check`, to be awaited."""
        proposal = self._read(messages, system, tools)
        decision = await self._judging.decide(proposal)
        if not self._approve or not (waiting := _for_a_person(proposal, decision)):
            return decision
        try:
            answer = await asyncio.to_thread(self._approve, deepcopy(proposal.run), waiting)
            if inspect.isawaitable(answer):
                answer = await answer
        except Exception as error:  # noqa: BLE001 - as in `check`
            return _answered(decision, waiting, error)
        return _answered(decision, waiting, answer)

    def _warm_up(self) -> None:
        """What is slow to load is loaded now, so that no check pays for it."""
        self._judging.warm_up(self._tools)

    def _read(self, messages: object, system: object, tools: object) -> Proposal:
        given = self._tools if tools is None else read_tools(tools)
        run = Trajectory(messages=self._reader.read(messages, system), tools=given)
        return Proposal(run, self._judging.options)


class OneShotGuard(Guard):
    """For a process that makes one check and ends: it loads only what that check needs."""

    def _warm_up(self) -> None:
        pass


def _for_a_person(proposal: Proposal, decision: Decision) -> Decision | None:
    """What stands until a person answers, if the step is one for them."""
    if decision.action == "block":
        return decision if decision.held else None
    if not (calls := proposal.calls_that(IRREVERSIBLE)):
        return None
    return held(proposal, calls, f"It cannot be undone. {decision.reason}", decision.error)


def _answered(judged: Decision, waiting: Decision, answer: object) -> Decision:
    if answer is None:
        return waiting
    if answer is False:
        return refused(waiting)
    if answer is True:
        approved = Decision(action="allow", reason="A person approved it.", error=judged.error)
        return judged if judged.action == "warn" and not judged.error else approved
    # Any text is true to Python, even "no".
    error = f"approve gave {answer!r:.200}, not True, False or None"
    _LOG.warning("the guard could not ask a person: %s", error)
    return replace(waiting, error=error)


async def _awaited(answer: Awaitable[bool | None]) -> bool | None:
    return await answer
