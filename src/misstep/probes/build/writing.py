"""From drafts with their distractors to stored questions whose prompts fit the window."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import accumulate, islice
from random import Random

from misstep.core import jsonio
from misstep.core.trajectory import Message, Tool
from misstep.core.words import spoken
from misstep.judges.llm.transcript import plain_text
from misstep.models.tokens import estimate_tokens
from misstep.probes.build.calls import phrase, shown
from misstep.probes.build.rollouts import Item, Rollout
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
        self._transcript = cache(_Transcript)
        self._said = cache(_said_before)

    def choose_examples(self, items: Sequence[Item]) -> list[Item]:
        """Short ones from different source tasks. Those are held out, so a small set has fewer."""
        tasks = len({item.draft.task_id for item in items})
        wanted = min(_SHOTS, max(tasks // _TASKS_FOR_EACH_SHOT, tasks > 1))
        chosen: list[Item] = []
        for item in sorted(items, key=self._length):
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
        roles = ("user", "assistant", "tool") if draft.shows_steps else ("user",)
        is_whole = draft.shows_steps and prefix is not None
        transcript = self._transcript(draft.moment.rollout, None if is_whole else roles)
        if prefix is None:
            budget = int(self._window * _WINDOW_FOR_EACH_SHOT)
        else:
            budget = self._window - sum(map(_tokens, [prefix, draft.ask, *options])) - _FRAME_TOKENS
        values = [] if draft.value is None else [draft.value, *item.wrong_values]
        keep = [*draft.evidence, *(values if draft.keeps_values else ())]
        text = transcript.before(draft.moment.step, budget, keep)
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

    def _length(self, item: Item) -> int:
        moment = item.draft.moment
        said = self._said(moment.rollout)[moment.step] if item.draft.shows_steps else 0
        return said + sum(map(len, [item.right, *item.wrong]))


def _said_before(rollout: Rollout) -> list[int]:
    lengths = (len(each.content) * (each.role != "system") for each in rollout.run.messages)
    return list(accumulate(lengths, initial=0))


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

    def cut_to(self, characters: int) -> int:
        """Returns the tokens saved."""
        if not self.text or len(self.text) <= characters + 40:
            return 0
        whole, size, end = self.text, self.size, characters // 4
        self.text = f"{whole[: characters - end]} [... part left out ...] {whole[-end:]}"
        return size - self.size


class _Transcript:
    """A run, written once. A prompt then costs as much as its window, however long the run is."""

    def __init__(self, rollout: Rollout, roles: tuple[str, ...] | None) -> None:
        """With no `roles` it has every message, and the tools."""
        run = rollout.run
        rows = [(-1, "system", _tool_list(run.tools))] if run.tools and not roles else []
        rows += (
            (position, each.role, text)
            for position, each in enumerate(run.messages)
            if (not roles or each.role in roles) and (text := _text(each))
        )
        self._positions = [position for position, _, _ in rows]
        self._rows = [(role, text) for _, role, text in rows]
        self._places: dict[str, list[int]] = {"system": [], "user": [], "other": []}
        self._totals = {group: [0] for group in self._places}
        """The tokens before each of a group's places, with results at their shortest."""
        for place, (role, text) in enumerate(self._rows):
            part, group = _Part(role, text), role if role in self._places else "other"
            least = part.size - max(part.cut_to(_SHORTENED_RESULT) if role == "tool" else 0, 0)
            self._places[group].append(place)
            self._totals[group].append(self._totals[group][-1] + least)

    def before(self, step: int, budget: int, keep: Sequence[str]) -> str:
        """The run so far in `budget` tokens. Messages with the values in `keep` are cut last."""
        end = bisect_left(self._positions, step)
        needed = self._needed(end, keep)
        places = sorted({*needed, *self._within_reach(end, budget)})
        parts = [_Part(*self._rows[place], place in needed) for place in places]
        excess, savings = sum(part.size for part in parts) - budget, _shorten(parts, budget)
        while excess > 0 and (saved := next(savings, None)) is not None:
            excess -= saved
        lines, shown_until = [], 0
        for place, part in zip(places, parts, strict=True):
            if part.text is not None:
                lines += [*_left_out(place - shown_until), part.text]
                shown_until = place + 1
        return "\n".join([*lines, *_left_out(end - shown_until)])

    def _needed(self, end: int, keep: Sequence[str]) -> set[int]:
        needed = {*self._places["user"][:1], *range(max(end - _KEPT_AT_END, 0), end)}
        for wanted in map(phrase, keep):
            holders = (at for at in reversed(range(end)) if wanted in self._phrases[at])
            needed.update(islice(holders, 1))
        return {place for place in needed if place < end}

    @cached_property
    def _phrases(self) -> list[str]:
        return ["" if role == "system" else phrase(text) for role, text in self._rows]

    def _within_reach(self, end: int, budget: int) -> Iterator[int]:
        """Old messages go first, so one is sure to go if its group overflows without it."""
        for group, places in self._places.items():
            count, totals = bisect_left(places, end), self._totals[group]
            start = 0 if group == "system" else bisect_left(totals, totals[count] - budget) - 1
            yield from places[max(start, 0) : count]


def _left_out(messages: int) -> list[str]:
    return [f"[... messages left out: {messages} ...]"] if messages else []


def _shorten(parts: list[_Part], budget: int) -> Iterator[int]:
    """Yields the tokens that each cut saves, starting with what is least likely to matter."""
    for part in parts:
        while (
            part.role == "system"
            and part.size > budget * _POLICY_SHARE
            and part.length > 2 * _SHORTENED_RESULT
        ):
            yield part.cut_to(int(part.length * 0.85) - 40)
    spare = [part for part in parts if not part.is_needed and part.role != "system"]
    for part in spare:
        if part.role == "tool":
            yield part.cut_to(_SHORTENED_RESULT)
    for part in sorted(spare, key=lambda part: part.role == "user"):
        saved, part.text = part.size, None
        yield saved
    while parts and (longest := max(parts, key=lambda p: p.length)).length > 2 * _SHORTENED_RESULT:
        yield longest.cut_to(int(longest.length * 0.7))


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
