"""Totals over graded runs, gathered in one pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from misstep.core.trajectory import Trajectory, run_name, speakers
from misstep.core.verdict import Verdict
from misstep.metrics.origins import Origin, OriginKind, find_origins, worth_a_look
from misstep.metrics.pass_rates import PassRates, PassRateSummary
from misstep.metrics.rules import RuleCounts

POSITION_BINS = 10
_RUNS_TO_LOOK_AT = 5
_IN_AN_OUTLINE = {"model", "dataset", "task"}

State = Literal["errors", "unscored", "partial", "clean"]


@dataclass
class Damage:
    """How many runs and later steps one kind of origin affects."""

    runs: int = 0
    later_steps: int = 0
    irreversible_runs: int = 0

    @property
    def extent(self) -> int:
        return self.runs + self.later_steps


@dataclass
class Cohort:
    """Scored runs with one outcome. A share of good steps means little without their length."""

    runs: int = 0
    with_errors: int = 0
    steps: int = 0
    good_steps: int = 0

    def add(self, verdict: Verdict, steps: int) -> None:
        self.runs += 1
        self.with_errors += verdict.first_error is not None
        self.steps += steps
        self.good_steps += sum(label == 1 for label in verdict.step_labels.values())


@dataclass
class Faults:
    """One agent's part in the teams' runs that have an error."""

    first_errors: int = 0
    origins: int = 0
    wrong_steps: int = 0
    steps: int = 0


class Flagged(NamedTuple):
    """A run to look at."""

    name: str
    first_error: Origin
    irreversible: bool


class Look(NamedTuple):
    """A run's first step that is worth a look."""

    name: str
    step: int
    reason: str


@dataclass
class Summary:
    by: Sequence[str] = ()
    """The fields that the user asked to break the totals down by."""
    runs: int = 0
    unscored: int = 0
    with_errors: int = 0
    with_irreversible_errors: int = 0
    partly_labelled: int = 0
    """Scored runs with no error but some unlabelled steps, which are not known to be clean."""
    labels: Counter[int] = field(default_factory=Counter)
    origins: dict[OriginKind, Damage] = field(default_factory=lambda: defaultdict(Damage))
    first_error_bins: Counter[int] = field(default_factory=Counter)
    by_log_outcome: dict[int | None, Cohort] = field(default_factory=lambda: defaultdict(Cohort))
    by_judge_outcome: dict[int | None, Cohort] = field(default_factory=lambda: defaultdict(Cohort))
    to_look_at: list[Flagged] = field(default_factory=list)
    """The first few runs with errors, irreversible ones first."""
    worth_a_look: int = 0
    """Runs with such a step, whether or not they have errors."""
    first_looks: list[Look] = field(default_factory=list)
    by_agent: dict[str, Faults] = field(default_factory=lambda: defaultdict(Faults))
    dropped_quotes: int = 0
    """A model's quotes that were not found in their runs."""
    rules: RuleCounts = field(default_factory=RuleCounts)

    def __post_init__(self) -> None:
        self._rates = PassRates(self.by)

    @cached_property
    def outcomes(self) -> PassRateSummary:
        """Ask only once every run is added."""
        return self._rates.result()

    @property
    def unexplained(self) -> int:
        """Failed runs with no step at -1, scored or not."""
        return self.outcomes.failed - self.by_log_outcome.get(-1, Cohort()).with_errors

    @property
    def explains_little(self) -> bool:
        return self.unexplained > self.outcomes.failed / 2

    @property
    def scored(self) -> int:
        return self.runs - self.unscored

    @property
    def clean(self) -> int:
        return self.scored - self.with_errors - self.partly_labelled

    def needs_text(self, verdict: Verdict, outline: Trajectory) -> bool:
        """Of a run with no error, only the shape and the fields in `by` are counted."""
        return not _IN_AN_OUTLINE.issuperset(self.by)

    def add(self, verdict: Verdict, run: Trajectory) -> None:
        self.runs += 1
        self.labels.update(verdict.step_labels.values())
        self._rates.add(run, has_error=verdict.first_error is not None)
        if verdict.status == "unscored":
            self.unscored += 1
            return
        steps = run.steps
        self.dropped_quotes += sum(finding.unverified for finding in verdict.steps.values())
        self.rules.add(verdict.rules, run)
        self.by_log_outcome[run.final_label].add(verdict, len(steps))
        self.by_judge_outcome[verdict.final_label].add(verdict, len(steps))
        for step in worth_a_look(verdict)[:1]:
            self.worth_a_look += 1
            if len(self.first_looks) < _RUNS_TO_LOOK_AT:
                self.first_looks.append(Look(run_name(run), step, verdict.steps[step].reason))
        if origins := find_origins(verdict, run):
            self._add_errors(run_name(run), origins)
            if speakers(run):
                self._add_agents(verdict, run, origins)
            self.first_error_bins[position_bin(origins[0].step, steps)] += 1
        else:
            self.partly_labelled += state_of(run, verdict) == "partial"

    def ranked_origins(self) -> list[tuple[OriginKind, Damage]]:
        """By the number of runs that each kind affects, then by the number of later steps."""
        return sorted(
            self.origins.items(),
            key=lambda pair: (pair[1].runs, pair[1].later_steps, pair[1].irreversible_runs),
            reverse=True,
        )

    def _add_agents(self, verdict: Verdict, run: Trajectory, origins: list[Origin]) -> None:
        starts = {origin.step for origin in origins}
        for step in run.steps:
            faults = self.by_agent[run.messages[step].name or ""]
            faults.first_errors += step == verdict.first_error
            faults.origins += step in starts
            faults.wrong_steps += verdict.step_labels.get(step) == -1
            faults.steps += 1

    def _add_errors(self, name: str, origins: list[Origin]) -> None:
        irreversible = any(origin.irreversible for origin in origins)
        self.with_errors += 1
        self.with_irreversible_errors += irreversible
        for kind in dict.fromkeys(origin.kind for origin in origins):
            alike = [origin for origin in origins if origin.kind == kind]
            damage = self.origins[kind]
            damage.runs += 1
            damage.later_steps += sum(len(origin.symptoms) for origin in alike)
            damage.irreversible_runs += any(origin.irreversible for origin in alike)
        self.to_look_at.append(Flagged(name, origins[0], irreversible))
        self.to_look_at.sort(key=lambda flagged: not flagged.irreversible)
        del self.to_look_at[_RUNS_TO_LOOK_AT:]


def state_of(run: Trajectory, verdict: Verdict) -> State:
    if verdict.status == "unscored":
        return "unscored"
    if verdict.first_error is not None:
        return "errors"
    return "clean" if all(step in verdict.step_labels for step in run.steps) else "partial"


def position_bin(step: int, steps: list[int]) -> int:
    """The tenth of a run that a step falls in, from 0 for its first step to 9 for its last."""
    before = sum(other < step for other in steps)
    return min(POSITION_BINS * before // max(len(steps) - 1, 1), POSITION_BINS - 1)
