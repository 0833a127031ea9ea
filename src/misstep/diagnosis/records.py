"""What a diagnosis says: of one run, of a pattern, and of all the runs."""

from typing import Any, Literal

from msgspec import Struct

from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Blame, Quote
from misstep.metrics.pass_rates import PassRateSummary

DIAGNOSIS_FORMAT = 1
PATTERNS_FORMAT = 1

Basis = Literal["expected", "contrast", "rule", "check", "model"]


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
    agent: str | None = None
    """In a team, the speaker who is to blame."""
    basis: Basis | None = None
    judge: str | None = None
    """The model that `--judge` asked about this run, if its answer is the one shown."""
    kind: str | None = None
    pattern: str | None = None
    """The id of its pattern."""
    reason: str = ""
    evidence: list[Quote] = []
    unverified: int = 0
    """How many of a model's quotes were dropped, as the run does not hold them."""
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
    description: str | None = None
    """Of a pattern that a model named, whose `fix` is then only its suggestion."""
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
    unscored: int = 0
    """Failures on which the model gave no answer."""
    by_blame: dict[str, int] = {}
    by_agent: dict[str, int] = {}
    failed_by_dataset: dict[str, int]
    by_basis: dict[str, int]
    pass_rates: PassRateSummary
    patterns: list[Pattern]
    """The one that accounts for most failures first."""


class NamedPattern(Struct):
    id: str
    title: str
    description: str
    change: Literal["prompt", "tool", "rule"]
    suggestion: str


class Naming(Struct):
    """A model's list of patterns, and where it put each failure."""

    source: str
    """A digest of the model, and of the diagnoses or the earlier list that it came from."""
    named: list[NamedPattern] | None = None
    assigned: dict[str, str | None] = {}
    """By a digest of the diagnosis."""


class StoredPatterns(Struct, kw_only=True):
    """`patterns.json`, which `compare` and a later job's `--patterns` read."""

    format: int = PATTERNS_FORMAT
    passed: int
    failed: int
    patterns: list[Pattern]
    naming: Naming | None = None
    totals: DiagnosisSummary | None = None
    """The rest of the summary, for `misstep.load`."""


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
