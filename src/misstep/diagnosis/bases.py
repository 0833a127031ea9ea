"""Finding a failed run's decisive step, on the strongest basis at hand. None of them guesses."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Blame, Quote, Verdict
from misstep.core.words import quote, tokens
from misstep.diagnosis.actions import Action, Conduct, Departure, LineUp, is_same, line_up
from misstep.diagnosis.actions import expected_statements as statements_of
from misstep.diagnosis.records import Basis, Diagnosis, Difference
from misstep.judges.builtin.effects import Effect, tool_words
from misstep.judges.builtin.judge import BuiltinJudge
from misstep.judges.rules.past import Past
from misstep.metrics.origins import Origin, find_origins
from misstep.pages.wording import count, one_line

_SENTENCE = re.compile(r"[^.!?\n]+")
_REFUSAL = re.compile(
    r"(?P<passive>(?:can ?not|can['\u2019]t) be\b|ineligible"
    r"|(?:not|n['\u2019]t) (?:\w+ )?(?:allowed|eligible|permitted|possible)\b)"
    r"|can ?not|can['\u2019]t|(?:un|not |n['\u2019]t be )able to",
    re.IGNORECASE,
)
# By the words in which harnesses say how a run ended.
_ENDINGS: list[tuple[str, Blame, str]] = [
    ("context_limit", "agent", r"context|(?:output|token).?(?:length|limit)"),
    ("harness_error", "environment", r"verifier|test.?timeout|install|setup|environment|infra"),
    ("time_limit", "agent", r"time"),
    ("provider_error", "environment", r"api|rate.?limit|provider|overload|unavailable|connection"),
    ("step_limit", "agent", r"max.?(?:step|turn|iter|budget)|limit"),
    ("too_many_errors", "agent", r"too.?many.?errors|format.?error|parse.?error"),
]
_VARIES = 0.15
"""The share of a tool's calls on which passing runs may differ before that means nothing."""


class Solution(NamedTuple):
    """What some passing runs of a task did."""

    conduct: Conduct
    runs: int
    record_id: str
    key: int
    """Where the first of them is stored."""


class Variation:
    """The tools, and the arguments, in which passing runs of one task commonly differ."""

    def __init__(self, tasks: Iterable[Sequence[Solution]]) -> None:
        calls, differing = Counter[str](), Counter[tuple[str, str | None]]()
        for solutions in tasks:
            for own in solutions if sum(each.runs for each in solutions) > 1 else ():
                calls.update(action.tool for action in own.conduct.actions * own.runs)
                others = [each for each in solutions if each is not own]
                if own.runs == 1:
                    _, lined = closest(own.conduct, others)
                    for made, _, found in lined.departures:
                        differing.update((made.tool, each.argument) for each in found)
                        differing[made.tool, None] += not found
                    differing.update((each.tool, None) for each in lined.missing)
        self._free = {key for key, n in differing.items() if n > 1 and n > _VARIES * calls[key[0]]}

    def matters(self, tool: str, argument: str | None = None) -> bool:
        return (tool, argument) not in self._free


@dataclass
class Case:
    """A failed run, with all that is known of its task."""

    run: Trajectory
    verdict: Verdict | None
    conduct: Conduct
    expected: list[Action] | None
    solutions: Sequence[Solution]
    variation: Variation
    builtin: BuiltinJudge
    ruled: Verdict | None = None
    """A verdict with the user's rules laid over it."""

    @property
    def passing_runs(self) -> int:
        return sum(each.runs for each in self.solutions)


def closest(conduct: Conduct, solutions: Sequence[Solution]) -> tuple[Solution, LineUp]:
    lined = ((each, line_up(conduct.actions, each.conduct.actions)) for each in solutions)
    return min(lined, key=lambda pair: (pair[1].distance, -pair[0].runs))


def by_expected_actions(case: Case) -> Diagnosis | None:
    """A departure that a passing run of the task also makes did not decide the outcome."""
    if case.expected is None:
        return None
    lined = line_up(case.conduct.actions, case.expected)
    listed = {each.tool for each in case.expected}
    passing = [line_up(each.conduct.actions, case.expected) for each in case.solutions]
    excused = [each.made for one in passing for each in one.departures]
    skipped = [each for one in passing for each in one.missing]
    departures = [
        each
        for each in lined.departures
        if each.made.tool in listed or not case.conduct.in_workspace
        if not any(is_same(each.made, other) for other in excused)
    ]
    missing = [each for each in lined.missing if not any(each is other for other in skipped)]
    found = _first_fault(case, LineUp(lined.met, departures, missing), "expected")
    return found or _untold(case) or _wrong_order(case, lined)


def by_contrast(case: Case) -> Diagnosis | None:
    """Only what sets the run apart from every passing one counts."""
    conducts = [case.conduct, *(each.conduct for each in case.solutions)]
    if not case.solutions or any(each.in_workspace for each in conducts):
        return None
    every = [line_up(case.conduct.actions, each.actions) for each in conducts[1:]]
    _, nearest = closest(case.conduct, case.solutions)
    matters = case.variation.matters
    departures = []
    for made, instead_of, found in nearest.departures:
        found = [each for each in found if matters(made.tool, each.argument)]
        is_novel = all(any(made is each.made for each in one.departures) for one in every)
        if is_novel and (found if instead_of else matters(made.tool)):
            departures.append(Departure(made, instead_of, found))
    missing = [
        wanted
        for wanted in nearest.missing
        if matters(wanted.tool) and not wanted.ends_run
        if all(any(is_same(wanted, each) for each in one.missing) for one in every)
    ]
    return _first_fault(case, LineUp(nearest.met, departures, missing), "contrast")


def by_rule(case: Case) -> Diagnosis | None:
    """The first breach. One in a call that failed changed nothing."""
    return next((each for each in _breaches(case) if _took_effect(case, each.step)), None)


def _breaches(case: Case) -> Iterator[Diagnosis]:
    for verdict in filter(None, (case.ruled, case.verdict)):
        origins = (each for each in find_origins(verdict, case.run) if each.kind.rule)
        yield from (from_origin(origin, verdict) for origin in origins)


def _took_effect(case: Case, step: int | None) -> bool:
    own = [call for call in Past(case.run.messages).calls if call.step == step]
    return not own or any(call.worked for call in own)


def by_judge(case: Case) -> Diagnosis | None:
    """An error that was never put right: a stored verdict's, or else the built-in judge's."""
    verdict = case.verdict
    is_stored = verdict and verdict.judge != "builtin" and verdict.final_label != 1
    if verdict and is_stored and (origins := find_origins(verdict, case.run)):
        return from_origin(origins[0], verdict)
    verdict, step = case.builtin.verdict_and_lasting_error(case.run)
    origins = find_origins(verdict, case.run)
    lasting = next((each for each in origins if step in (each.step, *each.symptoms)), None)
    return lasting and from_origin(lasting, verdict)


def by_ending(case: Case) -> Diagnosis | None:
    if not (ending := _ending(case.run)):
        return None
    kind, blame, said = ending
    step = case.run.steps[-1]
    return Diagnosis(
        step=step,
        blame=blame,
        basis="check",
        kind=kind,
        reason=f"The run was cut short after step {step}. Its harness says: {one_line(said, 120)}",
        evidence=[_quote(case.run, step)],
    )


BASES: list[Callable[[Case], Diagnosis | None]] = [
    by_expected_actions,
    by_contrast,
    by_rule,
    by_judge,
    by_ending,
]
"""The strongest first. A new basis is a function and a line here."""


def from_origin(origin: Origin, verdict: Verdict) -> Diagnosis:
    finding, is_builtin = verdict.steps.get(origin.step), verdict.judge in ("", "builtin")
    return Diagnosis(
        step=origin.step,
        blame="agent",
        basis="rule" if origin.kind.rule else "check" if is_builtin else "model",
        rule=origin.kind.rule,
        kind=origin.kind.category or "error",
        tool=origin.kind.tool,
        reason=origin.reason,
        evidence=finding.evidence if finding else [],
        unverified=finding.unverified if finding else 0,
        fix=finding.fix if finding else None,
    )


def _first_fault(case: Case, lined: LineUp, basis: Basis) -> Diagnosis | None:
    """A wrong change that stayed, then a change that was not made, then what is less sure."""
    changes = [each for each in lined.departures if not each.made.by_user]
    changes = [each for each in changes if each.instead_of or not each.made.ends_run]
    sure = [each for each in changes if _is_sure(each, lined)]
    # A run that was cut short never came to decline anything.
    missing = [] if _ending(case.run) else sorted(lined.missing, key=lambda each: each.ends_run)
    if sure:
        return _wrong_call(case, sure[0], lined, basis)
    if missing:
        return _missing_call(case, missing, basis)
    return _wrong_call(case, changes[0], lined, basis) if changes else None


def _is_sure(departure: Departure, lined: LineUp) -> bool:
    """Not if it was later made good, or if it may be only a look-up."""
    made = departure.made
    is_redone = made.can_be_redone and any(
        (right.tool, right.subject) == (made.tool, made.subject) and right.step > made.step
        for right, _ in lined.met
    )
    return not is_redone and (made.effect is not Effect.UNKNOWN or bool(departure.instead_of))


def _wrong_call(case: Case, departure: Departure, lined: LineUp, basis: Basis) -> Diagnosis:
    made, instead_of, found = departure
    runs = case.passing_runs
    if instead_of:
        source = "the task expects" if basis == "expected" else "a passing run gave"
        reason = f"In `{made.tool}`, {'; '.join(_contrasted(each, source) for each in found)}."
    else:
        is_repeat = any(is_same(made, other) for other, _ in lined.met)
        nobody = "the task does not expect" if basis == "expected" else "no passing run does"
        reason = f"Calls {_named(made)}{' once more' * is_repeat}, which {nobody}."
        others = [each for each in lined.missing if made.subject and each.subject == made.subject]
        if others:
            reason += f" It never calls `{others[0].tool}` on that."
    if basis == "contrast":
        reason += f" This rests on {count(runs, 'passing run')} of the task."
    return Diagnosis(
        step=made.step,
        blame="agent",
        basis=basis,
        kind="wrong_arguments" if instead_of else "extra_action",
        tool=made.tool,
        argument=found[0].argument if found else None,
        differences=found,
        reason=reason,
        evidence=[_quote(case.run, made.step, made)],
    )


def _contrasted(difference: Difference, source: str) -> str:
    """Two long lists are told apart by the items that they do not share."""
    given, wanted, verb = difference.given, difference.wanted, "is"
    if isinstance(given, list) and isinstance(wanted, list):
        own = [[item for item in a if item not in b] for a, b in ((given, wanted), (wanted, given))]
        if all(own) and len(own[0]) < len(given):
            (given, wanted), verb = own, "has"
    return f"`{difference.argument}` {verb} {_shown(given)} where {source} {_shown(wanted)}"


def _missing_call(case: Case, missing: Sequence[Action], basis: Basis) -> Diagnosis:
    wanted = missing[0]
    others = ", ".join(dict.fromkeys(f"`{each.tool}`" for each in missing[1:]))
    evidence, how = _where_given_up(case, wanted)
    runs = case.passing_runs
    who = "the task expects" if basis == "expected" else f"all {runs} passing runs of the task do"
    who = "the task's one passing run does" if basis == "contrast" and runs == 1 else who
    never = "Never has the user call" if wanted.by_user else "Never calls"
    return Diagnosis(
        step=evidence.message,
        blame="agent",
        basis=basis,
        kind="missing_user_action" if wanted.by_user else "missing_action",
        tool=wanted.tool,
        reason=f"{never} {_named(wanted)}, which {who}. It {how} at step {evidence.message}."
        + f" Other missing calls: {others}." * bool(others),
        evidence=[evidence],
    )


def _where_given_up(case: Case, wanted: Action) -> tuple[Quote, str]:
    """Its refusal of that action, or else its hand-off, or else its last word."""
    run = case.run
    # Where other things were acted on or refused, only a refusal that names this one is about it.
    is_used = any(each.tool == wanted.tool for each in case.conduct.actions)
    others = {str(each.subject) for each in case.expected or () if each.subject is not None}
    for said in refusals(run, wanted.tool):
        text = run.messages[said.message].content
        is_about_another = is_used or any(each in said.text for each in others)
        if not is_about_another or str(wanted.subject or "") in text:
            return said, "declined"
    handed_off = [each for each in case.conduct.actions if each.ends_run and not each.by_user]
    if handed_off:
        return _quote(run, handed_off[0].step, handed_off[0]), "handed off"
    return _quote(run, run.steps[-1]), "finished"


def refusals(run: Trajectory, tool: str | None) -> Iterator[Quote]:
    """The sentences in which the agent says that it cannot do what a tool does."""
    # Stems, so that "cancelled" and "cancellation" both speak of `cancel_order`.
    stems = {word[:5] for word in tool_words(tool or "") if len(word) > 3}
    for step in run.steps:
        for sentence in _SENTENCE.findall(run.messages[step].content):
            if not (found := _REFUSAL.search(sentence)):
                continue
            # What is refused follows the refusal, except as in "flights cannot be changed".
            refused = sentence if found["passive"] else sentence[found.end() :]
            if stems & {word[:5] for word in tokens(refused)}:
                yield quote(step, sentence)


def _untold(case: Case) -> Diagnosis | None:
    run = case.run
    said = " ".join(run.messages[step].content for step in run.steps).replace(",", "").lower()
    untold = [each for each in statements_of(run) if each.replace(",", "").lower() not in said]
    if not untold or _ending(run):
        return None
    step = max((at for at in run.steps if run.messages[at].content), default=run.steps[-1])
    return Diagnosis(
        step=step,
        blame="agent",
        basis="expected",
        kind="missing_information",
        reason=f"Never tells the user {_shown(untold[0])}, which the task expects.",
        evidence=[_quote(run, step)],
    )


def _wrong_order(case: Case, lined: LineUp) -> Diagnosis | None:
    """Order matters only between changes to one thing, and only if no passing run swaps them."""

    def swaps(lined: LineUp) -> Iterator[tuple[Action, Action]]:
        for subject in {str(made.subject) for made, _ in lined.met if made.subject is not None}:
            own = [made for made, _ in lined.met if str(made.subject) == subject]
            yield from ((late, early) for late, early in pairwise(own) if early.step < late.step)

    passing = (line_up(each.conduct.actions, case.expected or []) for each in case.solutions)
    if not (found := list(swaps(lined))) or any(any(swaps(each)) for each in passing):
        return None
    late, early = min(found, key=lambda pair: pair[1].step)
    return Diagnosis(
        step=early.step,
        blame="agent",
        basis="expected",
        kind="wrong_order",
        tool=early.tool,
        reason=f"Calls {_named(early)} before `{late.tool}`, which the task expects first.",
        evidence=[_quote(case.run, each.step, each) for each in (early, late)],
    )


def _ending(run: Trajectory) -> tuple[str, Blame, str] | None:
    meta, last = run.meta, run.messages[run.steps[-1]]
    said = [meta.get(name) for name in ("ending", "termination_reason", "exit_status")]
    said.append(jsonio.dig(meta, "result", "subtype"))
    for text in filter(lambda each: isinstance(each, str), said):
        for kind, blame, words in _ENDINGS:
            if re.search(words, str(text), re.IGNORECASE):
                return kind, blame, str(text)
    # Some agents log their provider's error as their own last words.
    if re.match(r"\W*API Error\b", last.content) and not last.tool_calls:
        return "provider_error", "environment", last.content
    return None


def _quote(run: Trajectory, step: int, action: Action | None = None) -> Quote:
    message = run.messages[step]
    calls = [call.function for call in message.tool_calls]
    if action:
        named = [each for each in calls if each.name == action.tool]
        calls = [each for each in named if str(action.subject) in each.arguments] or named
    written = calls[0].arguments if calls else ""
    return quote(step, (written if action else message.content or written) or message.content)


def _named(action: Action) -> str:
    return f"`{action.tool}`" + ("" if action.subject is None else f" on {_shown(action.subject)}")


def _shown(value: Any) -> str:
    return "nothing" if value is None else one_line(jsonio.dumps(value).decode(), 160)


def diagnose_case(case: Case) -> Diagnosis:
    found = next(filter(None, (basis(case) for basis in BASES)), None)
    if found and not found.rule:
        # That a call was wrong is one thing, and why it was is another.
        for breach in islice((each for each in _breaches(case) if each.step == found.step), 1):
            found = replace(found, rule=breach.rule, reason=f"{found.reason} {breach.reason}")
    return replace(found or Diagnosis(status="unexplained"), passing_runs=case.passing_runs)
