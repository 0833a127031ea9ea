"""Quality gates for CI. A record that was not scored counts against every gate."""

from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.metrics.summary import Summary


class GateResult(NamedTuple):
    name: str
    """As it was asked for, such as `error-rate=20%`."""
    passed: bool
    reason: str


class Gate(NamedTuple):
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


def parse_gate(text: str) -> Gate:
    name, _, limit = text.lower().partition("=")
    if name in ("error", "irreversible") and not limit:
        return Gate(text, irreversible_only=name == "irreversible")
    try:
        share = float(limit[:-1]) / 100 if limit.endswith("%") else float(limit)
    except ValueError:
        share = -1
    if name != "error-rate" or not 0 <= share <= 1:
        raise MisstepError(
            f"--fail-on {text!r}: use error, irreversible, or error-rate=LIMIT "
            "with a limit such as 0.2 or 20%"
        )
    return Gate(text, allowed_share=share)
