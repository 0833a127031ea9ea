"""Reviewing a question set. The decisions are kept in an append-only file beside it."""

import os
import sys
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from filelock import FileLock

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.probes.stored import StoredQuestion, parse_stored, questions_file, read_records
from misstep.readers.files import InputFile, unpacked_name
from misstep.readers.scan import OnSkip

_FORMAT = 1

Decision = Literal["accepted", "rejected", "corrected", "undecided"]


class Correction(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Takes the place of both fields, so it holds even if a rebuild reorders the options."""

    options: list[str] | None = None
    answer: int | str | list[int]

    def applied_to(self, question: StoredQuestion) -> StoredQuestion:
        return msgspec.structs.replace(question, options=self.options, answer=self.answer)


class Review(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A line of the file. The last one about a question is the one that counts."""

    format: int
    question: str
    """The question's `content_id`."""
    decision: Decision
    correction: Correction | None = None
    note: str = ""
    by: str
    at: str

    def __post_init__(self) -> None:
        if (self.decision == "corrected") != (self.correction is not None):
            raise ValueError("a `correction` goes with the decision `corrected`, and only with it")


class ReviewCounts(msgspec.Struct, kw_only=True, frozen=True):
    """What its review did to the questions that were read."""

    rejected: int = 0
    corrected: int = 0
    unreviewed: int = 0
    """Those left out for having no decision."""

    def notes(self) -> list[str]:
        counts = {
            "Left out, as rejected in review": self.rejected,
            "Left out, as not yet reviewed": self.unreviewed,
            "Corrected in review": self.corrected,
        }
        return [f"{what}: {n:,} question{'s' * (n > 1)}" for what, n in counts.items() if n]


class Reviews:
    """The decisions about the questions in one file."""

    def __init__(self, questions_file: Path) -> None:
        stem = Path(unpacked_name(questions_file.name)).stem
        self.path = questions_file.with_name(f"{stem}.reviews.jsonl")
        self.latest: dict[str, Review] = {}
        self.revisions: Counter[str] = Counter()
        self.corrections: dict[str, Correction | None] = {}
        """A rejection only sets a correction aside, so that accepting brings it back."""
        self._stamp: tuple[int, ...] | None = None
        self._whole_bytes = 0
        self.refresh()

    def decided(self) -> set[str]:
        return {id for id, review in self.latest.items() if review.decision != "undecided"}

    def refresh(self) -> None:
        """Read the file again if another process has changed it."""
        if (stamp := _stamp(self.path)) == self._stamp:
            return
        data = self.path.read_bytes() if stamp else b""
        last_line = data.rpartition(b"\n")[2].rpartition(b"\r")[2]
        # A line that a crash cut short was never reported as saved.
        whole = data if _is_json(last_line) else data.removesuffix(last_line)
        reviews = list(self._parse(whole))
        self.latest, self.revisions, self.corrections = {}, Counter(), {}
        for review in reviews:
            self._count(review)
        self._stamp, self._whole_bytes = stamp, len(whole)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Up to date, and with no other writer, for as long as it is held."""
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            self.refresh()
            yield

    def append(self, review: Review) -> None:
        """Call it while `locked`. When it returns, the review is on disk."""
        with self.path.open("a+b") as file:
            file.truncate(self._whole_bytes)
            file.seek(max(self._whole_bytes - 1, 0))
            gap = b"" if file.read() in (b"", b"\n") else b"\n"
            line = gap + jsonio.dumps(review) + b"\n"
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        if self._stamp is None:
            _sync_folder(self.path.parent)
        self._count(review)
        self._stamp, self._whole_bytes = _stamp(self.path), self._whole_bytes + len(line)

    def _count(self, review: Review) -> None:
        self.latest[review.question] = review
        self.revisions[review.question] += 1
        if review.decision != "rejected":
            self.corrections[review.question] = review.correction

    def _parse(self, data: bytes) -> Iterator[Review]:
        for number, line in enumerate(data.removeprefix(BOM_UTF8).splitlines(), 1):
            try:
                if line.strip():
                    yield jsonio.decode_stored(line, Review, f"{self.path}:{number}", _FORMAT)
            # Skipping the line could bring a rejected question back.
            except ValueError as error:
                cause = f"not a review ({error}); mend or remove the line"
                raise MisstepError(f"{self.path}:{number}: {cause}") from None


class Edit(msgspec.Struct, kw_only=True):
    revision: int
    """The one that the reviewer last saw: 0 for a question that has had no decision."""
    decision: Decision
    correction: Correction | None = None
    note: str = ""


class Place(NamedTuple):
    """Where a question stands among those that match a filter, whether or not it does itself."""

    before: int
    previous: str | None
    next: str | None


class StaleEditError(MisstepError):
    """Someone else, or another tab, has decided since the reviewer last looked."""


class SetUnderReview:
    """Call `refresh` before each use. It is not safe for several threads at once."""

    def __init__(self, path: Path, on_skip: OnSkip) -> None:
        self._file = questions_file(path)
        self._on_skip = on_skip
        self._load()
        self.reviews = Reviews(self._file)

    def refresh(self) -> None:
        """Follow a rebuild of the set, and decisions that came through another server."""
        if _stamp(self._file) != self._stamp:
            self._load()
        self.reviews.refresh()

    def decision(self, id: str) -> Decision:
        review = self.reviews.latest.get(id)
        return review.decision if review else "undecided"

    def matching(self, decision: Decision | None, task: str | None) -> list[str]:
        ids = list(self.questions) if task is None else self.tasks.get(task, [])
        return ids if decision is None else [id for id in ids if self.decision(id) == decision]

    def place(self, id: str, decision: Decision | None, task: str | None) -> Place:
        ids = self.matching(decision, task)
        at = bisect_left(ids, self._positions[id], key=self._positions.__getitem__)
        following = (each for each in ids[at : at + 2] if each != id)
        return Place(at, ids[at - 1] if at else None, next(following, None))

    def decide(self, id: str, edit: Edit, person: str) -> None:
        """When it returns, the decision is on disk. Raises `RecordError` for an unusable one."""
        if edit.correction:
            _check(edit.correction, self.questions[id])
        try:
            review = Review(
                format=_FORMAT,
                question=id,
                decision=edit.decision,
                correction=edit.correction,
                note=edit.note,
                by=person,
                at=datetime.now(UTC).isoformat(timespec="seconds"),
            )
        except ValueError as error:
            raise RecordError(str(error)) from None
        with self.reviews.locked():
            latest = self.reviews.latest.get(id)
            # An edit that is sent again, because the reply was lost, is no conflict.
            if latest and latest == msgspec.structs.replace(review, at=latest.at):
                return
            if edit.revision != self.reviews.revisions[id]:
                who = latest.by if latest else "Someone"
                raise StaleEditError(f"{who} changed this decision since you opened the question")
            self.reviews.append(review)

    def _load(self) -> None:
        stamp = _stamp(self._file)
        # By content, so that a repeated question is decided once.
        self.questions = {each.content_id(): each for each in _read(self._file, self._on_skip)}
        self.tasks: dict[str, list[str]] = {}
        for id, question in self.questions.items():
            self.tasks.setdefault(question.task, []).append(id)
        self._positions = {id: at for at, id in enumerate(self.questions)}
        self._stamp = stamp


def _read(path: Path, on_skip: OnSkip) -> list[StoredQuestion]:
    found = [each for _, each in read_records(InputFile(path, path.name), _askable, on_skip)]
    if not found:
        raise MisstepError(f"{path}: no questions to review")
    return found


def _askable(record: dict[str, Any]) -> StoredQuestion:
    question = parse_stored(record)
    question.asked()
    # A task's questions all have the same examples, which need be held only once.
    question.prefix = sys.intern(question.prefix)
    return question


def _check(correction: Correction, question: StoredQuestion) -> None:
    options = [option.strip() for option in correction.options or ()]
    if bool(options) != bool(question.options):
        raise RecordError("a correction cannot turn a choice into a text answer, or the reverse")
    if not all(options):
        raise RecordError("an option is empty")
    if len(set(options)) < len(options):
        raise RecordError("two options are the same")
    parse_stored(msgspec.to_builtins(correction.applied_to(question))).asked()


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does. None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_json(line: bytes) -> bool:
    try:
        jsonio.loads(line)
    except ValueError:
        return False
    return True


def _sync_folder(folder: Path) -> None:
    """A new file's name is part of its folder. Windows can neither open a folder nor needs to."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
