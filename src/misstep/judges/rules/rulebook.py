"""Checking a run against rules, and laying what they find over any judge's verdict."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.categories import WORTH_A_LOOK
from misstep.core.errors import MisstepError
from misstep.core.text import read_named
from misstep.core.trajectory import Message, Trajectory
from misstep.core.verdict import Finding, Quote, RuleResult, Verdict, with_sound_causes
from misstep.core.words import brief, quote
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.dependents import dependents
from misstep.judges.builtin.effects import Effect
from misstep.judges.registry import judge_class
from misstep.judges.rules.expressions import Expression, NotLookedUpError, UndecidedError
from misstep.judges.rules.file import Parsed, Result, Rule, from_sentences, parse_rules
from misstep.judges.rules.past import Made, Past, names_tool
from misstep.judges.rules.scope import Scope
from misstep.masking import Masker

NEEDS_A_MODEL = "it has no expression, and only an LLM judge can check a sentence"

_MOST_VALUES_SHOWN = 6


class Check(NamedTuple):
    """One rule, on one call or reply."""

    rule: Rule
    step: int
    call: Made | None
    result: Result
    why: str = ""
    """The values that decided a breach, or what an undecided rule lacked."""
    sources: Sequence[int] = ()

    @property
    def reason(self) -> str:
        return reason_for(self.rule, self.why)


class Rulebook:
    def __init__(self, parsed: Parsed, path: Path | None = None) -> None:
        self.rules, self._named, self._expressions = parsed
        self.path = path
        self._checked = [rule for rule in self.rules if rule.breach]

    @classmethod
    def load(cls, rules: object = None, rule: str | Iterable[str] | None = None) -> Self:
        if not isinstance(rules, str | os.PathLike | None):
            raise MisstepError("rules should be the path of a rules file")
        path = None if rules is None else Path(rules)
        parsed = (
            parse_rules(read_named(path, "rules file"), str(path)) if path else Parsed([], {}, {})
        )
        sentences = [rule] if isinstance(rule, str) else rule or ()
        parsed.rules.extend(from_sentences(sentences, [each.id for each in parsed.rules]))
        return cls(parsed, path)

    def put_to(self, specs: Sequence[object], options: JudgeOptions) -> tuple[JudgeOptions, str]:
        """Options by which a judge is asked about the sentences, and a warning if none can be."""
        sentences = tuple((rule.id, rule.says) for rule in self.rules if not rule.breach)
        named = (spec for spec in specs if isinstance(spec, str))
        if not sentences or any(judge_class(s, critic=options.critic).reads_rules for s in named):
            return replace(options, sentences=sentences), ""
        ids = ", ".join(id for id, _ in sentences)
        return options, f"rules with no expression need an LLM judge, and were not checked: {ids}"

    def checks(self, past: Past, step: int) -> Iterator[Check]:
        """Of one step, on what came before it, so a guard and a later grading agree."""
        calls = [call for call in past.calls if call.step == step]
        for call in calls:
            own = [r for r in self._checked if r.on == "call" and names_tool(r.tool, call.tool)]
            yield from self._check(own, Scope(past, step, call, self._named), step, call)
        if past.messages[step].content.strip():
            own = [rule for rule in self._checked if rule.on == "reply"]
            yield from self._check(own, Scope(past, step, None, self._named), step, None)

    def checks_of_run(self, run: Trajectory) -> Iterator[Check]:
        past, steps = Past(run.messages), run.steps
        for step in steps:
            yield from self.checks(past, step)
        for last in steps[-1:]:
            own = [rule for rule in self._checked if rule.on == "end"]
            yield from self._check(
                own, Scope(past, len(run.messages), None, self._named), last, None
            )

    def applied(self, run: Trajectory, verdict: Verdict, masker: Masker | None = None) -> Verdict:
        """The judge's verdict with each breach marked. An unscored one stays unscored."""
        if verdict.status == "unscored":
            return verdict
        results, breaches = self.results(run, verdict)
        labels, findings = dict(verdict.step_labels), dict(verdict.steps)
        # Warnings come first, so that the first error in a step has the last word.
        errors = [check for check in breaches if check.rule.level == "error"]
        warnings = [check for check in breaches if check.rule.level != "error"]
        for check in reversed(errors + warnings):
            if check.rule.level == "error" or labels.get(check.step) != -1:
                labels[check.step] = -1 if check.rule.level == "error" else 0
                findings[check.step] = _finding(check, run.messages, findings.get(check.step))
        ruled = replace(verdict, step_labels=labels, steps=findings, rules=results)
        ruled = _with_consequences(ruled, errors, run) if errors else ruled
        quotes_run = breaches or any(each.why for each in results.values())
        return masker.verdict(ruled, run) if masker and quotes_run else ruled

    def results(
        self, run: Trajectory, verdict: Verdict
    ) -> tuple[dict[str, RuleResult], list[Check]]:
        """A sentence's result is the judge's, if it was asked."""
        results = {rule.id: RuleResult() for rule in self.rules}
        breaches = []
        for check in self.checks_of_run(run):
            result = results[check.rule.id]
            result.applied += 1
            if check.result == "broken":
                result.breaches.append(Quote(check.step, check.why))
                breaches.append(check)
            elif check.result == "undecided":
                result.undecided += 1
                result.why = result.why or check.why
        for rule in self.rules:
            if not rule.breach:
                unasked = RuleResult(applied=1, undecided=1, why=NEEDS_A_MODEL)
                results[rule.id] = (verdict.rules or {}).get(rule.id, unasked)
                found = results[rule.id].breaches
                breaches += (Check(rule, one.message, None, "broken", one.text) for one in found)
        return results, sorted(breaches, key=lambda check: check.step)

    def _check(
        self, rules: list[Rule], scope: Scope, step: int, call: Made | None
    ) -> Iterator[Check]:
        for rule in rules:
            try:
                if rule.when and not self._holds(rule.when, scope):
                    continue
                if self._holds(rule.breach or "", scope):
                    why = self._values([rule.breach or "", *filter(None, [rule.when])], scope)
                    yield Check(rule, step, call, "broken", why, sorted(set(scope.sources)))
                else:
                    yield Check(rule, step, call, "kept")
            except UndecidedError as error:
                if isinstance(error, NotLookedUpError) and rule.unchecked == "breach":
                    yield Check(rule, step, call, "broken", f"it did not check: {error}")
                else:
                    yield Check(rule, step, call, "undecided", str(error))

    def _holds(self, source: str, scope: Scope) -> bool:
        value = scope.evaluate(self._expressions[source])
        if not isinstance(value, bool):
            raise UndecidedError("the expression gives neither true nor false")
        return value

    def _values(self, sources: list[str], scope: Scope) -> str:
        """The data that an expression read. For a named condition, the data that that read."""
        shown: dict[str, str] = {}
        pending = [part for source in sources for part in self._expressions[source].operands()]
        seen = set(pending)
        while pending and len(shown) < _MOST_VALUES_SHOWN:
            part = pending.pop(0)
            with suppress(UndecidedError, ValueError):
                value = scope.evaluate(_part(part))
                shown[part] = _shown(value)
                if isinstance(value, bool) and isinstance(
                    named := self._named.get(part), Expression
                ):
                    pending += (one for one in named.operands() if one not in seen)
                    seen.update(pending)
        return ", ".join(f"`{brief(part)}` is {value}" for part, value in shown.items())


def reason_for(rule: Rule, why: str) -> str:
    """A model's `why` is a quote from the step, which the finding's evidence shows."""
    details = f" Here {why}." if why and rule.breach else ""
    return f"Breaks the rule \u201c{rule.says}\u201d{details}"


_part = lru_cache(maxsize=1024)(Expression)


def _shown(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix("+00:00")
    return brief(jsonio.dumps(value, order="sorted").decode())


def _finding(check: Check, messages: Sequence[Message], judged: Finding | None) -> Finding:
    said = check.call.call.function.arguments if check.call else messages[check.step].content
    own = said if check.rule.breach else check.why
    evidence = [
        quote(check.step, own),
        *(quote(at, messages[at].content) for at in check.sources[-2:]),
    ]
    call = check.call
    is_lasting = call and call.worked and call.effect is Effect.IRREVERSIBLE
    return Finding(
        reason=check.reason,
        category="policy_breach" if check.rule.level == "error" else WORTH_A_LOOK,
        rule=check.rule.id,
        irreversible=judged.irreversible if judged else bool(is_lasting),
        evidence=[each for each in evidence if each.text],
    )


def _with_consequences(verdict: Verdict, errors: list[Check], run: Trajectory) -> Verdict:
    """A breach that took effect spoils the outcome, and the steps that rest on it."""
    lasting = [check.step for check in errors if not check.call or check.call.worked]
    labels, findings = verdict.step_labels, verdict.steps
    resting = dependents(run) if lasting else {}
    for origin in lasting:
        for step in resting.get(origin, ()):
            if labels.get(step, -1) != -1:
                labels[step] = -1
                findings[step] = Finding(
                    reason=f"Builds on the breach at step {origin}.",
                    category="follows_error",
                    cause=origin,
                    irreversible=step in findings and findings[step].irreversible,
                )
    verdict = replace(verdict, first_error_probabilities=None)
    if lasting and verdict.final_label != -1:
        reason = f"A rule was broken at step {lasting[0]}."
        verdict = replace(verdict, final_label=-1, final_reason=reason, final_probabilities=None)
    return with_sound_causes(verdict)
