"""A step, its calls and the identifiers in them, read once into the form that every check uses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from misstep.coding.account import Action
from misstep.coding.shell import command_in
from misstep.core import jsonio
from misstep.core.trajectory import Message, Tool, ToolCall
from misstep.core.verdict import Quote
from misstep.core.words import name_words, quote, tokens, word_set
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.effects import CREATES, Effect, effect_of, ends_the_run, tool_words
from misstep.judges.builtin.outcomes import Outcome, outcome_of

_ID_KEYS = word_set("id ids uuid guid sku skus")
_CODE_KEYS = word_set(
    "number numbers no num code codes token ref reference email phone zip zipcode account iban"
)
# What a model may know or make up freely, and text that only passes through a tool.
_FREE_KEYS = word_set(
    "model language lang locale timezone tz country currency status color colour region error "
    "http page version name filename file path dir directory folder branch tag label title url "
    "query queries q search keyword keywords term pattern regex command cmd script source "
    "content text body summary subject description note comment thought reason answer "
    "expression password amount formula format encoding algorithm selector string str date time "
    "package symbol ticker max min replace replacement patch diff"
)
_MINTED_KEYS = word_set("idempotency nonce trace correlation request")
# Verbs whose object is the agent's to choose, as in `set_price`.
_SUPPLIES = CREATES | word_set("set update change adjust convert calculate compute search find")
_WELL_KNOWN = word_set("self default primary root all current latest none null main auto new")
_SHAPE = re.compile(r"[#+(]?[A-Za-z0-9][\w.@:+() -]{2,79}", re.ASCII)
_UNMISTAKABLE = re.compile(
    r"#?[A-Za-z][A-Za-z_-]{0,24}\d{5,}|#?[A-Z]{1,5}-\d{4,}|[\w.+-]+@[\w-]+\.[\w.]+"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    # Words and model names do not go back and forth between letters and digits.
    r"|(?=.{6})(?:[a-z]{1,8}[-_])?\d*(?:[A-Za-z]+\d+){2}[A-Za-z][A-Za-z\d]*"
)
_NUMBERED = re.compile(r"(?=(?:\D*\d){3})[^ .]{5,}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_TESTS = re.compile(r"(?<![a-z])tests?(?![a-z])")
_TEST_RUNNER = re.compile(r"(?<![a-z])(?:pytest|unittest|jest|vitest|rspec|tox)(?![a-z])")
_PATIENT_TOOLS = word_set(
    "wait sleep poll scroll press key next step move swipe roll random screenshot stdin"
)
_SLEEPS = re.compile(r"\bsleep \d")
_FILE_KEYS = word_set("path paths file files filename pattern glob")


class Result(NamedTuple):
    message: int
    text: str
    outcome: Outcome


class Identifier(NamedTuple):
    """An argument that names something which must already exist."""

    key: str
    value: str
    phrase: str
    """Its tokens, which stay the same however it is punctuated."""
    minted: bool
    """It names the thing that the call creates, so the agent may choose it."""


@dataclass(slots=True)
class Call:
    step: int
    name: str
    written: str
    """The arguments as the model wrote them."""
    arguments: dict[str, Any] | None
    """None if they are not a JSON object."""
    signature: tuple[str, bytes | str]
    """Equal for calls that differ only in spacing or in the order of keys."""
    effect: Effect
    action: str
    """What it does: the tool's name or, for a shell, how the command begins."""
    identifiers: list[Identifier]
    result: Result | None = None
    """None for a call that has not run, or whose result the log lacks."""
    stopped: bool = False
    """A guard kept it from running."""
    pays_off: bool = False
    """In a finished log, the same call went on to bring something new: it was worth repeating."""
    work: Action | None = None
    """What it does to files, and the commands and tests that it runs."""

    @property
    def failed(self) -> bool:
        return self.ended(Outcome.FAILED, Outcome.DECLINED)

    @property
    def worked(self) -> bool:
        return self.result is not None and not self.failed

    @property
    def reads(self) -> bool:
        return self.effect is Effect.READ

    @property
    def writes(self) -> bool:
        """Known to write. A call of unknown effect neither reads nor writes."""
        return self.effect in (Effect.WRITE, Effect.IRREVERSIBLE)

    @property
    def is_command(self) -> bool:
        return self.action != self.name

    @property
    def is_on_files(self) -> bool:
        keys = (word for key in self.arguments or {} for word in name_words(key))
        return self.is_command or not _FILE_KEYS.isdisjoint(keys)

    @property
    def runs_tests(self) -> bool:
        runs = self.work.verifications if self.work else ()
        return self.action == "test" or any(run.kind == "tests" for run in runs)

    @property
    def waits(self) -> bool:
        """It lets time pass, or moves on by a notch, so it is made to be repeated."""
        given = self.arguments or {}
        # One tool may do everything on a screen, as its `action` says.
        action = given.get("action")
        chosen = name_words(action[:40]) if isinstance(action, str) else []
        if not _PATIENT_TOOLS.isdisjoint((*tool_words(self.name), *self.action.split(), *chosen)):
            return True
        # A shell that is sent no command only reports what has happened since.
        return given.get("command") == "" or bool(_SLEEPS.search(command_in(given)[:300]))

    def ended(self, *outcomes: Outcome) -> bool:
        return self.result is not None and self.result.outcome in outcomes

    def answer_with(self, index: int, message: Message) -> None:
        command = command_in(self.arguments or {})
        outcome = outcome_of(message, reads=self.reads, runs_tests=self.runs_tests, command=command)
        self.result = Result(index, message.content, outcome)

    def quoted(self) -> Quote:
        return quote(self.step, self.written if self.arguments != {} else self.name)

    def quoted_result(self) -> list[Quote]:
        result = self.result
        return [quote(result.message, result.text)] if result and result.text.strip() else []


@dataclass(slots=True)
class Step:
    index: int
    said: str
    """Its text, without its thinking."""
    calls: list[Call]
    following: Message | None = None
    """The next message that is not the system's, where the log has one."""
    is_last: bool = False
    """No step follows in a finished log. A proposed step is never the last."""
    user_follows: bool = False
    before: list[Call] = field(default_factory=list)
    """Where one call of a step is judged alone, those that come before it."""

    @property
    def is_reply(self) -> bool:
        return not self.calls and "<tool_call>" not in self.said

    @property
    def closes(self) -> bool:
        """It hands the turn back to the user, or ends the run."""
        goes_on = self.following is not None and self.following.role == "assistant"
        # An agent that has only a shell hands its work in with a command.
        submits = self.is_last and any("submit" in call.written.lower() for call in self.calls)
        ends = submits or any(ends_the_run(call.name) for call in self.calls)
        return ends or (self.is_reply and not goes_on)

    @property
    def told(self) -> str:
        """What the user is told, in the reply or through a tool that delivers it."""
        closing = (call.arguments or {} for call in self.calls if ends_the_run(call.name))
        delivered = [
            value
            for arguments in closing
            for key, value in leaves(arguments)
            if key in ("answer", "message", "result", "text") and isinstance(value, str)
        ]
        return "\n".join([self.said, *delivered]).strip()


def read_call(step: int, call: ToolCall, tools: Mapping[str, Tool], options: JudgeOptions) -> Call:
    name, written = call.function.name, call.function.arguments
    try:
        value = jsonio.loads(written) if written.strip() else {}
        canonical: bytes | str = jsonio.dumps(value, order="sorted")
    except (ValueError, RecursionError):
        value, canonical = None, written
    arguments = value if isinstance(value, dict) else None
    given = arguments or {}
    effect = effect_of(name, given, tools[name].annotations if name in tools else {}, options)
    command = command_in(given)
    if command and "description" in given:
        # A shell's note on a command is no part of it.
        canonical = jsonio.dumps(
            {k: v for k, v in given.items() if k != "description"}, order="sorted"
        )
    action = _action(name, command, effect)
    found = _identifiers_in(name, given)
    return Call(step, name, written, arguments, (name, canonical), effect, action, found)


def _action(name: str, command: str, effect: Effect) -> str:
    words = command[:300].rpartition("&&")[2].split() or [name]
    # A runner may come after a launcher and its options, but a late "test" is only a path.
    opening, launch = (" ".join(words[:count]).lower() for count in (3, 6))
    if effect is Effect.UNKNOWN and (_TESTS.search(opening) or _TEST_RUNNER.search(launch)):
        return "test"
    return " ".join(words[:2])


def leaves(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each plain value, with the nearest key above it."""
    stack = list(arguments.items())[::-1]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += list(value.items())[::-1]
        elif isinstance(value, list):
            stack += [(key, item) for item in reversed(value)]
        else:
            yield key, value


def _identifiers_in(tool: str, arguments: Mapping[str, Any]) -> list[Identifier]:
    return [
        Identifier(key, str(value), " ".join(tokens(str(value))), _is_minted(tool, key))
        for key, value in leaves(arguments)
        if type(value) in (str, int) and _is_identifier(_kind_of(tool, key), value)
    ]


@lru_cache(maxsize=4096)
def _kind_of(tool: str, key: str) -> str:
    *qualifiers, last = name_words(key) or [""]
    if last in _ID_KEYS:
        return "free" if {"model", "language", "timezone", "locale"} & {*qualifiers} else "id"
    if last in _FREE_KEYS or not _FREE_KEYS.isdisjoint(qualifiers):
        return "free"
    # Bare, `number` is an operand and `code` a program; `line_number` is counted, not looked up.
    counted = last in ("number", "numbers", "num", "code") and qualifiers in ([], ["line"], ["row"])
    if last in _CODE_KEYS and not counted:
        return "code"
    # The `invoice` of `void_invoice` is one that exists.
    verb, *objects = tool_words(tool) or [""]
    return "object" if objects[-1:] == [last] and verb not in _SUPPLIES else "other"


def _is_identifier(kind: str, given: str | int) -> bool:
    value = str(given)
    if kind == "free" or not _SHAPE.fullmatch(value) or _DATE.match(value):
        return False
    if kind == "id":
        return " " not in value and value.lower() not in _WELL_KNOWN
    if kind == "code":
        return len(value) >= 4 and ("@" in value or any(map(str.isdigit, value)))
    # A number that is acted on, as in `extend_timeout`, is a quantity.
    if kind == "object" and isinstance(given, str) and _NUMBERED.fullmatch(value):
        return True
    return bool(_UNMISTAKABLE.fullmatch(value))


@lru_cache(maxsize=4096)
def _is_minted(tool: str, key: str) -> bool:
    words = tool_words(tool)
    *qualifiers, last = name_words(key) or [""]
    creates = not CREATES.isdisjoint(words) or words[:1] in (("open",), ("start",), ("schedule",))
    if qualifiers == ["new"]:
        return _kind_of(tool, key) == "id"
    if not _MINTED_KEYS.isdisjoint(qualifiers):
        return creates or (words[:1] != ("get",) and "request" not in words)
    # `add_item_to_cart` takes an item that exists, and `create_order_note` an order that does.
    if not creates or "to" in words:
        return False
    return qualifiers[-1:] == [words[-1]] if qualifiers else last in {*_ID_KEYS, words[-1]}
