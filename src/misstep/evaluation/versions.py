"""A version of an agent, as `compare` is given it: its verdicts, its runs, or both."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, RUN_VERDICTS
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.settings import is_run_folder
from misstep.labelling.sources import Source
from misstep.readers.predictions import Recorded, name_and_path, read_judges, tell_apart, title_of
from misstep.readers.scan import OnSkip, Skipped


class Held(NamedTuple):
    """Runs that a program holds, with their verdicts."""

    pairs: Callable[[], Iterator[tuple[Trajectory, Verdict]]]

    def runs(self, on_skip: OnSkip | None) -> Iterator[tuple[Trajectory, Verdict]]:
        return self.pairs()


@dataclass
class Version:
    recorded: Recorded
    """It holds no verdicts if the logs were never graded."""
    source: Source | Held | None
    """None for verdicts that lie apart from their runs."""

    @property
    def name(self) -> str:
        return self.recorded.name

    @property
    def judges(self) -> set[str]:
        return {verdict.judge for verdict in self.recorded.verdicts.values()}

    def runs(self, on_skip: OnSkip | None = None) -> Iterator[tuple[Trajectory, Verdict | None]]:
        for run, verdict in self.source.runs(on_skip) if self.source else ():
            # A sub-agent's run is a part of another, and no try at the task.
            if run.parent_id is None or run.final_label is not None:
                yield run, verdict


def read_versions(given: Iterable[str | Version], on_skip: OnSkip) -> tuple[Version, Version]:
    versions = [version for each in given for version in _versions(each, on_skip)]
    tell_apart([each.recorded for each in versions])
    if len(versions) != 2:
        raise not_two([each.recorded for each in versions])
    return versions[0], versions[1]


def not_two(sides: list[Recorded]) -> MisstepError:
    names = ", ".join(side.name for side in sides)
    return MisstepError(f"a comparison takes two sets of verdicts, but these hold: {names}")


def _versions(given: str | Version, on_skip: OnSkip) -> list[Version]:
    if isinstance(given, Version):
        return [given]
    # Held back, since every record of a log is skipped by the reader of verdicts.
    skips: list[Skipped] = []
    try:
        judges = read_judges([given], None, skips.append)
    except MisstepError as no_verdicts:
        if not _may_be_logs(given):
            raise
        try:
            return [_logs(given)]
        except MisstepError as no_runs:
            raise MisstepError(f"{no_verdicts}, and {no_runs}") from None
    # A log's own `prediction`, or its empty `step_labels`, reads as an unscored verdict.
    scored = any(each.status == "done" for judge in judges for each in judge.verdicts.values())
    if not scored and _may_be_logs(given):
        with suppress(MisstepError):
            return [_logs(given)]
    for skipped in skips:
        on_skip(skipped)
    return [Version(judge, _run_folder(judge.path)) for judge in judges]


def _run_folder(path: Path | None) -> Source | None:
    folder = path.parent if path and path.name == RUN_VERDICTS else path
    return Source(folder) if folder and is_run_folder(folder) else None


def _may_be_logs(given: str) -> bool:
    """Logs are read more than once, which a pipe does not allow."""
    _, path = name_and_path(given)
    return path.is_file() or (path.is_dir() and not (path / RUN_STORE).exists())


def _logs(given: str) -> Version:
    """Raises `MisstepError` if they hold no run."""
    name, path = name_and_path(given)
    source = Source(path)
    next(source.runs())
    return Version(Recorded(name or title_of(path), {}, path), source)
