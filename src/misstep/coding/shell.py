"""A command line as the simple commands that it runs, in order. Nothing is expanded or run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from misstep.core.words import word_set

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_OPERATORS = word_set("&& || | |& &")
_SHELLS = word_set("bash sh zsh dash")
_LAUNCHERS = word_set("sudo env time nohup nice exec timeout stdbuf xvfb-run npx bunx")
_TWO_WORD_LAUNCHER = re.compile(
    r"(?:uv|poetry|pipenv|pdm|hatch|conda|coverage) run|(?:bundle|pnpm|npm|yarn) exec"
    r"|(?:python[\d.]*|py) -m"
)
_LAUNCHER_OPTIONS = word_set("-u -n -e -w --user --with --group --extra --name")
_ASSIGNMENT = re.compile(r"\w+=")
_READERS = word_set(
    "ls cat head tail grep egrep fgrep rg ag find wc pwd which stat file tree diff nl cd echo sort "
    "uniq cut less more bat du sed get-content get-childitem select-string : true"
)
_GIT_READERS = word_set("status log diff show blame grep ls-files")
_WRITING_OPTIONS = {
    "find": re.compile(r"-delete|-exec|-ok|-fprint"),
    "sed": re.compile(r"--in-place|-[A-Za-z]*i"),
}
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED_IN_QUOTES = re.compile(r'\\([$`"\\])|\\\n')
_DEEPEST = 3


@dataclass(slots=True)
class Command:
    """One program with its arguments, less launchers such as `sudo`, `npx` and `python -m`."""

    program: str
    args: list[str]
    settings: list[str]
    """`NAME=value` before it, and git's `-c`."""
    folder: str
    """Where earlier `cd`s of its line have led."""
    stdin: str | None = None
    """A here-document, or what `echo` or `cat` pipes to it."""
    outputs: dict[str, bool] = field(default_factory=dict)
    """The files that it is redirected to, and whether it appends."""
    then: str = ";"
    """The operator that follows it."""
    operands: list[str] = field(init=False)
    verb: str = field(init=False)
    """The program with its subcommand, as in `git push`."""

    def __post_init__(self) -> None:
        self.operands = [word for word in self.args if not word.startswith("-")]
        self.verb = " ".join([self.program, *self.operands[:1]])

    @property
    def text(self) -> str:
        return " ".join([self.program, *self.args])

    @property
    def reads(self) -> bool:
        if self.outputs:
            return False
        if writing := _WRITING_OPTIONS.get(self.program):
            return not any(map(writing.match, self.args))
        if self.program == "git":
            return not _GIT_READERS.isdisjoint(self.operands[:1])
        return self.program in _READERS

    @property
    def printed(self) -> str | None:
        """What it writes to its output, where the line itself holds that."""
        if self.program in ("echo", "printf"):
            return " ".join(self.operands).replace("\\n", "\n")
        return self.stdin if self.program in ("cat", "tee") else None

    def has(self, *options: str) -> bool:
        """Whether any is given. A short one may be run together with others, as in `-rf`."""
        given = {word.partition("=")[0] for word in self.args}
        letters = {f"-{c}" for word in given if re.fullmatch("-[A-Za-z]{2,4}", word) for c in word}
        return not (given | letters).isdisjoint(options)

    def path(self, word: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, word))


def command_in(arguments: Mapping[str, Any]) -> str:
    """The command line, where the call is to a shell or the like."""
    command = arguments.get("command") or arguments.get("cmd") or arguments.get("keystrokes")
    if isinstance(command, list) and all(isinstance(part, str) for part in command):
        return str(command[-1]) if command[1:2] in (["-c"], ["-lc"]) else " ".join(command)
    return command.strip() if isinstance(command, str) else ""


def commands_of(line: str, folder: str = "") -> tuple[Command, ...]:
    return _commands(line, folder, _DEEPEST) if line else ()


def decides_status(commands: tuple[Command, ...], number: int) -> bool:
    """Whether the line would fail if this command did. A pipe or a `;` hides that."""
    pipefail = any("pipefail" in each.args for each in commands[:number])
    carrying = ("&&", "|", "|&") if pipefail else ("&&",)
    return commands[-1].then != "&" and all(each.then in carrying for each in commands[number:-1])


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


@lru_cache(maxsize=512)
def _commands(line: str, folder: str, depth: int) -> tuple[Command, ...]:
    from tree_sitter import Parser

    found: list[Command] = []
    for node in _in_order(Parser(_bash()).parse(line.encode(errors="replace")).root_node):
        if depth and node.type in ("command", "command_substitution"):
            inner = [
                one for text in _substituted(node) for one in _commands(text, folder, depth - 1)
            ]
            found += deepcopy([one for one in inner if not one.reads])
        if node.type == "command":
            command = _command(node, folder)
            if command.program in _SHELLS and command.has("-c") and command.operands and depth:
                found += deepcopy(_commands(command.operands[0], folder, depth - 1))
            else:
                found.append(command)
            if command.program in ("cd", "pushd") and command.operands:
                folder = command.path(command.operands[0])
        elif found:
            _attach(node, found[-1])
    for source, sink in pairwise(found):
        if source.then == "|" and sink.stdin is None:
            sink.stdin = source.printed
    return tuple(found)


def _in_order(root: "Node") -> Iterator["Node"]:
    """The grammar hangs a redirect on a whole list. In source order it follows its command."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if node.type == "command":
            stack += reversed(node.children_by_field_name("redirect"))
        elif node.type not in ("function_definition", "command_substitution", "test_command"):
            stack += reversed(node.children)


def _substituted(root: "Node") -> Iterator[str]:
    """The lines inside `$(...)` and backticks, which run before the command that holds them."""
    stack = [root] if re.search(rb"\$\(|`", root.text or b"") else []
    while stack:
        node = stack.pop()
        if node.type == "command_substitution":
            yield _text(node).removeprefix("$")[1:-1]
        else:
            stack += reversed(node.children)


def _attach(node: "Node", command: Command) -> None:
    if node.type in _OPERATORS:
        command.then = node.type
    elif node.type == "heredoc_redirect":
        command.stdin = "".join(_text(one) for one in node.children if one.type == "heredoc_body")
    elif node.type == "herestring_redirect":
        command.stdin = _word(node.children[-1])
    elif node.type == "file_redirect":
        operator = next((one.type for one in node.children if not one.is_named), "")
        target = node.child_by_field_name("destination")
        if operator in (">", ">>", "&>", "&>>") and target and _word(target)[:5] != "/dev/":
            command.outputs[command.path(_word(target))] = operator.endswith(">>")
        elif operator == "<" and target:
            command.operands.append(_word(target))


def _command(node: "Node", folder: str) -> Command:
    words = [_word(one) for one in node.named_children if not one.type.endswith("_redirect")]
    settings: list[str] = []
    while launcher := _launcher_length(words):
        settings += filter(_ASSIGNMENT.match, words[:launcher])
        del words[:launcher]
    program, *args = words or [""]
    while program == "git" and len(args) > 1 and args[0] in ("-c", "-C", "--no-pager"):
        option = args.pop(0)
        if option == "-c":
            settings.append(args.pop(0))
        elif option == "-C":
            folder = posixpath.join(folder, args.pop(0))
    # A script of the project keeps its path, by which the account knows it.
    name = posixpath.basename(program)
    is_installed = "bin/" in program and name != "test"
    return Command(name if is_installed else program.removeprefix("./"), args, settings, folder)


def _launcher_length(words: list[str]) -> int:
    """How many of the first words only set up the program that follows."""
    if len(words) < 2:
        return 0
    first = posixpath.basename(words[0])
    if _ASSIGNMENT.match(words[0]):
        return 1
    in_container = first in ("docker", "docker-compose", "podman") and "exec" in words[1:3]
    if in_container:
        length = words.index("exec") + 1
    elif _TWO_WORD_LAUNCHER.fullmatch(f"{first} {words[1]}"):
        length = 2
    elif first in _LAUNCHERS:
        length = 1
    else:
        return 0
    while length < len(words) - 1 and (words[length][:1] == "-" or words[length][:1].isdigit()):
        length += 1 + (words[length] in _LAUNCHER_OPTIONS)
    return min(length + in_container, len(words) - 1)


def _word(node: "Node") -> str:
    """Without its quotes and escapes."""
    if node.type in ("concatenation", "command_name"):
        return "".join(map(_word, node.children))
    text = _text(node)
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string":
        return _ESCAPED_IN_QUOTES.sub(r"\1", text[1:-1])
    if node.type == "ansi_c_string":
        return text[2:-1].replace("\\n", "\n")
    return _ESCAPED.sub(r"\1", text) if node.type == "word" else text


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
