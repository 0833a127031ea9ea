"""A graded folder in brief: for the terminal, as Markdown, and as JUnit XML."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, islice, starmap
from pathlib import Path
from xml.etree.ElementTree import Element, indent, tostring

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from misstep.core.categories import category_title
from misstep.core.files import replacing
from misstep.core.labels import SIGNS
from misstep.core.trajectory import Trajectory, run_name
from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.wording import (
    agent_tables,
    headline,
    looks_title,
    origin_cells,
    origin_title,
    unexplained,
    warnings,
)
from misstep.grading.tallies import GradedJob
from misstep.metrics.origins import Origin, find_origins, list_findings
from misstep.metrics.summary import Summary
from misstep.pages.pass_rates import pass_rate_line, pass_rate_tables
from misstep.pages.rules import rule_tables
from misstep.pages.tables import code_span, print_table, to_markdown
from misstep.pages.wording import caveat, one_line, visible

_ORIGINS_SHOWN = 5
# GitHub takes a job's summary of up to 1 MiB.
_FINDINGS_LISTED = 500


def print_summary(summary: Summary, judge: str, console: Console) -> None:
    """Log text goes in as `Text`, so it is never read as markup."""
    outcomes = summary.outcomes
    if outcomes.known:
        console.print(Text(pass_rate_line(outcomes), "bold"))
        if outcomes.failed:
            console.print(Text(unexplained(summary)))
        console.print()
    clean = summary.clean == summary.runs
    colour = "red" if summary.with_errors else "green" if clean else "yellow"
    console.print(Text(headline(summary), f"bold {colour}"))
    if notes := warnings(summary):
        console.print(Text(", ".join(notes), "yellow"))
    if summary.with_errors:
        console.print()
        console.print(_origins_table(summary))
        console.print(Text("\nLook first at", "bold"))
        _print_runs(summary, console)
    if summary.worth_a_look:
        console.print(Text(f"\n{looks_title(summary)}", "bold yellow"))
        for name, step, reason in summary.first_looks:
            _print_run(name, Text(f"step {step}"), reason, console)
    for table in agent_tables(summary, most=8):
        console.print()
        print_table(table)
    for table in rule_tables(summary.rules.values()):
        console.print()
        print_table(table._replace(note=""))
    if limits := caveat(judge):
        console.print(Text(f"\n{limits}", "dim"))
    for table in pass_rate_tables(outcomes, rows=8, longest=40):
        console.print()
        print_table(table)


def _origins_table(summary: Summary) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("Commonest origins", overflow="fold")
    table.add_column("Runs", justify="right")
    table.add_column("Later steps", justify="right")
    for title, *counts in origin_cells(summary, _ORIGINS_SHOWN):
        table.add_row(Text("  " + one_line(title, 80)), *counts)
    if (rest := len(summary.origins) - _ORIGINS_SHOWN) > 0:
        table.add_row(Text(f"  and {rest:,} more", "dim"))
    return table


def _print_runs(summary: Summary, console: Console) -> None:
    for name, error, irreversible in summary.to_look_at:
        what = Text.assemble(
            f"step {error.step}: {one_line(origin_title(error.kind), 80)}",
            ("  irreversible" if irreversible else "", "bold red"),
        )
        _print_run(name, what, error.reason, console)


def _print_run(name: str, what: Text, reason: str, console: Console) -> None:
    console.print(Padding.indent(Text.assemble((one_line(name), "cyan"), "  ", what), 2))
    if reason:
        console.print(Padding.indent(Text(one_line(reason), "dim"), 4))


def write_markdown(run: GradedJob, path: Path) -> None:
    """For a pull request or a CI job's page."""
    summary = run.summary()
    with replacing(path) as file:
        file.write(("\n\n".join(_markdown_blocks(run, summary)) + "\n").encode())


def _markdown_blocks(run: GradedJob, summary: Summary) -> Iterator[str]:
    outcomes = summary.outcomes
    if outcomes.known:
        yield f"## Misstep: {pass_rate_line(outcomes)}"
        if outcomes.failed:
            advice = " To see why, run `misstep diagnose`." if summary.explains_little else ""
            yield f"{unexplained(summary)}.{advice}"
        yield f"### {headline(summary)}"
    else:
        yield f"## Misstep: {headline(summary).lower()}"
    if notes := warnings(summary, len(run.skipped)):
        yield "\n".join(f"- **{note}**" for note in notes)
    if summary.with_errors:
        yield _markdown_table(
            ("Commonest origins", "Runs", "Later steps"),
            (":--", "--:", "--:"),
            [
                (code_span(title), *counts)
                for title, *counts in origin_cells(summary, _ORIGINS_SHOWN)
            ],
        )
        yield _markdown_table(
            ("Look first at", "First error", "Reason"),
            (":--", "--:", ":--"),
            [
                (
                    code_span(name) + (" **irreversible**" if irreversible else ""),
                    f"step {error.step}",
                    code_span(error.reason or origin_title(error.kind)),
                )
                for name, error, irreversible in summary.to_look_at
            ],
        )
    if summary.worth_a_look:
        yield _markdown_table(
            (looks_title(summary), "Step", "Reason"),
            (":--", "--:", ":--"),
            [
                (code_span(name), str(step), reason and code_span(reason))
                for name, step, reason in summary.first_looks
            ],
        )
    rules = rule_tables(summary.rules.values())
    if tables := [*agent_tables(summary), *rules, *pass_rate_tables(outcomes)]:
        yield to_markdown(tables, names_as_code=True).decode().rstrip()
    if summary.with_errors or summary.worth_a_look:
        yield from _all_findings(run)
    yield f"Judge: {code_span(run.judge)}. {caveat(run.judge) or ''}".rstrip()


def _all_findings(job: GradedJob) -> Iterator[str]:
    found = ((run, each) for run, verdict in job.pairs() for each in list_findings(verdict))
    rows: list[Sequence[str]] = [
        (
            code_span(run_name(run)),
            str(each.step),
            SIGNS[each.label],
            code_span(each.rule or category_title(each.category)),
            each.reason and code_span(each.reason, 300),
            code_span(run.source) if run.source else "",
        )
        for run, each in islice(found, _FINDINGS_LISTED)
    ]
    yield f"### The first {len(rows):,} findings" if next(found, None) else "### All findings"
    header = ("Run", "Step", "Label", "Kind", "Reason", "Log")
    yield _markdown_table(header, (":--", "--:", "--:", ":--", ":--", ":--"), rows)


def _markdown_table(
    header: Sequence[str], alignment: Sequence[str], rows: list[Sequence[str]]
) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def write_junit(run: GradedJob, path: Path) -> None:
    """A case per run: errors in it are a failure, and what was not judged is an error.

    Written a case at a time, so that memory stays flat.
    """
    summary, skipped = run.summary(), run.skipped
    counts = (
        f'tests="{summary.runs + len(skipped)}" failures="{summary.with_errors}" '
        f'errors="{summary.unscored + summary.partly_labelled + len(skipped)}"'
    )
    name = escape(visible(f"misstep ({run.judge})"))
    with replacing(path) as file:
        file.write(b"<?xml version='1.0' encoding='utf-8'?>\n")
        file.write(f'<testsuites name="misstep" {counts}>\n'.encode())
        file.write(f'  <testsuite name="{name}" {counts}>\n'.encode())
        for case in chain(starmap(_run_case, run.pairs()), starmap(_skipped_case, skipped)):
            indent(case, level=2)
            file.write(f"    {tostring(case, encoding='unicode')}\n".encode())
        file.write(b"  </testsuite>\n</testsuites>\n")


def _skipped_case(source: str, cause: str) -> Element:
    return _case("misstep.skipped", source, _problem("error", "skipped", cause))


def _run_case(run: Trajectory, verdict: Verdict) -> Element:
    problem = None
    if verdict.status == "unscored":
        problem = _problem("error", "unscored", verdict.error or "the judge gave no verdict")
    elif origins := find_origins(verdict, run):
        details = "\n".join(line for origin in origins for line in _describe(origin, verdict))
        kind = origins[0].kind.category or "error"
        problem = _problem("failure", kind, details.partition("\n")[0], details)
    elif unlabelled := [step for step in run.steps if step not in verdict.step_labels]:
        problem = _problem("error", "unlabelled", f"steps with no label: {unlabelled}")
    return _case("misstep", verdict.record_id, problem)


def _describe(origin: Origin, verdict: Verdict) -> Iterator[str]:
    for step in (origin.step, *origin.symptoms):
        finding = verdict.steps.get(step) or Finding()
        if step == origin.step:
            line = f"Step {step}: {origin_title(origin.kind)}"
        else:
            line = f"  Step {step} follows from step {origin.step}"
        irreversible = " (irreversible)" if finding.irreversible else ""
        unverified = " (unverified)" if finding.unverified else ""
        yield f"{line}{irreversible}{unverified}. {finding.reason}".rstrip()
        if finding.fix:
            yield f"  Should have: {finding.fix}"


def _problem(tag: str, kind: str, message: str, details: str = "") -> Element:
    problem = Element(tag, type=visible(kind), message=one_line(message, 300))
    problem.text = visible(details or message)
    return problem


def _case(group: str, name: str, problem: Element | None) -> Element:
    case = Element("testcase", classname=group, name=visible(name))
    if problem is not None:
        case.append(problem)
    return case
