"""From drafts with their distractors to stored questions whose prompts fit the window."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from random import Random

from misstep.core import jsonio
from misstep.core.trajectory import Message, Tool
from misstep.judges.builtin.text import spoken
from misstep.judges.llm.transcript import plain_text
from misstep.models.tokens import estimate_tokens
from misstep.probes.build.calls import phrase, shown
from misstep.probes.build.rollouts import Item
from misstep.probes.stored import Source, StoredQuestion

_SHOTS = 3
_FRAME_TOKENS = 120
"""For letters, the cue, marks of omission and a choice's answer."""
_TASKS_FOR_EACH_SHOT = 4
_WINDOW_FOR_EACH_SHOT = 1 / 14

_SPEAKERS = {"system": "Instructions", "user": "User", "assistant": "Agent", "tool": "Result"}
_SHORTENED_RESULT = 160
_LONGEST_DESCRIPTION = 120
_KEPT_AT_END = 2
_POLICY_SHARE = 0.55


class Writer:
    """Writes the questions of one task."""

    def __init__(self, task: str, window: int, random: Random) -> None:
        self._task = task
        self._window = window
        self._random = random
        self._places: dict[int, list[int]] = defaultdict(list)

    def choose_examples(self, items: Sequence[Item]) -> list[Item]:
        """Short ones from different source tasks. Those are held out, so a small set has fewer."""
        tasks = len({item.draft.task_id for item in items})
        wanted = min(_SHOTS, max(tasks // _TASKS_FOR_EACH_SHOT, tasks > 1))
        chosen: list[Item] = []
        for item in sorted(items, key=_length):
            is_new = all(
                item.draft.task_id != each.draft.task_id and item.right != each.right
                for each in chosen
            )
            if len(chosen) < wanted and is_new and self.text(item, None):
                chosen.append(item)
        return chosen

    def question(self, item: Item, prefix: str | None) -> StoredQuestion | None:
        """With no prefix it is a worked example. None if its evidence does not fit the window."""
        draft = item.draft
        if not (text := self.text(item, prefix)) or (draft.kind == "choice" and not item.wrong):
            return None
        options, answer = self._ordered(item) if item.wrong else (None, item.right)
        run = draft.moment.rollout.run
        question = StoredQuestion(
            task=self._task,
            skill=self._task.partition("/")[0],
            kind=draft.kind,
            prefix=prefix or "",
            question=text,
            options=options,
            cue=draft.cue,
            answer=answer,
            source=Source(record_id=run.record_id, task_id=run.task_id, step=draft.moment.step),
        )
        question.id = question.content_id()
        return question

    def text(self, item: Item, prefix: str | None) -> str | None:
        """The run so far, then the question. An example is short and shows no instructions."""
        draft, options = item.draft, [item.right, *item.wrong]
        roles = {"user", "assistant", "tool"} if draft.shows_steps else {"user"}
        is_whole = draft.shows_steps and prefix is not None
        messages = [each for each in draft.moment.before if is_whole or each.role in roles]
        if prefix is None:
            budget = int(self._window * _WINDOW_FOR_EACH_SHOT)
        else:
            budget = self._window - sum(map(_tokens, [prefix, draft.ask, *options])) - _FRAME_TOKENS
        values = [draft.values[each] for each in options if each in draft.values]
        keep = [*draft.evidence, *(values if draft.keeps_values else ())]
        text = _history(messages, draft.moment.rollout.run.tools if is_whole else (), budget, keep)
        shown = phrase(text) if keep else ""
        if not text or not all(phrase(value) in shown for value in keep):
            return None
        return jsonio.printable(f"### Run\n{text}\n### Question\n{draft.ask}")

    def _ordered(self, item: Item) -> tuple[list[str], int]:
        """The right option's place is drawn without replacement, so the letters come out even."""
        size = len(item.wrong) + 1
        unused = self._places[size]
        unused += () if unused else self._random.sample(range(size), size)
        options, place = self._random.sample(item.wrong, size - 1), unused.pop()
        options.insert(place, item.right)
        return options, place


def _length(item: Item) -> int:
    said = [each.content for each in item.draft.moment.before if each.role != "system"]
    return sum(map(len, [*(said if item.draft.shows_steps else ()), item.right, *item.wrong]))


@lru_cache(maxsize=16384)
def _tokens(text: str) -> int:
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
        return _tokens(self.text) if self.text else 0

    @property
    def length(self) -> int:
        return len(self.text or "")

    def cut_to(self, characters: int) -> None:
        if self.text and len(self.text) > characters + 40:
            whole, end = self.text, characters // 4
            self.text = f"{whole[: characters - end]} [... part left out ...] {whole[-end:]}"


def _history(
    messages: Sequence[Message], tools: Sequence[Tool], budget: int, keep: Sequence[str]
) -> str:
    """The run so far in `budget` tokens. Messages with the values in `keep` are shortened last."""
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
    """Yields after each cut, starting with what is least likely to matter."""
    for part in parts:
        while (
            part.role == "system"
            and part.size > budget * _POLICY_SHARE
            and part.length > 2 * _SHORTENED_RESULT
        ):
            part.cut_to(int(part.length * 0.85) - 40)
            yield
    spare = [part for part in parts if not part.is_needed and part.role != "system"]
    for part in spare:
        if part.role == "tool":
            part.cut_to(_SHORTENED_RESULT)
            yield
    for part in sorted(spare, key=lambda part: part.role == "user"):
        part.text = None
        yield
    while (longest := max(parts, key=lambda part: part.length)).length > 2 * _SHORTENED_RESULT:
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
