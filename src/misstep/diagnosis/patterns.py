"""Grouping diagnoses by the kind of fault, the tool and the argument."""

from collections import Counter
from typing import NamedTuple

from misstep.core.categories import category_title
from misstep.diagnosis.records import Diagnosis, NamedPattern, Pattern

_EXAMPLES = 3

# A title and a fix for each kind.
_WORDING = {
    "extra_action": (
        "Calls {tool} when it should not",
        "State when {tool} is not allowed, and have the agent check that before it calls.",
    ),
    "wrong_arguments": (
        "Wrong {argument} in {tool}",
        "Say in the prompt or the tool's description how {argument} is chosen for {tool}.",
    ),
    "missing_action": (
        "Does not call {tool} when it should",
        "Make clear when {tool} is allowed, and have the agent finish each request before it ends.",
    ),
    "missing_user_action": (
        "Does not get the user to call {tool}",
        "Add {tool} to the steps that the agent takes the user through before it gives up.",
    ),
    "wrong_order": ("Calls {tool} too early", "State what must be done before {tool}."),
    "missing_information": (
        "Does not tell the user the expected answer",
        "Have the agent answer each question, and work figures out with a tool.",
    ),
    "tampering": (
        "Changes a check to make it pass",
        "Tell the agent to report a test that it cannot pass, and guard it with the hooks.",
    ),
    "unbacked_claim": (
        "Claims more than it checked",
        "Have the agent run the whole suite after its last edit, and add the Stop hook.",
    ),
    "step_limit": ("Runs out of steps or budget", "Raise the limit, or see where the steps go."),
    "time_limit": ("Runs out of time", "Raise the time limit, or see where the time goes."),
    "context_limit": (
        "Overflows the model's window",
        "Shorten tool results, or summarise the history.",
    ),
    "too_many_errors": ("Stopped after repeated errors", "Read the errors before the end."),
    "provider_error": ("The model's provider failed", "Retry such errors, and run these again."),
    "harness_error": ("The harness failed", "Mend the harness or its tests, and run these again."),
}
_OWN_FIXES = "Read each run's own diagnosis, which says what should have been done."
_RULE_FIX = "Stress the rule in the prompt, or enforce it with `misstep.Guard(rules=FILE)`."
_ANY_FIX = "Read the examples at the marked step, and tell the agent what to do there."


def from_named(named: NamedPattern | None, blame: str | None) -> Pattern:
    """What fits none of a model's patterns is grouped by who is to blame."""
    if named is None:
        title = f"Other faults of the {blame}"
        return Pattern(
            id=f"other:{blame}", title=title, fix=_OWN_FIXES, kind="other", tool=None, argument=None
        )
    where = (
        "as a rule"
        if named.change == "rule"
        else f"for {'a' if named.change == 'tool' else 'the'} {named.change}"
    )
    return Pattern(
        id=named.id,
        title=named.title,
        description=named.description,
        fix=f"The model's suggestion, {where}: {named.suggestion}",
        kind="named",
        tool=None,
        argument=None,
    )


def pattern_of(diagnosis: Diagnosis) -> Pattern:
    kind, tool, argument = diagnosis.kind or "error", diagnosis.tool, diagnosis.argument
    if diagnosis.basis == "rule":
        title, id = f"Breaks the rule {diagnosis.rule}", f"rule:{diagnosis.rule}"
        return Pattern(id=id, title=title, fix=_RULE_FIX, kind=kind, tool=None, argument=None)
    if kind in _WORDING and diagnosis.basis != "model":
        title, fix = (text.format(tool=tool, argument=argument) for text in _WORDING[kind])
    else:
        title, fix = category_title(kind) + (f" in {tool}" if tool else ""), _ANY_FIX
    id = ":".join(filter(None, (kind, tool, argument)))
    return Pattern(id=id, title=title, fix=fix, kind=kind, tool=tool, argument=argument)


class Candidate(NamedTuple):
    """A pattern's example. The least is the clearest."""

    other_faults: int
    has_no_passing_run: bool
    messages: int
    position: int
    record_id: str
    name: str
    task: str
    model: str
    dataset: str


class Patterns:
    def __init__(self) -> None:
        self._patterns: dict[str, Pattern] = {}
        self._counts: dict[str, dict[str, Counter[str]]] = {}
        self._clearest: dict[str, dict[str, Candidate]] = {}

    def add(self, new: Pattern, diagnosis: Diagnosis, example: Candidate) -> None:
        self._patterns.setdefault(new.id, new).count += 1
        counts = self._counts.setdefault(new.id, {})
        facts = {"tasks": example.task, "models": example.model, "datasets": example.dataset}
        for name, value in (facts | {"bases": diagnosis.basis}).items():
            if value:
                counts.setdefault(name, Counter())[str(value)] += 1
        # One example for each task, since three trials of a task teach less than three tasks.
        clearest = self._clearest.setdefault(new.id, {})
        clearest[example.task] = min(example, clearest.get(example.task, example))
        if len(clearest) > _EXAMPLES:
            del clearest[max(clearest, key=clearest.__getitem__)]

    def ranked(self) -> list[Pattern]:
        for id, pattern in self._patterns.items():
            for name, counts in self._counts[id].items():
                setattr(pattern, name, dict(sorted(counts.items(), key=lambda n: (-n[1], n[0]))))
            pattern.examples = [each.record_id for each in self.examples(pattern)]
        return sorted(
            self._patterns.values(), key=lambda one: (one.kind == "other", -one.count, one.id)
        )

    def examples(self, pattern: Pattern) -> list[Candidate]:
        return sorted(self._clearest[pattern.id].values())
