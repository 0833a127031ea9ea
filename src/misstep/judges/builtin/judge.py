"""From a run's faults to its verdict."""

from collections.abc import Mapping
from typing import Any

from misstep.core.categories import ALL_ERRORS
from misstep.core.labels import Label
from misstep.core.propagation import propagate
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.core.words import brief
from misstep.judges.base import Judge, JudgeOptions, Traits
from misstep.judges.builtin.effects import Effect
from misstep.judges.builtin.history import History
from misstep.judges.builtin.inspection import Inspection, Review, ends_on_proposal
from misstep.judges.builtin.outcomes import Outcome
from misstep.models.meter import Meter

VERSION = 3
"""Raise it when any verdict changes, so that stored ones are made again. A golden test checks."""


class BuiltinJudge(Judge):
    role = name = "builtin"
    traits = Traits(can_use_processes=True)
    # It sends nothing anywhere, and a mask could fail a schema that the real key meets.
    may_see_secrets = True

    def __init__(self, options: JudgeOptions | None = None) -> None:
        self._options = options or JudgeOptions()

    @classmethod
    def load(cls, spec: str, options: JudgeOptions, meter: Meter) -> Judge:
        return cls(options)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {
            "version": VERSION,
            "read_tools": list(self._options.read_tools),
            "write_tools": list(self._options.write_tools),
            "irreversible_tools": list(self._options.irreversible_tools),
        }

    def request(self, trajectory: Trajectory) -> object:
        """Only a panel asks. New rules are no reason to pay its other members again."""
        settings = {name: value for name, value in self.fingerprint.items() if name != "version"}
        mask = self.masker and self.masker.recorded
        return [settings, mask, trajectory.messages, trajectory.tools]

    async def judge(self, trajectory: Trajectory) -> Verdict:
        return self.verdict(trajectory)

    def verdict(self, trajectory: Trajectory) -> Verdict:
        return self.verdict_and_lasting_error(trajectory)[0]

    def verdict_and_lasting_error(self, trajectory: Trajectory) -> tuple[Verdict, int | None]:
        """With the first step whose error reached the outcome, and was never put right."""
        inspection = Inspection(trajectory.tools, self._options)
        messages = trajectory.messages
        listed = inspection.extend(messages, ends_run=not ends_on_proposal(messages))
        reviews = {review.step.index: review for review in listed}
        remarks = {step: review.remark for step, review in reviews.items() if review.remark}
        wrong = {step for step, remark in remarks.items() if remark.category in ALL_ERRORS}
        rests_on = {step: [on] for step in wrong if (on := reviews[step].rests_on) is not None}
        spread = propagate(
            reviews,
            origins=wrong - rests_on.keys(),
            dependencies=rests_on,
            corrections={step: review.corrects for step, review in reviews.items()},
            neutral=remarks.keys() - wrong,
        )
        findings = {step: _finding(reviews[step], spread.causes.get(step)) for step in reviews}
        lasting = _lasting_error(listed, inspection.history)
        final_label, final_reason = _outcome(lasting, inspection.history)
        verdict = Verdict(
            step_labels=spread.labels,
            steps={step: finding for step, finding in findings.items() if finding},
            final_label=final_label,
            final_reason=final_reason,
        )
        return verdict, lasting


def _finding(review: Review, cause: int | None) -> Finding | None:
    step, remark = review.step, review.remark
    ran = [one for one in step.calls if not (one.failed or one.stopped)]
    lasting = [one for one in ran if one.effect is Effect.IRREVERSIBLE]
    if remark:
        finding = Finding(
            reason=remark.reason, category=remark.category, evidence=remark.evidence, cause=cause
        )
    elif review.corrects:
        reason = f"Puts right the error at step {review.corrects[0]}."
        finding = Finding(reason=reason, category="correction")
    elif lasting:
        finding = Finding(reason=f"No fault found; `{brief(lasting[0].name)}` cannot be undone.")
    else:
        return None
    finding.irreversible = bool(lasting)
    return finding


def _lasting_error(reviews: list[Review], history: History) -> int | None:
    """Only an error that reaches the user or the world spoils the outcome. A detour does not."""
    for step, remark, _, _ in reviews:
        if remark and history.lineage.is_live(step.index):
            wrote = any(call.worked and not call.reads for call in step.calls)
            if step.is_last or step.is_reply or (wrote and remark.category != "loop"):
                return step.index
    return None


def _outcome(lasting_error: int | None, history: History) -> tuple[Label | None, str]:
    if lasting_error is not None:
        return -1, f"The error at step {lasting_error} was never put right."
    if history.account.is_coding:
        return (
            None,
            "No fault found that reaches the outcome. Only tests can tell if the code works.",
        )
    if (last := history.last_result) and last.failed:
        ended = "was declined" if last.ended(Outcome.DECLINED) else "failed"
        return 0, f"The last call, at step {last.step}, {ended}, so the job may not be done."
    return 1, "No fault found that reaches the outcome."
