"""Reading inputs, with what went wrong told on standard error."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from misstep.cli.output import tell, tell_skip
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.readers import Reading, Skipped
from misstep.readers.predictions import only_one, read_judges

if TYPE_CHECKING:
    from misstep.evaluation.inputs import Inputs
    from misstep.masking import Masker
    from misstep.training.sources import Sources


class Skips:
    """Tells of skipped records, and counts them."""

    count = 0

    def __call__(self, skipped: Skipped) -> None:
        self.count += 1
        tell_skip(skipped)


def open_inputs(inputs: list[str], format: str | None) -> Reading:
    return Reading(inputs, format, on_skip=Skips())


def announced(reading: Reading) -> Generator[Trajectory]:
    # `--limit` stops early, and what was read must still be told of.
    with suppress(GeneratorExit):
        yield from reading
    tell_skip.finish()
    for note in reading.notes():
        tell_note(note)


def tell_note(text: str) -> None:
    tell(f"note: {text}")


def open_recorded(
    verdicts: list[str], labels: list[Path] | None, random_only: bool | None
) -> "Inputs":
    from misstep.evaluation.inputs import Inputs

    return Inputs(verdicts, labels or (), random_only, Skips(), lambda it: tell(f"warning: {it}"))


def open_sources(
    inputs: list[str],
    format: str | None,
    verdicts: str | None,
    labels: list[Path] | None,
    masker: "Masker",
    skips: Skips,
) -> "Sources":
    """Runs to learn from, with their own labels or with those that a flag names."""
    from misstep.grading.settings import check_masking
    from misstep.labelling.truth import read_truth
    from misstep.training.sources import Sources

    if verdicts and labels:
        raise MisstepError("give --verdicts or --labels, not both")
    for given in inputs:
        check_masking(Path(given), masker)
    sources = Sources(inputs, format, on_skip=skips)
    if verdicts:
        sources.judge = only_one(read_judges([verdicts], None, skips))
    if labels:
        sources.truth = read_truth(labels, skips, need="outcome")
        sources.notes += sources.truth.left_out()
    return sources
