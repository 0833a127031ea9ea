"""A line of `questions.jsonl`, as `probe build` or a person writes it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from misstep.core import jsonio
from misstep.core.errors import RecordError, check_format
from misstep.core.files import replacing
from misstep.probes.question import LETTERS, RULES, Kind, Question, is_right
from misstep.readers.files import InputFile
from misstep.readers.scan import Format, Formats, OnSkip, Scan

T = TypeVar("T")

FORMAT = 1
QUESTIONS_FILE = "questions.jsonl"
_DEFAULT_TASK = "questions"

# The default cue before each kind of answer, and the text that closes it.
_FRAMES: dict[Kind, tuple[str, str]] = {
    "choice": ("The answer is (", ")"),
    "citation": ("The answers are (", ")"),
    "command": ("The next command:\n```bash\n", "\n```"),
    "text": ("The answer is [", "]"),
    "line": ("The answer:\n", ""),
}


class Source(msgspec.Struct, kw_only=True):
    record_id: str | None = None
    task_id: str | None = None
    step: int | None = None


class StoredQuestion(msgspec.Struct, kw_only=True):
    """The prompt is `prefix`, `question`, a line for each option, then `cue`."""

    format: int = FORMAT
    id: str | int | None = None
    task: str = _DEFAULT_TASK
    skill: str | None = None
    kind: Kind | None = None
    """By default `choice` if there are options, else `line`."""
    prefix: str = ""
    """Worked examples, each as `worked` writes it."""
    question: str
    options: Annotated[list[str], msgspec.Meta(max_length=len(LETTERS))] | None = None
    cue: str | None = None
    """The words that the answer follows. Each kind has a default."""
    answer: int | str | list[int]
    """An index into `options`, several for `citation`, or the text to complete."""
    source: Source | None = None

    def content_id(self) -> str:
        """A digest of all that a reviewer judges, so not of the examples or the options' order."""
        options, right = sorted(self.options or ()), sorted(set(self.right_answers))
        content = [self.task, self.answer_kind, self.question, self.cue, options, right]
        return jsonio.digest(content)[:16]

    @property
    def right_answers(self) -> list[str]:
        """The right options, or the text to complete."""
        if isinstance(self.answer, str):
            return [self.answer]
        places = [self.answer] if isinstance(self.answer, int) else self.answer
        return [option for at, option in enumerate(self.options or ()) if at in places]

    @property
    def answer_kind(self) -> Kind:
        return self.kind or ("choice" if self.options else "line")

    def worked(self) -> str:
        """This question with its answer, as an example for another's `prefix`."""
        asked = self.asked()
        return f"{asked.own_text}{asked.answer}{_FRAMES[asked.kind][1]}\n\n"

    def asked(self) -> Question:
        """Raises `RecordError` if no output could be right."""
        kind = self.answer_kind
        cue, closing = _FRAMES[kind]
        answer = self._letters(kind) if kind in ("choice", "citation") else self._text()
        if not is_right(kind, RULES[kind].extract(answer + closing), answer):
            raise RecordError(f"no output can give the answer {answer!r:.60} to a {kind} question")
        text, spans = f"{self.prefix}{self.question.rstrip()}\n", []
        for letter, option in zip(LETTERS, self.options or (), strict=False):
            text += f"({letter}) {option}\n"
            spans.append((len(text) - len(option) - 1, len(text) - 1))
        cue = cue if self.cue is None else self.cue
        return Question(
            id="" if self.id is None else str(self.id),
            task=self.task,
            kind=kind,
            text=text + cue,
            shared=len(self.prefix),
            answer=answer,
            spans=tuple(spans),
            example_starts=_example_starts(self.prefix, cue),
            skill=self.skill,
            group=self.source.task_id if self.source else None,
            # No token is shorter than a byte, so the answer always fits.
            max_tokens=len(answer.encode("utf-8", "replace")) + 9,
        )

    def _letters(self, kind: Kind) -> str:
        count = len(self.options or ())
        if count < 2:
            raise RecordError(f"a {kind} question needs at least 2 `options`")
        indices = [self.answer] if isinstance(self.answer, int) else self.answer
        if isinstance(indices, str) or not indices or not set(indices) <= set(range(count)):
            raise RecordError(
                f"`answer` should be an index into `options`, from 0 to {count - 1}, "
                f"but is {self.answer!r:.60}"
            )
        return ",".join(LETTERS[index] for index in sorted(set(indices)))

    def _text(self) -> str:
        if self.options or not isinstance(self.answer, str) or not self.answer.strip():
            raise RecordError("give `options` with an index as `answer`, or text as `answer` alone")
        return self.answer.strip()


@lru_cache(maxsize=256)
def _example_starts(prefix: str, cue: str) -> tuple[int, ...]:
    """A person's examples have no set form, so the surest sign that the prefix shows is used."""
    first_line = re.escape(prefix.partition("\n")[0])
    ends = [
        *([rf"\n\n(?={first_line}\n)"] if first_line else []),
        *([rf"{re.escape(cue)}.*\n(?:```\n)?\s*"] if cue.strip() else []),
        r"\n\s*\n",
        r"\n",
    ]
    for end in ends:
        if starts := [found.end() for found in re.finditer(end, prefix)]:
            return (0, *(start for start in starts if start < len(prefix)))
    return (0,) if prefix else ()


def parse_stored(record: dict[str, Any]) -> StoredQuestion:
    check_format("the question", record.get("format"), FORMAT, RecordError)
    try:
        return msgspec.convert(record, StoredQuestion)
    except msgspec.ValidationError as error:
        raise RecordError(str(error)) from None


def questions_file(path: Path) -> Path:
    return path / QUESTIONS_FILE if path.is_dir() else path


def is_question_set(path: Path) -> bool:
    file = questions_file(path)
    return file.name == QUESTIONS_FILE and file.is_file()


def read_records(
    file: InputFile, parse: Callable[[dict[str, Any]], T], on_skip: OnSkip
) -> Iterator[tuple[str, T]]:
    """The place of each record in a file of questions, and what `parse` makes of it."""
    any_object = Format(lambda _: True, parse)
    return Scan(Formats((any_object,), "a question"), on_skip).read([file])


def write_questions(path: Path, questions: Iterable[StoredQuestion]) -> None:
    with replacing(path) as file:
        for question in questions:
            fields = msgspec.to_builtins(question)
            file.write(jsonio.dumps({k: v for k, v in fields.items() if v is not None}) + b"\n")
