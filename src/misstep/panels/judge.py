"""A panel that calls its members live."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.jsonio import file_digest
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.judges.base import Connect, Judge, JudgeOptions, Traits, in_turn
from misstep.judges.registry import judge_class, load_judge
from misstep.models.local import LocalModel
from misstep.models.meter import Meter
from misstep.panels.features import Ballot
from misstep.panels.panel import Member, Panel

VERSION = 1
"""Raise it when a stored panel decides in another way. A golden test checks."""

# These say where and how a member is reached. The rest shape its verdicts, which were learned.
_CALLERS_OPTIONS = {
    "base_url",
    "deadline",
    "price",
    "cache",
    "trust_remote_code",
    "device",
    "batch_size",
    "mask",
}


class PanelJudge(Judge):
    role = "panel"

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self.name = spec
        path = Path(spec.partition(":")[2])
        self._panel = Panel.load(path)
        self._members = {member.name: member for member in self._panel.members}
        self._judges = {
            name: load_judge(member.spec, _options_for(member, options), meter)
            for name, member in self._members.items()
        }
        self._file = file_digest(path)
        self.traits = _combined([judge.traits for judge in self._judges.values()])

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        members = {name: dict(judge.fingerprint) for name, judge in self._judges.items()}
        return {"panel": self._file, "version": VERSION, "members": members}

    def request(self, trajectory: Trajectory) -> object:
        seen = ((judge, self._as_seen_by(name, trajectory)) for name, judge in self._judges.items())
        return [self._file, VERSION, [judge.request_digest(run) for judge, run in seen]]

    def local_models(self) -> list[LocalModel]:
        return [model for judge in self._judges.values() for model in judge.local_models()]

    async def judge(self, trajectory: Trajectory) -> Verdict:
        screen, heard = self._panel.screen, {}
        if screen:
            heard = await self._ask(screen.rule.members, trajectory)
            (first,) = screen.rule.decide([Ballot.of(heard, trajectory.steps)])
            if screen.accepts(first):
                return first
        heard |= await self._ask((name for name in self._judges if name not in heard), trajectory)
        if all(verdict.error for verdict in heard.values()):
            causes = "; ".join(f"{name}: {verdict.error}" for name, verdict in heard.items())
            raise UnscoredError(f"every member failed ({causes})")
        return self._panel.decide([Ballot.of(heard, trajectory.steps)])[0]

    def estimate(self, trajectory: Trajectory) -> None:
        """As if every member were asked: a cascade costs less."""
        for name, judge in self._judges.items():
            judge.estimate(judge.shown(self._as_seen_by(name, trajectory)))

    def reconnect(self, connect: Connect) -> None:
        for judge in self._judges.values():
            judge.reconnect(connect)

    async def close(self) -> None:
        for judge in self._judges.values():
            await judge.close()

    async def _ask(self, names: Iterable[str], run: Trajectory) -> dict[str, Verdict]:
        async def ask(name: str) -> tuple[str, Verdict]:
            return name, await self._judges[name].checked_verdict(self._as_seen_by(name, run))

        # One at a time, so that --concurrency still bounds the calls in flight.
        return dict(await in_turn(ask, names))

    def _as_seen_by(self, name: str, run: Trajectory) -> Trajectory:
        return run.for_judge(reference=self._members[name].reference)


def _combined(members: list[Traits]) -> Traits:
    costs = {each.costs_money for each in members}
    return Traits(
        calls_service=any(each.calls_service for each in members),
        costs_money=True if True in costs else None if None in costs else False,
        can_batch=any(each.can_batch for each in members),
        keyed_on_request=any(each.keyed_on_request for each in members),
        holds_weights=any(each.holds_weights for each in members),
        variables=tuple({prefix for each in members for prefix in each.variables}),
    )


def _options_for(member: Member, options: JudgeOptions) -> JudgeOptions:
    if member.spec is None:
        raise MisstepError(
            f"the panel does not say how to call {member.name}: fit it again with "
            f"--member '{member.name}=SPEC', or use `misstep panel apply` on recorded verdicts"
        )
    given = msgspec.to_builtins(options, enc_hook=str)
    try:
        stored = JudgeOptions.from_keywords(member.options)
    except TypeError as error:
        raise MisstepError(
            f"the panel's settings for {member.name} cannot be used ({error}): "
            "upgrade Misstep, or fit the panel again"
        ) from None
    for name in sorted(given.keys() - _CALLERS_OPTIONS):
        if getattr(options, name) != getattr(stored, name):
            flag = name.replace("_tools", "_tool").replace("_", "-")
            raise MisstepError(
                f"--{flag} does not apply to a panel: {member.name} keeps the settings that it "
                "was fitted on"
            )
    # Whether a checkpoint's code may run, or secrets may leave, is never a file's to say.
    stored = replace(stored, trust_remote_code=False, mask=True)
    is_labeller = judge_class(member.spec, critic=stored.critic).reads_rules
    if is_labeller and member.rubric_version == 1 and not stored.rubric:
        from misstep.judges.llm.rubric import FIRST_BUILT_IN

        stored = replace(stored, rubric=FIRST_BUILT_IN)
    return replace(stored, **{name: getattr(options, name) for name in given})
