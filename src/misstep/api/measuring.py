"""`score`, `compare`, `select` and `agree`. Each imports its statistics only when it is called."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misstep.api.grading import warn
from misstep.api.results import DiagnoseResult, Figures, GradeResult
from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.skips import SkipTeller
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.diagnosis.folder import is_diagnosis, read_patterns
from misstep.pages.tables import Table
from misstep.readers import as_trajectories
from misstep.readers.files import StrPath
from misstep.readers.predictions import Recorded

if TYPE_CHECKING:
    from misstep.diagnosis.records import StoredPatterns
    from misstep.evaluation.comparison import Comparison
    from misstep.evaluation.inputs import Inputs, ScoreOptions
    from misstep.evaluation.pattern_changes import DiagnosisComparison
    from misstep.evaluation.versions import Version
    from misstep.probes.comparison import ProbeComparison

Verdicts = StrPath | Iterable[Verdict]
Labels = StrPath | Iterable[Trajectory]
Side = Verdicts | DiagnoseResult


def score(
    verdicts: Verdicts | Sequence[StrPath] | Mapping[str, Verdicts],
    labels: Labels,
    *,
    only_predicted: bool = False,
    random_only: bool = False,
    threshold: float | None = None,
    tune_on: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure judges against labels, and return what `misstep score --json` prints.

    Args:
        verdicts: A path, a list of paths, what `grade` returned, or a dict of those by name.
        labels: A path, such as a review folder, or labelled runs.
        only_predicted: Leave out the labelled runs that a judge has no verdict on.
        random_only: Use only the runs that a review drew at random.
        threshold: For judges that score steps: a step under this is an error.
        tune_on: The subset on which to choose that threshold.
        seed: For the bootstrap.
    """
    from misstep.evaluation import scoring
    from misstep.evaluation.inputs import ScoreOptions

    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    with _inputs(verdicts, labels, random_only) as inputs:
        return dict(jsonio.plain(scoring.score(inputs, options).card))


def compare(
    first: Side,
    second: Side,
    *,
    labels: Labels | None = None,
    only_predicted: bool = False,
    random_only: bool = False,
    threshold: float | None = None,
    tune_on: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Say whether the second is better, and return what `misstep compare --json` prints.

    Args:
        first: The old version of an agent: what `grade` or `diagnose` returned, or the path of a
            run folder, verdicts, logs, a diagnosis or a probe folder.
        second: The new one. The result's `regression` is true if it is clearly worse.
        labels: With these, the two are judges of the same runs. It and the rest are as in `score`.
    """
    from misstep.evaluation.inputs import ScoreOptions

    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    a, b = map(_path_or_list, (first, second))
    named = [a, b] if isinstance(a, str) and isinstance(b, str) else {"first": a, "second": b}
    with _inputs(named, labels, random_only) as inputs:
        result, tables = compared(a, b, inputs, options)
    if labels is None and list in (type(a), type(b)):
        warn("a plain list of verdicts has no runs, so the real outcomes are not compared")
    return Figures.of(result, tables, result.notes)


def compared(
    first: str | list[Any], second: str | list[Any], inputs: "Inputs", options: "ScoreOptions"
) -> "tuple[Comparison | DiagnosisComparison | ProbeComparison, list[Table]]":
    """For the command too. What the two sides hold decides how they are compared."""
    from misstep.evaluation import comparison, pattern_changes
    from misstep.probes import comparison as probes

    sides = {"first": first, "second": second}
    paths = [each for each in sides.values() if isinstance(each, str)]
    is_scored = inputs.labels or inputs.random_only or options != type(options)(seed=options.seed)
    held = [isinstance(each, DiagnoseResult) for each in sides.values()]
    if any(held) or any(is_diagnosis(Path(each)) for each in paths):
        if is_scored:
            raise MisstepError("diagnoses are compared by their patterns, with no scoring flags")
        changes = pattern_changes.compare_diagnoses(*map(_diagnosis, sides, sides.values()))
        return changes, pattern_changes.diagnosis_tables(changes)
    if len(paths) == len(sides) and any(map(probes.is_probe_run, paths)):
        if is_scored:
            raise MisstepError("probe folders hold their own answers, and take no scoring flags")
        models = probes.compare_probes(paths[0], paths[1], options.seed)
        return models, probes.comparison_tables(models)
    result = comparison.compare(inputs, list(map(_version, sides, sides.values())), options)
    return result, comparison.comparison_tables(result)


def select(
    verdicts: Verdicts,
    *,
    strategy: str | None = None,
    labels: Labels | None = None,
    random_only: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Pick the best rollout of each task, and return what `misstep select --json` prints.

    Its `picks` maps each `task_id` to a `record_id`.

    Args:
        verdicts: What `grade` returned, or the path of one judge's verdicts.
        strategy: How to rank a task's rollouts, such as "positive-ratio". By default "two-stage",
            or "success-probability" for a panel.
        labels: Runs with outcomes, or their path, to measure how often each strategy picks well.
        random_only: Use only the runs that a review drew at random.
        seed: For ties, and for the bootstrap.
    """
    from misstep.evaluation import best_of_n

    with _inputs(verdicts, labels, random_only) as inputs:
        result = best_of_n.select(inputs, strategy, seed)
    return Figures.of(result, best_of_n.selection_tables(result), best_of_n.selection_notes(result))


def agree(*raters: Verdicts | Mapping[str, Verdicts], seed: int = 0) -> dict[str, Any]:
    """Measure how far labellers or judges agree, and return what `misstep agree --json` prints.

    Args:
        *raters: Each is a review folder, whose labellers are all raters; the path of one rater's
            labels or verdicts; what `grade` returned; or a dict of those by name.
        seed: For the bootstrap.
    """
    from misstep.labelling import agreement

    def source(name: str | None, given: Verdicts) -> str | Recorded:
        rater = _path_or_list(given)
        if isinstance(rater, str):
            return f"{name}={rater}" if name else rater
        return _recorded(name, rater)

    named = [each.items() if isinstance(each, Mapping) else [(None, each)] for each in raters]
    if not (sources := [source(*pair) for pairs in named for pair in pairs]):
        raise MisstepError("agreement needs two raters, and none was given")
    teller = SkipTeller(warn)
    result = agreement.agree(sources, seed, teller)
    teller.finish()
    return Figures.of(result, agreement.agreement_tables(result), result.notes)


@contextmanager
def _inputs(verdicts: Any, labels: Labels | None, random_only: bool) -> Iterator["Inputs"]:
    from misstep.evaluation.inputs import Inputs
    from misstep.labelling.truth import truth_of

    teller = SkipTeller(warn)
    inputs = Inputs(verdicts, (), random_only, on_skip=teller)
    if isinstance(labels, str | os.PathLike):
        inputs.labels = [labels]
    elif labels is not None:
        inputs.labels = truth_of(as_trajectories(labels))
    try:
        yield inputs
    finally:
        teller.finish()
        for warning in inputs.warnings:
            warn(warning)


def _path_or_list(given: Side) -> str | list[Any]:
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    return given if isinstance(given, list) else list(given)


def _recorded(name: str | None, given: list[Any]) -> Recorded:
    if not (given and all(isinstance(each, Verdict) for each in given)):
        raise MisstepError("expected a path, or the verdicts that `grade` returns")
    return Recorded.of(given, name)


def _version(name: str, given: str | list[Any]) -> "str | Version":
    from misstep.evaluation.versions import Held, Version

    if isinstance(given, str):
        return given
    runs = Held(given._pairs) if isinstance(given, GradeResult) else None
    return Version(_recorded(name, given), runs)


def _diagnosis(name: str, given: str | list[Any]) -> "tuple[str, StoredPatterns]":
    if isinstance(given, str):
        return given, read_patterns(Path(given))
    if not isinstance(given, DiagnoseResult):
        raise MisstepError("a diagnosis can be compared only with another diagnosis")
    return name, given._patterns()
