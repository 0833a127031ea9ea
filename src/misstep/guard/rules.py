"""A user's rules, as objections to a step that has not run."""

from collections.abc import Sequence

from misstep.core.trajectory import Tool
from misstep.core.verdict import Finding, Verdict
from misstep.guard.policy import Objection, Proposal
from misstep.judges.rules.file import Rule
from misstep.judges.rules.past import Past, names_tool
from misstep.judges.rules.rulebook import Rulebook, reason_for
from misstep.masking import Masker
from misstep.metrics.rules import RuleCount


class RuleChecks:
    def __init__(self, rulebook: Rulebook, masker: Masker) -> None:
        self._rulebook, self._masker = rulebook, masker
        self._rules = [rule for rule in rulebook.rules if rule.breach and rule.on != "end"]
        self.counts = {rule.id: RuleCount(rule.id) for rule in self._rules}
        """How often each has applied, and been undecided."""

    def warm_up(self, tools: Sequence[Tool]) -> str:
        """Returns a warning of the rules that no call to these tools could match."""
        self._masker.text("")
        names = [tool.function.name for tool in tools]
        idle = [r.id for r in self._rules if not any(names_tool(r.tool, name) for name in names)]
        return f"rules that name none of the guard's tools: {', '.join(idle)}" * bool(
            names and idle
        )

    def objections(self, proposal: Proposal) -> list[Objection]:
        messages, objections = proposal.run.messages, []
        past = Past(messages)
        own = [call for call in past.calls if call.step == proposal.index]
        for check in self._rulebook.checks(past, proposal.index):
            count = self.counts[check.rule.id]
            count.applied += 1
            if check.result == "undecided":
                count.undecided += 1
                count.why_undecided = check.why
            elif check.result == "broken":
                reason = self._masker.finding(Finding(reason=check.reason), messages).reason
                objections.append(
                    _objection(check.rule, reason, own.index(check.call) if check.call else None)
                )
        return objections

    def judged(self, verdict: Verdict) -> list[Objection]:
        """From a model's verdict on the proposed step, for the rules that are only sentences."""
        return [
            _objection(rule, reason_for(rule, ""), None)
            for rule in self._rulebook.rules
            if (result := (verdict.rules or {}).get(rule.id))
            if any(each.message in verdict.step_labels for each in result.breaches)
        ]


def _objection(rule: Rule, reason: str, call: int | None) -> Objection:
    return Objection(reason, "policy_breach", call, rule.level == "error", rule.id)
