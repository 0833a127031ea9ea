"""A question as a base model sees it, and how an answer is read from the model's output.

The rules for all kinds of answer but `line` are APTBench's own.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Literal, Self

Kind = Literal["choice", "citation", "command", "text", "line"]
Span = tuple[int, int]

LETTERS = ascii_uppercase
_LETTER = re.compile(r"\b([A-Za-z])[)\n]")


@dataclass(frozen=True)
class Question:
    id: str
    """Unique in its task."""
    task: str
    kind: Kind
    text: str
    """The whole prompt."""
    shared: int
    """`text[:shared]` is the few-shot prefix, which the task's other questions have too."""
    answer: str
    """As the model should write it: "B", "A,C" for citations, or a command or other text."""
    spans: tuple[Span, ...] = ()
    """Where each option stands in `text`, without its letter."""
    skill: str | None = None
    max_tokens: int = 10
    group: str | None = None
    """Shared by questions that were made from one source task."""
    example_starts: tuple[int, ...] = ()
    """Where the prefix may be cut to fit. APTBench has none: its protocol cuts the middle."""

    @property
    def rule(self) -> "Rule":
        return RULES[self.kind]

    @property
    def own_text(self) -> str:
        return self.text[self.shared :]

    @property
    def options(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @property
    def letters(self) -> str:
        return LETTERS[: len(self.spans)]

    @property
    def answer_index(self) -> int | None:
        """Which option of a choice is right. None where APTBench's answer names no option."""
        listed = self.kind == "choice" and self.answer in list(self.letters)
        return self.letters.index(self.answer) if listed else None

    def with_prefix_cut(self, end: int) -> Self:
        lost = self.shared - end
        spans = tuple((start - lost, stop - lost) for start, stop in self.spans)
        return replace(self, text=self.text[:end] + self.own_text, shared=end, spans=spans)

    def reordered(self, order: Sequence[int]) -> Self:
        """The same question with option `order[i]` in place `i`. Nothing else moves."""
        options, text, spans, copied = self.options, "", [], 0
        for (start, end), index in zip(self.spans, order, strict=True):
            text += self.text[copied:start]
            spans.append((len(text), len(text) + len(options[index])))
            text, copied = text + options[index], end
        moved = {LETTERS[index]: LETTERS[place] for place, index in enumerate(order)}
        answer = ",".join(sorted(moved.get(letter, letter) for letter in self.answer.split(",")))
        return replace(self, text=text + self.text[copied:], spans=tuple(spans), answer=answer)


def find_options(choices: str, offset: int = 0) -> tuple[Span, ...]:
    """The options in "(A) … (B) …", where `choices` stands at `offset` in its prompt."""
    if not choices.startswith("(A) "):
        return ()
    # Code is full of "(B) ", so a space separates options only where no line break does.
    gap = "\n" if "\n(B) " in choices else " "
    spans, start = [], len("(A) ")
    for letter in LETTERS[1:]:
        marker = f"{gap}({letter}) "
        if (end := choices.find(marker, start)) < 0:
            break
        spans.append((offset + start, offset + end))
        start = end + len(marker)
    return (*spans, (offset + start, offset + len(choices))) if spans else ()


@dataclass(frozen=True)
class Rule:
    _read: Callable[[str], str | None]
    _settled: Callable[[str], bool] | None = None
    """For rules that can extract an answer from an output that may yet change it."""

    def extract(self, output: str) -> str | None:
        """The answer that the output gives, or None if it gives none."""
        found = self._read(output.strip())
        return None if found is None else found.strip()

    def decided(self, output: str) -> bool:
        """True only if no further output could change what `extract` finds."""
        # Half a character may yet turn out to be white space.
        output = output.rstrip("\ufffd")
        return self._settled(output) if self._settled else self.extract(output) is not None


def is_right(kind: Kind, given: str | None, answer: str) -> bool:
    if kind == "citation":
        return _letters(given) == _letters(answer)
    return given == answer


def _letters(text: str | None) -> set[str]:
    return set(text.split(",")) if text else set()


def _letter(output: str) -> str | None:
    found = _LETTER.search(output.replace("*", ""))
    return found[1] if found else None


def _up_to(end: str) -> Callable[[str], str | None]:
    return lambda output: output.partition(end)[0] if end in output else None


def _command(output: str) -> str:
    line, broken, _ = output.partition("\n")
    return line.partition(";")[0] if broken else line


def _command_settled(output: str) -> bool:
    # A last line break is stripped, so the cut at ";" waits for text on a later line.
    line, broken, rest = output.lstrip().partition("\n")
    return bool(broken) and (";" not in line or bool(rest.strip()))


RULES: dict[Kind, Rule] = {
    "choice": Rule(_letter),
    "citation": Rule(_up_to(")")),
    "command": Rule(_command, _command_settled),
    "text": Rule(_up_to("]")),
    "line": Rule(lambda output: output.partition("\n")[0], lambda output: "\n" in output.lstrip()),
}
