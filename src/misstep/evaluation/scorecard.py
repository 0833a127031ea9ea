"""The result of scoring judges. As JSON, it is what `misstep score --json` prints."""

from msgspec import Struct

from misstep.labelling.truth import ReviewCounts
from misstep.metrics.bootstrap import Difference, Estimate
from misstep.metrics.correlation import Correlation
from misstep.metrics.error_analysis import Diagnosis
from misstep.metrics.policies import Policy, RightAnswers
from misstep.metrics.protocols import Scores

SCORECARD_FORMAT = 1


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A row of the leaderboard."""

    name: str
    overall: Scores
    subsets: dict[str, Scores]


class JudgeEntry(Entry, kw_only=True):
    without_label: int
    """Predictions that have no label, and so were left out."""
    diagnosis: Diagnosis
    threshold: float | None = None
    """For a judge that gives step scores."""
    fall_off: Estimate | None = None
    """On ProcessBench, F1 on the hardest subset minus F1 on the easiest."""


class ThinkingEffect(Struct):
    plain: str
    thinking: str
    differences: dict[str, Difference]


class Scorecard(Struct, kw_only=True):
    format: int = SCORECARD_FORMAT
    protocol: str
    seed: int
    judges: list[JudgeEntry]
    """In the order given."""
    baselines: list[Entry]
    published: list[Entry]
    outcome_correlation: Correlation | None
    """Between outcome accuracy and step accuracy, across judges."""
    thinking: list[ThinkingEffect]
    policies: list[Policy]
    right_answers: dict[str, RightAnswers]
    review: ReviewCounts | None = None
    """For labels that came from a review."""
    notes: list[str]
    """All that a reader must know to read the figures rightly."""
