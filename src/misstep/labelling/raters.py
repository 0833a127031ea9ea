"""The raters whose agreement is measured: a review's labellers, and files of labels or verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.labelling.consensus import with_first_labels
from misstep.labelling.records import Maker, labelled_by, labelled_digest, name_key, provenance
from misstep.labelling.store import ReviewStore
from misstep.labelling.truth import judged_digests, review_folder
from misstep.readers.labels import read_labels
from misstep.readers.predictions import Recorded, name_and_path, read_judges
from misstep.readers.scan import OnSkip, Skipped


class Rated(NamedTuple):
    """What one rater said of one run."""

    task_id: str
    labels: Mapping[int, Label]
    outcome: Label | None
    digest: str | None = None
    steps: frozenset[int] = frozenset()
    """All the run's steps, where they are known."""
    suggested: bool = False
    """Some label was given with a judge's in view."""


@dataclass
class Rater:
    name: str
    by: Maker | None
    runs: dict[str, Rated] = field(default_factory=dict)
    left_out: int = 0
    """Runs that are unfinished, unscored or without labels."""


def read_raters(sources: Iterable[str | Recorded], on_skip: OnSkip) -> list[Rater]:
    found: list[tuple[Rater, Path | None]] = []
    for source in sources:
        if isinstance(source, Recorded):
            found.append((_from_verdicts(source), None))
            continue
        name, path = name_and_path(source)
        folder = review_folder(path)
        raters = _labellers(folder) if folder else list(_in_files(path, on_skip))
        if name and len(raters) == 1:
            raters[0].name = name
        found += ((rater, path) for rater in raters)
    names = Counter(rater.name for rater, _ in found)
    seen: Counter[str] = Counter()
    for rater, place in found:
        name = f"{rater.name} ({place})" if place and names[rater.name] > 1 else rater.name
        seen[name] += 1
        rater.name = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return [rater for rater, _ in found]


def _labellers(folder: Path) -> list[Rater]:
    raters: dict[tuple[str, str], Rater] = {}
    with ReviewStore.open(folder) as store:
        for run, labellings, _ in store.reviewed():
            for each in labellings:
                key = name_key(each.labeller), each.by
                rater = raters.setdefault(key, Rater(each.labeller, each.by))
                rater.left_out += not each.finished
                if each.finished:
                    rater.runs[run.record_id] = _rated(with_first_labels(run, each))
    if not raters:
        raise MisstepError(f"nobody has labelled a run in {folder} yet")
    return [raters[key] for key in sorted(raters)]


def _in_files(path: Path, on_skip: OnSkip) -> Iterator[Rater]:
    skips: list[Skipped] = []
    try:
        judges = read_judges([path], on_skip=skips.append)
    except MisstepError:
        # Labelled logs whose ids are made as they are read, and ProcessBench's cases.
        yield _from_labels(path.stem, read_labels([path], on_skip))
        return
    for skipped in skips:
        on_skip(skipped)
    yield from map(_from_verdicts, judges)


def _from_labels(name: str, runs: Mapping[str, Trajectory]) -> Rater:
    rated = {id: _rated(run) for id, run in runs.items() if run.step_labels}
    return Rater(name, _maker(runs.values()), rated, len(runs) - len(rated))


def _from_verdicts(judge: Recorded) -> Rater:
    """Read as labels too, the same lines tell who made them, and about what text."""
    runs: Mapping[str, Trajectory] = {}
    digests = judged_digests(judge, judge.verdicts)
    if judge.path and not digests:
        with suppress(MisstepError):
            runs = read_labels([judge.path])
    rater = Rater(judge.name, "model" if digests else _maker(runs.values()))
    for id, verdict in judge.verdicts.items():
        if verdict.status != "done":
            rater.left_out += 1
            continue
        rated = (
            _rated(runs[id]) if id in runs else Rated(verdict.task_id, {}, None, digests.get(id))
        )
        rater.runs[id] = rated._replace(labels=verdict.step_labels, outcome=verdict.final_label)
    return rater


def _maker(runs: Iterable[Trajectory]) -> Maker | None:
    said = set(map(labelled_by, runs))
    return said.pop() if len(said) == 1 else None


def _rated(run: Trajectory) -> Rated:
    found = provenance(run)
    suggested = found and (
        found.outcome_suggested or any(each.suggested for each in found.steps.values())
    )
    return Rated(
        task_id=run.task_id or run.record_id,
        labels=run.step_labels or {},
        outcome=run.final_label,
        digest=labelled_digest(run),
        steps=frozenset(run.steps),
        suggested=bool(suggested),
    )
