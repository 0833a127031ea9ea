"""The words that the page, the terminal, Markdown and JUnit share."""

from dataclasses import astuple

from misstep.core.categories import category_title
from misstep.metrics.origins import OriginKind
from misstep.metrics.summary import Summary
from misstep.pages.tables import Table
from misstep.pages.wording import count, one_line


def headline(summary: Summary) -> str:
    if not summary.scored:
        return "No run was scored"
    runs = count(summary.scored, "scored run" if summary.unscored else "run")
    if not summary.with_errors:
        return f"No errors found in {runs}"
    verb = "has an error" if summary.with_errors == 1 else "have errors"
    return f"{summary.with_errors:,} of {runs} {verb}"


def unexplained(summary: Summary) -> str:
    failures = count(summary.outcomes.failed, "failure")
    if not summary.unexplained:
        return "An error was found in every failed run"
    verb = "is" if summary.unexplained == 1 else "are"
    return f"{summary.unexplained:,} of {failures} {verb} unexplained: no error was found"


def warnings(summary: Summary, skipped: int = 0) -> list[str]:
    """What the headline leaves out and a reader must not miss."""
    counts = (
        (summary.with_irreversible_errors, "run", "with an irreversible error"),
        (summary.unscored, "run", "unscored"),
        (summary.partly_labelled, "run", "only partly labelled"),
        (summary.dropped_quotes, "quote", "dropped as not found in the run"),
        (skipped, "record", "skipped"),
    )
    return [f"{count(number, noun)} {state}" for number, noun, state in counts if number]


def looks_title(summary: Summary) -> str:
    listed = len(summary.first_looks)
    some = f" (the first {listed})" if listed < summary.worth_a_look else ""
    return f"Worth a look: {count(summary.worth_a_look, 'run')}{some}"


def agent_tables(summary: Summary, most: int = 20) -> list[Table]:
    """One, or none if no team's run has an error."""
    ranked = sorted(
        (pair for pair in summary.by_agent.items() if pair[1].wrong_steps),
        key=lambda pair: (-pair[1].first_errors, -pair[1].origins, -pair[1].wrong_steps),
    )
    rows = [
        [one_line(name, 60) or "(unnamed)", *(f"{number:,}" for number in astuple(faults))]
        for name, faults in ranked[:most]
    ]
    more = f" Not listed: {count(len(ranked) - most, 'agent')}." if ranked[most:] else ""
    header = ["Agent", "First errors", "Origins", "Wrong steps", "Steps"]
    note = f"In the teams' runs that have an error.{more}"
    return [Table("Faults by agent", header, rows, note=note)] if rows else []


def origin_cells(summary: Summary, most: int) -> list[tuple[str, str, str]]:
    """The commonest origins, each with its runs and its later steps."""
    return [
        (origin_title(kind), f"{damage.runs:,}", f"{damage.later_steps:,}")
        for kind, damage in summary.ranked_origins()[:most]
    ]


def kind_title(kind: OriginKind) -> str:
    return f"Breaks {kind.rule}" if kind.rule else category_title(kind.category)


def origin_title(kind: OriginKind) -> str:
    title = kind_title(kind)
    return f"{title} in {kind.tool}" if kind.tool else title
