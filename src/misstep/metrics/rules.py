"""How each rule fared over many runs, in those that passed and those that failed."""

from msgspec import Struct, field

from misstep.core.labels import OUTCOMES
from misstep.core.trajectory import Trajectory, run_name
from misstep.core.verdict import RuleResult

_EXAMPLES = 3
# Fewer breaches than this say nothing, and a ratio above that is "about as often".
_ENOUGH_BREACHES = 3
_ALIKE = 2 / 3


class RuleRuns(Struct):
    """Runs with one outcome: all, and those where a rule applied, was broken or was undecided."""

    runs: int = 0
    applied: int = 0
    broken: int = 0
    undecided: int = 0


class RuleExample(Struct):
    record_id: str
    name: str
    outcome: str
    step: int
    why: str


class RuleCount(Struct):
    id: str
    applied: int = 0
    """This and the next two count calls or replies, over all runs."""
    broken: int = 0
    undecided: int = 0
    why_undecided: str | None = None
    passed: RuleRuns = field(default_factory=RuleRuns)
    failed: RuleRuns = field(default_factory=RuleRuns)
    unknown: RuleRuns = field(default_factory=RuleRuns)
    examples: list[RuleExample] = []
    """The first few breaches, for each outcome."""

    @property
    def runs_broken(self) -> int:
        return self.passed.broken + self.failed.broken + self.unknown.broken

    @property
    def is_never_decided(self) -> bool:
        return self.undecided == self.applied > 0

    @property
    def is_noisy(self) -> bool:
        """Passing runs break it about as often as failed ones, so it says little of failure."""
        passed, failed = self.passed, self.failed
        if passed.broken < _ENOUGH_BREACHES or not failed.runs:
            return False
        return passed.broken / passed.runs >= _ALIKE * failed.broken / failed.runs

    def add(self, result: RuleResult, run: Trajectory) -> None:
        self.applied += result.applied
        self.broken += len(result.breaches)
        self.undecided += result.undecided
        self.why_undecided = self.why_undecided or result.why
        outcome = OUTCOMES.get(run.final_label or 0, "unknown")
        runs: RuleRuns = getattr(self, outcome)
        runs.runs += 1
        runs.applied += bool(result.applied)
        runs.undecided += bool(result.undecided)
        for step, why in ((one.message, one.text) for one in result.breaches[:1]):
            runs.broken += 1
            if runs.broken <= _EXAMPLES:
                self.examples.append(RuleExample(run.record_id, run_name(run), outcome, step, why))


class RuleCounts(dict[str, RuleCount]):
    """By id, in the order of the rules file."""

    def add(self, results: dict[str, RuleResult] | None, run: Trajectory) -> None:
        for id, result in (results or {}).items():
            if id not in self:
                self[id] = RuleCount(id)
            self[id].add(result, run)
