"""Two probed models on the same questions, as `misstep compare` gives them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from math import isclose
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE
from misstep.evaluation.comparison import (
    COMPARISON_FORMAT,
    REGRESSIONS,
    Conclusion,
    conclude,
    conclusion_text,
)
from misstep.evaluation.score_tables import difference_text
from misstep.grading.folder import PROBE_SETTINGS
from misstep.grading.store import Store
from misstep.metrics.bootstrap import Difference, difference, ratio, resample
from misstep.pages.tables import Table, percent
from misstep.pages.wording import count
from misstep.probes.asking import ANSWERS_FORMAT, Answer
from misstep.probes.folder import ANSWERS_FILE, asked_digests, stored_results
from misstep.probes.results import RESULTS_FILE, Results
from misstep.readers.files import unfinished_run
from misstep.readers.predictions import name_and_path

_TITLES = {"score": "Score", "right_probability": "Right option's probability"}
_MORE_IS_BETTER = dict.fromkeys(_TITLES, 1)

_Pair = tuple[Answer, Answer]
_Key = tuple[str, str, str, int]
"""A question's task, what it asks, its right answer, and which repeat of those it is."""


class TaskComparison(Struct):
    questions: int
    conclusion: Conclusion
    differences: dict[str, Difference]


class ProbeComparison(Struct, kw_only=True):
    """As JSON, it is what `misstep compare --json` prints for two probe folders."""

    format: int = COMPARISON_FORMAT
    compares: Literal["probes"] = "probes"
    first: str
    second: str
    conclusion: Conclusion
    """How the second compares with the first, over all tasks."""
    regression: bool
    """Whether the second is clearly worse over all tasks, or could be, given its gaps."""
    tasks: int
    questions: int
    differences: dict[str, Difference]
    by_task: dict[str, TaskComparison]
    unscored: tuple[int, int]
    """Questions that failed."""
    notes: list[str]


class _Probed(NamedTuple):
    name: str
    results: Results
    answers: list[Answer]
    digests: list[str] | None
    """Of what each question asks. None for results that were copied without their store."""

    def by_question(self, *, by_text: bool) -> dict[_Key, Answer]:
        """An id may be only a line number, so the text is used where it is known."""
        asked = self.digests if by_text and self.digests else [each.id for each in self.answers]
        seen: Counter[tuple[str, str, str]] = Counter()
        found = {}
        for answer, question in zip(self.answers, asked, strict=True):
            seen[key := (answer.task, question, answer.expected)] += 1
            found[*key, seen[key]] = answer
        return found


def is_probe_run(given: str) -> bool:
    folder = _folder(given)
    names = [[PROBE_SETTINGS], [RESULTS_FILE, ANSWERS_FILE]]
    return any(all((folder / name).is_file() for name in each) for each in names)


def _folder(given: str) -> Path:
    _, path = name_and_path(given)
    return path.parent if path.name in (RESULTS_FILE, ANSWERS_FILE) else path


def _read(given: str) -> _Probed:
    folder = _folder(given)
    if not is_probe_run(given):
        raise MisstepError(
            f"{folder} is not a folder of `misstep probe run`, so it cannot be compared with one"
        )
    if not ((folder / RESULTS_FILE).is_file() and (folder / ANSWERS_FILE).is_file()):
        raise unfinished_run(folder)
    results, *others = stored_results(folder)
    if others:
        raise MisstepError(
            f"{folder} holds {len(others) + 1} checkpoints, and a comparison takes one on each "
            "side. Probe each of the two into an --out of its own: cached replies are reused"
        )
    file = folder / ANSWERS_FILE
    try:
        lines = file.read_bytes().splitlines()
        answers = [jsonio.decode_stored(line, Answer, file, ANSWERS_FORMAT) for line in lines]
    except ValueError as error:
        raise MisstepError(f"{file} is damaged: {error}") from None
    digests = None
    if (folder / RUN_STORE).is_file():
        with closing(Store(folder / RUN_STORE)) as store:
            digests = asked_digests(store)
    total = sum(task.n for task in results.tasks.values())
    if len(answers) != total or (digests is not None and len(digests) != total):
        raise unfinished_run(folder)
    return _Probed(name_and_path(given)[0] or str(folder), results, answers, digests)


def compare_probes(one: str, other: str, seed: int) -> ProbeComparison:
    first, second = _read(one), _read(other)
    if first.results.mode != second.results.mode:
        raise MisstepError(
            f"{first.name} was probed with --mode {first.results.mode} and {second.name} with "
            f"--mode {second.results.mode}: probe both in one mode"
        )
    by_text = bool(first.digests and second.digests)
    before, after = (side.by_question(by_text=by_text) for side in (first, second))
    shared = [(before[key], after[key]) for key in sorted(before.keys() & after.keys())]
    if not shared:
        raise MisstepError(
            f"{first.name} and {second.name} were asked different questions, and have none in "
            "common: probe both with the same --data, --task and --limit"
        )
    pairs = [pair for pair in shared if not any(each.error for each in pair)]
    if not pairs:
        raise MisstepError(
            f"no question was answered in both {first.name} and {second.name}: "
            "run `misstep probe run` again to ask those that failed"
        )
    differences = _paired(pairs, seed)
    conclusion = conclude(differences, _MORE_IS_BETTER)
    # Missing answers must not pass the gate, so it counts each one in the second as wrong.
    at_worst = [
        (answer, _wrong(answer) if key not in after or after[key].error else after[key])
        for key, answer in sorted(before.items())
        if not answer.error
    ]
    worst = conclude(_paired(at_worst, seed), _MORE_IS_BETTER)
    notes = list(_notes(first, second, len(shared), pairs))
    if not by_text:
        notes.append(f"With no {RUN_STORE}, questions are paired by their ids, not their text.")
    if worst in REGRESSIONS and conclusion not in REGRESSIONS:
        notes.append(f"What {second.name} failed on or was not asked could hide a regression.")
    tasks: dict[str, list[_Pair]] = defaultdict(list)
    for pair in pairs:
        tasks[pair[0].task].append(pair)
    failed = [sum(side.results.failures.values()) for side in (first, second)]
    return ProbeComparison(
        first=first.name,
        second=second.name,
        conclusion=conclusion,
        regression=conclusion in REGRESSIONS or worst in REGRESSIONS,
        tasks=len(tasks),
        questions=len(pairs),
        differences=differences,
        by_task={name: _task(own, seed) for name, own in tasks.items()},
        unscored=(failed[0], failed[1]),
        notes=notes,
    )


def _wrong(answer: Answer) -> Answer:
    return replace(answer, score=0.0, right_probability=0.0)


def _task(pairs: Sequence[_Pair], seed: int) -> TaskComparison:
    differences = _paired(pairs, seed)
    return TaskComparison(len(pairs), conclude(differences, _MORE_IS_BETTER), differences)


def _paired(pairs: Sequence[_Pair], seed: int) -> dict[str, Difference]:
    """Questions are resampled, and weighted so that each task counts the same."""
    differences = {}
    for name in _TITLES:
        figure = attrgetter(name)
        known = [(a.task, figure(a), figure(b)) for a, b in pairs]
        if known := [row for row in known if None not in row]:
            sizes = Counter(task for task, _, _ in known)
            rows = (
                (str(at), (a / sizes[task], b / sizes[task], 1 / sizes[task]))
                for at, (task, a, b) in enumerate(known)
            )
            one, other, weight = resample(rows, seed)
            changed = sum(not isclose(a, b, abs_tol=1e-6) for _, a, b in known)
            differences[name] = difference(ratio(one, weight), ratio(other, weight), changed)
    return differences


def _notes(first: _Probed, second: _Probed, shared: int, pairs: Sequence[_Pair]) -> Iterator[str]:
    yield f"{first.name} is {first.results.model}, and {second.name} is {second.results.model}."
    for side in (first, second):
        if alone := len(side.answers) - shared:
            yield (
                f"The questions differ. Left out because only {side.name} was asked them: "
                f"{alone:,} of its {len(side.answers):,}."
            )
    if failed := shared - len(pairs):
        yield f"Left out because one side failed on them: {count(failed, 'question')}."
    if uneven := sum(a.shortened != b.shortened for a, b in pairs):
        yield f"Shortened for only one of the two models: {count(uneven, 'question')}."
    ours, theirs = first.results.local_model, second.results.local_model
    if ours and theirs and ours.dtype != theirs.dtype:
        yield f"The precisions differ ({ours.dtype} and {theirs.dtype}), which can move a score."


def comparison_tables(result: ProbeComparison) -> list[Table]:
    header = [result.first, result.second, "Difference", "Clear"]
    size = f"{count(result.questions, 'question')} of {count(result.tasks, 'task')}"
    overall = Table(
        f"{conclusion_text(result.conclusion, result.first, result.second)}, on {size}",
        ["", *header],
        [[_TITLES[name], *_cells(each)] for name, each in result.differences.items()],
        note="In per cent, with 95% intervals by a paired bootstrap over questions. "
        "Each task weighs the same.",
    )
    by_task = (
        Table(f"{_TITLES[name]} by task", ["Task", "Questions", *header], _rows(result, name))
        for name in result.differences
    )
    return [overall, *by_task]


def _rows(result: ProbeComparison, figure: str) -> list[list[str]]:
    return [
        [name, f"{task.questions:,}", *_cells(task.differences[figure])]
        for name, task in result.by_task.items()
        if figure in task.differences
    ]


def _cells(change: Difference) -> list[str]:
    verdict = ("better" if (change.difference or 0) > 0 else "worse") if change.clear else "no"
    return [percent(change.first), percent(change.second), difference_text(change), verdict]
