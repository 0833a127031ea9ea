"""What questions are made from: successful runs, the moments in them, and drafts about those."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misstep.core.trajectory import Message, Trajectory, exchanges
from misstep.core.verdict import Verdict
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.steps import Call, read_call
from misstep.probes.build.calls import identity, phrase, possible_identifiers, values_of
from misstep.probes.build.successes import Choice, SuccessfulCalls, states
from misstep.probes.question import Kind

_AGREEMENT = 2 / 3

OPTIONS = 4


@dataclass(eq=False)
class Rollout:
    """What its moments ask of it is indexed here once, since a run may have thousands of them."""

    run: Trajectory
    """Without labels, references or hidden scripts."""
    calls: list[Call]
    askable: set[int]
    """The steps that may be a right answer."""
    successes: list["Rollout"] = field(default_factory=list)
    """The task's successful rollouts, this one included."""
    failures: list["Rollout"] = field(default_factory=list)

    _mentions: dict[tuple[str, str | None], int] = field(default_factory=dict)

    @cached_property
    def phrases(self) -> list[str]:
        """Each message in the form that `phrase` gives a value."""
        return [phrase(_all_text(message)) for message in self.run.messages]

    @cached_property
    def _messages_by_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for position, text in enumerate(self.phrases):
            for word in set(text.split()) or [""]:
                found[word].append(position)
        return found

    def mentions(self, wanted: str) -> Iterator[int]:
        """The positions of the messages that hold a phrase."""
        holders = (self._messages_by_word.get(word, []) for word in wanted.split() or [""])
        return (n for n in min(holders, key=len) if wanted in self.phrases[n])

    def first_mention(self, value: str | float | None, role: str | None = None) -> int:
        """The position of the first message that holds a value, or one past the end."""
        if (key := (phrase(value), role)) not in self._mentions:
            messages = self.run.messages
            found = (n for n in self.mentions(key[0]) if role in (None, messages[n].role))
            self._mentions[key] = next(found, len(messages))
        return self._mentions[key]

    def last_first_mention(self, values: Iterable[str]) -> int:
        """The position by which all these values have been seen."""
        return max(map(self.first_mention, values), default=-1)

    @cached_property
    def identifiers(self) -> list[tuple[int, str]]:
        """Each naming of a possible identifier, with its message's position, the latest first."""
        return [
            (position, each)
            for position, message in reversed(list(enumerate(self.run.messages)))
            if message.role != "system"
            for each in possible_identifiers(message.content)
        ]

    def calls_before(self, step: int) -> int:
        return bisect_left(self.calls, step, key=attrgetter("step"))

    @cached_property
    def successful(self) -> SuccessfulCalls:
        """The task's first success makes it for all."""
        if self is not self.successes[0]:
            return self.successes[0].successful
        return SuccessfulCalls([each.calls for each in self.successes])

    @cached_property
    def states(self) -> list[tuple[int, int]]:
        return list(states(self.calls))

    @cached_property
    def made_at(self) -> NDArray[np.float64]:
        """For each successful call, the step at which this rollout makes it."""
        return self.successful.steps_in(self.calls)

    @cached_property
    def named_at(self) -> NDArray[np.int_]:
        """For each successful call, the position by which its identifiers have been seen."""
        needs = ([i.value for i in c.identifiers if not i.minted] for c in self.successful.calls)
        return np.array(list(map(self.last_first_mention, needs)))

    @cached_property
    def moments(self) -> list["Moment"]:
        return [Moment(self, step) for step in sorted(self.askable)]


@dataclass(eq=False)
class Moment:
    """A decision point: a successful run just before one of its steps."""

    rollout: Rollout
    step: int

    @property
    def before(self) -> list[Message]:
        return self.rollout.run.messages[: self.step]

    @property
    def message(self) -> Message:
        return self.rollout.run.messages[self.step]

    @property
    def earlier(self) -> list[Call]:
        return self.rollout.calls[: self._call_count]

    @cached_property
    def _call_count(self) -> int:
        return self.rollout.calls_before(self.step)

    @cached_property
    def calls(self) -> list[Call]:
        """The step's own calls."""
        return self.rollout.calls[self._call_count : self.rollout.calls_before(self.step + 1)]

    @cached_property
    def call(self) -> Call | None:
        """The step's first call, if it is well formed and did not fail."""
        usable = self.calls and self.calls[0].arguments is not None and not self.calls[0].failed
        return self.calls[0] if usable else None

    @property
    def follows_failure(self) -> bool:
        return bool(self._call_count) and self.rollout.calls[self._call_count - 1].failed

    def has_seen(self, value: str | float | None, role: str | None = None) -> bool:
        return self.rollout.first_mention(value, role) < self.step

    @property
    def outstanding(self) -> Choice:
        """What any successful rollout does that this one has not done yet."""
        return self.rollout.made_at >= self.step

    @property
    def valid(self) -> Choice:
        """The calls that might be right here, none of which may be a distractor.

        They are those that a successful rollout made from this state, and the outstanding ones
        that need nothing unseen, since they could as well come in another order.
        """
        rollout = self.rollout
        possible = self.outstanding & (rollout.named_at < self.step)
        if self.call and self.call.reads:
            possible &= ~rollout.successful.writes_only_after(self.call)
        return possible | rollout.successful.made_from(rollout.states[self._call_count])

    @property
    def valid_calls(self) -> Iterator[Call]:
        return compress(self.rollout.successful.calls, self.valid)

    def is_needed(self, call: Call, *, exactly: bool = False) -> bool:
        """Whether most successful rollouts do this too. One agent's habit is no right answer."""
        known = self.rollout.successful
        doing = known.by_identity[identity(call)] if exactly else known.by_action[call.action]
        return doing >= _AGREEMENT * len(self.rollout.successes)

    def is_grounded(self, call: Call) -> bool:
        """Whether all the text that the call passes could be copied from earlier messages."""
        return all(self.has_seen(value) for value in values_of(call) if isinstance(value, str))


@dataclass(eq=False, kw_only=True)
class Draft:
    """A question before its prompt is written.

    A choice has `distractors` or `is_wrong`. A completion has neither.
    """

    moment: Moment
    ask: str
    right: str
    kind: Kind = "choice"
    cue: str | None = None
    distractors: Sequence[str] = ()
    """Wrong options of its own, the best first, or what `write` makes them from."""
    write: Callable[[str], str] = str
    is_wrong: Callable[[str], bool] | None = None
    """Says whether another question's right answer is surely wrong here."""
    preferred: frozenset[str] = field(default_factory=frozenset)
    """What failed rollouts of the task did, which makes the best distractor."""
    value: str | None = None
    """What sets the right option apart, where `distractors` are such values too."""
    keeps_values: bool = True
    """Whether those values are in the run, and so must stay in a shortened prompt."""
    evidence: Sequence[str] = ()
    """Values that the prompt must still show after it is shortened."""
    shows_steps: bool = True
    """If not, the prompt has only what the user said."""
    also_right: Sequence[str] = ()
    """Other successful rollouts' answers, where they are not calls."""
    to_degrade: str | None = None
    """The right answer, as given to a model that writes distractors. None keeps real ones."""

    @property
    def task_id(self) -> str:
        return self.moment.rollout.run.task_id


class Item(NamedTuple):
    """A draft with its distractors."""

    draft: Draft
    right: str
    wrong: Sequence[str]
    wrong_values: Sequence[str] = ()
    """The draft's `distractors` that `wrong` was written from."""


Maker = Callable[[Sequence[Rollout]], Iterable[Draft]]
"""Drafts one task's questions from the successful rollouts."""


def moments(rollouts: Iterable[Rollout]) -> Iterable[Moment]:
    return (moment for rollout in rollouts for moment in rollout.moments)


@dataclass
class SortedRuns:
    """The runs that were read, by outcome."""

    successes: list[Rollout] = field(default_factory=list)
    failed: int = 0
    unknown: int = 0
    """Runs with no outcome, other than stand-ins. They are successes only if they were accepted."""
    stand_ins: int = 0
    """Runs with no outcome and no error found, taken as successes where their task has none."""
    unjudged: int = 0
    """Successful runs that the verdicts do not label, so that no step of theirs is asked."""


def sort_runs(
    runs: Iterable[Trajectory],
    verdicts: Mapping[str, Verdict] | None,
    options: JudgeOptions,
    *,
    accept_unknown: bool,
) -> SortedRuns:
    by_outcome = SortedRuns()
    successes: dict[str, list[Rollout]] = defaultdict(list)
    failures: dict[str, list[Rollout]] = defaultdict(list)
    faultless = []
    for run in runs:
        verdict = verdicts.get(run.record_id) if verdicts else None
        outcome = run.final_label or (verdict and verdict.final_label)
        labels = run.step_labels if verdicts is None else verdict.step_labels if verdict else {}
        askable = {step for step in run.steps if labels is None or labels.get(step) == 1}
        task = run.task_id
        rollout = Rollout(
            run.for_judge(), _calls(run, options), askable, successes[task], failures[task]
        )
        by_outcome.unknown += not outcome
        if outcome == -1:
            by_outcome.failed += 1
            failures[task].append(rollout)
        elif outcome == 1 or accept_unknown:
            by_outcome.unjudged += verdicts is not None and not labels
            by_outcome.successes.append(rollout)
            successes[task].append(rollout)
        elif verdict and labels and verdict.final_label is None and verdict.first_error is None:
            faultless.append(rollout)
    stand_ins = [rollout for rollout in faultless if not rollout.successes]
    for rollout in stand_ins:
        rollout.successes.append(rollout)
    by_outcome.successes += stand_ins
    by_outcome.stand_ins = len(stand_ins)
    by_outcome.unknown -= len(stand_ins)
    return by_outcome


def _calls(run: Trajectory, options: JudgeOptions) -> list[Call]:
    tools = {tool.function.name: tool for tool in run.tools}
    calls = []
    for step, written, result in exchanges(run.messages):
        calls.append(read_call(step, written, tools, options))
        if result is not None:
            calls[-1].answer_with(result, run.messages[result])
    return calls


def _all_text(message: Message) -> str:
    return " ".join([message.content, *(call.function.arguments for call in message.tool_calls)])
