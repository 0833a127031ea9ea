"""A short summary for a pull request or a CI job's page."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from misstep.core.files import replacing
from misstep.grading.graded import GradedRun
from misstep.metrics.summary import Summary
from misstep.pages import wording

_ORIGINS_SHOWN = 5


def write_markdown(run: GradedRun, path: Path) -> None:
    summary = run.summary()
    with replacing(path) as file:
        file.write(("\n\n".join(_blocks(run, summary)) + "\n").encode())


def _blocks(run: GradedRun, summary: Summary) -> Iterator[str]:
    yield f"## Misstep: {wording.headline(summary).lower()}"
    if warnings := wording.warnings(summary, len(run.skipped)):
        yield "\n".join(f"- **{warning}**" for warning in warnings)
    if summary.with_errors:
        yield _table(
            ("Commonest origins", "Runs", "Later steps"),
            (":--", "--:", "--:"),
            [
                (_code(wording.origin_title(kind)), f"{damage.runs:,}", f"{damage.later_steps:,}")
                for kind, damage in summary.ranked_origins()[:_ORIGINS_SHOWN]
            ],
        )
        yield _table(
            ("Look first at", "First error", "Reason"),
            (":--", "--:", ":--"),
            [
                (
                    _code(record_id) + (" **irreversible**" if irreversible else ""),
                    f"step {error.step}",
                    _code(error.reason or wording.origin_title(error.kind)),
                )
                for record_id, error, irreversible in summary.to_look_at
            ],
        )
    yield f"Judge: {_code(run.judge)}. {wording.caveat(run.judge) or ''}".rstrip()


def _table(header: Sequence[str], alignment: Sequence[str], rows: list[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def _code(text: str) -> str:
    """A code span: the one place where GitHub links no @mention, issue number or address."""
    # Renderers disagree about escaped bars in a table, so a look-alike stands in.
    line = wording.one_line(text).replace("|", "\N{BROKEN BAR}")
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"
