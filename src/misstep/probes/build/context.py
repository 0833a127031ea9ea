"""The run so far, as a prompt shows it, within a budget of tokens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from misstep.core.trajectory import Message, Tool
from misstep.judges.builtin.text import spoken
from misstep.judges.llm.transcript import plain_text
from misstep.models.tokens import estimate_tokens
from misstep.probes.build.calls import phrase, shown

_SPEAKERS = {"system": "Instructions", "user": "User", "assistant": "Agent", "tool": "Result"}
_STUB = 160
_LONGEST_DESCRIPTION = 120
_KEPT_AT_END = 2
_POLICY_SHARE = 0.55


@lru_cache(maxsize=16384)
def tokens(text: str) -> int:
    """A high estimate: small models' tokenizers split numbers into digits, and know few scripts."""
    rare = len(re.findall(r"\d", text)) * 0.7 + len(re.findall(r"[^\x00-\x7f]", text))
    return int(1.05 * estimate_tokens(text) + rare) + 1


@dataclass
class _Part:
    role: str
    text: str | None
    """None once it is left out."""
    is_needed: bool = False

    @property
    def size(self) -> int:
        return tokens(self.text) if self.text else 0

    @property
    def length(self) -> int:
        return len(self.text or "")

    def cut_to(self, characters: int) -> None:
        if self.text and len(self.text) > characters + 40:
            whole, end = self.text, characters // 4
            self.text = f"{whole[: characters - end]} [... part left out ...] {whole[-end:]}"


def context(
    messages: Sequence[Message], tools: Sequence[Tool], budget: int, keep: Sequence[str]
) -> str:
    """The latest message that has each value in `keep` is among the last to be shortened."""
    parts = [_Part("system", _tool_list(tools))] if tools else []
    parts += [_Part(each.role, text) for each in messages if (text := _text(each))]
    if sum(part.size for part in parts) > budget:
        _mark_needed(parts, keep)
        for _ in _shorten(parts, budget):
            if sum(part.size for part in parts) <= budget:
                break
    lines = []
    for is_shown, run in groupby(parts, key=lambda part: part.text is not None):
        texts = [part.text or "" for part in run]
        lines += texts if is_shown else [f"[... messages left out: {len(texts)} ...]"]
    return "\n".join(lines)


def _mark_needed(parts: list[_Part], keep: Sequence[str]) -> None:
    phrases = [(part, phrase(part.text)) for part in parts[::-1] if part.role != "system"]
    holders = [next((p for p, text in phrases if phrase(v) in text), None) for v in keep]
    request = next((part for part in parts if part.role == "user"), None)
    for part in filter(None, [*holders, request, *parts[-_KEPT_AT_END:]]):
        part.is_needed = True


def _shorten(parts: list[_Part], budget: int) -> Iterator[None]:
    """Each turn gives up a little more, starting with what is least likely to matter."""
    for part in parts:
        while (
            part.role == "system" and part.size > budget * _POLICY_SHARE and part.length > 2 * _STUB
        ):
            part.cut_to(int(part.length * 0.85) - 40)
            yield
    spare = [part for part in parts if not part.is_needed and part.role != "system"]
    for part in spare:
        if part.role == "tool":
            part.cut_to(_STUB)
            yield
    for part in sorted(spare, key=lambda part: part.role == "user"):
        part.text = None
        yield
    while (longest := max(parts, key=lambda part: part.length)).length > 2 * _STUB:
        longest.cut_to(int(longest.length * 0.7))
        yield


def _text(message: Message) -> str:
    if message.role == "tool":
        return f"Result: {_plain(message.content) or '(empty)'}"
    said = spoken(message.content) if message.role == "assistant" else message.content.strip()
    calls = [shown(each.function.name, each.function.arguments) for each in message.tool_calls]
    lines = [f"{_SPEAKERS[message.role]}: {said}"] if said else []
    return "\n".join([*lines, *(f"Agent calls {call}" for call in calls)])


@lru_cache(maxsize=4096)
def _plain(result: str) -> str:
    return plain_text(result).strip()


def _tool_list(tools: Sequence[Tool]) -> str:
    lines = ["Tools:"]
    for tool in tools:
        summary = tool.function.description.strip().partition("\n")[0][:_LONGEST_DESCRIPTION]
        lines.append(f"- {tool.function.name}: {summary}".rstrip(": "))
    return "\n".join(lines)
