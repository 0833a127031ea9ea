"""A user's rules, as objections to a step that has not run."""

import logging
from collections.abc import Sequence

from misstep.core.trajectory import Tool
from misstep.core.verdict import Finding, Verdict
from misstep.guard.policy import Objection, Proposal
from misstep.judges.base import JudgeOptions
from misstep.judges.rules.file import Rule
from misstep.judges.rules.past import Past, names_tool
from misstep.judges.rules.rulebook import Rulebook, reason_for
from misstep.masking import Masker
from misstep.metrics.rules import RuleCount

_LOG = logging.getLogger(__name__)


class RuleChecks:
    def __init__(self, rulebook: Rulebook, specs: Sequence[object], options: JudgeOptions) -> None:
        self._rulebook, self._masker = rulebook, Masker(options.mask)
        self.options, unchecked = rulebook.put_to(specs, options)
        """For the guard's judges."""
        if unchecked:
            _LOG.warning("%s", unchecked)
        self._rules = [rule for rule in rulebook.rules if rule.breach and rule.on != "end"]
        self.counts = {rule.id: RuleCount(rule.id) for rule in self._rules}
        """How often each has applied, and been undecided."""

    def warm_up(self, tools: Sequence[Tool]) -> None:
        self._masker.text("")
        names = [tool.function.name for tool in tools]
        idle = [r.id for r in self._rules if not any(names_tool(r.tool, name) for name in names)]
        if names and idle:
            _LOG.warning("rules that name none of the guard's tools: %s", ", ".join(idle))

    def objections(self, proposal: Proposal) -> list[Objection]:
        past, objections = Past(proposal.run.messages), []
        own = [call for call in past.calls if call.step == proposal.index]
        for check in self._rulebook.checks(past, proposal.index):
            count = self.counts[check.rule.id]
            count.applied += 1
            if check.result == "undecided":
                count.undecided += 1
                count.why_undecided = check.why
            elif check.result == "broken":
                found = Verdict(steps={0: Finding(reason=check.reason)})
                reason = self._masker.verdict(found, proposal.run).steps[0].reason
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
