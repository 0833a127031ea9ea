"""Which judges are asked about a proposed step, and in what order."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.trajectory import Message, Tool, Trajectory, exchanges
from misstep.core.verdict import Finding, Verdict
from misstep.guard.opinion import Opinion, start_in_background
from misstep.guard.policy import IRREVERSIBLE, Decision, Objection, Policy, Proposal
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.builtin.inspection import Inspection
from misstep.judges.builtin.schemas import violation
from misstep.judges.rules import rulebook_from
from misstep.masking import Masker
from misstep.metrics.rules import RuleCount
from misstep.models.meter import Meter

_CONVERSATIONS = 256

_LOG = logging.getLogger(__name__)


class Settings(Struct, frozen=True, kw_only=True):
    """Each field is a keyword of `Guard`."""

    judge: object = "builtin"
    irreversible_judge: object = None
    block: Iterable[str] = ("write", "irreversible", "unknown")
    hold_on_failure: Iterable[str] = ("irreversible", "unknown")
    confidence: float = 0.8
    timeout: float = 60
    rules: object = None
    rule: str | Iterable[str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.confidence, int | float) and 0 <= self.confidence <= 1):
            raise MisstepError(f"confidence must be from 0 to 1, not {self.confidence!r}")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise MisstepError(f"timeout must be above 0, not {self.timeout!r}")
        if self.judge is None:
            raise MisstepError('a guard needs a judge: the default is "builtin"')


class Judging:
    """One judge sees every step, and a second, costlier one sees those that cannot be undone."""

    def __init__(
        self,
        settings: Settings,
        options: JudgeOptions,
        meter: Meter,
        failures: tuple[type[MisstepError], ...] = (UnscoredError,),
    ) -> None:
        """`failures` are the errors that cost one decision. Any other is raised."""
        self.options, self._settings = options, settings
        self._policy = Policy(settings.block, settings.hold_on_failure)
        self._failures = failures
        specs = (settings.judge, settings.irreversible_judge)
        self._rules = None
        if rulebook := rulebook_from(settings.rules, settings.rule):
            from misstep.guard.rules import RuleChecks

            self._rules = RuleChecks(rulebook, specs, options)
            options = self._rules.options
        self._checks = BuiltinChecks(options) if "builtin" in specs else None
        self._checks_see_all = settings.judge == "builtin"
        self._usual, self._irreversible = (
            None if spec is None or spec == "builtin" else Opinion(spec, options, meter)
            for spec in specs
        )
        for opinion in (self._usual, self._irreversible):
            if opinion and not opinion.is_own:
                weakref.finalize(self, _close, opinion.judge).atexit = False

    def warm_up(self, tools: Sequence[Tool]) -> None:
        if self._checks:
            self._checks.warm_up(tools)
        if self._rules:
            self._rules.warm_up(tools)
        for opinion in filter(None, (self._usual, self._irreversible)):
            opinion.warm_up()

    def by_checks(self, proposal: Proposal) -> Decision:
        objections = self._rules.objections(proposal) if self._rules else []
        if self._checks and (self._checks_see_all or proposal.does(IRREVERSIBLE)):
            objections += self._checks.objections(proposal)
        return self._policy.on_objections(proposal, objections)

    @property
    def rule_counts(self) -> Collection[RuleCount]:
        return self._rules.counts.values() if self._rules else ()

    def still_to_ask(self, proposal: Proposal, so_far: Decision) -> list[Opinion]:
        opinions = [self._usual, self._irreversible if proposal.does(IRREVERSIBLE) else None]
        return [] if so_far.action == "block" else [one for one in opinions if one]

    async def by_judges(self, proposal: Proposal, decision: Decision) -> Decision:
        """The strictest decision stands, and no judge is asked about a step that is blocked."""
        for opinion in self.still_to_ask(proposal, decision):
            try:
                verdict = await self._in_time(opinion, proposal.run)
                objections = opinion.objections(proposal, verdict, self._settings.confidence)
                objections[:0] = self._rules.judged(verdict) if self._rules else []
                latest = self._policy.on_objections(proposal, objections)
            except self._failures as error:
                _LOG.warning("the guard's judge gave no verdict: %s", error)
                latest = self._policy.on_failure(proposal, str(error), decision)
            if latest.action != "allow":
                decision = replace(latest, error=latest.error or decision.error)
            if decision.action == "block":
                break
        return decision

    async def decide(self, proposal: Proposal) -> Decision:
        return await self.by_judges(proposal, self.by_checks(proposal))

    async def _in_time(self, opinion: Opinion, run: Trajectory) -> Verdict:
        try:
            async with asyncio.timeout(self._settings.timeout):
                # A user's own judge may hold what belongs to the caller's loop.
                if opinion.is_own:
                    return await opinion.verdict(run)
                return await asyncio.wrap_future(start_in_background(opinion.verdict(run)))
        except TimeoutError:
            raise UnscoredError(f"no answer in {self._settings.timeout:g} s") from None


def _close(judge: Judge) -> None:
    start_in_background(judge.close())


class _Known(NamedTuple):
    messages: list[Message]
    tools: list[Tool]
    inspection: Inspection


class BuiltinChecks:
    """The built-in judge, made incremental: a check reads only what a conversation has added.

    Conversations are told apart by content alone, so an edited past is simply a new one.
    """

    def __init__(self, options: JudgeOptions) -> None:
        self._options = options
        self._masker = Masker(options.mask)
        self._known: list[_Known] = []
        self._lock = threading.Lock()

    def warm_up(self, tools: Sequence[Tool]) -> None:
        self._masker.text("")
        for tool in tools:
            if tool.function.parameters:
                violation({}, tool.function.parameters)

    def objections(self, proposal: Proposal) -> list[Objection]:
        past, tools = proposal.run.messages[:-1], proposal.run.tools
        with self._lock:
            # It is out of the list while it changes, so an interrupt leaves nothing half read.
            known = self._take(past, tools) or _Known([], tools, Inspection(tools, self._options))
            known.inspection.extend(past[len(known.messages) :])
            faults = known.inspection.check(proposal.step)
            self._known.append(_Known(past, tools, known.inspection))
            del self._known[:-_CONVERSATIONS]
        return [
            # A fault in the words beside a call rests on reading English.
            Objection(
                self._masked(remark.reason, proposal.step),
                remark.category,
                call,
                is_clear=remark.certain and (call is not None or not proposal.calls),
            )
            for remark, call in faults
        ]

    def _take(self, past: list[Message], tools: list[Tool]) -> _Known | None:
        """Remove and return the longest known prefix of this past."""
        fitting = [n for n, known in enumerate(self._known) if _is_prefix(known, past, tools)]
        if not fitting:
            return None
        return self._known.pop(max(fitting, key=lambda n: len(self._known[n].messages)))

    def _masked(self, reason: str, step: Message) -> str:
        # The masker needs the step to recognise a secret that the reason quotes only in part.
        verdict = Verdict(steps={0: Finding(reason=reason)})
        return self._masker.verdict(verdict, Trajectory(messages=[step])).steps[0].reason


def _is_prefix(known: _Known, past: list[Message], tools: list[Tool]) -> bool:
    seen, count = known.messages, len(known.messages)
    if count > len(past) or (seen and seen[-1] != past[count - 1]):
        return False
    return seen == past[:count] and known.tools == tools and _stands_alone(past[count:])


def _stands_alone(added: list[Message]) -> bool:
    """Whether these messages leave the reading of earlier steps as it was."""
    results = sum(message.role == "tool" for message in added)
    answered = sum(exchange.result is not None for exchange in exchanges(added))
    return not added or (added[0].role == "assistant" and results == answered)
