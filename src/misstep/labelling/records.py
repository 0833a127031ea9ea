"""What a review records about a run: the labels, who made them, and which text they are about."""

import unicodedata
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError, check_format
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory, logged_messages

Sampling = Literal["random", "doubt", "disagreement", "chosen", "imported"]
"""How a run reached a labeller. Only the random ones can stand for all runs."""

_LONGEST_NAME = 80

# Persian and Indian scripts need the two joiners. Other invisible characters only disguise a name.
_JOINERS = "\u200c\u200d"

LABELLED_BY = "labelled_by"
PROVENANCE = "misstep_review"
PROVENANCE_FORMAT = 1

Maker = Literal["person", "model"]


class StepLabel(Struct, kw_only=True):
    label: Label | None
    """None for a step that has only a note so far."""
    cause: int | None = None
    """The earlier error that the labeller carried to this step."""
    note: str = ""
    suggested: bool = False
    """The labeller had been shown a judge's labels for this run."""


class Labelling(Struct, kw_only=True):
    """One labeller's work on one run."""

    labeller: str
    by: Maker = "person"
    """A model's labels can be imported and compared, but never count as people's."""
    steps: dict[int, StepLabel] = {}
    outcome: Label | None = None
    outcome_suggested: bool = False
    note: str = ""
    finished: bool = False
    sampled: Sampling = "chosen"
    revision: int = 0
    updated_at: str = ""

    @property
    def labels(self) -> dict[int, Label]:
        return {step: each.label for step, each in self.steps.items() if each.label is not None}

    def says_the_same(self, other: Self) -> bool:
        return (self.labels, self.outcome) == (other.labels, other.outcome)


class Choice(Struct, kw_only=True):
    label: Label
    settled_by: str


class Settlement(Struct, kw_only=True):
    """The final word where labellers differ. Their own labels stay as they were."""

    steps: dict[int, Choice] = {}
    outcome: Choice | None = None
    note: str = ""
    revision: int = 0
    updated_at: str = ""


class Reviewed(NamedTuple):
    run: Trajectory
    labellings: list[Labelling]
    settlement: Settlement | None


class StepProvenance(Struct, kw_only=True, omit_defaults=True):
    cause: int | None = None
    note: str = ""
    suggested: bool = False
    settled_by: str | None = None


class Provenance(Struct, kw_only=True):
    """Where a run's labels came from, as its `meta` and an exported file record it."""

    format: int
    digest: str
    """Of the run's id and messages, so that labels alone still know which text they are about."""
    outdated: bool = False
    """The review's input has other messages under this id by now."""
    labellers: list[str]
    sampled: Sampling
    suggested: bool
    settled: bool = False
    disputed_steps: list[int] = []
    outcome_disputed: bool = False
    outcome_suggested: bool = False
    note: str = ""
    steps: dict[int, StepProvenance] = {}
    """Only those that have something to say."""


def labelled_by(run: Trajectory) -> Maker | None:
    """Who made a run's labels, or None if nobody said."""
    if "judge" in run.meta and not run.messages:
        return "model"
    said = str(run.meta.get(LABELLED_BY)).strip().lower()
    if said == "person":
        return "person"
    # AgentProcessBench's predictions, or a verdict merged with its run.
    is_verdict = "status" in run.meta and run.meta.keys() & {"annotator", "judge"}
    return "model" if said == "model" or is_verdict else None


def provenance(run: Trajectory) -> Provenance | None:
    """None for labels that never passed through a review."""
    given = run.meta.get(PROVENANCE)
    if given is None:
        return None
    what = f"`{PROVENANCE}` of {run.record_id!r}"
    try:
        # CSV and other tables hold it as JSON text.
        given = jsonio.loads(given) if isinstance(given, str) else given
        version = given.get("format") if isinstance(given, dict) else None
        check_format(what, msgspec.convert(version, int, strict=False), PROVENANCE_FORMAT)
        return msgspec.convert(given, Provenance, strict=False, str_keys=True)
    except (ValueError, msgspec.ValidationError) as error:
        raise MisstepError(f"{what} is damaged ({error}): export the labels again") from None


def run_digest(run: Trajectory) -> str:
    """What labels are tied to, so that they never pass to other text under the same id."""
    return jsonio.digest([run.record_id, logged_messages(run)])[:32]


def labelled_digest(run: Trajectory) -> str | None:
    if run.messages:
        return run_digest(run)
    return found.digest if (found := provenance(run)) else None


def clean_name(given: str) -> str:
    """Spelt one way, so that one person is not taken for two."""
    name = " ".join(unicodedata.normalize("NFKC", given).split())
    if not 0 < len(name.strip(_JOINERS)) <= len(name) <= _LONGEST_NAME:
        raise MisstepError(f"a name needs 1 to {_LONGEST_NAME} characters")
    if not all(each.isprintable() or each in _JOINERS for each in name):
        raise MisstepError("a name cannot hold control codes or unseen characters")
    return name


def name_key(name: str) -> str:
    """Equal for names that differ only in case."""
    return name.casefold()
