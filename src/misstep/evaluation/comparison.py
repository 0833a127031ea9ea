"""Two judges on the same labels, or two versions of an agent on the same tasks."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from misstep.core.categories import category_title
from misstep.core.errors import MisstepError
from misstep.core.labels import SIGNS, Label
from misstep.core.verdict import Verdict
from misstep.evaluation import outcome_changes
from misstep.evaluation.inputs import (
    AnswerKey,
    Inputs,
    ScoreOptions,
    join,
    joining_notes,
    on_shared_runs,
)
from misstep.evaluation.outcome_changes import ByTask, Outcomes, TaskChange, known_tasks
from misstep.evaluation.pattern_changes import PatternChange, pattern_changes
from misstep.evaluation.score_tables import difference_text
from misstep.evaluation.versions import Version, not_two, read_versions
from misstep.metrics.bootstrap import Difference, difference, ratio, resample
from misstep.metrics.error_analysis import confusion_counts
from misstep.metrics.origins import find_origins
from misstep.metrics.protocols import EVERY_STEP, F1_NOTE, METRIC_TITLES, STRICT, Pair
from misstep.pages import wording
from misstep.pages.tables import Table, percent
from misstep.readers.predictions import Recorded
from misstep.readers.scan import OnSkip

COMPARISON_FORMAT = 1

Conclusion = Literal["better", "worse", "mixed", "no clear difference"]
REGRESSIONS = ("worse", "mixed")

# For an agent's figures: 1 where more is better, -1 where less is, and 0 for neither.
_AGENT_DIRECTIONS = {
    "error_rate": -1,
    "irreversible_rate": -1,
    "success_rate": 1,
    "failure_rate": -1,
    "mean_steps": 0,
}

_TITLES = METRIC_TITLES | {
    "pass_rate": "Pass rate",
    "error_rate": "Runs with an error",
    "irreversible_rate": "Runs with an irreversible error",
    "success_rate": "Success, as judged",
    "failure_rate": "Failure, as judged",
    "mean_steps": "Mean steps",
}
_CHANGES_AT_EACH_END = 6
_TASKS_LISTED = 10
_HIDDEN_FALL = "The outcomes that {} lacks could hide a fall in the pass rate."


class Change(Struct):
    name: str
    first: float
    second: float


class Comparison(Struct, kw_only=True):
    """As JSON, it is what `misstep compare --json` prints."""

    format: int = COMPARISON_FORMAT
    compares: Literal["judges", "agents"]
    first: str
    second: str
    conclusion: Conclusion
    """How the second compares with the first."""
    regression: bool
    """Whether the second is clearly worse on any headline figure, or could be, given its gaps."""
    tasks: int
    differences: dict[str, Difference]
    unscored: tuple[int, int]
    changed_tasks: list[Change]
    """The worst first. For judges, the share labelled rightly; for agents, the error rate."""
    error_kinds: list[Change]
    """Per run, the kind that grew most first."""
    notes: list[str]


class OutcomeComparison(Comparison, kw_only=True):
    """Of two agents whose runs have real outcomes. `differences` starts with `pass_rate`."""

    outcomes: tuple[Outcomes, Outcomes]
    """Of all the runs of each side."""
    broken_tasks: list[TaskChange]
    mended_tasks: list[TaskChange]
    patterns: list[PatternChange]
    unexplained: tuple[int, int]
    """The failures that are in no pattern. Like the patterns, on the tasks that are compared."""


def compare(inputs: Inputs, given: Sequence[str | Version], options: ScoreOptions) -> Comparison:
    """`given` are the two sides that `inputs` names, with their runs."""
    if inputs.labels:
        sides, truth = inputs.read_labelled()
        if len(sides) != 2:
            raise not_two(sides)
        return _compare_judges(sides[0], sides[1], AnswerKey(truth.runs.values()), options)
    if inputs.random_only:
        raise MisstepError("--random-only needs --labels")
    if options != ScoreOptions(seed=options.seed):
        raise MisstepError("--only-predicted, --threshold and --tune-on need --labels")
    versions = read_versions(given, inputs.skip)
    return _compare_agents(*versions, options.seed, inputs.skip)


def _compare_judges(
    first: Recorded, second: Recorded, key: AnswerKey, options: ScoreOptions
) -> Comparison:
    joined = [join(judge, key, options) for judge in (first, second)]
    before, after = on_shared_runs(*joined)
    if not before:
        raise MisstepError(f"{first.name} and {second.name} predict no labelled run in common")
    every_step = key.protocol is EVERY_STEP
    differences = key.protocol.compare(before, after, options.seed)
    conclusion = conclude(differences, dict.fromkeys(key.protocol.headline, 1))

    def accuracy(pair: Pair) -> float:
        if every_step:
            return pair.matches / len(pair.true_labels)
        return pair.first_error_is_right

    by_task = [
        _task_means((pair.truth.task_id, [accuracy(pair)]) for pair in pairs)
        for pairs in (before, after)
    ]
    changed = _changes(*({task: row[0] for task, row in side.items()} for side in by_task))
    gaps = [sum(pair.missing or pair.failed for pair in pairs) for pairs in (before, after)]
    return Comparison(
        compares="judges",
        first=first.name,
        second=second.name,
        conclusion=conclusion,
        regression=conclusion in REGRESSIONS,
        tasks=len(by_task[0]),
        differences=differences,
        unscored=(gaps[0], gaps[1]),
        changed_tasks=changed[::-1],
        error_kinds=_changes(_mistakes(before, every_step), _mistakes(after, every_step)),
        notes=list(joining_notes(joined, key, options)),
    )


def _mistakes(pairs: Sequence[Pair], every_step: bool) -> dict[str, float]:
    calls = Counter(pair.first_error_call for pair in pairs)
    kinds = {f"first error {call}": calls[call] for call in ("early", "late", "missed", "invented")}
    kinds["run unscored"] = calls["unscored"]
    for (truth, given), count in confusion_counts(pairs).items() if every_step else ():
        if given is not None and given != truth:
            kinds[f"{SIGNS[truth]} called {SIGNS[given]}"] = count
    return {kind: count / len(pairs) for kind, count in kinds.items()}


def _compare_agents(first: Version, second: Version, seed: int, on_skip: OnSkip) -> Comparison:
    before, after = (
        outcome_changes.by_task(run for run, _ in each.runs(on_skip)) for each in (first, second)
    )
    graded = first.recorded.verdicts and second.recorded.verdicts
    judged = _compare_verdicts(first.recorded, second.recorded, seed) if graded else None
    if known_tasks(before) & known_tasks(after):
        return _compare_outcomes(first, second, before, after, judged, seed)
    why = _why_no_outcomes(first, second, before, after)
    if judged is None:
        advice = "Join outcomes with `misstep convert --outcomes`, or grade both sides"
        if known_tasks(before) and known_tasks(after):
            advice = "Give the runs of one task the same `task_id`"
        raise MisstepError(f"{why}. {advice}")
    if known_tasks(before) or known_tasks(after):
        judged.notes.append(f"Pass rates are not compared: {why}.")
    if known_tasks(before) and second.source and _may_have_fallen(before, after, seed):
        judged.regression = True
        judged.notes.append(_HIDDEN_FALL.format(second.name))
    return judged


def _why_no_outcomes(first: Version, second: Version, before: ByTask, after: ByTask) -> str:
    for version, tasks in ((first, before), (second, after)):
        if not version.source:
            return f"{version.name} holds verdicts without their runs, and so no outcomes"
        if not known_tasks(tasks):
            return f"no run of {version.name} has an outcome"
    return (
        f"{first.name} and {second.name} have outcomes for no task in common: their task ids "
        f"look like {min(known_tasks(before))!r} and {min(known_tasks(after))!r}"
    )


def _may_have_fallen(before: ByTask, after: ByTask, seed: int) -> bool:
    worst = outcome_changes.at_worst(before, after)
    return outcome_changes.has_fallen(outcome_changes.pass_rates(before, worst, seed))


def _compare_outcomes(
    first: Version,
    second: Version,
    before: ByTask,
    after: ByTask,
    judged: Comparison | None,
    seed: int,
) -> OutcomeComparison:
    """Outcomes decide the conclusion. What the judge found can still fail the gate."""
    tasks = known_tasks(before) & known_tasks(after)
    change = outcome_changes.pass_rates(before, after, seed)
    fell = outcome_changes.has_fallen(change)
    hidden = not fell and _may_have_fallen(before, after, seed)
    remarks = {
        "Too few tasks for a clear result, but a fall of over 50 points counts as worse.": (
            fell and not change.clear
        ),
        "The pass rate leaves out the tasks that lack an outcome on either side: "
        f"{len(before.keys() | after.keys()) - len(tasks):,}.": before.keys() | after.keys()
        != tasks,
        _HIDDEN_FALL.format(second.name): hidden,
        f"By the judge's figures {second.name} has regressed, which fails the gate too.": (
            judged and judged.conclusion in REGRESSIONS and not fell
        ),
        "Only outcomes and patterns are compared, since only one side is graded.": (
            bool(first.recorded.verdicts) != bool(second.recorded.verdicts)
        ),
    }
    broken, mended = outcome_changes.changed_tasks(before, after)
    patterns, unexplained = pattern_changes(first, second, tasks)
    return OutcomeComparison(
        compares="agents",
        first=first.name,
        second=second.name,
        conclusion="worse" if fell else conclude({"pass_rate": change}, {"pass_rate": 1}),
        regression=fell or hidden or bool(judged and judged.regression),
        tasks=len(tasks),
        differences={"pass_rate": change} | (judged.differences if judged else {}),
        unscored=judged.unscored if judged else (0, 0),
        changed_tasks=judged.changed_tasks if judged else [],
        error_kinds=judged.error_kinds if judged else [],
        notes=[note for note, holds in remarks.items() if holds] + (judged.notes if judged else []),
        outcomes=(outcome_changes.total(before.values()), outcome_changes.total(after.values())),
        broken_tasks=broken,
        mended_tasks=mended,
        patterns=patterns,
        unexplained=unexplained,
    )


def _compare_verdicts(first: Recorded, second: Recorded, seed: int) -> Comparison:
    """Each task counts once, however many rollouts it has."""
    sides = [list(judge.verdicts.values()) for judge in (first, second)]
    scored = [[verdict for verdict in side if verdict.status == "done"] for side in sides]
    before, after = (
        _task_means((each.task_id, _agent_figures(each)) for each in side) for side in scored
    )
    tasks = before.keys() & after.keys()
    if not tasks:
        raise MisstepError(
            f"{first.name} and {second.name} have no scored task in common: their task ids look "
            f"like {sides[0][0].task_id!r} and {sides[1][0].task_id!r}. Give the runs of one task "
            "the same `task_id`"
        )
    shared = [[verdict for verdict in side if verdict.task_id in tasks] for side in scored]
    outcomes = [Counter(verdict.final_label for verdict in side) for side in shared]
    figures = _fair_figures(outcomes)
    differences = _paired(before, after, figures, seed)
    conclusion = conclude(differences, _AGENT_DIRECTIONS)
    # Missing verdicts must not pass the gate, so it counts each one in the second as a failure.
    failure = [1.0, 1.0, 0.0, 1.0, np.nan]
    at_worst = dict.fromkeys(before, np.array(failure)) | _task_means(
        (each.task_id, _agent_figures(each) if each.status == "done" else failure)
        for each in sides[1]
    )
    worst = conclude(_paired(before, at_worst, figures, seed), _AGENT_DIRECTIONS)
    notes = _agent_notes(sides, len(before.keys() ^ after.keys()))
    if any(side[None] for side in outcomes):
        notes.append(_unknown_note(outcomes, first.name, second.name, differences))
    if worst in REGRESSIONS and conclusion not in REGRESSIONS:
        notes.append(f"What {second.name} left unscored or did not run could hide a regression.")
    return Comparison(
        compares="agents",
        first=first.name,
        second=second.name,
        conclusion=conclusion,
        regression=conclusion in REGRESSIONS or worst in REGRESSIONS,
        tasks=len(tasks),
        differences=differences,
        unscored=(len(sides[0]) - len(scored[0]), len(sides[1]) - len(scored[1])),
        changed_tasks=_changes(
            *({task: side[task][0] for task in tasks} for side in (before, after))
        ),
        error_kinds=_changes(*map(_origin_shares, shared)),
        notes=notes,
    )


def _agent_figures(verdict: Verdict) -> list[float]:
    """In the order of `_AGENT_DIRECTIONS`."""
    success = np.nan if verdict.final_label is None else verdict.final_label == 1
    origins = find_origins(verdict)
    return [
        bool(origins),
        any(origin.irreversible for origin in origins),
        success,
        verdict.final_label == -1,
        len(verdict.step_labels),
    ]


def _fair_figures(outcomes: Sequence[Counter[Label | None]]) -> set[str]:
    """A judge that knows only of failures would show 0% success. Its failures can be compared."""
    figures = set(_AGENT_DIRECTIONS)
    if any(side[None] and not side[1] for side in outcomes):
        figures.remove("success_rate")
    if not (any(side[None] for side in outcomes) and any(side[-1] for side in outcomes)):
        figures.remove("failure_rate")
    return figures


def _unknown_note(
    outcomes: Sequence[Counter[Label | None]], first: str, second: str, figures: Container[str]
) -> str:
    one, other = (f"{side[None]:,} of {wording.count(side.total(), 'run')}" for side in outcomes)
    effect = "leaves those out" if "success_rate" in figures else "is not compared"
    return (
        f"The judge gave no outcome to {one} in {first} and {other} in {second}, "
        f"so success as judged {effect}."
    )


def _paired(
    before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray], figures: set[str], seed: int
) -> dict[str, Difference]:
    differences = {}
    for column, name in enumerate(_AGENT_DIRECTIONS):
        both = {
            task: (before[task][column], after[task][column]) for task in before if task in after
        }
        rows = [(task, (*pair, 1)) for task, pair in both.items() if np.isfinite(pair).all()]
        if rows and name in figures:
            one, other, count = resample(rows, seed)
            changed = sum(not np.isclose(row[0], row[1]) for _, row in rows)
            differences[name] = difference(ratio(one, count), ratio(other, count), changed)
    return differences


def _origin_shares(verdicts: Sequence[Verdict]) -> dict[str, float]:
    """The share of runs that hold an origin of each category."""
    kinds = Counter(
        kind
        for verdict in verdicts
        for kind in {origin.kind.category or "uncategorised" for origin in find_origins(verdict)}
    )
    return {kind: count / len(verdicts) for kind, count in kinds.items()}


def _agent_notes(sides: Sequence[Sequence[Verdict]], unshared_tasks: int) -> list[str]:
    notes = []
    if unshared_tasks:
        notes.append(f"Tasks left out because only one side has them scored: {unshared_tasks:,}.")
    judges = [sorted({verdict.judge for verdict in side}) for side in sides]
    if judges[0] != judges[1]:
        notes.append(
            f"The judges differ ({', '.join(judges[0])} and {', '.join(judges[1])}), so the "
            "difference may be theirs and not the agents'. To compare judges, give --labels."
        )
    return notes


def _task_means(rows: Iterable[tuple[str, Sequence[float]]]) -> dict[str, np.ndarray]:
    """NaN marks a figure that a run lacks, and stays only if all of a task's runs lack it."""
    grouped: dict[str, list[Sequence[float]]] = {}
    for task, row in rows:
        grouped.setdefault(task, []).append(row)
    tables = {task: np.array(own, dtype=float) for task, own in grouped.items()}
    return {
        task: ratio(np.nansum(table, axis=0), np.isfinite(table).sum(axis=0))
        for task, table in tables.items()
    }


def conclude(differences: Mapping[str, Difference], directions: Mapping[str, int]) -> Conclusion:
    gains = {
        (each.difference or 0) * directions[name] > 0
        for name, each in differences.items()
        if each.clear and directions.get(name)
    }
    if len(gains) == 1:
        return "better" if True in gains else "worse"
    return "mixed" if gains else "no clear difference"


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> list[Change]:
    """What differs, the greatest rise first."""
    changes = [
        Change(name, float(before.get(name, 0)), float(after.get(name, 0)))
        for name in sorted(before.keys() | after.keys())
    ]
    differing = [each for each in changes if not np.isclose(each.first, each.second)]
    return sorted(differing, key=lambda each: each.first - each.second)


def comparison_tables(result: Comparison) -> list[Table]:
    names = [result.first, result.second]
    judges = result.compares == "judges"
    gaps: dict[str, Sequence[int]] = {}
    if isinstance(result, OutcomeComparison):
        gaps["Runs with no outcome"] = [each.unknown for each in result.outcomes]
        gaps["Failures unexplained"] = result.unexplained
    if result.differences.keys() != {"pass_rate"}:
        gaps["Runs unscored or missing"] = result.unscored
    overall = Table(
        f"{conclusion_text(result.conclusion, *names)}, on {wording.count(result.tasks, 'task')}",
        ["", *names, "Difference", "Clear"],
        [
            _figure_row(name, change)
            for name, change in result.differences.items()
            if change.difference is not None and (name != STRICT or any(result.unscored))
        ]
        + [[what, *(f"{runs:,}" for runs in sides), "", ""] for what, sides in gaps.items()],
        note="Rates in per cent, with 95% intervals by a paired bootstrap over tasks."
        + f" {F1_NOTE}" * ("f1" in result.differences),
    )
    what = "share labelled rightly" if judges else "share of runs with an error"
    tasks = f"{wording.count(len(result.changed_tasks), 'task')} changed, the worst first: {what}"
    kinds = "Mistakes per 100 runs" if judges else "Origins: share of runs"
    tables = [
        overall,
        *(_outcome_tables(result) if isinstance(result, OutcomeComparison) else ()),
        _changes_table(tasks, ["Task", *names], result.changed_tasks, str),
        _changes_table(kinds, ["Kind", *names], result.error_kinds, category_title),
    ]
    return [table for table in tables if table.rows]


def _outcome_tables(result: OutcomeComparison) -> Iterator[Table]:
    for what, tasks in (("less", result.broken_tasks), ("more", result.mended_tasks)):
        rows = [
            [
                task.name,
                *(f"{each.passed:,} of {each.known:,}" for each in task.outcomes),
                percent(task.second - task.first, sign="+"),
            ]
            for task in tasks[:_TASKS_LISTED]
        ]
        more = len(tasks) - len(rows)
        yield Table(
            f"{wording.count(len(tasks), 'task')} passed {what} often, some perhaps by chance",
            ["Task", result.first, result.second, "Change"],
            rows,
            note=f"{more:,} more changed as much or less; --json lists all." if more else "",
        )
    yield _changes_table(
        "Failures per 100 runs by pattern, the one that grew most first",
        ["Pattern", result.first, result.second],
        [Change(each.title, each.first, each.second) for each in result.patterns],
        str,
    )


def conclusion_text(conclusion: Conclusion, first: str, second: str) -> str:
    return {
        "better": f"{second} is better than {first}",
        "worse": f"{second} is worse than {first}",
        "mixed": f"{second} is better than {first} on some figures and worse on others",
    }.get(conclusion, f"There is no clear difference between {first} and {second}")


def _figure_row(name: str, change: Difference) -> list[str]:
    if name == "mean_steps":
        ends = change.interval and f" [{change.interval[0]:+.1f}, {change.interval[1]:+.1f}]"
        cells = [
            f"{change.first:.1f}",
            f"{change.second:.1f}",
            f"{change.difference:+.1f}{ends or ''}",
        ]
    else:
        cells = [percent(change.first), percent(change.second), difference_text(change)]
    return [_TITLES[name], *cells, "yes" if change.clear else "no"]


def _changes_table(
    title: str, header: list[str], changes: Sequence[Change], name: Callable[[str], str]
) -> Table:
    end = _CHANGES_AT_EACH_END
    hidden = len(changes) - 2 * end
    rows = [
        [
            name(each.name),
            percent(each.first),
            percent(each.second),
            percent(each.second - each.first, sign="+"),
        ]
        for each in ([*changes[:end], *changes[-end:]] if hidden > 0 else changes)
    ]
    note = f"{hidden:,} more lie between these; --json lists all." if hidden > 0 else ""
    return Table(title, [*header, "Change"], rows, note=note)
