"""From a path to questions: a copy of APTBench, or a built or hand-written set."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.datasets import DATASETS
from misstep.probes.aptbench import TASKS, Template
from misstep.probes.question import Question
from misstep.probes.reviews import Decision, ReviewCounts, Reviews
from misstep.probes.stored import QUESTIONS_FILE, parse_stored, questions_file, read_records
from misstep.readers.files import InputFile
from misstep.readers.scan import OnSkip, Skipped


@dataclass
class QuestionSet:
    path: Path
    official: bool
    """Whether it is APTBench, to which the published figures apply."""
    accepted_only: bool = False
    tasks: dict[str, list[Question]] = field(default_factory=dict)
    skills: dict[str, str | None] = field(default_factory=dict)
    """The skill of every task that a whole run would have, loaded or not."""
    skipped: list[Skipped] = field(default_factory=list)
    review: ReviewCounts = field(default_factory=ReviewCounts)

    def __iter__(self) -> Iterator[Question]:
        return (question for questions in self.tasks.values() for question in questions)

    def __len__(self) -> int:
        return sum(map(len, self.tasks.values()))

    def add(self, task: str, questions: Iterable[Question]) -> None:
        if distinct := list(_with_unique_ids(questions)):
            self.tasks[task] = distinct

    def limited(self, limit: int | None) -> Self:
        """That many of each task: a fixed sample, which a larger limit includes."""
        return replace(self, tasks={name: _sample(own, limit) for name, own in self.tasks.items()})


def load_questions(
    data_path: Path | None,
    tasks: Sequence[str] = (),
    on_skip: OnSkip | None = None,
    *,
    long_context: bool = True,
    accepted_only: bool = False,
) -> QuestionSet:
    """Read the named tasks or groups (such as `env_setup`), or all that are there.

    `accepted_only` keeps only those that a reviewer accepted or corrected.
    With no path, the copy of APTBench that `misstep data` fetched is read.
    """
    data_path = data_path or _fetched_copy()
    stored = questions_file(data_path)
    found = QuestionSet(data_path, official=not stored.exists(), accepted_only=accepted_only)

    def skip(skipped: Skipped) -> None:
        found.skipped.append(skipped)
        if on_skip:
            on_skip(skipped)

    if not data_path.exists():
        raise MisstepError(f"{data_path}: no such file or folder")
    if found.official and accepted_only:
        raise MisstepError(f"--accepted-only needs a reviewed {QUESTIONS_FILE}; give it as --data")
    if found.official:
        found.skills = {name: task.skill for name, task in TASKS.items()}
        for name, questions in _official_tasks(data_path, tasks, long_context, skip):
            found.add(name, questions)
    else:
        by_task = _stored_tasks(stored, skip)
        left_out = {"rejected", "undecided"} if accepted_only else {"rejected"}
        kept = {name: [q for q, d in own if d not in left_out] for name, own in by_task.items()}
        found.skills = {name: own[0].skill for name, own in kept.items() if own}
        names = _chosen(by_task, tasks) if by_task else []
        for name in names:
            found.add(name, kept[name])
        decisions = Counter(decision for name in names for _, decision in by_task[name])
        found.review = ReviewCounts(
            rejected=decisions["rejected"],
            corrected=decisions["corrected"],
            unreviewed=decisions["undecided"] if accepted_only else 0,
        )
    if not found.tasks:
        causes = [*map(str, found.skipped[:1]), *found.review.notes()]
        raise MisstepError(f"{data_path}: no questions to ask" + "".join(f" ({c})" for c in causes))
    return found


def _fetched_copy() -> Path:
    folder = DATASETS["aptbench"].folder
    if not folder.is_dir():
        raise MisstepError("run `misstep data download aptbench` first, or give --data PATH")
    return folder


def _official_tasks(
    root: Path, wanted: Sequence[str], long_context: bool, skip: OnSkip
) -> Iterator[tuple[str, Iterator[Question]]]:
    files = {
        name: path for name, task in TASKS.items() if (path := task.find(root, task.data_file))
    }
    if not files:
        raise MisstepError(
            f"{root}: holds neither {QUESTIONS_FILE} nor APTBench's data/ and code/prompts/; "
            "run `misstep probe build` or `misstep data download aptbench`"
        )
    renamed = {task.former_name: name for name, task in TASKS.items()}
    wanted = [renamed.get(name, name) for name in wanted]
    for name in wanted:
        if name in TASKS and name not in files:
            raise MisstepError(f"{root / TASKS[name].data_file()}: no such file")
    names = [n for n in _chosen(files, wanted) if long_context or not TASKS[n].long_context]
    if not names:
        raise MisstepError("--no-long-context leaves out every task that was chosen")
    for name in names:
        file = InputFile(files[name], files[name].relative_to(root).as_posix())
        rows = read_records(file, Template(root, TASKS[name]).fill, skip)
        yield name, (replace(row, id=row.id or where) for where, row in rows)


def _stored_tasks(path: Path, skip: OnSkip) -> dict[str, list[tuple[Question, Decision]]]:
    """By task, each question with its reviewer's correction applied, and the decision on it."""
    reviews = Reviews(path).latest

    def parse(record: dict[str, Any]) -> tuple[Question, Decision]:
        stored = parse_stored(record)
        question = stored.asked()
        if not reviews or not (review := reviews.get(stored.content_id())):
            return question, "undecided"
        if review.correction:
            question = review.correction.applied_to(stored).asked()
        return question, review.decision

    by_task: dict[str, list[tuple[Question, Decision]]] = {}
    for where, (question, decision) in read_records(InputFile(path, path.name), parse, skip):
        named = replace(question, id=question.id or where)
        by_task.setdefault(question.task, []).append((named, decision))
    return by_task


def _chosen(names: Collection[str], wanted: Sequence[str]) -> list[str]:
    def matches(name: str, pattern: str) -> bool:
        return f"{name}/".startswith(f"{pattern.rstrip('/')}/")

    for pattern in wanted:
        if not any(matches(name, pattern) for name in names):
            close = get_close_matches(pattern, names, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(names)}"
            raise MisstepError(f"no task is named {pattern!r}; {hint}")
    return [name for name in names if not wanted or any(matches(name, each) for each in wanted)]


def _with_unique_ids(questions: Iterable[Question]) -> Iterator[Question]:
    taken: set[str] = set()
    seen: Counter[str] = Counter()
    for question in questions:
        unique = question.id
        while unique in taken:
            seen[question.id] += 1
            unique = f"{question.id}#{seen[question.id] + 1}"
        taken.add(unique)
        yield replace(question, id=unique)


def _sample(questions: list[Question], limit: int | None) -> list[Question]:
    # Neighbouring rows come from one trajectory, so the first rows would be a poor sample.
    kept = set(sorted((question.id for question in questions), key=jsonio.digest)[:limit])
    return [question for question in questions if question.id in kept]
