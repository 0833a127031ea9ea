"""`report.html`: totals over every run, and as many transcripts as a browser opens quickly."""

from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.categories import CATEGORIES
from misstep.core.labels import OUTCOMES
from misstep.core.trajectory import Trajectory, run_name
from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.account import ShownAccount, shown_account
from misstep.grading.report.wording import agent_tables, headline, kind_title, unexplained
from misstep.grading.tallies import GradedJob
from misstep.metrics.origins import Origin, OriginKind, find_origins, worth_a_look
from misstep.metrics.summary import POSITION_BINS, State, position_bin, state_of
from misstep.pages.packing import TRANSCRIPTS, Conversation, Texts, facts_of, task_of, task_previews
from misstep.pages.page import RUN_MODULES, RUN_STYLES, compile_templates, render_page
from misstep.pages.pass_rates import (
    ROWS_IN_A_PAGE,
    pass_rate_tables,
    rate_with_interval,
    runs_passed,
)
from misstep.pages.rules import rule_tables
from misstep.pages.wording import caveat, one_line, visible

BUDGET = 64_000_000
"""Characters of distinct text that a page may hold, before compression."""

_EXAMPLES = 20
"""The first runs in each group come before all others, so that no filter is left empty."""

# How full the page may be for a run to get in. The worse the run, the more room is kept for it.
_FOR_ANY = 0.5
_FOR_UNCLEAR = 0.6
_FOR_ERRORS = 0.8
_FOR_IRREVERSIBLE = 0.95

# What a row costs the browser, in characters.
_ROW_SIZE = 2500

_PACKAGE = "misstep.grading.report"

_Mark = Literal["good", "neutral", "origin", "symptom", "unlabelled"]


class ReportDraft:
    """All of the work that need not wait for the last verdict. See `JobFolder.expect`."""

    def __init__(self) -> None:
        self.payload = _Payload()
        self.sample = _Sample()
        compile_templates(_PACKAGE, "report.html", "overview.html", "shell.html", "totals.html")

    def needs_text(self, verdict: Verdict, outline: Trajectory) -> bool:
        return self.sample.wants(verdict, outline, self.payload.size / BUDGET)

    def add(self, verdict: Verdict, run: Trajectory) -> None:
        if self.sample.takes(verdict, run, self.payload.size / BUDGET):
            self.payload.add(run, verdict)


def write_report(run: GradedJob, path: Path) -> None:
    draft = run.tally(ReportDraft)
    draft.payload.texts.write_into(_render(run, draft), draft.payload.transcripts, path)


def _render(run: GradedJob, draft: ReportDraft) -> bytes:
    summary, payload = run.summary(), draft.payload
    rows = payload.rows()
    return render_page(
        _PACKAGE,
        "report.html",
        styles=(*RUN_STYLES, "plots.css", "totals.css", "report.css"),
        modules=(*RUN_MODULES, "search.js", "account.js"),
        script="report.js",
        run=run,
        summary=summary,
        headline=headline(summary),
        runs_passed=runs_passed(summary.outcomes),
        pass_rate=rate_with_interval(summary.outcomes),
        unexplained=unexplained(summary),
        rate_tables=[
            *agent_tables(summary),
            *rule_tables(summary.rules.values()),
            *pass_rate_tables(summary.outcomes, ROWS_IN_A_PAGE),
        ],
        caveat=caveat(run.judge),
        kind_title=kind_title,
        kind_name=_kind_name,
        bins=[summary.first_error_bins[place] for place in range(POSITION_BINS)],
        has_doubt=any(row.doubt is not None for row in rows),
        held=Counter(row.state for row in rows),
        held_first=draft.sample.taken_in_order,
        examples=_EXAMPLES,
        index={
            "runs": rows,
            "kinds": [
                {
                    "name": _kind_name(kind),
                    "title": one_line(kind_title(kind)),
                    "tool": kind.tool,
                }
                for kind in payload.kinds
            ],
            "markNames": _mark_names(run.judge),
            "outcomeNames": _outcome_names(run.judge),
            "categories": [[name, category.title] for name, category in CATEGORIES.items()],
        },
        transcripts=TRANSCRIPTS,
    )


def _kind_name(kind: OriginKind) -> str:
    """What a link calls a kind of origin. It means the same in every report."""
    what = f"rule {kind.rule}" if kind.rule else kind.category or ""
    return f"{quote(visible(what))}:{visible(kind.tool or '')}"


def _mark_names(judge: str) -> dict[str, str]:
    """The marks that mean less, from this judge, than their usual names say."""
    return {"good": "+1 No fault found"} if judge == "builtin" else {}


def _outcome_names(judge: str) -> dict[str, dict[int, str]]:
    """What each outcome is called, by who gave it."""
    usual = OUTCOMES | {0: "neutral"}
    return {"Log": usual, "Judge": usual | {1: "no fault left"} if judge == "builtin" else usual}


class _Sample:
    """Which runs the page holds when all do not fit. Each is decided as its verdict arrives."""

    def __init__(self) -> None:
        self.taken_in_order = 0
        """How many runs were taken before any was left out."""
        self._has_gaps = False
        self._taken: Counter[Hashable] = Counter()

    def wants(self, verdict: Verdict, run: Trajectory, fullness: float) -> bool:
        if not _FOR_ANY <= fullness < 1:
            return fullness < 1
        if any(self._taken[group] < _EXAMPLES for group in _groups(verdict, run)):
            return True
        if origins := find_origins(verdict, run):
            irreversible = any(origin.irreversible for origin in origins)
            return fullness < (_FOR_IRREVERSIBLE if irreversible else _FOR_ERRORS)
        is_unclear = state_of(run, verdict) != "clean" or bool(worth_a_look(verdict))
        return is_unclear and fullness < _FOR_UNCLEAR

    def takes(self, verdict: Verdict, run: Trajectory, fullness: float) -> bool:
        if not self.wants(verdict, run, fullness):
            self._has_gaps = True
            return False
        self.taken_in_order += not self._has_gaps
        self._taken.update(_groups(verdict, run))
        return True


def _groups(verdict: Verdict, run: Trajectory) -> set[Hashable]:
    """One for each of the page's filters that would list the run."""
    origins = find_origins(verdict, run)
    irreversible = any(origin.irreversible for origin in origins)
    return {
        (state_of(run, verdict), irreversible, run.final_label, bool(worth_a_look(verdict))),
        *(origin.kind for origin in origins),
        *(position_bin(first.step, run.steps) for first in origins[:1]),
    }


class _RowOrigin(Struct, omit_defaults=True):
    kind: int
    """A place in `_Payload.kinds`."""
    step: int
    note: str
    irreversible: bool = False


class _Row(Struct, omit_defaults=True, rename="camel"):
    """What the list shows of a run."""

    id: str
    task: str
    state: State
    steps: list[int]
    marks: list[_Mark]
    irreversible: list[int]
    """Steps that cannot be undone, right or wrong."""
    origins: list[_RowOrigin]
    """In order, the first that each filter would ask for."""
    name: str | None = None
    """If it is not the id."""
    parent: str | None = None
    bin: int | None = None
    note: str = ""
    """Why the run is unscored, or why its first look is worth taking."""
    looks: list[int] = []
    """The steps that are worth a look."""
    log_outcome: int | None = None
    judge_outcome: int | None = None
    doubt: float | None = None


class _Transcript(Struct, rename="camel"):
    conversation: Conversation
    findings: dict[int, Finding]
    final_reason: str | None
    error: str | None
    facts: dict[str, str]
    account: ShownAccount | None


class _Payload:
    """The data that the page's script draws: a short row and a transcript for each run."""

    def __init__(self) -> None:
        self.kinds: dict[OriginKind, int] = {}
        self._rows: list[_Row] = []
        self.transcripts: list[_Transcript] = []
        self.texts = Texts()
        self._rows_size = 0

    @property
    def size(self) -> int:
        """In characters of distinct text, with a charge for each run and message."""
        return self._rows_size + self.texts.size

    def add(self, run: Trajectory, verdict: Verdict) -> None:
        self._rows.append(self._row(run, verdict))
        self.transcripts.append(transcript := self._transcript(run, verdict))
        self._rows_size += _ROW_SIZE + len(jsonio.dumps([verdict.steps, transcript.account]))

    def rows(self) -> list[_Row]:
        previews = task_previews([row.task for row in self._rows])
        return [replace(row, task=previews[row.task]) for row in self._rows]

    def _row(self, run: Trajectory, verdict: Verdict) -> _Row:
        steps = run.steps
        origins = find_origins(verdict, run)
        origin_steps = {origin.step for origin in origins}
        looks = worth_a_look(verdict)
        firsts: dict[Hashable, Origin] = {}
        for origin in origins:
            firsts.setdefault((origin.kind, origin.irreversible), origin)
        return _Row(
            # An address cannot carry half a surrogate pair, and the id is the run's address.
            id=visible(verdict.record_id),
            name=None if (name := run_name(run)) == run.record_id else one_line(name),
            task=task_of(run),
            state=state_of(run, verdict),
            steps=steps,
            marks=[_mark(verdict.step_labels.get(step), step in origin_steps) for step in steps],
            irreversible=[step for step, finding in verdict.steps.items() if finding.irreversible],
            origins=[self._row_origin(origin) for origin in firsts.values()],
            parent=run.parent_id and visible(run.parent_id),
            bin=position_bin(origins[0].step, steps) if origins else None,
            note=one_line(verdict.steps[looks[0]].reason if looks else verdict.error or ""),
            looks=looks,
            log_outcome=run.final_label,
            judge_outcome=verdict.final_label,
            doubt=verdict.doubt(),
        )

    def _row_origin(self, origin: Origin) -> _RowOrigin:
        kind = self.kinds.setdefault(origin.kind, len(self.kinds))
        return _RowOrigin(kind, origin.step, one_line(origin.reason), origin.irreversible)

    def _transcript(self, run: Trajectory, verdict: Verdict) -> _Transcript:
        return _Transcript(
            conversation=self.texts.add(run),
            findings=verdict.steps,
            final_reason=verdict.final_reason,
            error=verdict.error,
            facts=facts_of(run),
            account=shown_account(run),
        )


def _mark(label: int | None, is_origin: bool) -> _Mark:
    if label == -1:
        return "origin" if is_origin else "symptom"
    return "unlabelled" if label is None else "good" if label == 1 else "neutral"
