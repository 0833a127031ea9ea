"""A scorecard's error analysis, as plots."""

from collections.abc import Iterator, Mapping, Sequence

from misstep.evaluation.score_tables import ranked_judges, starred, subset_names
from misstep.evaluation.scoring import Scorecard
from misstep.metrics.error_analysis import ErrorAnalysis, Slice
from misstep.metrics.policies import Policy
from misstep.metrics.protocols import EVERY_STEP, F1_NOTE, METRIC_TITLES, PROTOCOLS, Scores
from misstep.pages.page import address
from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, evenly
from misstep.pages.tables import coefficient, percent
from misstep.pages.wording import count, one_line

_MOST_NAMES = 5
_MOST_LINES = 8
_FLATTERED = "Flattered by stopping early"


def overview_plots(card: Scorecard) -> list[Plot | IntervalPlot]:
    return [
        *_outcome_against_steps(card),
        *_thinking(card),
        *_by_difficulty(card),
        *_policies(card.policies),
        *_right_answers(card),
    ]


def judge_plots(card: Scorecard, analysis: ErrorAnalysis) -> list[Plot]:
    def plot(title: str, axis: str, counted: str, slices: Mapping[str, Slice]) -> Plot:
        def series(name: str, field: str) -> Series:
            points = [
                Point(place, getattr(part, field)) for place, part in enumerate(slices.values())
            ]
            return Series(name, points, line=True)

        steps = [series("Steps right", "step_acc")] if card.protocol == EVERY_STEP.name else []
        every = [*steps, series("First errors right", "first_error_acc")]
        ticks = evenly(name.removesuffix(" fifth") for name in slices)
        up = Axis("Per cent" if steps else "First errors right, %", percent=True, span=(0, 1))
        sizes = " · ".join(f"{part.count:,}" for part in slices.values())
        return Plot(title, Axis(axis, ticks=ticks), up, every, f"{counted} in each: {sizes}")

    return [
        plot("Accuracy by length", "Steps in the run", "Runs", analysis.by_length),
        plot("Accuracy by position", "Fifth of the run", "Steps", analysis.by_position),
    ]


def _rate_axis(metric: str) -> Axis:
    return Axis(f"{METRIC_TITLES[metric]}, %", percent=True)


def _outcome_against_steps(card: Scorecard) -> Iterator[Plot]:
    found, judges = card.outcome_correlation, ranked_judges(card)
    if found is None:
        return
    by_rank = len(judges) > _MOST_NAMES
    points = [
        Point(
            judge.overall.rate("step_acc"),
            judge.overall.rate("outcome_acc"),
            judge.overall.intervals["step_acc"],
            judge.overall.intervals["outcome_acc"],
            label=str(rank) if by_rank else one_line(judge.name, 24),
            name=judge.name,
            href=address(judge=judge.name),
        )
        for rank, judge in enumerate(judges, 1)
    ]
    pearson = coefficient(found.pearson.value, found.pearson.interval)
    note = f"Over {found.n} judges, Pearson's r is {pearson}."
    yield Plot(
        "Outcome accuracy against step accuracy",
        _rate_axis("step_acc"),
        _rate_axis("outcome_acc"),
        [Series("Judges", points)],
        note=note + " Numbers are ranks by StepAcc." * by_rank,
    )


def _thinking(card: Scorecard) -> Iterator[IntervalPlot]:
    protocol = PROTOCOLS[card.protocol]
    metrics = protocol.headline
    rows = []
    for effect in card.thinking:
        changes = (effect.differences[metric] for metric in metrics)
        figures = [Figure(each.difference, each.interval, starred(each)) for each in changes]
        rows.append((effect.thinking, figures))
    if rows:
        yield IntervalPlot(
            "What thinking adds",
            Axis("Thinking minus plain, in points", percent=True, rule=0),
            rows,
            legend=[METRIC_TITLES[metric] for metric in metrics],
            note=f"Paired differences on the same runs. A star marks a clear one. {protocol.note}",
        )


def _by_difficulty(card: Scorecard) -> Iterator[Plot]:
    judges, subsets = [judge for judge in ranked_judges(card) if judge.fall_off], subset_names(card)

    def line(name: str, scores: Mapping[str, Scores]) -> Series:
        points = [
            Point(place, scores[subset].rate("f1"), y_interval=scores[subset].intervals["f1"])
            for place, subset in enumerate(subsets)
            if subset in scores
        ]
        return Series(name, points, line=True)

    if judges:
        yield Plot(
            "F1 from easy problems to hard",
            Axis("Subset", ticks=evenly(subsets)),
            _rate_axis("f1"),
            [line(judge.name, judge.subsets) for judge in judges[:_MOST_LINES]],
            note=F1_NOTE
            + f" The best {_MOST_LINES} of {len(judges)} judges." * (len(judges) > _MOST_LINES),
        )


def _policies(policies: Sequence[Policy]) -> Iterator[Plot]:
    overall = [policy for policy in policies if policy.subset is None]

    def series(across: str) -> list[Series]:
        groups: dict[str, list[Point]] = {"Agent": [], _FLATTERED: []}
        for policy in overall:
            label = one_line(policy.name, 24)
            point = Point(getattr(policy, across), policy.good_steps, label=label, name=policy.name)
            groups[_FLATTERED if policy.flattered_beside else "Agent"].append(point)
        return [Series(name, points) for name, points in groups.items() if points]

    good = Axis("Steps at +1, %", percent=True)
    note = "By the true labels, on all runs."
    if any(policy.success is not None for policy in overall):
        success = Axis("Runs that succeed, %", percent=True)
        yield Plot("The agents: good steps against success", success, good, series("success"), note)
    if overall:
        title, length = "The agents: good steps against length", Axis("Mean steps in a run")
        yield Plot(title, length, good, series("mean_steps"), note, _flattery(policies))


def _flattery(policies: Sequence[Policy]) -> str:
    where: dict[str, list[str]] = {}
    for policy in policies:
        if policy.flattered_beside:
            where.setdefault(policy.name, []).append(policy.subset or "all runs")
    cases = ", ".join(f"{name} (on {', '.join(subsets)})" for name, subsets in where.items())
    return cases and (
        f"Stopping early flatters {cases}: another agent works longer and succeeds more often, "
        "yet shows fewer good steps."
    )


def _right_answers(card: Scorecard) -> Iterator[IntervalPlot]:
    rows = [
        (subset, [Figure(each.share, None, f"{percent(each.share)}% of {each.right_answers:,}")])
        for subset, each in card.right_answers.items()
    ]
    if len(rows) > 1:
        right = sum(each.right_answers for each in card.right_answers.values())
        flawed = sum(each.with_flawed_steps for each in card.right_answers.values())
        yield IntervalPlot(
            "Right answers reached by flawed steps",
            Axis("Right answers with a wrong step, %", percent=True, span=[0]),
            rows,
            note=f"By the true labels, the outcome hides an error in {flawed:,} "
            f"of the {count(right, 'run')} that end well.",
        )
