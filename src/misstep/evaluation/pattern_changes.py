"""Which patterns of failure grew or shrank between two versions of an agent."""

from collections import Counter
from collections.abc import Container, Iterator

from msgspec import Struct

from misstep.diagnosis.job import Graded, Options, diagnosed
from misstep.evaluation.versions import Version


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
