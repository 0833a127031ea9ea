"""Reading inputs, with what went wrong told on standard error."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from misstep.cli.output import tell
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.readers import Reading, Skipped
from misstep.readers.predictions import Recorded, read_judges

if TYPE_CHECKING:
    from misstep.labelling.truth import Need, Truth
    from misstep.training.sources import Sources


class Skips:
    """Tells of each skipped record, and counts them."""

    count = 0

    def __call__(self, skipped: Skipped) -> None:
        self.count += 1
        tell(f"skipped {skipped}")


def open_inputs(inputs: list[str], format: str | None) -> Reading:
    return Reading(inputs, format, on_skip=Skips())


def announced(reading: Reading) -> Iterator[Trajectory]:
    yield from reading
    for note in reading.notes():
        tell(f"note: {note}")


def read_recorded(
    verdicts: list[str],
    labels: list[Path] | None,
    random_only: bool | None = None,
    need: "Need" = "first_error",
) -> tuple[list[Recorded], dict[str, Trajectory] | None, int]:
    """The judges, the labels if any were named, and how many records were skipped."""
    if labels:
        judges, truth, skipped = read_labelled(verdicts, labels, random_only, need)
        return judges, truth.runs, skipped
    if random_only:
        raise MisstepError("--random-only needs --labels")
    skips = Skips()
    return read_judges(verdicts, None, skips), None, skips.count


def read_labelled(
    verdicts: list[str], labels: list[Path], random_only: bool | None, need: "Need" = "first_error"
) -> "tuple[list[Recorded], Truth, int]":
    from misstep.labelling.truth import drop_changed, read_truth

    skips = Skips()
    truth = read_truth(labels, skips, need)
    # An error rate from runs that were picked for being hard would be wrong, not just different.
    if random_only or (random_only is None and need == "any_error"):
        truth.keep_random(unrecorded=not random_only)
    judges = read_judges(verdicts, truth.runs, skips)
    drop_changed(truth, judges)
    for note in truth.notes():
        tell(f"warning: {note}")
    return judges, truth, skips.count


def open_sources(
    inputs: list[str],
    format: str | None,
    verdicts: str | None,
    labels: list[Path] | None,
    skips: Skips,
) -> "Sources":
    """Runs to learn from, with their own labels or with those that a flag names."""
    from misstep.labelling.truth import read_truth
    from misstep.training.sources import Sources

    if verdicts and labels:
        raise MisstepError("give --verdicts or --labels, not both")
    sources = Sources(inputs, format, on_skip=skips)
    if verdicts:
        sources.judge = only_one(read_judges([verdicts], None, skips))
    if labels:
        sources.truth = read_truth(labels, skips, need="outcome")
        sources.notes += sources.truth.left_out()
    return sources


def only_one(judges: list[Recorded]) -> Recorded:
    if len(judges) > 1:
        raise MisstepError(f"name one judge's verdicts, not {', '.join(j.name for j in judges)}")
    return judges[0]
