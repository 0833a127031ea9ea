"""The data that the page's scripts draw: a short row and a transcript for each run."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.metrics.origins import OriginKind, find_origins
from misstep.metrics.summary import State, position_bin, state_of
from misstep.pages import wording
from misstep.pages.packing import Conversation, PackedTexts, facts_of, task_of, task_previews

Mark = Literal["good", "neutral", "origin", "symptom", "unlabelled"]

# What a row costs the browser, in characters.
_ROW_SIZE = 2500


class Row(Struct, omit_defaults=True, rename="camel"):
    """What the list shows of a run."""

    id: str
    task: str
    state: State
    steps: list[int]
    marks: list[Mark]
    irreversible: list[int]
    """Steps that cannot be undone, right or wrong."""
    kinds: list[int]
    """Its origins, as places in `Payload.kinds`. The first error's comes first."""
    first_error: int | None = None
    bin: int | None = None
    note: str = ""
    """The first error's reason, or why the run is unscored."""
    log_outcome: int | None = None
    judge_outcome: int | None = None
    doubt: float | None = None


class Transcript(Struct, rename="camel"):
    conversation: Conversation
    findings: dict[int, Finding]
    final_reason: str | None
    error: str | None
    facts: dict[str, str]


class Payload:
    def __init__(self) -> None:
        self.kinds: dict[OriginKind, int] = {}
        self._rows: list[Row] = []
        self._transcripts: list[Transcript] = []
        self._texts = PackedTexts()
        self._rows_size = 0

    @property
    def size(self) -> int:
        """In characters of distinct text, with a charge for each run and message."""
        return self._rows_size + self._texts.size

    def add(self, run: Trajectory, verdict: Verdict) -> None:
        self._rows.append(self._row(run, verdict))
        self._transcripts.append(self._transcript(run, verdict))
        self._rows_size += _ROW_SIZE + len(jsonio.dumps(verdict.steps))

    def rows(self) -> list[Row]:
        previews = task_previews([row.task for row in self._rows])
        return [replace(row, task=previews[row.task]) for row in self._rows]

    def packed_transcripts(self) -> Iterator[bytes]:
        return self._texts.packed_with(self._transcripts)

    def _row(self, run: Trajectory, verdict: Verdict) -> Row:
        steps = run.steps
        origins = find_origins(verdict, run)
        origin_steps = {origin.step for origin in origins}
        kinds = dict.fromkeys(origin.kind for origin in origins)
        return Row(
            # An address cannot carry half a surrogate pair, and the id is the run's address.
            id=wording.visible(verdict.record_id),
            task=task_of(run),
            state=state_of(run, verdict),
            steps=steps,
            marks=[_mark(verdict.step_labels.get(step), step in origin_steps) for step in steps],
            irreversible=[step for step, finding in verdict.steps.items() if finding.irreversible],
            kinds=[self.kinds.setdefault(kind, len(self.kinds)) for kind in kinds],
            first_error=verdict.first_error,
            bin=position_bin(origins[0].step, steps) if origins else None,
            note=wording.one_line(origins[0].reason if origins else verdict.error or ""),
            log_outcome=run.final_label,
            judge_outcome=verdict.final_label,
            doubt=verdict.doubt(),
        )

    def _transcript(self, run: Trajectory, verdict: Verdict) -> Transcript:
        return Transcript(
            conversation=self._texts.add(run),
            findings=verdict.steps,
            final_reason=verdict.final_reason,
            error=verdict.error,
            facts=facts_of(run),
        )


def _mark(label: int | None, is_origin: bool) -> Mark:
    if label == -1:
        return "origin" if is_origin else "symptom"
    return "unlabelled" if label is None else "good" if label == 1 else "neutral"
