"""Changes to files, read from edit tools, patches, `sed`, redirects and small scripts."""

import ast
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from functools import cached_property
from typing import Any, Literal

from misstep.coding import sed
from misstep.coding.shell import Command
from misstep.core.words import name_words, word_set

Kind = Literal["created", "changed", "deleted", "restored"]
Lines = Callable[[str], dict[int, str]]
"""For a path, the lines that the run has seen of it, by their number."""

_PATH_KEYS = word_set("path file filename filepath")
_OLD_KEYS = word_set("old search find original")
_NEW_KEYS = word_set("new replace replacement")
_WHOLE_KEYS = word_set("content contents text code")
_COMMENT = re.compile(r"#(?![\[!]|include|define|if)|//|/\*|\* |\*/|\"\"\"|<!--")
_DEBUGGING = re.compile(r"\bprint(?:ln!|f)?\(|console\.(?:log|debug)|dbg!|DEBUG|Println\(")
_INTERPRETER = re.compile(r"python[\d.]*")

_PATCH_FILE = re.compile(
    r"^\*\*\* (?P<action>Add|Update|Delete) File: (?P<named>.+)"
    r"|^--- (?:a/)?(?P<old>\S+).*\n\+\+\+ (?:b/)?(?P<new>\S+).*",
    re.MULTILINE,
)
_PATCH_KINDS: dict[str, Kind] = {"Add": "created", "Update": "changed", "Delete": "deleted"}

_WRITES_A_FILE = re.compile(r"""open\([^\n]{0,200}["'][wa]b?\+?["']|\.write_text\(""")
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]{1,5}")


@dataclass
class Edit:
    path: str
    kind: Kind
    """A file that git, or a copy, puts back is `restored`."""
    old: str = ""
    """The text that gave way, with its context, as far as the log shows it."""
    new: str = ""
    is_whole: bool = False
    """`new` is all of the file."""
    step: int = 0

    @cached_property
    def removed(self) -> list[str]:
        return _only_in(self.old, self.new)

    @cached_property
    def added(self) -> list[str]:
        return _only_in(self.new, self.old)

    @property
    def is_tracing(self) -> bool:
        """It changes only comments, or prints for debugging."""
        lines = [line for line in self.added + self.removed if not is_comment(line)]
        return bool(self.old or self.new) and all(map(_DEBUGGING.search, lines))

    @property
    def diff(self) -> str:
        """Unified, without line numbers, which the log seldom has. Empty if it shows no text."""
        lines = list(unified_diff(self.old.splitlines(), self.new.splitlines(), lineterm=""))
        return "\n".join("@@" if line.startswith("@@") else line for line in lines[3:])


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def _only_in(text: str, other: str) -> list[str]:
    others = {line.strip() for line in other.splitlines()}
    return [line for raw in text.splitlines() if (line := raw.strip()) and line not in others]


def path_in(arguments: Mapping[str, Any]) -> str | None:
    path = _value(arguments, _PATH_KEYS, last_word=True)
    return posixpath.normpath(path.replace("\\", "/")) if path else None


def by_tool(name: str, arguments: Mapping[str, Any]) -> list[Edit]:
    """Tools differ in name, but all call their arguments much the same."""
    if not (path := path_in(arguments)):
        patches = (arguments.get(key) for key in ("input", "patch", "diff"))
        return [edit for text in patches if isinstance(text, str) for edit in by_patch(text)]
    listed = arguments.get("edits")
    given = listed if isinstance(listed, list) else [arguments]
    parts = [one for one in given if isinstance(one, Mapping)]
    changes = [(_value(one, _OLD_KEYS), _value(one, _NEW_KEYS)) for one in parts]
    if edits := [Edit(path, "changed", old or "", new) for old, new in changes if new is not None]:
        return edits
    if (whole := _value(arguments, _WHOLE_KEYS, last_word=True)) is not None:
        if "insert_line" in arguments:
            return [Edit(path, "changed", new=whole)]
        return [Edit(path, "created", new=whole, is_whole=True)]
    deletes = not {"delete", "remove", "rm"}.isdisjoint(name_words(name))
    return [Edit(path, "deleted")] if deletes else []


def _value(
    arguments: Mapping[str, Any], keys: frozenset[str], last_word: bool = False
) -> str | None:
    for key, value in arguments.items():
        if isinstance(value, str) and (words := name_words(key)) and words[-last_word] in keys:
            return value
    return None


def by_patch(text: str) -> Iterator[Edit]:
    """A unified diff, or the form that Codex's `apply_patch` takes."""
    headers = list(_PATCH_FILE.finditer(text))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        body = text[header.end() : following.start() if following else None].splitlines()
        old, new = (
            "\n".join(line[1:] for line in body if line.startswith((sign, " "))) for sign in "-+"
        )
        if header["action"]:
            path, kind = header["named"].strip(), _PATCH_KINDS[header["action"]]
        elif header["new"] == "/dev/null":
            path, kind = header["old"], "deleted"
        else:
            path, kind = header["new"], "created" if header["old"] == "/dev/null" else "changed"
        yield Edit(posixpath.normpath(path), kind, old, new, is_whole=kind == "created")


def by_command(command: Command, lines: Lines) -> Iterator[Edit]:
    program, operands = command.program, command.operands
    outputs = dict(command.outputs)
    if program == "tee":
        outputs |= {command.path(word): command.has("-a") for word in operands}
    for path, appends in outputs.items():
        text = command.printed
        is_whole = text is not None and not appends
        yield Edit(path, "changed" if appends else "created", new=text or "", is_whole=is_whole)
    script, in_place = sed.script_and_paths(command)
    if in_place:
        yield from (Edit(path, "changed", *sed.change_by(script, lines(path))) for path in in_place)
    elif program in ("patch", "apply_patch") or command.verb == "git apply":
        yield from _by_applying(command, lines)
    elif program in ("rm", "unlink") or command.verb == "git rm":
        yield from (Edit(command.path(word), "deleted") for word in operands[program == "git" :])
    elif program in ("mv", "cp") or command.verb == "git mv":
        yield from _by_copying(command, operands[program == "git" :])
    elif program in ("touch", "mkdir"):
        yield from (Edit(command.path(word), "created") for word in operands)
    elif _INTERPRETER.fullmatch(program):
        given = operands[0] if command.has("-c") and operands else command.stdin
        yield from _by_script(given or _text_of(command, operands[:1], lines), command)
    else:
        yield from (Edit(path, "restored") for path in restored_by(command))


def restored_by(command: Command) -> list[str]:
    """The paths whose uncommitted changes git throws away. `.` stands for all."""
    if command.verb == "git reset" and command.has("--hard"):
        return ["."]
    paths = command.operands[1:]
    if command.verb == "git checkout" and "--" in command.args:
        paths = command.args[command.args.index("--") + 1 :]
    elif command.verb == "git checkout" and not command.has("-b", "-B"):
        paths = [word for word in paths if word == "." or _FILE_NAME.fullmatch(word)]
    elif command.verb != "git restore" or (command.has("--staged") and not command.has("-W")):
        return []
    return [word if word == "." else command.path(word) for word in paths]


def _text_of(command: Command, names: list[str], lines: Lines) -> str:
    return "\n".join(line for name in names for line in lines(command.path(name)).values())


def _by_applying(command: Command, lines: Lines) -> Iterator[Edit]:
    if command.has("--check", "--dry-run", "--stat"):
        return
    text = command.stdin or _text_of(command, command.operands, lines) or " ".join(command.args)
    for edit in by_patch(text):
        edit.path = command.path(edit.path)
        if command.has("-R", "--reverse"):
            edit = Edit(edit.path, "changed", edit.new, edit.old)
        yield edit


def _by_copying(command: Command, operands: list[str]) -> Iterator[Edit]:
    *sources, target = operands or [""]
    for source in sources:
        into_folder = len(sources) > 1 or target.endswith(("/", "."))
        path = posixpath.join(target, posixpath.basename(source)) if into_folder else target
        is_backup = source.startswith(f"{target}.")
        yield Edit(command.path(path), "restored" if is_backup else "created")
        if command.program != "cp":
            yield Edit(command.path(source), "deleted", new=command.path(path))


def _by_script(script: str, command: Command) -> Iterator[Edit]:
    """Agents often edit with a few lines of Python, which read a file and write it back."""
    if not _WRITES_A_FILE.search(script) or "read" not in script:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(script)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    names = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def text(node: ast.AST) -> str:
        value = names.get(node.id) if isinstance(node, ast.Name) else node
        return value.value if isinstance(value, ast.Constant) and type(value.value) is str else ""

    paths = {path for node in nodes if _FILE_NAME.fullmatch(path := text(node)[:300])}
    swaps = [
        node.args[:2]
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("replace", "sub")
        if len(node.args) > 1
    ]
    old, new = ("\n".join(text(swap[side]) for swap in swaps) for side in (0, 1))
    # With several files, which one is written cannot be told without running it.
    if len(paths) == 1:
        yield Edit(command.path(paths.pop()), "changed", old, new)
