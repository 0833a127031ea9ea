"""What questions are made from: successful runs, the moments in them, and drafts about those."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from misstep.core.trajectory import Message, Trajectory, exchanges
from misstep.core.verdict import Verdict
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.steps import Call, read_call
from misstep.probes.build.calls import identity, phrase, possible_identifiers, values_of
from misstep.probes.question import Kind

_AGREEMENT = 2 / 3

OPTIONS = 4


@dataclass(eq=False)
class Rollout:
    run: Trajectory
    """Without labels, references or hidden scripts."""
    calls: list[Call]
    askable: list[int]
    """The steps that may be a right answer."""
    successes: list["Rollout"] = field(default_factory=list)
    """The task's successful rollouts, this one included."""
    failures: list["Rollout"] = field(default_factory=list)

    _mentions: dict[tuple[str, str | None], int] = field(default_factory=dict)

    @cached_property
    def phrases(self) -> list[str]:
        """Each message in the form that `phrase` gives a value."""
        return [phrase(_all_text(message)) for message in self.run.messages]

    def first_mention(self, wanted: str, role: str | None) -> int:
        """The position of the first message that holds a phrase, or one past the end."""
        if (wanted, role) not in self._mentions:
            messages = self.run.messages
            holders = (n for n, text in enumerate(self.phrases) if wanted in text)
            found = (n for n in holders if role in (None, messages[n].role))
            self._mentions[wanted, role] = next(found, len(messages))
        return self._mentions[wanted, role]

    @cached_property
    def moments(self) -> list["Moment"]:
        return [Moment(self, step) for step in self.askable]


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

    @cached_property
    def earlier(self) -> list[Call]:
        return [call for call in self.rollout.calls if call.step < self.step]

    @cached_property
    def calls(self) -> list[Call]:
        """The step's own calls."""
        return [call for call in self.rollout.calls if call.step == self.step]

    @cached_property
    def call(self) -> Call | None:
        """The step's first call, if it is well formed and did not fail."""
        usable = self.calls and self.calls[0].arguments is not None and not self.calls[0].failed
        return self.calls[0] if usable else None

    @property
    def follows_failure(self) -> bool:
        return bool(self.earlier) and self.earlier[-1].failed

    def has_seen(self, value: str | float | None, role: str | None = None) -> bool:
        return self.rollout.first_mention(phrase(value), role) < self.step

    @cached_property
    def identifiers(self) -> list[str]:
        """What the conversation has named so far, the latest first."""
        said = (message.content for message in self.before[::-1] if message.role != "system")
        return list(dict.fromkeys(each for text in said for each in possible_identifiers(text)))

    @cached_property
    def outstanding(self) -> list[Call]:
        """What any successful rollout does that this one has not done yet."""
        done = Counter(identity(call) for call in self.earlier)
        found = []
        for rollout in self.rollout.successes:
            made: Counter[object] = Counter()
            for call in rollout.calls:
                made[identity(call)] += 1
                if made[identity(call)] > done[identity(call)]:
                    found.append(call)
        return found

    @cached_property
    def valid(self) -> list[Call]:
        """The calls that might be right here, none of which may be a distractor.

        They are those that a successful rollout made from this state, and the outstanding ones
        that need nothing unseen, since they could as well come in another order.
        """
        possible = [
            call
            for call in self.outstanding
            if all(self.has_seen(each.value) for each in call.identifiers if not each.minted)
            and not self._is_premature(call)
        ]
        return [*self.calls, *self._from_same_state(), *possible]

    def is_needed(self, call: Call, *, exactly: bool = False) -> bool:
        """Whether most successful rollouts do this too. One agent's habit is no right answer."""
        wanted = identity(call) if exactly else call.action
        doing = [
            any(wanted == (identity(each) if exactly else each.action) for each in rollout.calls)
            for rollout in self.rollout.successes
        ]
        return sum(doing) >= _AGREEMENT * len(doing)

    def is_grounded(self, call: Call) -> bool:
        """Whether all the text that the call passes could be copied from earlier messages."""
        return all(self.has_seen(value) for value in values_of(call) if isinstance(value, str))

    def _is_premature(self, call: Call) -> bool:
        """Whether it is a write that no successful rollout makes before this step's look-up."""
        if not (call.writes and self.call and self.call.reads):
            return False
        pair = identity(self.call), identity(call)
        orders = ([identity(each) for each in run.calls] for run in self.rollout.successes)
        firsts = (next(key for key in keys if key in pair) for keys in orders if pair[1] in keys)
        return pair[1] not in firsts

    def _from_same_state(self) -> Iterator[Call]:
        # Users word things differently in each rollout, so a state is the calls made so far.
        state = {identity(call) for call in self.earlier if not call.failed}
        for rollout in self.rollout.successes:
            made: set[object] = set()
            matching_step = None
            for call in rollout.calls:
                if made == state or call.step == matching_step:
                    matching_step = call.step
                    yield call
                if not call.failed:
                    made.add(identity(call))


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
    """Wrong options of its own, the best first."""
    is_wrong: Callable[[str], bool] | None = None
    """Says whether another question's right answer is surely wrong here."""
    preferred: frozenset[str] = field(default_factory=frozenset)
    """What failed rollouts of the task did, which makes the best distractor."""
    values: dict[str, str] = field(default_factory=dict)
    """By option, the value that sets it apart from the others."""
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
    """Runs with no outcome. They are among the successes only if they were accepted."""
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
    for run in runs:
        verdict = verdicts.get(run.record_id) if verdicts else None
        outcome = run.final_label or (verdict and verdict.final_label)
        labels = run.step_labels if verdicts is None else verdict.step_labels if verdict else {}
        askable = [step for step in run.steps if labels is None or labels.get(step) == 1]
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
