"""What is measured: verdicts and labels, read together and joined by each run's id."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from misstep.core.errors import MisstepError
from misstep.core.step_scores import DEFAULT_THRESHOLD, at_threshold, step_scores
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.published import SUBSETS, is_benchmark
from misstep.labelling.numbering import check_numbering
from misstep.labelling.records import PROVENANCE
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR, Pair
from misstep.readers.files import StrPath
from misstep.readers.predictions import Recorded, read_judges
from misstep.readers.scan import OnSkip, Skipped

if TYPE_CHECKING:
    from misstep.labelling.truth import Need, Truth

Verdicts = StrPath | Iterable[Verdict]


@dataclass
class Inputs:
    """Verdicts and labels as the user gave them, and what went wrong in reading them."""

    verdicts: Verdicts | Sequence[StrPath] | Mapping[str, Verdicts]
    labels: "Sequence[StrPath] | Truth" = ()
    random_only: bool | None = None
    """Use only the runs that a review drew at random. None does so for an error rate alone."""
    on_skip: OnSkip = lambda _: None
    on_warning: Callable[[str], None] = lambda _: None
    skipped: int = field(default=0, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def read(
        self, need: "Need" = "first_error"
    ) -> tuple[list[Recorded], dict[str, Trajectory] | None]:
        """The judges, and the labelled runs if any labels were given."""
        if self.labels:
            judges, truth = self.read_labelled(need)
            return judges, truth.runs
        if self.random_only:
            raise MisstepError("--random-only needs --labels")
        return self._judges(self.verdicts, {}), None

    def read_labelled(self, need: "Need" = "first_error") -> "tuple[list[Recorded], Truth]":
        from misstep.labelling.truth import Truth, drop_changed, read_truth

        given = self.labels
        truth = given if isinstance(given, Truth) else read_truth(given, self.skip, need)
        # An error rate from runs picked for being hard would be wrong, not just different.
        if self.random_only or (self.random_only is None and need == "any_error"):
            truth.keep_random(unrecorded=not self.random_only)
        judges = self._judges(self.verdicts, truth.runs)
        drop_changed(truth, judges)
        if remark := check_numbering(truth.runs.values(), _judged_steps(judges)):
            truth.remarks.append(remark)
        self.warnings = truth.notes()
        for warning in self.warnings:
            self.on_warning(warning)
        return judges, truth

    def _judges(self, given: Any, labels: Mapping[str, Trajectory]) -> list[Recorded]:
        if isinstance(given, Mapping):
            return [
                replace(judge, name=name)
                for name, verdicts in given.items()
                for judge in self._judges(verdicts, labels)
            ]
        items: list[Any] = [given] if isinstance(given, str | os.PathLike) else list(given)
        if items and all(isinstance(item, Verdict) for item in items):
            return [Recorded.of(items)]
        if items and all(isinstance(item, str | os.PathLike) for item in items):
            return read_judges(items, labels, self.skip)
        raise MisstepError("expected paths, the verdicts that `grade` returns, or a dict of either")

    def skip(self, skipped: Skipped) -> None:
        self.skipped += 1
        self.on_skip(skipped)


def _judged_steps(judges: Iterable[Recorded]) -> dict[str, set[int]]:
    steps: dict[str, set[int]] = {}
    for judge in judges:
        for record_id, verdict in judge.verdicts.items():
            steps.setdefault(record_id, set()).update(verdict.step_labels)
    return steps


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    only_predicted: bool = False
    """Leave out the labelled runs that a judge has no prediction for."""
    threshold: float | None = None
    """For judges that give step scores, in place of the one that they used."""
    tune_on: str | None = None
    """The subset on which each such judge's threshold is chosen."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.threshold is not None and self.tune_on is not None:
            raise MisstepError("give --threshold or --tune-on, not both")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise MisstepError(f"--threshold must be from 0 to 1, not {self.threshold}")


class AnswerKey:
    """The runs that have step labels, and the protocol that those labels call for."""

    def __init__(self, labelled: Iterable[Trajectory]) -> None:
        every = list(labelled)
        runs = [run for run in every if run.step_labels or run.meta.get(FIRST_ERROR_ONLY)]
        if not runs:
            raise MisstepError(
                f"none of the {len(every):,} runs in the labels has `step_labels`, "
                "so there is nothing to score steps against"
            )
        kinds = {bool(run.meta.get(FIRST_ERROR_ONLY)): run for run in runs}
        if len(kinds) > 1:
            raise MisstepError(
                f"the labels of {kinds[True].record_id} stop at the first error, while those of "
                f"{kinds[False].record_id} cover every step: score the two kinds apart"
            )
        self.protocol = FIRST_ERROR if True in kinds else EVERY_STEP
        # A team's own labels for a benchmark's runs are not those behind the published figures.
        reviewed = any(PROVENANCE in run.meta for run in runs)
        self.is_benchmark = is_benchmark(self.protocol, runs) and not reviewed
        if self.is_benchmark:
            order = list(SUBSETS[self.protocol.name])
            runs.sort(key=lambda run: order.index(run.dataset or ""))
        self.runs = runs
        self.left_out = len(every) - len(runs)
        """Runs that came with no step labels."""

    def pairs(self, judge: Recorded, *, only_predicted: bool = False) -> list[Pair]:
        pairs = [
            Pair(run, judge.verdicts.get(run.record_id))
            for run in self.runs
            if run.record_id in judge.verdicts or not only_predicted
        ]
        if all(pair.missing for pair in pairs):
            raise MisstepError(
                f"no verdict of {judge.name} has a label: its ids look like "
                f"{next(iter(judge.verdicts), None)!r}, and the labels' like "
                f"{self.runs[0].record_id!r}"
            )
        return pairs


class Joined(NamedTuple):
    """A judge's verdicts beside the labels, as they are scored."""

    judge: Recorded
    pairs: list[Pair]
    threshold: float | None


def join(judge: Recorded, key: AnswerKey, options: ScoreOptions) -> Joined:
    pairs = key.pairs(judge, only_predicted=options.only_predicted)
    threshold = options.threshold
    wanted = threshold is not None or options.tune_on is not None
    if not wanted or not any(map(step_scores, judge.verdicts.values())):
        return Joined(judge, pairs, None)
    if threshold is None:
        threshold = _best_threshold([pair for pair in pairs if pair.subset == options.tune_on])
    if threshold is None:
        subsets = ", ".join(dict.fromkeys(pair.subset for pair in pairs))
        raise MisstepError(
            f"--tune-on {options.tune_on}: {judge.name} needs scores for both faulty and clean "
            f"runs there (the subsets are {subsets})"
        )
    pairs = [
        Pair(each.truth, each.verdict and at_threshold(each.verdict, threshold)) for each in pairs
    ]
    return Joined(judge, pairs, threshold)


def _best_threshold(pairs: Sequence[Pair]) -> float | None:
    """The threshold with the best first-error F1, or None if these runs cannot tell.

    A run is called rightly for thresholds in one range: above its wrong step's score, and at most
    the lowest score before that. So every threshold that matters is tried, exactly.
    """
    ranges: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for pair in pairs:
        scores = step_scores(pair.verdict) if pair.verdict else None
        if scores:
            error = pair.true_error
            before = [score for step, score in scores.items() if error is None or step < error]
            above = 0.0 if error is None else scores.get(error, 1.0)
            ranges[error is not None].append((above, max(above, min(before, default=1.0))))
    if not (ranges[True] and ranges[False]):
        return None
    edges = np.unique([0.0, 1.0, *np.ravel(ranges[True] + ranges[False])])
    tried = (edges[:-1] + edges[1:]) / 2
    accuracy = {}
    for faulty, bounds in ranges.items():
        lows, highs = np.sort(bounds, axis=0).T
        hits = np.searchsorted(lows, tried) - np.searchsorted(highs, tried)
        accuracy[faulty] = hits / sum((pair.true_error is not None) == faulty for pair in pairs)
    f1 = accuracy[True] * accuracy[False] / np.maximum(accuracy[True] + accuracy[False], 1e-12)
    best = tried[f1 >= f1.max() - 1e-12]
    return float(best[np.argmin(np.abs(best - DEFAULT_THRESHOLD))])


def on_shared_runs(first: Joined, second: Joined) -> tuple[list[Pair], list[Pair]]:
    ids = {pair.truth.record_id for pair in first.pairs}
    theirs = [pair for pair in second.pairs if pair.truth.record_id in ids]
    ids = {pair.truth.record_id for pair in theirs}
    return [pair for pair in first.pairs if pair.truth.record_id in ids], theirs


def joining_notes(joined: Sequence[Joined], key: AnswerKey, options: ScoreOptions) -> Iterator[str]:
    """What was left out, replaced or tuned on the way to the figures."""
    pairs = [pair for each in joined for pair in each.pairs]
    if any(pair.missing or pair.failed for pair in pairs):
        yield (
            "A missing or failed prediction misses every step. For FirstErrAcc it reads as “no "
            "error”, as in the official scorer, which can be a hit. The figure beside it counts "
            "it as a miss."
            if key.protocol is EVERY_STEP
            else "A missing or failed prediction is a miss."
        )
    if any(pair.missing for pair in pairs):
        yield "To leave out the runs that have no prediction, give --only-predicted."
    if key.left_out:
        yield f"Runs left out because they have no step labels: {key.left_out:,}."
    about: dict[str, list[str]] = {}
    for each in joined:
        for remark in _remarks(each, key, options):
            about.setdefault(remark, []).append(each.judge.name)
    for remark, names in about.items():
        who = "every judge" if len(names) == len(joined) > 1 else ", ".join(names)
        yield f"For {who}: {remark}."
    if options.tune_on and any(each.threshold is not None for each in joined):
        yield (
            f"Thresholds were tuned on {options.tune_on}, so the figures there are not held out, "
            "nor wholly the overall ones."
        )


def _remarks(joined: Joined, key: AnswerKey, options: ScoreOptions) -> Iterator[str]:
    judge, pairs, threshold = joined
    predicted = sum(not pair.missing for pair in pairs)
    outcomes = [
        pair.verdict.final_label
        for pair in pairs
        if pair.verdict and not pair.failed and pair.truth.final_label is not None
    ]
    # A judge that never gives an outcome has no OutcomeAcc.
    has_outcome_acc = key.protocol is EVERY_STEP and outcomes.count(None) < len(outcomes)
    counts = {
        "predictions give no outcome, which OutcomeAcc counts as a miss": (
            outcomes.count(None) if has_outcome_acc else 0
        ),
        "labelled runs left out because they have no prediction": len(key.runs) - len(pairs),
        "predictions left out because they have no label": len(judge.verdicts) - predicted,
        "predictions replaced by a later one": judge.repeats,
    }
    yield from (f"{count:,} {what}" for what, count in counts.items() if count)
    if any(p.first_error_call == "missed" and len(p.given_labels) < p.length for p in pairs):
        yield "some predictions stop short, so an error counted as missed may have been found late"
    if threshold is None and (options.threshold is not None or options.tune_on):
        yield "no threshold applies, since there are no step scores"
