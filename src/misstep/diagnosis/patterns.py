"""Grouping diagnoses by the kind of fault, the tool and the argument."""

from collections import Counter
from typing import NamedTuple

from misstep.core.categories import category_title
from misstep.core.trajectory import Trajectory
from misstep.diagnosis.records import Diagnosis, Pattern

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
_RULE_FIX = "Stress the rule in the prompt, or enforce it with `misstep.Guard(rules=FILE)`."
_ANY_FIX = "Read the examples at the marked step, and tell the agent what to do there."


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


class Patterns:
    def __init__(self) -> None:
        self._patterns: dict[str, Pattern] = {}
        self._counts: dict[str, dict[str, Counter[str]]] = {}
        self._clearest: dict[str, dict[str, Candidate]] = {}

    def add(self, diagnosis: Diagnosis, run: Trajectory, example: Candidate) -> Pattern:
        new = pattern_of(diagnosis)
        pattern = self._patterns.setdefault(new.id, new)
        pattern.count += 1
        counts = self._counts.setdefault(new.id, {})
        facts = {"tasks": run.task_id, "models": run.meta.get("model"), "datasets": run.dataset}
        for name, value in (facts | {"bases": diagnosis.basis}).items():
            if value:
                counts.setdefault(name, Counter())[str(value)] += 1
        # One example for each task, since three trials of a task teach less than three tasks.
        clearest = self._clearest.setdefault(new.id, {})
        clearest[run.task_id] = min(example, clearest.get(run.task_id, example))
        if len(clearest) > _EXAMPLES:
            del clearest[max(clearest, key=clearest.__getitem__)]
        return pattern

    def ranked(self) -> list[Pattern]:
        for id, pattern in self._patterns.items():
            for name, counts in self._counts[id].items():
                setattr(pattern, name, dict(sorted(counts.items(), key=lambda n: (-n[1], n[0]))))
            pattern.examples = [each.record_id for each in self.examples(pattern)]
        return sorted(self._patterns.values(), key=lambda each: (-each.count, each.id))

    def examples(self, pattern: Pattern) -> list[Candidate]:
        return sorted(self._clearest[pattern.id].values())
