"""Trying rules on real runs and on their own examples, with no judge."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.trajectory import FunctionCall, Message, ToolCall, Trajectory
from misstep.core.verdict import RuleResult, Verdict
from misstep.judges.rules.file import Event, Example, Result, Rule
from misstep.judges.rules.rulebook import Rulebook
from misstep.masking import Masker
from misstep.metrics.rules import RuleCount, RuleCounts, RuleRuns
from misstep.pages.rules import rule_notes
from misstep.pages.tables import Table, percent
from misstep.pages.wording import one_line

TRIAL_FORMAT = 1


class ExampleResult(Struct):
    rule: str
    number: int
    """From 1, among that rule's examples."""
    expected: Result
    found: Result
    why: str


class Trial(Struct, kw_only=True):
    """What `misstep rules test --json` prints."""

    format: int = TRIAL_FORMAT
    runs: int
    rules: list[RuleCount]
    noisy: list[str]
    """The rules that passing runs break about as often as failed ones."""
    not_checked: list[str]
    """The rules that have no expression."""
    marked: dict[str, RuleRuns]
    """By outcome, with `broken` counting the runs that break any rule that is not a warning."""
    examples: list[ExampleResult]

    @property
    def wrong_examples(self) -> list[ExampleResult]:
        return [each for each in self.examples if each.found != each.expected]


def try_rules(rulebook: Rulebook, runs: Iterable[Trajectory], masker: Masker) -> Trial:
    counts, any_rule = RuleCounts(), RuleCounts()
    checked = [rule for rule in rulebook.rules if rule.breach]
    for run in runs:
        results, _ = rulebook.results(run, Verdict())
        verdict = Verdict(rules={rule.id: results[rule.id] for rule in checked})
        if any(result.breaches for result in results.values()):
            run, verdict = masker.pair(run, verdict)
        counts.add(verdict.rules, run)
        errors = [results[rule.id] for rule in checked if rule.level == "error"]
        any_rule.add(
            {"": max(errors, key=lambda one: len(one.breaches), default=RuleResult())}, run
        )
    whole = any_rule.get("") or RuleCount("")
    marked = {name: getattr(whole, name) for name in ("failed", "passed", "unknown")}
    return Trial(
        runs=sum(each.runs for each in marked.values()),
        rules=list(counts.values()),
        noisy=[each.id for each in counts.values() if each.is_noisy],
        not_checked=[rule.id for rule in rulebook.rules if not rule.breach],
        marked=marked,
        examples=[
            _try_example(rulebook, rule, number, example)
            for rule in checked
            for number, example in enumerate(rule.example, 1)
        ],
    )


def _try_example(rulebook: Rulebook, rule: Rule, number: int, example: Example) -> ExampleResult:
    messages = [message for event in example.before for message in _messages(event)]
    step = len(messages)
    tool = example.tool or (rule.tool if isinstance(rule.tool, str) else rule.tool[0])
    calls = [_call(tool, example.args)] if rule.on == "call" else []
    messages.append(Message("assistant", example.text, calls))
    for check in rulebook.checks_of_run(Trajectory(messages=messages)):
        if check.rule is rule and check.step == step:
            return ExampleResult(rule.id, number, example.expect, check.result, check.why)
    return ExampleResult(rule.id, number, example.expect, "not applied", "")


def _messages(event: Event) -> Iterator[Message]:
    if event.system is not None:
        yield Message("system", event.system)
    if event.user is not None:
        yield Message("user", event.user)
    if event.agent is not None:
        yield Message("assistant", event.agent)
    if event.tool is not None:
        yield Message("assistant", "", [_call(event.tool, event.args)])
        result = event.result
        yield Message("tool", result if isinstance(result, str) else jsonio.dumps(result).decode())


def _call(tool: str, arguments: object) -> ToolCall:
    return ToolCall("", FunctionCall(tool, jsonio.dumps(arguments).decode()))


def trial_tables(trial: Trial) -> Iterator[Table]:
    for outcome, whole in trial.marked.items():
        if whole.runs:
            own: dict[str, RuleRuns] = {each.id: getattr(each, outcome) for each in trial.rules}
            rows = [
                (id, f"{one.applied:,}", f"{one.broken:,}", f"{one.undecided:,}")
                for id, one in own.items()
            ]
            runs = "runs with no outcome" if outcome == "unknown" else f"{outcome} runs"
            share = percent(whole.broken / whole.runs)
            note = f"{whole.broken:,} ({share}%) break a rule that is not a warning."
            header = ("Rule", "Applied", "Broken", "Undecided")
            yield Table(f"Of {whole.runs:,} {runs}", header, rows, note=note)


def trial_lines(trial: Trial) -> Iterator[str]:
    """Each rule's first breaches, and then all that calls for a change to the file."""
    for count in trial.rules:
        firsts = {each.outcome: each for each in reversed(count.examples)}
        lines = [
            f"  {one_line(each.name)} ({outcome}), step {each.step}: {one_line(each.why, 400)}"
            for outcome, each in sorted(firsts.items())
        ]
        if 0 < count.undecided < count.applied:
            lines.append(f"  Undecided at times, first as {one_line(count.why_undecided or '')}")
        if lines:
            yield from ("", count.id, *lines)
    yield ""
    for id in trial.noisy:
        yield f"Passing runs break {id} about as often as failed ones: read those runs."
    yield from (f"{text[0].upper()}{text[1:]}" for text in rule_notes(trial.rules))
    if trial.not_checked:
        yield f"Not checked, as they have no expression: {', '.join(trial.not_checked)}."
    for wrong in trial.wrong_examples:
        why = f" ({one_line(wrong.why, 400)})" * bool(wrong.why)
        yield f"Example {wrong.number} of {wrong.rule} is {wrong.found}, not {wrong.expected}{why}."
    if trial.examples:
        right = len(trial.examples) - len(trial.wrong_examples)
        yield f"{right:,} of {len(trial.examples):,} examples give what they expect."
