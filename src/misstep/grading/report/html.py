"""`report.html`: totals over every run, and as many transcripts as a browser opens quickly."""

from collections import Counter
from pathlib import Path

from misstep.core.categories import CATEGORIES, category_title
from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.graded import GradedRun
from misstep.grading.report.payload import Payload
from misstep.grading.report.sample import EXAMPLES, Sample
from misstep.metrics.summary import POSITION_BINS
from misstep.pages import wording
from misstep.pages.page import compile_templates, render_page

BUDGET = 64_000_000
"""Characters of distinct text that a page may hold, before compression."""

_STYLES = ("theme.css", "strip.css", "transcript.css", "runs.css", "report.css")
_TRANSCRIPTS = "(transcripts)"


class ReportDraft:
    """All of the work that need not wait for the last verdict. See `RunFolder.expect`."""

    def __init__(self) -> None:
        self.payload = Payload()
        self.sample = Sample()
        compile_templates("report.html", "overview.html", "shell.html")

    def needs_text(self, verdict: Verdict, outline: Trajectory) -> bool:
        return self.sample.wants(verdict, outline, self.payload.size / BUDGET)

    def add(self, verdict: Verdict, run: Trajectory) -> None:
        if self.sample.takes(verdict, run, self.payload.size / BUDGET):
            self.payload.add(run, verdict)


def write_report(run: GradedRun, path: Path) -> None:
    draft = run.tally(ReportDraft)
    # The transcripts are most of the page, and its last part. They need no template and no copy.
    before, _, after = _render(run, draft).rpartition(_TRANSCRIPTS.encode())
    with replacing(path) as file:
        file.write(before)
        file.writelines(draft.payload.packed_transcripts())
        file.write(after)


def _render(run: GradedRun, draft: ReportDraft) -> bytes:
    summary, payload = run.summary(), draft.payload
    rows = payload.rows()
    return render_page(
        "report.html",
        styles=_STYLES,
        script="report.js",
        run=run,
        summary=summary,
        headline=wording.headline(summary),
        caveat=wording.caveat(run.judge),
        category_title=category_title,
        kind_places=payload.kinds,
        bins=[summary.first_error_bins[place] for place in range(POSITION_BINS)],
        has_doubt=any(row.doubt is not None for row in rows),
        held=Counter(row.state for row in rows),
        held_first=draft.sample.opening,
        examples=EXAMPLES,
        index={
            "runs": rows,
            "kinds": [
                {"title": wording.one_line(category_title(category)), "tool": tool}
                for category, tool in payload.kinds
            ],
            "markNames": wording.mark_names(run.judge),
            "outcomeNames": wording.outcome_names(run.judge),
            "categories": [[name, category.title] for name, category in CATEGORIES.items()],
        },
        transcripts=_TRANSCRIPTS,
    )
