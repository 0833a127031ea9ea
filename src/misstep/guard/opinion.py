"""Asking any judge about a step that has not run."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from copy import deepcopy
from typing import Any, TypeVar

from msgspec.structs import replace

from misstep.core.errors import UnscoredError, WindowTooSmallError
from misstep.core.trajectory import Message, Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.guard.policy import Objection, Proposal
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.builtin.inspection import PROPOSED
from misstep.judges.registry import judge_class, load_judge
from misstep.models.meter import Meter

T = TypeVar("T")

_LOCK = threading.RLock()
# By process, since a fork has none of its parent's threads.
_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}


class _LastStepOnly(Trajectory):
    """A model that labelled the past again at every check would waste time and money."""

    @property
    def steps(self) -> list[int]:
        return super().steps[-1:]


class _LastStepJudge(Judge):
    """Of whatever a judge labels, it keeps only the proposed step."""

    def __init__(self, inner: Judge) -> None:
        self.name, self.role, self.traits = inner.name, inner.role, inner.traits
        self.masker, self.may_see_secrets = inner.masker, inner.may_see_secrets
        asks = {"custom": _ask_own, "chat": _ask_chat_model, "reward": _ask_reward_model}
        self._inner, self._ask = inner, asks.get(inner.role, _ask_about_every_step)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._inner.fingerprint

    async def close(self) -> None:
        await self._inner.close()

    async def judge(self, trajectory: Trajectory) -> Verdict:
        verdict, last = await self._ask(self._inner, trajectory), trajectory.steps[-1]
        if verdict.status == "unscored":
            return verdict
        if last not in verdict.step_labels:
            stopped = verdict.first_error is not None
            why = f": it stopped at the error in step {verdict.first_error}" if stopped else ""
            raise UnscoredError(f"the judge gave no label for step {last}{why}")
        finding = replace(verdict.steps.get(last) or Finding(), cause=None)
        return Verdict(
            step_labels={last: verdict.step_labels[last]},
            steps={last: finding},
            rules=verdict.rules,
        )


class Opinion:
    """A judge, adapted to label only the last step of a run."""

    def __init__(self, spec: object, options: JudgeOptions, meter: Meter) -> None:
        if spec != "builtin":
            # These say what a tool does, and a panel would refuse them.
            options = replace(options, read_tools=(), write_tools=(), irreversible_tools=())
        if not (isinstance(spec, str) and judge_class(spec).reads_rules):
            options = replace(options, sentences=())
        self.judge = _LastStepJudge(load_judge(spec, options, meter))
        self.is_own = self.judge.role == "custom"

    def warm_up(self) -> None:
        """A local reward model loads at its first run, which must not cost a check its time."""
        if self.judge.role == "reward" and not self.judge.traits.calls_service:
            greetings = [Message("user", "Hello."), Message("assistant", "Hello.")]
            run_in_background(self.judge.checked_verdict(_LastStepOnly(messages=greetings)))

    async def verdict(self, proposed: Trajectory) -> Verdict:
        """It labels the run's last step, or else `UnscoredError` is raised."""
        run = _LastStepOnly(messages=proposed.for_judge().messages, tools=proposed.tools)
        verdict = await self.judge.checked_verdict(run)
        if verdict.error:
            raise UnscoredError(verdict.error)
        return verdict

    def objections(
        self, proposal: Proposal, verdict: Verdict, confidence: float
    ) -> list[Objection]:
        if verdict.step_labels[proposal.index] != -1:
            return []
        finding = verdict.steps.get(proposal.index) or Finding()
        chance = finding.probabilities.get(-1, 0.0) if finding.probabilities else 1.0
        reason = finding.reason or f"The judge {self.judge.name} finds this step wrong."
        return [Objection(reason, finding.category, None, chance >= confidence)]


async def _ask_own(judge: Judge, run: Trajectory) -> Verdict:
    # A copy, so that what it does to its run cannot reach what the guard remembers.
    messages, tools = deepcopy((run.messages, run.tools))
    return await judge.judge(Trajectory(messages=messages, tools=tools, meta={"proposed": True}))


async def _ask_chat_model(judge: Judge, run: Trajectory) -> Verdict:
    try:
        return await judge.judge(_LastStepOnly(messages=_as_proposed(run), tools=run.tools))
    except UnscoredError as error:
        # With several votes, the error of one is the cause of the whole's.
        if not isinstance(error.__cause__ or error, WindowTooSmallError):
            raise
    # A past that is too long for the model can only be read in windows, step by step.
    return await _ask_about_every_step(judge, run)


async def _ask_reward_model(judge: Judge, run: Trajectory) -> Verdict:
    return await judge.judge(Trajectory(messages=run.messages, tools=run.tools))


async def _ask_about_every_step(judge: Judge, run: Trajectory) -> Verdict:
    return await judge.judge(Trajectory(messages=_as_proposed(run), tools=run.tools))


def _as_proposed(run: Trajectory) -> list[Message]:
    return [*run.messages, Message("system", PROPOSED)]


def start_in_background(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """On one long-lived event loop, since a connection belongs to the loop that opened it."""
    with _LOCK:
        if (loop := _LOOPS.get(os.getpid())) is None:
            loop = _LOOPS[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="guard", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def run_in_background(coroutine: Coroutine[Any, Any, T]) -> T:
    future = start_in_background(coroutine)
    try:
        return future.result()
    finally:
        # An interrupted caller must stop spending.
        future.cancel()
