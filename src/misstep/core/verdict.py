"""What a judge says about one run."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from misstep.core.categories import WORTH_A_LOOK
from misstep.core.labels import Label, first_error
from misstep.core.trajectory import Trajectory

VERDICT_FORMAT = 1

Blame = Literal["agent", "user", "environment"]

NO_ERROR = "none"
"""Among the places where a first error could be, the one for a clean run."""

_WRITTEN_WHEN_NULL = {"first_error", "final_label"}


class Quote(Struct):
    """Words from the run that a finding rests on."""

    message: int
    text: str


class Remark(Struct):
    """What a check has to say about a step."""

    category: str
    """One of `core.categories`. An error's makes the step -1, and any other's makes it 0."""
    reason: str
    evidence: list[Quote] = []
    continues: int | None = None
    """An earlier step that this one carries on from. If that was wrong, it is the cause."""
    unfounded: list[str] = []
    """Phrases that the step made up. Later steps that reuse one rest on it."""
    remedies: list[str] = []
    """Actions, other than the step's own, whose later success puts it right."""
    certain: bool = True
    """The run proves it. Otherwise a guard only warns, and the judge passes it over."""


def strongest(remarks: Iterable[Remark | None]) -> Remark | None:
    """The first that the log proves, or else the first that is worth a look."""
    return min(filter(None, remarks), key=lambda one: one.category == WORTH_A_LOOK, default=None)


class Finding(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a judge has to say about a step, beyond its label."""

    reason: str = ""
    category: str | None = None
    cause: int | None = None
    """The earlier step whose error this one follows from. An origin has none."""
    irreversible: bool = False
    """The step did something that cannot be undone, rightly or wrongly."""
    evidence: list[Quote] = []
    unverified: int = 0
    """How many of a model's quotes were dropped, as the run does not hold them."""
    policy: Quote | None = None
    """The sentence of the policy that the step breaks."""
    fix: str | None = None
    """What the agent should have done."""
    rule: str | None = None
    """The id of the user's rule that the step breaks."""
    probabilities: dict[int, float] | None = None
    """By label, only where the judge really has them."""


class RuleResult(Struct, omit_defaults=True):
    """How one of the user's rules fared in one run."""

    applied: int = 0
    """To how many calls or replies. A rule that a model checks applies once, to the whole run."""
    undecided: int = 0
    why: str | None = None
    """What it lacked, the first time that it was undecided."""
    breaches: list[Quote] = []
    """Each step that breaks it, with the values that decided that, or with a model's quote."""


class Cause(Struct, kw_only=True, omit_defaults=True):
    """What a model that is told of a run's failure says decided it."""

    step: int | None
    """The decisive message, of any role. None if the log does not show the cause."""
    blame: Blame | None = None
    reason: str = ""
    evidence: list[Quote] = []
    unverified: int = 0
    fix: str | None = None


class Verdict(Struct, kw_only=True):
    """A judge fills in labels and findings. The ids and the judge's name are added for it."""

    format: int = VERDICT_FORMAT
    record_id: str = ""
    task_id: str = ""
    dataset: str | None = None
    query_index: int | None = None
    sample_index: int | None = None
    judge: str = ""
    status: Literal["done", "unscored"] = "done"
    error: str | None = None
    """Why an unscored verdict has no labels."""
    step_labels: dict[int, Label] = {}
    first_error: int | None = None
    """Always the earliest -1 in `step_labels`."""
    final_label: Label | None = None
    final_reason: str | None = None
    steps: dict[int, Finding] = {}
    first_error_probabilities: dict[str, float] | None = None
    """By the step's index, or `NO_ERROR`."""
    final_probabilities: dict[int, float] | None = None
    members: list[str] | None = None
    """For a panel, the members whose verdicts it rests on."""
    rules: dict[str, RuleResult] | None = None
    diagnosis: Cause | None = None
    """From `diagnose --judge`, in place of labels."""

    def __post_init__(self) -> None:
        self.first_error = first_error(self.step_labels)

    @classmethod
    def unscored(cls, error: str) -> Self:
        return cls(status="unscored", error=error)

    def confidences(self) -> dict[int, float]:
        """The probability of each step's label, where the judge gave one."""
        return {
            step: finding.probabilities.get(label, 0.0)
            for step, label in self.step_labels.items()
            if (finding := self.steps.get(step)) and finding.probabilities
        }

    def doubt(self) -> float | None:
        """How many of the labels the judge itself expects to be wrong, if it can say."""
        confidences = self.confidences()
        return len(confidences) - sum(confidences.values()) if confidences else None

    def about(self, run: "Trajectory | Verdict", judge: str) -> Self:
        """This verdict, signed by its judge and naming the same run."""
        return msgspec.structs.replace(
            self,
            record_id=run.record_id,
            task_id=run.task_id,
            dataset=run.dataset,
            query_index=run.query_index,
            sample_index=run.sample_index,
            judge=judge,
        )

    def to_dict(self) -> dict[str, Any]:
        """The form of a line in `verdicts.jsonl`."""
        fields = msgspec.to_builtins(self, str_keys=True)
        return {
            name: value
            for name, value in fields.items()
            if value is not None or name in _WRITTEN_WHEN_NULL
        }


def with_sound_causes(verdict: Verdict) -> Verdict:
    """Point each cause at the origin behind it. Drop one that is not an earlier error."""
    labels = verdict.step_labels
    findings: dict[int, Finding] = {}
    for step, finding in sorted(verdict.steps.items()):
        cause, category = finding.cause, finding.category
        if labels[step] != -1 or cause not in findings or labels[cause] != -1:
            cause = None
        elif findings[cause].cause is not None:
            cause = findings[cause].cause
        if category == "follows_error" and cause is None:
            category = None
        findings[step] = msgspec.structs.replace(finding, cause=cause, category=category)
    return msgspec.structs.replace(verdict, steps=findings)
