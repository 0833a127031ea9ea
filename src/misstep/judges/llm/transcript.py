"""A run's messages and tools as compact text.

JSON loses its escapes, and a repeated passage is given once and then pointed to. No text of the
run's can forge one of our marks, such as [§2 user].
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from json.encoder import encode_basestring
from typing import Any, NamedTuple, Self, cast

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import FunctionCall, Message, Tool, ToolCall, exchanges

# The opening of our own marks, and the control tokens that servers honour even inside a message.
_RESERVED = {
    "<": re.compile(r"<(?=[|\uff5c]|/?s>|[be]os>|(?:start|end)_of_turn>|</?SYS>>)"),
    "[": re.compile(r"\[(?=§|/?(?:INST|SYSTEM_PROMPT)\])"),
}
_READS_AS_A_WORD = re.compile(r"(?!(?:true|false|null)\Z)[^\W\d][\w.@/-]*(?: [\w.@/-]+)*")
_LONGEST_INLINE_STRING = 100
_CONSTANTS = {True: "true", False: "false", None: "null"}
_SAFE_NAME = re.compile(r"[\w./:-]+")

_SHORTEST_PASSAGE = 100
"""Characters. Below this a pointer saves too little to be worth following."""

_SEPARATORS = ('"""', "\n\n", "\n")
"""From coarse to fine: a long string out of JSON, a paragraph, a line."""


class Entry(NamedTuple):
    """One message, ready to be shown."""

    position: int
    header: str
    body: str
    message: Message
    is_shortened: bool = False

    def shortened(self, most: int) -> Self:
        """The entry without the middle of any text that has more than `most` characters."""
        calls = [
            ToolCall(call.id, FunctionCall(call.function.name, cut(call.function.arguments, most)))
            for call in self.message.tool_calls
        ]
        message = replace(
            self.message,
            content=cut(self.message.content, most),
            reasoning=self.message.reasoning and cut(self.message.reasoning, most),
            tool_calls=calls,
            session_state=self.message.session_state and cut(self.message.session_state, most),
        )
        if len(self.body) <= most and message == self.message:
            return self
        return self._replace(body=cut(self.body, most), message=message, is_shortened=True)


def cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}[§{len(text) - 2 * half} characters left out]{text[-half:]}"


def entries(messages: Sequence[Message]) -> list[Entry]:
    # With parallel calls, results may come back in any order.
    answers = {}
    step, number = -1, 0
    for exchange in exchanges(messages):
        step, number = exchange.step, number + 1 if exchange.step == step else 1
        which = f" (call {number})" if len(messages[step].tool_calls) > 1 else ""
        answers[exchange.result] = _name(exchange.call.function.name) + which
    return [
        Entry(position, _header(position, message, answers.get(position)), _body(message), message)
        for position, message in enumerate(messages)
    ]


def transcript(shown: Sequence[Entry]) -> str:
    """The entries as text. A pointer never leads outside them, and each gap is marked."""
    bodies = _without_repeats(shown)
    lines = []
    expected = 0
    for entry, body in zip(shown, bodies, strict=True):
        if entry.position > expected:
            lines.append(f"[§messages {expected} to {entry.position - 1} left out]")
        lines += [entry.header, body or "[§empty]"]
        expected = entry.position + 1
    return "\n".join(lines)


def tool_list(tools: Sequence[Tool]) -> str:
    return defuse("\n".join(map(_tool, tools)))


def _without_repeats(shown: Sequence[Entry]) -> list[str]:
    first_with: dict[str, int] = {}
    bodies = []
    for entry in shown:
        first = first_with.setdefault(entry.body, entry.position)
        repeats = first != entry.position and len(entry.body) >= _SHORTEST_PASSAGE
        # Shortened messages may differ in the parts that were left out.
        same = repeats and not entry.is_shortened
        bodies.append(f"[§same as message {first}]" if same else entry.body)
    # The policy gets no marks, so that it reads the same in every run and prompt caches hit.
    policy = len(list(takewhile(lambda entry: entry.message.role == "system", shown)))
    return bodies[:policy] + fold_repeats(bodies[policy:])


def _header(position: int, message: Message, answers: str | None) -> str:
    if message.role == "assistant":
        kind = "assistant step"
    elif message.role == "tool":
        kind = "error" if message.is_error else "result"
        kind += f" of {answers or _name(message.name or 'an unknown call')}"
        kind += ", or of another call of that step: the pairing is a guess" * bool(message.guessed)
    else:
        kind = message.role
    speaker = f" ({_name(message.name)})" if message.name and message.role != "tool" else ""
    return f"[§{position} {kind}{speaker}]"


def _body(message: Message) -> str:
    # What the agent wrote stays as written, since a slip in its syntax is for the judge to see.
    content = plain_text(message.content) if message.role == "tool" else message.content
    parts = [defuse(content.strip("\n"))]
    if message.reasoning:
        parts = ["[§thinks]", defuse(message.reasoning), "[§then]", *parts]
    if message.session_state:
        state = defuse(plain_text(message.session_state))
        parts = ["[§session state before this step, new entries]", state, "[§then]", *parts]
    for call in message.tool_calls:
        parts += [f"[§calls {_name(call.function.name)}]", defuse(call.function.arguments)]
    return "\n".join(filter(None, parts))


def _name(name: str) -> str:
    """A name that is safe inside one of our marks."""
    return name if _SAFE_NAME.fullmatch(name) else defuse(repr(name))


def _tool(tool: Tool) -> str:
    function = tool.function
    lines = [f"{function.name}: {function.description}".rstrip(": ")]
    if function.parameters:
        lines.append(f"  parameters: {_schema(jsonio.dumps(function.parameters))}")
    if tool.annotations:
        lines.append(f"  hints: {plain_value(tool.annotations)}")
    return "\n".join(lines)


@lru_cache(maxsize=256)  # One agent's runs all have the same tools.
def _schema(json: bytes) -> str:
    return plain_text(json.decode())


class _Number(str):
    """Digits as the log wrote them, which a float would round."""


class _Members(list[tuple[str, Any]]):
    """An object's members, with repeated keys kept."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=_Members, parse_float=_Number, parse_int=_Number, parse_constant=_Number
)


def defuse(text: str) -> str:
    """Spell reserved characters as JSON escapes, which lose nothing and open no delimiter."""
    for opening, pattern in _RESERVED.items():
        if opening in text:
            text = pattern.sub(rf"\\u{ord(opening):04x}", text)
    return text


def plain_text(text: str) -> str:
    """A JSON object or array without its escapes and needless quotes. Other text is unchanged."""
    return _unpacked(text) or text


def plain_value(value: object) -> str:
    return plain_text(jsonio.dumps(value).decode())


def _unpacked(text: str) -> str | None:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return _written(_DECODER.decode(text))
    except (ValueError, RecursionError):
        return None


def _written(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return _string(value)
    if kind is _Members:
        return "{" + ", ".join([f"{_key(key)}: {_written(item)}" for key, item in value]) + "}"
    if kind is list:
        # A record on a line of its own can be recognised when it comes again.
        nested = any(isinstance(item, list) for item in value)
        return "[" + (",\n" if nested else ", ").join(map(_written, value)) + "]"
    return cast(str, value) if kind is _Number else _CONSTANTS[value]


def _string(text: str) -> str:
    if ("{" in text or "[" in text) and (unpacked := _unpacked(text)):
        return f"json({unpacked})"
    if len(text) > _LONGEST_INLINE_STRING or "\n" in text:
        return f'"""{text}"""'
    return _inline(text)


def _inline(text: str) -> str:
    return text if _READS_AS_A_WORD.fullmatch(text) else encode_basestring(text)


# Keys come again in every record.
_key = lru_cache(maxsize=1024)(_inline)


def fold_repeats(texts: Sequence[str]) -> list[str]:
    """The texts with each repeated passage named where it first stands, and only named after."""
    pieces: list[str] = []
    marks: dict[str, list[int]] = {}
    ends = [0]
    for text in texts:
        _split(text, _SEPARATORS, pieces, marks)
        ends.append(len(pieces))
    repeated = (places for places in marks.values() if len(places) > 2)
    for number, (start, end, *repeats) in enumerate(repeated, 1):
        pieces[start], pieces[end] = f"[§P{number}:]", "[§/]"
        for place in repeats:
            pieces[place] = f"[§P{number}]"
    return ["".join(pieces[start:end]) for start, end in pairwise(ends)]


def _split(
    text: str, separators: Sequence[str], pieces: list[str], marks: dict[str, list[int]]
) -> None:
    """Add the text to `pieces`, with an empty piece wherever a passage may need a mark.

    `marks` says where those are for each passage: its start, its end, and then each repeat.
    """
    separator, *finer = separators
    for part in text.split(separator):
        if len(part) < _SHORTEST_PASSAGE:
            pieces += part, separator
            continue
        places = marks.setdefault(part, [])
        if not places:
            places.append(len(pieces))
            pieces.append("")
            if within := [each for each in finer if each in part]:
                _split(part, within, pieces, marks)
            else:
                pieces.append(part)
        places.append(len(pieces))
        pieces += "", separator
    pieces.pop()
