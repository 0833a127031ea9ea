"""What Jupyter shows: tables, a coloured run, and a long job's progress."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from misstep.core.categories import category_title
from misstep.core.labels import SIGNS
from misstep.core.trajectory import Trajectory, run_name
from misstep.core.verdict import Finding, Verdict
from misstep.grading.progress import counting
from misstep.models.meter import Meter
from misstep.pages.page import render_fragment
from misstep.pages.tables import Table
from misstep.pages.wording import one_line

if TYPE_CHECKING:
    from misstep.grading.job import Graded

_SECONDS_BETWEEN_UPDATES = 0.5


class Mark(NamedTuple):
    """A message's label, and the lines that explain it."""

    label: int
    notes: Sequence[str] = ()


@dataclass(repr=False)
class RunView:
    """A masked run with its marks: coloured in Jupyter, and plain text anywhere else."""

    run: Trajectory
    marks: Mapping[int, Mark]
    remark: str = ""

    def lines(self, indices: Iterable[int], longest: int) -> Iterator[str]:
        for index in indices:
            message, mark = self.run.messages[index], self.marks.get(index)
            calls = (f"{c.function.name}({c.function.arguments})" for c in message.tool_calls)
            said = " ".join(one_line(part, longest) for part in (message.content, *calls) if part)
            sign = SIGNS[mark.label] if mark else ""
            yield f"{index:>4} {sign:>2} {one_line(message.name or message.role, 40)}: {said}"
            yield from (f"{'':8}^ {one_line(note, 1000)}" for note in (mark.notes if mark else ()))

    def __repr__(self) -> str:
        lines = self.lines(range(len(self.run.messages)), longest=2000)
        return "\n".join([one_line(f"{run_name(self.run)} {self.remark}", 1000), *lines])

    def _repr_html_(self) -> str:
        return render_fragment(__package__, "run.html", view=self, name=run_name(self.run))


def verdict_view(run: Trajectory, verdict: Verdict) -> RunView:
    marks = {
        step: Mark(label, notes_on(verdict.steps[step]) if step in verdict.steps else ())
        for step, label in verdict.step_labels.items()
    }
    return RunView(run, marks, f"is unscored: {verdict.error}" if verdict.error else "")


def notes_on(finding: Finding) -> list[str]:
    kind = finding.rule or category_title(finding.category)
    facts = {
        f"{kind}:": finding.rule or finding.category,
        finding.reason: finding.reason,
        f"(follows from step {finding.cause})": finding.cause is not None,
        "(irreversible)": finding.irreversible,
        "(unverified)": finding.unverified,
    }
    said = " ".join(text for text, holds in facts.items() if holds)
    return list(filter(None, [said, finding.fix and f"Should have: {finding.fix}"]))


def tables_html(lead: Sequence[str], tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    return render_fragment(__package__, "tables.html", lead=lead, tables=tables, notes=notes)


@contextmanager
def progress(graded: "Graded", meter: Meter) -> Iterator[Callable[[bool], None]]:
    """A bar, once a job has run for a moment. Outside Jupyter it shows nothing."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield lambda failed: None
        return
    bar = None

    def show(done: int, total: int | None, status: str) -> None:
        nonlocal bar
        text = f"{done:,} of {f'{total:,}' if total else '?'} runs, {status}"
        filled = f' value="{done}" max="{total}"' if total else ""
        shown = {"text/plain": text, "text/html": f"<progress{filled}></progress> {escape(text)}"}
        if bar:
            bar.update(shown, raw=True)
        else:
            bar = ipython.display.display(shown, raw=True, display_id=True)

    try:
        yield counting(
            graded.counts, lambda: graded.is_loaded, meter, show, _SECONDS_BETWEEN_UPDATES
        )
    finally:
        if bar:
            bar.update({"text/plain": ""}, raw=True)
