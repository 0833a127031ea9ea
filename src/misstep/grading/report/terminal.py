"""The summary that `misstep grade` prints. Log text goes in as `Text`, so it is never markup."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from misstep.metrics.summary import Summary
from misstep.pages import wording

_ORIGINS_SHOWN = 5


def print_summary(summary: Summary, judge: str, console: Console) -> None:
    clean = summary.clean == summary.runs
    colour = "red" if summary.with_errors else "green" if clean else "yellow"
    console.print(Text(wording.headline(summary), f"bold {colour}"))
    if warnings := wording.warnings(summary):
        console.print(Text(", ".join(warnings), "yellow"))
    if summary.with_errors:
        console.print()
        console.print(_origins(summary))
        console.print(Text("\nLook first at", "bold"))
        _print_runs(summary, console)
    if caveat := wording.caveat(judge):
        console.print(Text(f"\n{caveat}", "dim"))


def _origins(summary: Summary) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("Commonest origins", overflow="fold")
    table.add_column("Runs", justify="right")
    table.add_column("Later steps", justify="right")
    ranked = summary.ranked_origins()
    for kind, damage in ranked[:_ORIGINS_SHOWN]:
        title = Text("  " + wording.one_line(wording.origin_title(kind), 80))
        table.add_row(title, f"{damage.runs:,}", f"{damage.later_steps:,}")
    if rest := ranked[_ORIGINS_SHOWN:]:
        table.add_row(Text(f"  and {len(rest):,} more", "dim"))
    return table


def _print_runs(summary: Summary, console: Console) -> None:
    for record_id, error, irreversible in summary.to_look_at:
        title = Text.assemble(
            (wording.one_line(record_id), "cyan"),
            f"  step {error.step}: {wording.one_line(wording.origin_title(error.kind), 80)}",
            ("  irreversible" if irreversible else "", "bold red"),
        )
        console.print(Padding.indent(title, 2))
        if error.reason:
            console.print(Padding.indent(Text(wording.one_line(error.reason), "dim"), 4))
