"""`results.json`, which `probe run` writes and `probe correlate` reads. Rates are fractions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from misstep.core.errors import MisstepError, RecordError, check_format
from misstep.metrics.bootstrap import Interval
from misstep.models.local import LocalModel
from misstep.probes.aptbench import SIZES
from misstep.probes.asking import Mode
from misstep.probes.reviews import ReviewCounts
from misstep.readers.files import InputFile
from misstep.readers.scan import Format, Formats, OnSkip, Scan

RESULTS_FORMAT = 1
RESULTS_FILE = "results.json"


class Score(Struct, kw_only=True):
    n: int
    score: float
    interval: Interval | None = None


class LengthScore(Score, kw_only=True):
    under_tokens: int
    """These prompts have fewer tokens than this, and at least half as many unless it is 1,024."""


class LetterBias(Struct, kw_only=True):
    bias: float
    """The share of probability that must move for all letters to be even: 0 is no bias."""
    letters: dict[str, float]
    """Each letter's mean probability, over all orders of the options."""


class TaskResult(Score, kw_only=True):
    """`score` is over every question: one that failed, or got an empty output, is wrong."""

    available: int | None = None
    """How many questions the task has before `--limit`."""
    mode: Mode = "generate"
    skill: str | None = None
    scenario: str | None = None
    failed: int = 0
    empty: int = 0
    unreadable: int = 0
    """Outputs in which the answer rule finds no answer."""
    shortened: int = 0
    unanswerable: int = 0
    """Choice questions whose answer names none of their options."""
    official: Score | None = None
    """Without failures and empty outputs, as APTBench's runner counts, where that differs."""
    chance: float | None = None
    best_shortcut: float | None = None
    shortcut_name: str | None = None
    rouge_1: Score | None = None
    rouge_2: Score | None = None
    rouge_l: Score | None = None
    right_probability: Score | None = None
    letter_bias: LetterBias | None = None
    by_length: list[LengthScore] = []
    published: dict[str, float] = {}


class Average(Struct, kw_only=True):
    score: float
    interval: Interval
    tasks: list[str]
    missing: list[str]
    partial: bool
    chance: float | None
    """With no chance of guessing a task that is not a choice."""
    published: dict[str, float]
    """Over the same tasks."""


class Results(Struct, kw_only=True):
    format: int = RESULTS_FORMAT
    model: str = ""
    step: int | None = None
    local_model: LocalModel | None = None
    mode: Mode = "generate"
    aptbench: bool = False
    limit: int | None = None
    tasks: dict[str, TaskResult]
    overall: Average | None = None
    skills: dict[str, Average] = {}
    scenarios: dict[str, Average] = {}
    failures: dict[str, int] = {}
    """How many questions failed for each cause."""
    skipped: int = 0
    review: ReviewCounts = ReviewCounts()
    published_warning: str | None = None
    """Why the `published` figures are not comparable with these."""

    @property
    def complete(self) -> bool:
        return not self.failures and not self.skipped

    def with_warning(self) -> Self:
        tasks = {name: t for name, t in self.tasks.items() if t.published and name in SIZES}
        asked, whole = sum(t.n for t in tasks.values()), sum(SIZES[name] for name in tasks)
        counts = {
            "were shortened": sum(t.shortened for t in tasks.values()),
            "failed": sum(t.failed for t in tasks.values()),
            "were scored by likelihood": sum(t.n for t in tasks.values() if t.mode != "generate"),
        }
        causes = [f"{n:,} of its questions {what}" for what, n in counts.items() if n]
        if any(task.n != SIZES[name] for name, task in tasks.items()):
            causes.insert(0, f"it asked {asked:,} where the paper asked {whole:,} questions")
        text = f"This run is not comparable with the published figures: {'; '.join(causes)}."
        return replace(self, published_warning=text if causes else None)


def as_document(checkpoints: list[Results]) -> dict[str, Any]:
    """The last checkpoint's results, which hold those of all where there are several."""
    document: dict[str, Any] = msgspec.to_builtins(checkpoints[-1])
    return document | ({"checkpoints": checkpoints} if len(checkpoints) > 1 else {})


class Saved(NamedTuple):
    results: Results
    names: list[str]
    """The model's own name, then that of its file or run folder if it has one to itself."""


def read_results(paths: Sequence[Path], on_skip: OnSkip) -> list[Saved]:
    """Each path is a run folder, a file of results, or a folder of either."""
    results = Format(lambda record: isinstance(record.get("tasks"), dict), _checkpoints)
    scan = Scan(Formats((results,), "expected the results of `misstep probe run`"), on_skip)
    saved = []
    for path, named in {path.resolve(): named for path, named in _files(paths)}.items():
        found = [r for _, own in scan.read([InputFile(path, str(path), named)]) for r in own]
        label = path.parent.name if path.name == RESULTS_FILE else path.stem
        for each in found:
            names = [each.model or label, *[label] * (len(found) == 1)]
            saved.append(Saved(each, names))
    if not saved:
        raise MisstepError(f"found no results of `misstep probe run`{scan.first_cause()}")
    return saved


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if not path.exists():
            raise MisstepError(f"{path}: no such file or folder")
        if not path.is_dir():
            yield path, True
        elif (path / RESULTS_FILE).exists():
            yield path / RESULTS_FILE, True
        elif inside := sorted([*path.glob("*.json"), *path.glob(f"*/{RESULTS_FILE}")]):
            yield from ((each, False) for each in inside)
        else:
            raise MisstepError(f"{path}: holds no {RESULTS_FILE}")


def _checkpoints(record: dict[str, Any]) -> list[Results]:
    check_format("the result", record.get("format"), RESULTS_FORMAT, RecordError)
    try:
        found = msgspec.convert(record.get("checkpoints") or [record], list[Results])
    except msgspec.ValidationError as error:
        raise RecordError(str(error)) from None
    if any(task.n < 1 or not 0 <= task.score <= 1 for r in found for task in r.tasks.values()):
        raise RecordError("each task needs an `n` of 1 or more, and a `score` from 0 to 1")
    return [each.with_warning() for each in found]
