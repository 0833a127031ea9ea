"""What a diagnosis says: of one run, of a pattern, and of all the runs."""

from typing import Any, Literal

from msgspec import Struct

from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Quote
from misstep.metrics.pass_rates import PassRateSummary

DIAGNOSIS_FORMAT = 1

Basis = Literal["expected", "contrast", "rule", "check", "model"]
Blame = Literal["agent", "user", "environment"]


class Difference(Struct):
    """One argument of a call, beside what it should have been. An absent one is None."""

    argument: str
    given: Any
    wanted: Any


class Diagnosis(Struct, kw_only=True):
    """A line of `diagnoses.jsonl`."""

    format: int = DIAGNOSIS_FORMAT
    record_id: str = ""
    task_id: str = ""
    status: Literal["explained", "unexplained", "unscored"] = "explained"
    step: int | None = None
    """The decisive message's index."""
    blame: Blame | None = None
    basis: Basis | None = None
    kind: str | None = None
    pattern: str | None = None
    """The id of its pattern."""
    reason: str = ""
    evidence: list[Quote] = []
    fix: str | None = None
    tool: str | None = None
    argument: str | None = None
    """Of the `differences`, the one that names the pattern."""
    differences: list[Difference] = []
    rule: str | None = None
    """The id of a rule that the decisive step breaks, whatever the basis."""
    passing_runs: int = 0
    """How many passing runs the task has. A contrast rests on them all."""
    passing_run: str | None = None
    """The `record_id` of the closest."""


class Pattern(Struct, kw_only=True):
    """Failures that one change would fix."""

    id: str
    """The kind of fault, the tool and the argument, so that it is the same in every job."""
    title: str
    fix: str
    kind: str
    tool: str | None
    argument: str | None
    count: int = 0
    tasks: dict[str, int] = {}
    """Each of these four counts the pattern's runs, the commonest first."""
    models: dict[str, int] = {}
    datasets: dict[str, int] = {}
    bases: dict[str, int] = {}
    examples: list[str] = []
    """The `record_id` of its clearest runs."""


class DiagnosisSummary(Struct, kw_only=True):
    """What `misstep diagnose --json` prints."""

    format: int = DIAGNOSIS_FORMAT
    runs: int
    has_outcomes: bool
    """Without them, the runs in which a judge found an error stand for the failed ones."""
    failed: int
    explained: int
    unexplained: int
    failed_by_dataset: dict[str, int]
    by_basis: dict[str, int]
    pass_rates: PassRateSummary
    patterns: list[Pattern]
    """The one that accounts for most failures first."""


class ExpectedAction(Struct):
    tool: str
    arguments: dict[str, Any]
    step: int | None
    """Where the run made this call, or the one that it made in its place."""
    state: Literal["met", "differs", "missing"]
    by_user: bool = False


class Example(Struct, kw_only=True):
    """A failed run with all that a page shows beside it."""

    diagnosis: Diagnosis
    run: Trajectory
    passing: Trajectory | None = None
    passing_step: int | None = None
    """The step of `passing` that answers to the decisive step."""
    expected: list[ExpectedAction] | None = None
    """The changes that the task expects. An empty list expects none, and None is no list."""
