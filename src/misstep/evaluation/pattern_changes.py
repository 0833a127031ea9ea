"""Which patterns of failure grew or shrank between two versions of an agent."""

from collections import Counter
from collections.abc import Container, Iterator

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.diagnosis.job import Graded, Options, diagnosed
from misstep.diagnosis.records import StoredPatterns
from misstep.evaluation.versions import Version
from misstep.pages.tables import Table, percent


class PatternChange(Struct):
    id: str
    title: str
    first: float
    second: float
    """The share of a side's runs that failed in this way."""
    runs: tuple[int, int]


def pattern_changes(
    first: Version, second: Version, tasks: Container[str]
) -> tuple[list[PatternChange], tuple[int, int]]:
    """The patterns that differ, the one that grew most first, and the unexplained failures."""
    runs = [0, 0]
    # A judge that read only one side would find patterns on only that side.
    same_judges = first.judges == second.judges

    def cases() -> Iterator[Graded]:
        for side, version in enumerate((first, second)):
            for run, verdict in version.runs():
                if run.task_id in tasks and run.final_label in (1, -1):
                    runs[side] += 1
                    yield run, verdict if same_judges else None

    # Together, so that one side's passing runs explain the other's failures.
    with diagnosed(cases(), Options()) as found:
        counts = Counter((each.pattern, at >= runs[0]) for at, each in found.diagnoses())
        patterns = found.summary.patterns
    changes = []
    for pattern in patterns:
        a, b = counts[pattern.id, False], counts[pattern.id, True]
        if a * runs[1] != b * runs[0]:
            changes.append(
                PatternChange(pattern.id, pattern.title, a / runs[0], b / runs[1], (a, b))
            )
    changes.sort(key=lambda each: each.first - each.second)
    return changes, (counts[None, False], counts[None, True])


class DiagnosisComparison(Struct, kw_only=True):
    """What `misstep compare --json` prints for two diagnoses."""

    first: str
    second: str
    runs: tuple[int, int]
    """Those with an outcome."""
    failed: tuple[int, int]
    patterns: list[PatternChange]
    """The one that shrank most first."""
    clear: list[str]
    """The patterns whose change is more than chance would give once in twenty."""
    regression: bool
    unscored: tuple[int, int] = (0, 0)
    notes: list[str]


def compare_diagnoses(*sides: tuple[str, StoredPatterns]) -> DiagnosisComparison:
    from scipy.stats import fisher_exact

    (first, a), (second, b) = sides
    runs, lost = (a.passed + a.failed or 1, b.passed + b.failed or 1), 0
    if a.totals and b.totals:
        if a.totals.has_outcomes != b.totals.has_outcomes:
            raise MisstepError(f"only one of {first} and {second} has outcomes: give both theirs")
        lost = (
            max(b.totals.pass_rates.unknown - a.totals.pass_rates.unknown, 0)
            * a.totals.has_outcomes
        )

    def is_clear(counts: tuple[int, int], totals: tuple[int, int] = runs) -> bool:
        table = [[n, total - n] for n, total in zip(counts, totals, strict=True)]
        return bool(fisher_exact(table).pvalue < 0.05)

    counts = [{each.id: each.count for each in side.patterns} for side in (a, b)]
    changes = [
        PatternChange(id, title, pair[0] / runs[0], pair[1] / runs[1], pair)
        for id, title in {each.id: each.title for each in a.patterns + b.patterns}.items()
        if (pair := (counts[0].get(id, 0), counts[1].get(id, 0)))
    ]
    notes = ["A change is clear if Fisher's exact test gives p < 0.05, taking runs as independent."]
    if (a.naming and a.naming.named) != (b.naming and b.naming.named):
        notes.append(f"The named patterns differ. Diagnose the second with --patterns {first}.")
    if lost:
        notes.append(
            f"{second} has {lost:,} more runs with no outcome. The gate takes them as failed."
        )
    worst, total = b.failed + lost, runs[1] + lost
    return DiagnosisComparison(
        first=first,
        second=second,
        runs=runs,
        failed=(a.failed, b.failed),
        patterns=sorted(changes, key=lambda each: each.second - each.first),
        clear=[each.id for each in changes if is_clear(each.runs)],
        regression=worst / total > a.failed / runs[0]
        and is_clear((a.failed, worst), (runs[0], total)),
        notes=notes,
    )


def diagnosis_tables(result: DiagnosisComparison) -> list[Table]:
    def row(title: str, counts: tuple[int, int], mark: str = "") -> list[str]:
        a, b = (n / total for n, total in zip(counts, result.runs, strict=True))
        shown = (f"{n:,} ({percent(share)}%)" for n, share in zip(counts, (a, b), strict=True))
        return [title, *shown, f"{percent(b - a, sign='+')}{mark}"]

    rows = [
        row(one.title, one.runs, " (clear)" * (one.id in result.clear)) for one in result.patterns
    ]
    header = ["Pattern", f"A, of {result.runs[0]:,}", f"B, of {result.runs[1]:,}", "Change, points"]
    title = f"Why runs fail: A is {result.first}, and B is {result.second}"
    return [Table(title, header, [row("All failures", result.failed), *rows])]
