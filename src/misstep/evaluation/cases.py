"""A benchmark's cases: finding them, and choosing which are judged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.datasets import fetch, sha256_of
from misstep.evaluation.published import SUBSETS
from misstep.evaluation.suites import SUITES, Suite
from misstep.metrics.protocols import NO_SUBSET
from misstep.readers.files import InputFile, find_files
from misstep.readers.ids import UniqueIds
from misstep.readers.scan import Formats, Scan, Skipped


class Cases(NamedTuple):
    runs: list[Trajectory]
    """In the paper's order of subsets. A run's `reference` holds only the official inputs."""
    available: int
    """How many there were before the limit."""
    inputs: list[Path]
    unpinned: list[str]
    """The files that gave runs, and are not byte for byte those of the pinned set."""
    skipped: list[Skipped]

    @property
    def subsets(self) -> list[str]:
        return list(dict.fromkeys(map(_subset, self.runs)))


def load_cases(
    suite: Suite,
    data: Path | None,
    *,
    subsets: Collection[str] = (),
    limit: int | None = None,
    seed: int = 0,
    tell: Callable[[str], None] = lambda _: None,
) -> Cases:
    """From a file or folder, or else from the pinned set, which is downloaded if need be."""
    if data is None:
        check_subsets(subsets, SUBSETS[suite.name], suite.title)
        inputs = fetch(suite.data, subsets, tell)
    else:
        inputs = [next(filter(Path.is_dir, (data / home for home in suite.homes)), data)]
    files, scan = find_files(inputs), _scan(suite)
    found = list(_labelled_once(files, scan))
    where = str(inputs[0] if data else suite.data.folder)
    if not found:
        raise MisstepError(_nothing_found(suite, where, files, scan))
    check_subsets(subsets, dict.fromkeys(_subset(run) for _, run in found), where)
    found = [(file, run) for file, run in found if not subsets or _subset(run) in subsets]

    order = dict.fromkeys([*SUBSETS[suite.name], *(_subset(run) for _, run in found)])
    runs = sorted((run for _, run in found), key=lambda run: list(order).index(_subset(run)))
    for run in runs:
        given = run.reference or {}
        run.reference = {
            key: given[key] for key in suite.official_reference if key in given
        } or None
    pinned = {file.sha256 for file in suite.data.files}
    used = dict.fromkeys(file for file, _ in found)
    unpinned = [file.name for file in used if not file.path or sha256_of(file.path) not in pinned]
    return Cases(
        _stratified_sample(runs, suite, limit, seed), len(runs), inputs, unpinned, scan.skipped
    )


def _subset(run: Trajectory) -> str:
    return run.dataset or NO_SUBSET


def _scan(suite: Suite) -> Scan[Trajectory]:
    def is_case(record: dict[str, object]) -> bool:
        # A line of ProcessBench's results repeats its whole case.
        return suite.format.recognises(record) and "prediction" not in record

    expected = f"a record of {suite.title} has {suite.fields}"
    return Scan(Formats((replace(suite.format, recognises=is_case),), expected))


def _labelled_once(
    files: Iterable[InputFile], scan: Scan[Trajectory]
) -> Iterator[tuple[InputFile, Trajectory]]:
    ids, first_seen = UniqueIds(), dict[str, str]()
    for file in files:
        for where, run in scan.read([file]):
            if not run.step_labels:
                scan.skip(Skipped(where, "it has no `step_labels` to score against"))
            elif run.record_id in first_seen:
                scan.skip(Skipped(where, f"it repeats {first_seen[run.record_id]}"))
            else:
                run.source = where
                first_seen[ids.assign(run).record_id] = f"{run.record_id!r} from {where}"
                yield file, run


def _nothing_found(
    suite: Suite, where: str, files: Sequence[InputFile], scan: Scan[Trajectory]
) -> str:
    for other in SUITES.values():
        if other is not suite and next(_scan(other).read(files), None):
            return (
                f"{where} holds the data of {other.title}, not of {suite.title}: "
                f"run `misstep bench {other.name}`, or give other --data"
            )
    expected = f" (each has {suite.fields})"
    return f"no readable record of {suite.title} in {where}{scan.first_cause() or expected}"


def check_subsets(wanted: Iterable[str], known: Collection[str], where: str) -> None:
    for name in wanted:
        if name not in known:
            raise MisstepError(f"{where} has no subset {name!r}, only {', '.join(known)}")


def _stratified_sample(
    runs: list[Trajectory], suite: Suite, limit: int | None, seed: int
) -> list[Trajectory]:
    """A prefix of one seeded order, so that a larger limit extends a smaller one.

    Subsets take turns. Where F1 needs both, each turn is a faulty case and then a clean one.
    """
    if limit is None or limit >= len(runs):
        return runs
    strata: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for run in runs:
        is_clean = suite.first_error_only and -1 not in (run.step_labels or {}).values()
        strata[_subset(run)][is_clean].append(run.record_id)
    shuffled = [
        sorted(stratum, key=lambda record_id: jsonio.digest([seed, record_id]))
        for stratum in chain.from_iterable(strata.values())
    ]
    chosen = set(list(filter(None, chain.from_iterable(zip_longest(*shuffled))))[:limit])
    return [run for run in runs if run.record_id in chosen]
