"""What a run knows of each file: its text as last seen, and which of it the run wrote itself."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from misstep.coding.edits import Edit
from misstep.coding.shell import Command
from misstep.core.words import name_words, word_set

_SOURCE = word_set(
    ".py .pyx .js .jsx .mjs .cjs .ts .tsx .vue .svelte .go .rs .java .kt .scala .c .h .cc .cpp "
    ".hpp .cs .rb .php .swift .sh .sql .r .ex .lua"
)
_TEST_WORDS = word_set("test tests spec specs testing testdata conftest snapshots")
_SCRATCH = re.compile(r"/(?:private/|var/)?tmp\b|/var/folders/|\$\{?TMP")
_NUMBERED = re.compile(r"^ *(\d{1,7})(?:\t|\u2192|: |[:-](?= {2})|$)(.*)", re.MULTILINE)
_RANGE = re.compile(r"(\d{1,7})(?:,\+?\d+)?p")
_READINGS_KEPT = 4


def is_source(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in _SOURCE


def is_test(path: str) -> bool:
    """By its own name, or its folder's. A project may lie under a folder of any name."""
    near = path.split("/")[-3 if path.startswith("/") else 0 :]
    return not _TEST_WORDS.isdisjoint(name_words(" ".join(near)))


def is_scratch(path: str) -> bool:
    return bool(_SCRATCH.match(path))


def is_within(path: str, folder: str) -> bool:
    """Or the same. Tools mix absolute paths with relative ones, which match by their ends."""
    if folder.startswith("/") == path.startswith("/"):
        return f"{path}/".startswith(f"{folder}/")
    return f"/{folder}/" in f"{path}/" or folder.endswith(f"/{path}")


@dataclass(slots=True)
class File:
    path: str
    is_own: bool = False
    """The run made it."""
    is_gone: bool = False
    written: set[str] = field(default_factory=set)
    """The lines that the run added."""
    readings: list[tuple[int | None, str]] = field(default_factory=list)
    """What was shown of it, each with its first line's number if it is not numbered."""
    is_whole: bool = False
    """The first reading is all of it."""


class Files:
    def __init__(self) -> None:
        self._by_name: dict[str, list[File]] = {}

    def get(self, path: str) -> File | None:
        for file in self._by_name.get(posixpath.basename(path), ()):
            if is_within(path, file.path) and is_within(file.path, path):
                return file
        return None

    def is_own(self, path: str) -> bool:
        """Whether the run made it, or a folder that it is in."""
        while path.strip("/."):
            if (file := self.get(path)) and file.is_own:
                return True
            if _SCRATCH.fullmatch(path := posixpath.dirname(path)):
                return False
        return False

    def is_gone(self, path: str) -> bool:
        return bool((file := self.get(path)) and file.is_gone)

    def text(self, path: str) -> str:
        return "\n".join(self.lines(path).values())

    def test_texts(self) -> list[str]:
        files = (file for named in self._by_name.values() for file in named)
        tests = (file for file in files if is_test(file.path) or file.path.endswith(".rs"))
        return [text for file in tests for _, text in file.readings]

    def lines(self, path: str) -> dict[int, str]:
        known: dict[int, str] = {}
        for first, text in file.readings if (file := self.get(path)) else ():
            numbered = _NUMBERED.findall(text)
            if numbered and (first is None or len(numbered) * 2 > text.count("\n")):
                known |= {int(number): line for number, line in numbered}
            elif first is not None:
                known |= enumerate(text.splitlines(), first)
        return dict(sorted(known.items()))

    def note_reading(self, commands: Sequence[Command], path: str | None, output: str) -> None:
        first: int | None = 1
        is_whole = not commands
        shown = [one for one in commands if one.program != "cd"]
        if shown:
            reader = shown[0]
            names = [word for word in reader.operands if "." in word and " " not in word]
            if not names or any(one.then != "|" for one in shown[:-1]):
                return
            path = reader.path(names[-1])
            ranges = [
                found for one in shown for w in one.operands if (found := _RANGE.fullmatch(w))
            ]
            is_whole = len(shown) == 1 and reader.program in ("cat", "nl")
            first = (
                int(ranges[0][1]) if ranges else 1 if is_whole or reader.program == "head" else None
            )
        if path:
            file = self._file(path)
            text = output.partition("</returncode>")[2].strip("\n") or output
            earlier = [] if is_whole else file.readings[-_READINGS_KEPT:]
            file.readings, file.is_whole = [*earlier, (first, text)], is_whole

    def completed(self, edit: Edit) -> Edit:
        """To write a file that the run has seen is to change it, from what was seen."""
        if edit.kind == "created" and (file := self.get(edit.path)):
            edit.kind = "changed"
            if file.is_whole and edit.is_whole:
                edit.old = self.text(edit.path)
        return edit

    def apply(self, edit: Edit) -> None:
        file = self._file(edit.path)
        file.is_own |= edit.kind == "created"
        file.is_gone = edit.kind == "deleted"
        file.written.update(edit.added)
        if edit.is_whole:
            file.readings, file.is_whole = [(1, edit.new)], True
        elif file.is_whole and edit.old and edit.old in (before := self.text(edit.path)):
            file.readings = [(1, before.replace(edit.old, edit.new))]
        elif edit.old.count("\n") != edit.new.count("\n") or not (edit.old and edit.new):
            # The lines have moved.
            file.readings, file.is_whole = [], False

    def _file(self, path: str) -> File:
        if not (file := self.get(path)):
            file = File(path)
            self._by_name.setdefault(posixpath.basename(path), []).append(file)
        return file
