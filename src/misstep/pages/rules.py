"""The table of rules, and what must be said of one that checked nothing."""

from collections.abc import Collection, Iterator

from misstep.metrics.rules import RuleCount
from misstep.pages.tables import Table
from misstep.pages.wording import one_line


def rule_tables(counts: Collection[RuleCount]) -> list[Table]:
    """One, or none if no rules were given."""
    has_outcomes = any(each.passed.runs or each.failed.runs for each in counts)
    by_outcome = ["Failed runs", "Passed runs"] * has_outcomes
    rows = [
        [
            each.id,
            *(f"{n:,}" for n in (each.applied, each.broken, each.undecided, each.runs_broken)),
            *(
                f"{one.broken:,} of {one.runs:,}"
                for one in (each.failed, each.passed)
                if by_outcome
            ),
        ]
        for each in sorted(counts, key=lambda each: -each.runs_broken)
    ]
    header = ["Rule", "Applied", "Broken", "Undecided", "Runs that break it", *by_outcome]
    note = " ".join(f"{text[0].upper()}{text[1:]}" for text in rule_notes(counts))
    return [Table("Rules", header, rows, note=note)] if rows else []


def rule_notes(counts: Collection[RuleCount]) -> Iterator[str]:
    """A misspelt tool or field must not look like compliance."""
    if idle := [each.id for each in counts if not each.applied]:
        yield (
            f"rules that never applied, and so checked nothing: {', '.join(idle)}. "
            "Is each tool's name spelt as the logs spell it?"
        )
    for each in counts:
        if each.is_never_decided:
            yield f"the rule {each.id} was never decided: {one_line(each.why_undecided or '')}."
