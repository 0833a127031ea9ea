"""A folder's labels as scores on spans and traces, in words that belong to no one service."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.categories import category_title
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import NO_ERROR, Finding, Verdict
from misstep.grading.settings import is_run_folder, read_settings
from misstep.judges.registry import judge_class
from misstep.labelling.consensus import first_error_in_dispute, with_final_labels
from misstep.labelling.records import provenance
from misstep.labelling.sources import graded_runs
from misstep.labelling.store import ReviewStore, is_review_folder
from misstep.masking import Masker
from misstep.readers.traces.span import span_id

Kind = Literal["CODE", "LLM", "HUMAN"]

_STEP_WORDS = {1: "good", 0: "neutral", -1: "error"}
"""Not "correct": a judge may only have found no fault."""
_OUTCOME_WORDS = {1: "success", 0: "partial", -1: "failure"}
_LONGEST_TEXT = 4000


class LeftOut(Struct):
    unscored_runs: int = 0
    steps_without_span: int = 0
    unfinished_runs: int = 0
    changed_runs: int = 0
    disputed_steps: int = 0
    disputed_outcomes: int = 0
    unknown_outcomes: int = 0

    def notes(self) -> list[str]:
        counts = {
            "Runs with no verdict": self.unscored_runs,
            "Steps with no span that this service could know": self.steps_without_span,
            "Runs that no person has finished": self.unfinished_runs,
            "Runs whose messages are not those that were labelled": self.changed_runs,
            "Steps in dispute": self.disputed_steps,
            "Outcomes in dispute": self.disputed_outcomes,
            "Runs to which the judge gave no outcome, so that none is sent": self.unknown_outcomes,
        }
        return [f"{what}: {count:,}." for what, count in counts.items() if count]


class Labelled(NamedTuple):
    run: Trajectory
    verdict: Verdict
    first_error_is_known: bool = True


class Labels(NamedTuple):
    name: str
    """Whose they are."""
    kind: Kind | None
    """None for a user's own judge, which may or may not ask a model."""
    runs: Iterator[Labelled]
    left_out: LeftOut
    """Counted as `runs` is read."""


def open_labels(folder: Path, *, people: bool) -> Labels:
    """A run folder that has been reviewed gives its verdicts, unless `people` is set."""
    left_out = LeftOut()
    if not people and is_run_folder(folder) and (settings := read_settings(folder)):
        name = settings.judge + ("+critic" if settings.options.get("critic") else "")
        specs = list(settings.fingerprint.get("members", [settings.judge]))
        return Labels(name, _kind(specs), _verdicts(folder, left_out), left_out)
    if not people and not is_review_folder(folder):
        raise MisstepError(
            f"{folder} is neither a run folder nor a review: make one with "
            "`misstep grade TRACES --out DIR` or `misstep review`"
        )
    return Labels("people", "HUMAN", _final_labels(folder, left_out), left_out)


def _kind(specs: list[str]) -> Kind | None:
    roles = {judge_class(spec).role for spec in specs}
    return "LLM" if roles & {"chat", "reward"} else "CODE" if roles == {"builtin"} else None


def _verdicts(folder: Path, left_out: LeftOut) -> Iterator[Labelled]:
    for run, verdict in graded_runs(folder):
        if verdict and verdict.status == "done":
            left_out.unknown_outcomes += verdict.final_label is None
            yield Labelled(run, verdict)
        else:
            left_out.unscored_runs += 1


def _final_labels(folder: Path, left_out: LeftOut) -> Iterator[Labelled]:
    """Unlike a figure, a step's label is still of use when the run's first error is in dispute."""
    with ReviewStore.open(folder) as store:
        changed = {work.run.record_id for work in store.reviewed(outdated=True)}
        for work in store.reviewed():
            changed.discard(work.run.record_id)
            if not (run := with_final_labels(work)) or not (about := provenance(run)):
                left_out.unfinished_runs += 1
                continue
            left_out.disputed_steps += len(about.disputed_steps)
            left_out.disputed_outcomes += about.outcome_disputed
            verdict = Verdict(
                step_labels=run.step_labels or {},
                final_label=run.final_label,
                final_reason=about.note,
                steps={
                    step: Finding(reason=each.note, cause=each.cause)
                    for step, each in about.steps.items()
                },
            )
            yield Labelled(run, verdict, not first_error_in_dispute(work))
        left_out.changed_runs = len(changed)


class Score(Struct, kw_only=True):
    id: str
    """Made from whose score it is and where it goes, so that a later one takes its place."""
    name: str
    trace_id: str
    span_id: str | None
    """None for a score on the whole trace."""
    label: str
    value: int | None
    reason: str
    record_id: str
    step: int | None
    category: str | None
    cause: int | None
    annotator_kind: Kind | None
    started_at: str | None
    environment: str | None

    @property
    def metadata(self) -> dict[str, Any]:
        """Always every key, or a service that merges would keep what a regrade took back."""
        names = ("record_id", "step", "category", "cause", "annotator_kind")
        return {name: getattr(self, name) for name in names}

    @property
    def place(self) -> str:
        step = "" if self.step is None else f" step {self.step}"
        return f"{self.name} of {self.record_id}{step}"


class Scorer:
    def __init__(
        self,
        labels: Labels,
        masker: Masker,
        knows: Callable[[str, str], bool],
        scrub: Callable[[str], str],
    ) -> None:
        """`knows` says whether a trace's and a span's ids could be the service's."""
        self._labels = labels
        self._masker = masker
        self._knows = knows
        self._scrub = scrub
        self.name = self._text(masker.text(labels.name))
        self.runs = 0

    def __iter__(self) -> Iterator[Score]:
        for labelled in self._labels.runs:
            spans = self._spans(labelled.run)
            steps = labelled.verdict.step_labels.keys()
            self._labels.left_out.steps_without_span += len(steps - spans.keys())
            if steps & spans.keys():
                self.runs += 1
                yield from self._scores(labelled, spans)

    def _spans(self, run: Trajectory) -> dict[int, str]:
        trace = run.meta.get("trace_id")
        if not trace or not isinstance(trace, str):
            return {}
        spans = {step: span_id(run.messages[step].source) for step in run.steps}
        return {step: span for step, span in spans.items() if span and self._knows(trace, span)}

    def _scores(self, labelled: Labelled, spans: dict[int, str]) -> Iterator[Score]:
        run = labelled.run
        verdict = self._masker.verdict(labelled.verdict, run)
        record_id = self._text(self._masker.text(run.record_id))

        def score(
            what: str, span: str | None, key: object, step: int | None, found: Finding, **said: Any
        ) -> Score:
            name, trace = f"misstep.{self.name}.{what}", run.meta["trace_id"]
            return Score(
                id=jsonio.digest([name, trace, span, key])[:32],
                name=name,
                trace_id=trace,
                span_id=span,
                reason=self._text(_explained(found)),
                record_id=record_id,
                step=step,
                category=found.category and self._text(found.category),
                cause=found.cause,
                annotator_kind=self._labels.kind,
                started_at=_meta_text(run, "started_at"),
                environment=_meta_text(run, "environment"),
                **said,
            )

        turns: Counter[str] = Counter()
        for step, span in spans.items():
            # Not the step's index, which moves if a later export holds more of the history.
            turns[span] += 1
            if (label := verdict.step_labels.get(step)) is not None:
                found, word = _finding(verdict, step), _STEP_WORDS[label]
                yield score("step", span, turns[span], step, found, label=word, value=label)

        # On the trace, a sub-agent's outcome would pass for the whole run's.
        home = spans[min(spans)] if run.parent_id else None
        if (label := verdict.final_label) is not None:
            found, word = Finding(reason=verdict.final_reason or ""), _OUTCOME_WORDS[label]
            yield score("outcome", home, run.record_id, None, found, label=word, value=label)
        if labelled.first_error_is_known:
            # Sent for a clean run too, to take the place of an error that a regrade cleared.
            first = verdict.first_error
            found = _finding(verdict, first)
            word = NO_ERROR if first is None else self._text(found.category or "uncategorised")
            yield score("first_error", home, run.record_id, first, found, label=word, value=None)

    def _text(self, text: str) -> str:
        """Cut last, since half a key is not recognised. PostgreSQL takes no NUL."""
        text = self._scrub(jsonio.printable(text).replace("\0", "\N{REPLACEMENT CHARACTER}"))
        return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _finding(verdict: Verdict, step: int | None) -> Finding:
    return Finding() if step is None else verdict.steps.get(step, Finding())


def _explained(found: Finding) -> str:
    """Services show the reason, and tuck metadata away."""
    title = category_title(found.category) if found.category else ""
    return ": ".join(filter(None, (title, found.reason)))


def _meta_text(run: Trajectory, name: str) -> str | None:
    value = run.meta.get(name)
    return value if isinstance(value, str) else None
