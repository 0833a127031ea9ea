"""Step-level search: sample several next steps, judge each on the past alone, and take the best."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Message, Tool, Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.guard import Decision
from misstep.guard.judging import BuiltinChecks, Settings
from misstep.guard.opinion import Opinion
from misstep.guard.policy import Policy as GuardPolicy
from misstep.guard.policy import Proposal
from misstep.judges.base import JudgeOptions
from misstep.judges.released import as_released, mask_digest
from misstep.judges.rules import rulebook_from
from misstep.masking import Masker
from misstep.models.meter import Meter
from misstep.rollout.policy import Entry, Policy
from misstep.rollout.record import Choice, Judged, Rejected, message_digest

_DEFAULTS = Settings()
_GUARD_POLICY = GuardPolicy(_DEFAULTS.block, _DEFAULTS.hold_on_failure)

T = TypeVar("T")


class StepJudge:
    """The judge of proposed steps, for search and for --guard.

    Unlike a guard, it raises when it fails, since a failure must not shape a trajectory.
    """

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter, rules: Path | None) -> None:
        self._options, self._rules = options, None
        if rulebook := rulebook_from(rules):
            from misstep.guard.rules import RuleChecks

            self._rules = RuleChecks(rulebook, [spec], options)
            options = self._rules.options
        self._opinion = Opinion(spec, options, meter)
        self._checks = BuiltinChecks(options) if spec == "builtin" else None
        self.name = self._opinion.judge.name
        # In format 1's form, so that the rollouts which were stored then are found.
        mask = mask_digest(Masker(options.mask).recorded)
        fingerprint = as_released(self._opinion.judge.fingerprint, mask)
        self.fingerprint = {"judge": self.name, **fingerprint}
        if rules:
            self.fingerprint["rules_file"] = jsonio.file_digest(rules)

    async def verdict(self, messages: list[Message], tools: Sequence[Tool]) -> Verdict:
        """The last message is the proposed step."""
        try:
            return await self._opinion.verdict(Trajectory(messages=messages, tools=list(tools)))
        except UnscoredError as error:
            raise UnscoredError(f"the judge gave no verdict: {error}") from None

    async def decision(
        self, messages: list[Message], tools: Sequence[Tool], known: Verdict | None
    ) -> Decision:
        """What `misstep.Guard` does with this judge. A `known` verdict is not paid for again."""
        proposal = Proposal(Trajectory(messages=messages, tools=list(tools)), self._options)
        objections = self._rules.objections(proposal) if self._rules else []
        if self._checks:
            objections += self._checks.objections(proposal)
        else:
            verdict = known or await self.verdict(messages, tools)
            objections += self._rules.judged(verdict) if self._rules else []
            objections += self._opinion.objections(proposal, verdict, _DEFAULTS.confidence)
        return _GUARD_POLICY.on_objections(proposal, objections)

    async def close(self) -> None:
        await self._opinion.judge.close()


class Found(NamedTuple):
    step: Entry
    verdict: Verdict
    choice: Choice


async def best_step(
    policy: Policy, judge: StepJudge, past: Sequence[Entry], tools: Sequence[Tool], count: int
) -> Found:
    distinct: dict[str, Entry] = {}
    for entry in await _gather(policy.next_step(past, tools) for _ in range(count)):
        distinct.setdefault(message_digest(entry.message), entry)
    steps, messages = list(distinct.values()), [entry.message for entry in past]
    verdicts = await _gather(judge.verdict([*messages, entry.message], tools) for entry in steps)
    judged = [_judged(verdict, len(past)) for verdict in verdicts]
    # A tie goes to the first, which is a fair sample of the policy.
    best = max(range(len(steps)), key=lambda n: _rank(judged[n]))
    rejected = [
        Rejected(message=entry.message, **asdict(judged[n]))
        for n, entry in enumerate(steps)
        if n != best
    ]
    return Found(steps[best], verdicts[best], Choice(rejected=rejected, **asdict(judged[best])))


async def _gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """One failure does not cancel the other calls, which would then be billed but not metered."""
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    results = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


def _judged(verdict: Verdict, index: int) -> Judged:
    finding = verdict.steps.get(index) or Finding()
    label = verdict.step_labels[index]
    return Judged(label=label, reason=finding.reason, probabilities=finding.probabilities)


def _rank(judged: Judged) -> tuple[int, float]:
    label = judged.label
    chances = judged.probabilities or {label: 1.0}
    return label, sum(value * chance for value, chance in chances.items())
