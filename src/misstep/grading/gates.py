"""Quality gates for CI. What is not known about a record counts against every gate."""

from collections.abc import Sequence
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.metrics.rules import RuleCount
from misstep.metrics.summary import Summary


class GateResult(NamedTuple):
    name: str
    """As it was asked for, such as `error-rate=20%`."""
    passed: bool
    reason: str


class ErrorGate(NamedTuple):
    name: str
    irreversible_only: bool = False
    allowed_share: float = 0.0

    def check(self, summary: Summary, skipped: int) -> GateResult:
        """It passes only if it would, whatever the unscored records held."""
        found = summary.with_irreversible_errors if self.irreversible_only else summary.with_errors
        unknown, total = summary.unscored + skipped, summary.runs + skipped
        if not total:
            return GateResult(self.name, False, "there are no runs")
        what = "an irreversible error" if self.irreversible_only else "an error"
        reason = f"{found} of {total} runs ({found / total:.1%}) have {what}"
        if unknown:
            reason += f", and {unknown} unscored or skipped could have one"
        return GateResult(self.name, (found + unknown) / total <= self.allowed_share, reason)


class PassRateGate(NamedTuple):
    name: str
    least_share: float

    def check(self, summary: Summary, skipped: int) -> GateResult:
        """It passes only if it would, whatever the unknown outcomes were."""
        outcomes = summary.outcomes
        if not outcomes.known:
            reason = "no run has an outcome: give --outcomes PATH, or set each run's final_label"
            return GateResult(self.name, False, reason)
        unknown = outcomes.unknown + skipped
        total = outcomes.known + unknown
        reason = f"{outcomes.passed} of {total} runs ({outcomes.passed / total:.1%}) passed"
        if unknown:
            reason += f", and {unknown} skipped or with no outcome could have failed"
        return GateResult(self.name, outcomes.passed / total >= self.least_share, reason)


class RuleGate(NamedTuple):
    name: str
    rule: str

    def check(self, summary: Summary, skipped: int) -> GateResult:
        """A rule that never applied, or was never decided, has not been shown to be kept."""
        count = summary.rules.get(self.rule) or RuleCount(self.rule)
        if not count.applied and summary.scored:
            return GateResult(self.name, False, "it never applied: is its tool's name right?")
        if count.is_never_decided:
            return GateResult(self.name, False, f"it was never decided: {count.why_undecided}")
        unknown, total = summary.unscored + skipped, summary.runs + skipped
        reason = f"{count.runs_broken} of {total} runs break it"
        if unknown:
            reason += f", and {unknown} unscored or skipped could"
        return GateResult(self.name, bool(total) and not count.runs_broken + unknown, reason)


def parse_gate(text: str, rules: Sequence[str] = ()) -> ErrorGate | PassRateGate | RuleGate:
    if text.lower().startswith("rule="):
        if (rule := text.partition("=")[2]) not in rules:
            known = f"the rules are {', '.join(rules)}" if rules else "give --rules FILE"
            raise MisstepError(f"--fail-on {text!r} names no rule: {known}")
        return RuleGate(text, rule)
    name, _, limit = text.lower().partition("=")
    if name in ("error", "irreversible") and not limit:
        return ErrorGate(text, irreversible_only=name == "irreversible")
    try:
        # Unrounded, 0.7 / 100 is not 7 / 1000.
        share = round(float(limit[:-1]) / 100, 12) if limit.endswith("%") else float(limit)
    except ValueError:
        share = -1
    if name not in ("error-rate", "pass-rate") or not 0 <= share <= 1:
        raise MisstepError(
            f"--fail-on {text!r}: use error, irreversible, rule=ID, error-rate=LIMIT or "
            f"pass-rate=LIMIT, "
            "with a limit such as 0.2 or 20%"
        )
    return (
        PassRateGate(text, share) if name == "pass-rate" else ErrorGate(text, allowed_share=share)
    )
