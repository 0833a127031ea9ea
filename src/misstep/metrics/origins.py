"""Where a run's errors start, and how far each one reaches."""

from typing import NamedTuple

from misstep.core.categories import WORTH_A_LOOK
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict


class OriginKind(NamedTuple):
    category: str | None
    tool: str | None
    """None for a step that calls no tool, or where the run is not at hand."""
    rule: str | None = None


class Origin(NamedTuple):
    """A step that is wrong in itself."""

    step: int
    kind: OriginKind
    reason: str
    symptoms: list[int]
    """The later steps that are wrong through it."""
    irreversible: bool
    """It, or one of its symptoms, cannot be undone."""


def find_origins(verdict: Verdict, run: Trajectory | None = None) -> list[Origin]:
    """Every error is an origin, or a symptom of exactly one. The first error comes first."""
    findings = {
        step: verdict.steps.get(step) or Finding()
        for step, label in sorted(verdict.step_labels.items())
        if label == -1
    }
    families: dict[int, list[int]] = {}
    origin_of: dict[int | None, int] = {}
    for step, finding in findings.items():
        # A judge may name a symptom as the cause, or a step that is no earlier error at all.
        origin_of[step] = origin_of.get(finding.cause, step)
        families.setdefault(origin_of[step], []).append(step)
    return [
        Origin(
            step,
            OriginKind(
                findings[step].category or None,
                _tool(run, step, findings[step].reason),
                findings[step].rule,
            ),
            findings[step].reason,
            symptoms=family[1:],
            irreversible=any(findings[member].irreversible for member in family),
        )
        for step, family in families.items()
    ]


def worth_a_look(verdict: Verdict) -> list[int]:
    """The steps that may be faults, though the log does not prove it."""
    found = (step for step, finding in verdict.steps.items() if finding.category == WORTH_A_LOOK)
    return sorted(step for step in found if verdict.step_labels.get(step) == 0)


class Listed(NamedTuple):
    step: int
    label: int
    category: str | None
    rule: str | None
    reason: str


def list_findings(verdict: Verdict) -> list[Listed]:
    """Each origin, step worth a look and breach. A step's own finding names only one rule."""
    steps = [*(origin.step for origin in find_origins(verdict)), *worth_a_look(verdict)]
    found = {
        (step, each.rule): Listed(
            step, verdict.step_labels[step], each.category, each.rule, each.reason
        )
        for step in steps
        for each in [verdict.steps.get(step) or Finding()]
    }
    for rule, result in (verdict.rules or {}).items():
        for step, why in ((each.message, each.text) for each in result.breaches):
            label = verdict.step_labels.get(step, 0)
            found.setdefault((step, rule), Listed(step, label, "policy_breach", rule, why))
    return sorted(found.values(), key=lambda each: each.step)


def _tool(run: Trajectory | None, step: int, reason: str) -> str | None:
    if run is None or not 0 <= step < len(run.messages):
        return None
    called = sorted({call.function.name for call in run.messages[step].tool_calls})
    blamed = [name for name in called if name in reason]
    return ", ".join(blamed or called) or None
