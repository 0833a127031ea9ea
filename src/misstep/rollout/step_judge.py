"""The judge of proposed steps, which search and the guard share."""

from collections.abc import Sequence

from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Message, Tool, Trajectory
from misstep.core.verdict import Verdict
from misstep.guard import Decision
from misstep.guard.judging import BuiltinChecks, Settings
from misstep.guard.opinion import Opinion
from misstep.guard.policy import Policy, Proposal
from misstep.judges.base import JudgeOptions
from misstep.models.meter import Meter

_DEFAULTS = Settings()
_POLICY = Policy(_DEFAULTS.block, _DEFAULTS.hold_on_failure)


class StepJudge:
    """It asks as a guard does, but a failure is raised: it must not shape a trajectory."""

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self._options = options
        self._opinion = Opinion(spec, options, meter)
        self._checks = BuiltinChecks(options) if spec == "builtin" else None
        self.name = self._opinion.judge.name
        self.fingerprint = {"judge": self.name, **self._opinion.judge.fingerprint}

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
        if self._checks:
            return _POLICY.on_objections(proposal, self._checks.objections(proposal))
        verdict = known or await self.verdict(messages, tools)
        objections = self._opinion.objections(proposal, verdict, _DEFAULTS.confidence)
        return _POLICY.on_objections(proposal, objections)

    async def close(self) -> None:
        await self._opinion.judge.close()
