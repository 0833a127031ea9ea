"""A graded job as reports see it, and what is worked out from all of its runs in one pass."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast

from msgspec import Struct, field

from misstep.core import jsonio
from misstep.core.labels import Label
from misstep.core.trajectory import Message, Role, Trajectory
from misstep.core.verdict import Verdict
from misstep.masking import Masker
from misstep.metrics.origins import worth_a_look
from misstep.metrics.summary import Summary
from misstep.readers import Skipped

NOT_REACHED = "the run stopped before this record was judged"


class Tally(Protocol):
    def needs_text(self, verdict: Verdict, outline: Trajectory) -> bool:
        """Asked of a scored run with no finding. If no tally does, all are given its outline."""

    def add(self, verdict: Verdict, run: Trajectory) -> None:
        """Called once for each run, in input order."""


T = TypeVar("T", bound=Tally)


class GradedJob(Protocol):
    @property
    def judge(self) -> str: ...

    @property
    def inputs(self) -> Sequence[str]: ...

    @property
    def skipped(self) -> Sequence[Skipped]: ...

    def pairs(self) -> Iterator[tuple[Trajectory, Verdict]]:
        """Each run with its verdict, masked and in input order, as often as asked."""

    def tally(self, kind: Callable[[], T]) -> T:
        """One that has been given every pair."""

    def summary(self) -> Summary: ...


class _Turn(Struct):
    role: Role


class _Meta(Struct):
    model: Any = None


class _Outline(Struct):
    """Much quicker to read than a whole run, and it has only a few names to mask."""

    messages: list[_Turn]
    task_id: str = ""
    parent_id: str | None = None
    dataset: str | None = None
    final_label: Label | None = None
    meta: _Meta = field(default_factory=_Meta)

    def as_run(self, masker: Masker) -> Trajectory:
        names = Trajectory(
            messages=[],
            task_id=self.task_id,
            parent_id=self.parent_id,
            dataset=self.dataset,
            final_label=self.final_label,
            meta={"model": self.meta.model},
        )
        run, _ = masker.pair(names, Verdict())
        run.messages = [Message(turn.role, "") for turn in self.messages]
        return run


class Tallies:
    """One of each kind, which is made when it is first needed."""

    def __init__(self, masker: Masker, *kinds: Callable[[], Tally]) -> None:
        self._masker = masker
        self.kinds = kinds
        self.runs = 0
        self._made: dict[object, Tally] = {}

    def __getitem__(self, kind: Callable[[], T]) -> T:
        if kind not in self._made:
            self._made[kind] = kind()
        return cast(T, self._made[kind])

    def add(self, body: bytes, verdict: Verdict) -> None:
        tallies = [self[kind] for kind in self.kinds]
        run, verdict = self._shown(body, verdict, tallies)
        self.runs += 1
        for tally in tallies:
            tally.add(verdict, run)

    def _shown(
        self, body: bytes, verdict: Verdict, tallies: list[Tally]
    ) -> tuple[Trajectory, Verdict]:
        is_clean = verdict.status == "done" and verdict.first_error is None
        drops_quotes = any(finding.unverified for finding in verdict.steps.values())
        if is_clean and not worth_a_look(verdict) and not drops_quotes:
            outline = jsonio.decode(body, _Outline).as_run(self._masker)
            labels = Verdict(step_labels=verdict.step_labels, final_label=verdict.final_label)
            # With no breach, a rule's result holds only names.
            labels.rules = verdict.rules
            if not any(tally.needs_text(labels, outline) for tally in tallies):
                return outline, labels
        return self._masker.pair(jsonio.decode(body, Trajectory), verdict)
