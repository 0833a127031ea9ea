"""How good a panel is on tasks that it never saw, beside simpler ways to do the same job."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.verdict import Verdict
from misstep.evaluation.inputs import AnswerKey, Inputs
from misstep.evaluation.scoring import Entry
from misstep.metrics.error_analysis import (
    Calibration,
    Coverage,
    analyse_errors,
    calibration,
    coverage,
)
from misstep.metrics.protocols import METRIC_TITLES, PROTOCOLS, STRICT, Pair, Scores
from misstep.pages.plots import Axis, Plot, Point, Series
from misstep.pages.tables import Table, coefficient, percent, with_interval
from misstep.panels.fitting import PanelOptions, screen_of
from misstep.panels.learning import Examples, Fitted, Mask, Objective, fit_chain, fit_rule
from misstep.panels.panel import NO_MEMBER, Learned, MeanVote

EVALUATION_FORMAT = 1

_FOLDS = 5
_CURVE_SIZES = (25, 50, 100, 200)
# One small sample can be off by several points.
_CURVE_DRAWS = 4
_DEAR_SHARES = (0, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)

Decided = dict[str, Verdict]
"""By `record_id`."""


class Row(Entry, kw_only=True):
    macro_f1: float | None
    neutral_f1: float | None


class CurvePoint(Struct):
    labelled_runs: int
    overall: Scores
    """Pooled over several samples of that many runs."""
    learned: float
    """The share of fits that learned. The others stayed with their best member."""


class CascadePoint(Struct):
    aimed_share: float
    dear_share: float
    """The share of runs on which the dear members were asked."""
    dear_step_share: float
    """The share of steps in those runs, which is nearer to the cost."""
    overall: Scores


class Evaluation(Row, kw_only=True):
    """As JSON, it is what `misstep panel eval --json` prints."""

    format: int
    protocol: str
    folds: int
    calibration: Calibration
    beside: list[Row]
    coverage: list[Coverage]
    cascade: list[CascadePoint]
    learning_curve: list[CurvePoint]
    notes: list[str]


class Fold(NamedTuple):
    train: Examples
    test: Examples
    fitted: Fitted


class _Majority(MeanVote):
    def count(self, votes: Sequence[Label | None]) -> Label | None:
        tally = Counter(vote for vote in votes if vote is not None)
        return max(tally, key=lambda label: (tally[label], label), default=None)


class Evaluator:
    def __init__(self, inputs: Inputs, options: PanelOptions) -> None:
        judges, truth = inputs.read_labelled()
        key = AnswerKey(truth.runs.values())
        options.check(judges)
        self._key, self._options = key, options
        self._examples = Examples.of(judges, key)
        # A run that every member failed on stays in, as a miss.
        self._runs = [run for run in key.runs if any(run.record_id in j.verdicts for j in judges)]
        self._folds = self._fit(self._examples.folds(_FOLDS, options.seed))
        if len(self._folds) < 2:
            raise MisstepError("testing on unseen tasks needs labelled runs of two tasks or more")
        self._decided = self._by_panel(self._folds, options.objective)

    @property
    def verdicts(self) -> list[Verdict]:
        """Each run's verdict, from the panel that did not see its task."""
        pairs = self._pairs(self._decided)
        return [p.verdict.about(p.truth, "panel, out of fold") for p in pairs if p.verdict]

    def evaluate(self, *, learning_curve: bool) -> Evaluation:
        row, pairs = self._row("panel", self._decided), self._pairs(self._decided)
        return Evaluation(
            **asdict(row),
            format=EVALUATION_FORMAT,
            protocol=self._key.protocol.name,
            folds=len(self._folds),
            calibration=calibration(pairs),
            beside=[self._row(name, each) for name, each in self._baselines()],
            coverage=coverage(pairs),
            cascade=list(self._cascade()) if self._options.cheap else [],
            learning_curve=list(self._learning_curve()) if learning_curve else [],
            notes=list(self._notes()),
        )

    def _fit(self, held_out: Iterable[Mask]) -> list[Fold]:
        parts = [(self._examples.take(~mask), self._examples.take(mask)) for mask in held_out]
        seed = self._options.seed
        return [Fold(train, test, fit_rule(train, seed)) for train, test in parts if len(train)]

    def _baselines(self) -> Iterator[tuple[str, Decided]]:
        folds, examples = self._folds, self._examples
        other: Objective = "macro-f1" if self._options.objective == "accuracy" else "accuracy"
        yield f"panel, for {other}", self._by_panel(folds, other)
        subsets = np.array([run.dataset or "" for run in examples.truths])
        if len(set(subsets)) > 1:
            apart = self._fit(subsets == subset for subset in sorted(set(subsets)))
            yield "panel, leaving one subset out", self._by_panel(apart, self._options.objective)
        yield "best member", _gather(folds, _by_best_member)
        if len(examples.members) > 1:
            for name, kind in (("mean vote (no labels)", MeanVote), ("majority vote", _Majority)):
                votes = kind(members=examples.members).decide(examples.ballots)
                yield name, _by_id(examples, votes)
        yield "position only", _gather(folds, _by_position)

    def _by_panel(self, folds: Sequence[Fold], objective: Objective) -> Decided:
        return _gather(folds, lambda fold: _decide(fold.fitted, objective, fold.test))

    def _cascade(self) -> Iterator[CascadePoint]:
        cheap, objective = self._options.cheap, self._options.objective
        stages = []
        for fold in self._folds:
            first = fit_rule(fold.train.with_members(cheap), self._options.seed, fall_back=False)
            if not first.learned:
                return
            stages.append((fold, first, first.learned[objective].decide(fold.test.ballots)))
        lengths = {run.record_id: len(run.step_labels or ()) for run in self._runs}
        for share in sorted({*_DEAR_SHARES, self._options.dear_share}):
            settled: Decided = {}
            for fold, first, verdicts in stages:
                screen = screen_of(first, objective, share)
                settled |= {
                    record_id: verdict
                    for record_id, verdict in _by_id(fold.test, verdicts).items()
                    if screen and screen.accepts(verdict)
                }
            passed_on = lengths.keys() - settled.keys()
            steps = sum(lengths[record_id] for record_id in passed_on)
            step_share = steps / max(sum(lengths.values()), 1)
            scores = self._scores(self._pairs(self._decided | settled))
            yield CascadePoint(share, len(passed_on) / len(lengths), step_share, scores)

    def _learning_curve(self) -> Iterator[CurvePoint]:
        random = np.random.default_rng(self._options.seed)
        fewest = min(len(fold.train) for fold in self._folds)

        def refitted(fold: Fold, size: int) -> Fold:
            sample = fold.train.take(random.permutation(len(fold.train)) < size)
            return Fold(sample, fold.test, fit_rule(sample, self._options.seed))

        for size in (size for size in _CURVE_SIZES if size < fewest):
            draws = [[refitted(fold, size) for fold in self._folds] for _ in range(_CURVE_DRAWS)]
            yield self._curve_point(draws)
        yield self._curve_point([self._folds])

    def _curve_point(self, draws: Sequence[Sequence[Fold]]) -> CurvePoint:
        objective, folds = self._options.objective, [fold for each in draws for fold in each]
        pairs = [pair for each in draws for pair in self._pairs(self._by_panel(each, objective))]
        return CurvePoint(
            round(sum(len(fold.train) for fold in folds) / len(folds)),
            self._scores(pairs),
            sum(bool(fold.fitted.learned) for fold in folds) / len(folds),
        )

    def _notes(self) -> Iterator[str]:
        yield (
            "A panel learns from labels, and its members did not. "
            "Each figure is on tasks that it was not fitted or tuned on."
        )
        chosen = Counter(fold.fitted.best_member.members[0] for fold in self._folds)
        names = ", ".join(f"{name} ({count})" for name, count in chosen.most_common())
        yield f"The best member was chosen in each fold's training part: {names}."
        if stayed := sum(not fold.fitted.learned for fold in self._folds):
            yield (
                f"In {stayed} of {len(self._folds)} folds there were too few labels, or learning "
                "did worse, so the panel stayed with its best member."
            )
        if left_out := len(self._key.runs) - len(self._runs):
            yield f"Labelled runs left out because no member has a record of them: {left_out:,}."

    def _pairs(self, decided: Mapping[str, Verdict]) -> list[Pair]:
        failed = Verdict.unscored(NO_MEMBER)
        return [Pair(run, decided.get(run.record_id, failed)) for run in self._runs]

    def _scores(self, pairs: Sequence[Pair]) -> Scores:
        return self._key.protocol.score(pairs, self._options.seed)[0]

    def _row(self, name: str, decided: Decided) -> Row:
        pairs = self._pairs(decided)
        overall, subsets = self._key.protocol.score(pairs, self._options.seed)
        found = analyse_errors(pairs)
        neutral = found.labels[0].f1
        return Row(
            name=name, overall=overall, subsets=subsets, macro_f1=found.macro_f1, neutral_f1=neutral
        )


def _by_id(examples: Examples, verdicts: Iterable[Verdict | None]) -> Decided:
    pairs = zip(examples.truths, verdicts, strict=True)
    return {run.record_id: verdict for run, verdict in pairs if verdict}


def _gather(folds: Sequence[Fold], decide: Callable[[Fold], Iterable[Verdict | None]]) -> Decided:
    return {
        record_id: verdict
        for fold in folds
        for record_id, verdict in _by_id(fold.test, decide(fold)).items()
    }


def _decide(fitted: Fitted, objective: Objective, test: Examples) -> Iterable[Verdict]:
    rule = fitted.rule(objective)
    if isinstance(rule, Learned):
        # The same as `rule.decide`, without gathering the evidence again.
        return map(rule.verdict, test.ballots, rule.model.forecast(test.evidence))
    return rule.decide(test.ballots)


def _by_best_member(fold: Fold) -> Iterator[Verdict | None]:
    return (ballot.verdicts.get(fold.fitted.best_member.members[0]) for ballot in fold.test.ballots)


def _by_position(fold: Fold) -> Iterator[Verdict]:
    train, test = fold.train, fold.test
    model = fit_chain(replace(train, evidence=train.evidence.shape_only()))
    rule = Learned(
        members=[], columns=[], model=model, first_error_worth=train.evidence.lengths.mean()
    )
    return map(rule.verdict, test.ballots, model.forecast(test.evidence.shape_only()))


def evaluation_tables(result: Evaluation) -> list[Table]:
    protocol = PROTOCOLS[result.protocol]
    rows = [result, *result.beside]
    has_gaps = any(row.overall.missing or row.overall.failed for row in rows)
    metrics = [*protocol.headline, *[STRICT] * (has_gaps and STRICT in result.overall.intervals)]
    titles = [METRIC_TITLES[metric] for metric in metrics]

    def figures(scores: Scores) -> Iterator[str]:
        return (with_interval(scores.rate(each), scores.intervals[each]) for each in metrics)

    def brief(scores: Scores) -> str:
        return " / ".join(percent(scores.rate(metric)) for metric in metrics)

    errors = (result.calibration.steps, result.calibration.first_error, result.calibration.outcome)
    tables = [
        Table(
            f"Out of fold, in {result.folds} folds by task",
            ["", *titles, "Macro-F1", "Neutral F1", "Failed"],
            [
                [
                    row.name,
                    *figures(row.overall),
                    percent(row.macro_f1),
                    percent(row.neutral_f1),
                    str(row.overall.failed),
                ]
                for row in rows
            ],
            note=f"In per cent on {result.overall.runs:,} runs, with 95% intervals over tasks. "
            f"{protocol.note}".rstrip(),
        ),
        Table(
            f"By subset: {' / '.join(titles)}",
            ["", *result.subsets],
            [[row.name, *map(brief, row.subsets.values())] for row in rows]
            * (len(result.subsets) > 1),
            note=protocol.note,
        ),
        Table(
            "Expected calibration error",
            ["Steps", "First error", "Outcome"],
            [[coefficient(each, None, 3) for each in errors]] * bool(result.coverage),
            text_columns=0,
        ),
        Table(
            "Accuracy on the most confident steps",
            ["Share kept", *(f"{point.share:.0%}" for point in result.coverage)],
            [["Accuracy", *(percent(point.accuracy) for point in result.coverage)]]
            * bool(result.coverage),
        ),
        Table(
            "Cascade: how often the dear members are asked",
            ["Aimed at", "Share of runs", "Share of steps", *titles],
            [
                [
                    *map(percent, (each.aimed_share, each.dear_share, each.dear_step_share)),
                    *figures(each.overall),
                ]
                for each in result.cascade
            ],
            text_columns=0,
            note=protocol.note,
        ),
        Table(
            "Learning curve",
            ["Labelled runs", *titles, "Fits that learned"],
            [
                [f"{each.labelled_runs:,}", *figures(each.overall), f"{each.learned:.0%}"]
                for each in result.learning_curve
            ],
            text_columns=0,
            note=protocol.note,
        ),
    ]
    return [table for table in tables if table.rows]


def evaluation_plots(result: Evaluation) -> list[Plot]:
    metric = PROTOCOLS[result.protocol].headline[0]
    accuracy = Axis(METRIC_TITLES[metric], percent=True)
    best = next(row.overall.rate(metric) for row in result.beside if row.name == "best member")

    def curve(title: str, x: Axis, name: str, points: list[tuple[float, Scores]]) -> Plot:
        own = [
            Point(at, each.rate(metric), y_interval=each.intervals[metric]) for at, each in points
        ]
        level = [Point(at, best) for at, _ in points[:1] + points[-1:]]
        return Plot(
            title, x, accuracy, [Series(name, own, True), Series("best member", level, True)]
        )

    kept = [Point(point.share, point.accuracy) for point in result.coverage]
    plots = [
        Plot(
            "Accuracy against coverage",
            Axis("Share of steps kept, the most confident first", percent=True),
            Axis("Accuracy", percent=True),
            [Series("panel", kept, line=True)],
        ),
        curve(
            "Accuracy against dear calls",
            Axis("Share of runs put to the dear members", percent=True),
            "cascade",
            [(each.dear_share, each.overall) for each in result.cascade],
        ),
        curve(
            "How many runs must be labelled?",
            Axis("Labelled runs", log=True),
            "panel",
            [(each.labelled_runs, each.overall) for each in result.learning_curve],
        ),
    ]
    return [plot for plot in plots if plot.series[0].points]
