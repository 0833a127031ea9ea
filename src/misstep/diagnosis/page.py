"""The page of a diagnosis: the patterns, and as many failed runs as a browser opens quickly."""

from collections import Counter
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory, run_name
from misstep.diagnosis.job import Diagnosed
from misstep.diagnosis.records import Diagnosis, Example, ExpectedAction
from misstep.diagnosis.summaries import WHY_UNEXPLAINED
from misstep.pages import pass_rates
from misstep.pages.packing import TRANSCRIPTS, Conversation, Texts, facts_of
from misstep.pages.page import RUN_MODULES, RUN_STYLES, address, render_page
from misstep.pages.wording import one_line, visible

BUDGET = 32_000_000
"""Characters of distinct text that a page may hold, before compression."""

# What a row costs the browser, in characters.
_ROW_SIZE = 2500

# What each basis is called, and how far to trust it.
_BASES = {
    "expected": (
        "Expected actions",
        "The task itself lists what should be done, so this is as sound as that list.",
    ),
    "contrast": (
        "Contrast with passing runs",
        "No passing run of the task did the same. The fewer there are, the likelier it is chance.",
    ),
    "rule": ("A rule", "The run broke a rule, though that may not be why it failed."),
    "check": (
        "Built-in check",
        "The log shows that this happened, but not that it is why the run failed.",
    ),
    "model": ("A judge's opinion", "It can be wrong, so read the step before you act on it."),
}


def write_page(found: Diagnosed, path: Path) -> None:
    payload = _Payload()
    for example in found.examples():
        payload.add(example)
        if payload.size >= BUDGET:
            break
    summary = found.summary
    page = render_page(
        "misstep.diagnosis",
        "patterns.html",
        styles=(*RUN_STYLES, "plots.css", "totals.css", "patterns.css", "pair.css"),
        modules=(*RUN_MODULES, "pair.js"),
        script="patterns.js",
        summary=summary,
        pass_rates=pass_rates,
        bases=_BASES,
        why_unexplained=WHY_UNEXPLAINED,
        href=address,
        rows=payload.rows,
        held=Counter(row.pattern for row in payload.rows.values()),
        index={
            "runs": list(payload.rows.values()),
            "patterns": [[visible(each.id), one_line(each.title)] for each in summary.patterns],
            "bases": _BASES,
            "hasOutcomes": summary.has_outcomes,
        },
        transcripts=TRANSCRIPTS,
    )
    payload.texts.write_into(page, payload.transcripts, path)


class _Row(Struct, omit_defaults=True):
    """What a list shows of a failed run."""

    id: str
    name: str
    task: str
    model: str
    reason: str
    place: int
    """In `_Payload.transcripts`."""
    pattern: str | None = None
    step: int | None = None


class _Transcript(Struct, omit_defaults=True, rename="camel"):
    name: str
    conversation: Conversation
    facts: dict[str, str]
    diagnosis: Diagnosis | None = None
    expected: list[dict[str, Any]] | None = None
    passing_place: int | None = None
    passing_step: int | None = None


class _Payload:
    """The data that the page's script draws. A passing run is held once, however many it serves."""

    def __init__(self) -> None:
        self.rows: dict[str, _Row] = {}
        self.transcripts: list[_Transcript] = []
        self.texts = Texts()
        self._passing: dict[str, int] = {}

    @property
    def size(self) -> int:
        return self.texts.size + _ROW_SIZE * len(self.rows)

    def add(self, example: Example) -> None:
        run, diagnosis = example.run, example.diagnosis
        transcript = self._transcript(run)
        differences = [
            replace(each, given=_as_json(each.given), wanted=_as_json(each.wanted))
            for each in diagnosis.differences
        ]
        transcript.diagnosis = replace(diagnosis, differences=differences)
        if example.expected is not None:
            transcript.expected = list(map(_expected, example.expected))
        if passing := example.passing:
            if passing.record_id not in self._passing:
                self._passing[passing.record_id] = len(self.transcripts)
                self.transcripts.append(self._transcript(passing))
            transcript.passing_place = self._passing[passing.record_id]
            transcript.passing_step = example.passing_step
        self.rows[run.record_id] = _Row(
            # An address cannot carry half a surrogate pair, and the id is the run's address.
            id=visible(run.record_id),
            name=transcript.name,
            task=transcript.facts.get("Task", ""),
            model=transcript.facts.get("Model", ""),
            reason=one_line(diagnosis.reason, 300),
            place=len(self.transcripts),
            pattern=diagnosis.pattern and visible(diagnosis.pattern),
            step=diagnosis.step,
        )
        self.transcripts.append(transcript)

    def _transcript(self, run: Trajectory) -> _Transcript:
        return _Transcript(one_line(run_name(run), 400), self.texts.add(run), facts_of(run))


def _expected(action: ExpectedAction) -> dict[str, Any]:
    return {
        "name": action.tool,
        "arguments": _as_json(action.arguments),
        "step": action.step,
        "state": action.state,
        "byUser": action.by_user,
    }


def _as_json(value: Any) -> str | None:
    """Values travel as text, because the browser would round long numbers."""
    return None if value is None else jsonio.dumps(value).decode()
