"""A model that `misstep train` wrote: what it is shown of each step, and how it scores that.

Each step has a window of its own, made from the messages up to it. So no run is too long, and not
even a model that reads both ways sees the step's result. The price is one pass for each step.

A change in what it is shown needs a new `MODEL_FORMAT`.
"""

import math
import re
from array import array
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import UnscoredError, check_format
from misstep.core.labels import Label, parse_label
from misstep.core.trajectory import Message, Tool, Trajectory
from misstep.judges.prm.scorers import once
from misstep.models.batcher import Batcher
from misstep.models.local import Checkpoint, libraries
from misstep.models.meter import Meter

_SPEAKERS = {"system": "System", "user": "User", "assistant": "Agent", "tool": "Result"}
_WORD = re.compile(r"\w+(?:[.@-]\w+)*")
_CODE_LIKE = re.compile(r"[\d_@]|.[A-Z]")
_LONGEST_VALUE = 80

SMALLEST_WINDOW = 64

_CUT = " \N{HORIZONTAL ELLIPSIS} "
_QUOTED_BEFORE, _QUOTED_AFTER = 24, 64
"""Characters on each side of a value's first mention."""
_FEW_LINES = 8
_FEWEST_TELLING_TOKENS = 22
_LONGEST_TOKEN = 16
"""In characters, generously. It bounds the work on a huge message."""

CONFIG_KEY = "misstep"
MODEL_FORMAT = 1
"""The version of the encoding. A model must be shown its steps as it was in training."""
LOADER = "AutoModelForTokenClassification"

_REMEMBERED_STEPS = 4096

Chances = dict[int, float]


def message_line(message: Message) -> str:
    """Hidden reasoning is left out."""
    is_result = message.role == "tool"
    speaker = "Error" if message.is_error else _SPEAKERS[message.role]
    content = _compact(message.content) if is_result else message.content
    calls = [f"{c.function.name}({_compact(c.function.arguments)})" for c in message.tool_calls]
    return _one_line(" ".join([f"{speaker}:", content, *calls]))


def tool_line(tool: Tool) -> str:
    properties = (tool.function.parameters or {}).get("properties")
    names = ", ".join(properties if isinstance(properties, dict) else ())
    return _one_line(f"Tool: {tool.function.name}({names}) {tool.function.description}")


def _words(line: str) -> Iterator[re.Match[str]]:
    """All but the speaker."""
    return _WORD.finditer(line, line.index(":"))


def _values(line: str) -> list[str]:
    """The words that look like numbers, identifiers or names, each once."""
    found = {}
    for match in _words(line):
        word, before = match[0], line[max(match.start() - 2, 0) : match.start()]
        is_name = word[0].isupper() and before not in (": ", ". ", "! ", "? ")
        if 1 < len(word) <= _LONGEST_VALUE and (is_name or _CODE_LIKE.search(word)):
            found[word.lower()] = word
    return list(found.values())


def _compact(text: str) -> str:
    """JSON without its escapes and the quotes round its keys, which only cost tokens."""
    try:
        parsed = jsonio.loads(text)
        return _members(parsed) if isinstance(parsed, dict) and parsed else _plain(parsed)
    except (ValueError, RecursionError):
        return text


def _members(value: dict[str, object]) -> str:
    return ", ".join(f"{key}={_plain(value[key])}" for key in value)


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{_members(value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_plain, value))}]"
    return f'"{value}"' if isinstance(value, str) else jsonio.dumps(value).decode()


def _one_line(text: str) -> str:
    return " ".join(jsonio.printable(text).split())


class Window(NamedTuple):
    past: str
    step: str


class Encoded(NamedTuple):
    tokens: Sequence[int]
    segments: Sequence[int] | None
    """Which of the two texts each token belongs to, for the models that are told."""
    scored: range
    """The tokens whose logits are averaged. Each has seen the whole step."""


class _Past:
    """What has been said so far. Nothing else is in reach when a step's window is made."""

    def __init__(self, run: Trajectory) -> None:
        self.lines: list[str] = []
        self.request: int | None = None
        self.first_mentions: dict[str, tuple[str, int, int]] = {}
        for tool in run.tools:
            self._index(tool_line(tool))

    def add(self, line: str, *, from_user: bool) -> None:
        if from_user and self.request is None:
            self.request = len(self.lines)
        self.lines.append(line)
        self._index(line)

    def quote(self, value: str) -> str:
        line, start, end = self.first_mentions[value.lower()]
        speaker = line[: line.index(":") + 1]
        start = line.find(" ", max(start - _QUOTED_BEFORE, 0), start) + 1 or start
        return f"{speaker} {line[start : end + _QUOTED_AFTER]}"

    def _index(self, line: str) -> None:
        for word in _words(line):
            self.first_mentions.setdefault(word[0].lower(), (line, *word.span()))


class Encoder:
    def __init__(self, tokenizer: Any, size: int, *, is_causal: bool = False) -> None:
        self._tokenizer = tokenizer
        self._is_encoder = tokenizer.sep_token is not None and not is_causal
        self._size = size
        self._ends = lru_cache(maxsize=1024)(self._token_ends)

    def windows(
        self, run: Trajectory, steps: Container[int] | None = None
    ) -> Iterator[tuple[int, Window]]:
        past = _Past(run)
        for index, message in enumerate(run.messages):
            line = message_line(message)
            if message.role == "assistant" and (steps is None or index in steps):
                yield index, self._window(past, line)
            past.add(line, from_user=message.role == "user")

    def encode(self, window: Window) -> Encoded:
        # An encoder is used to a query and then its passage. A decoder cannot look ahead.
        is_encoder = self._is_encoder
        own = window.step if is_encoder else f"\n{window.step}\n"
        texts = (own, window.past) if is_encoder else (window.past, own)
        found = self._tokenizer(
            *texts, truncation=True, max_length=self._size, split_special_tokens=True
        )
        step = [at for at, text in enumerate(found.sequence_ids()) if text == texts.index(own)]
        scored = range(step[0 if is_encoder else -1], step[-1] + 1)
        segments = found.get("token_type_ids") if is_encoder else None
        return Encoded(array("i", found["input_ids"]), segments and array("b", segments), scored)

    def _window(self, past: _Past, line: str) -> Window:
        budget = self._size - self._tokenizer.num_special_tokens_to_add(pair=True) - 2
        # Half the window, and more where the past has no use for it.
        spare = budget * 5 // 6 - self._length(*past.lines[-_FEW_LINES:])
        step = self._shortened(
            line, max(budget // 2, spare if len(past.lines) <= _FEW_LINES else 0)
        )
        budget -= self._length(step)
        used = _values(step)
        # From a window alone, a value that was never given looks like one that was given long ago.
        new = [value for value in used if value.lower() not in past.first_mentions]
        news = self._fitted([f"New: {' '.join(new)}"] if new else [], budget // 6)
        budget -= self._length(*news)
        old = [value for value in used if value not in new]
        recent = self._recent(past, budget)
        if _absent(old, recent):
            recent = self._recent(past, budget * 3 // 4)
        quotes: list[str] = []
        for value in old:
            if _absent([value], [*recent, *quotes]):
                quotes.append(past.quote(value))
        budget -= self._length(*recent)
        quotes = self._fitted(quotes[: max(budget // 12, 1)], budget)
        return Window("\n".join([*quotes, *recent]), "\n".join([step, *news]))

    def _recent(self, past: _Past, budget: int) -> list[str]:
        """The first request and the newest lines, as many as can each have a fair share."""
        share = max(self._size // 12, _FEWEST_TELLING_TOKENS)
        places = range(len(past.lines) - 1, -1, -1)
        request = [] if past.request is None else [past.request]
        chosen: list[int] = []
        left = budget
        for place in dict.fromkeys([*places[:2], *request, *places[: self._size]]):
            left -= min(self._length(past.lines[place]), share)
            if left < 0 and chosen:
                break
            chosen.append(place)
        return self._fitted([past.lines[place] for place in sorted(chosen)], budget)

    def _fitted(self, lines: list[str], budget: int) -> list[str]:
        """Short lines stay whole, and the long ones share the rest equally."""
        lengths = sorted(map(self._length, lines))
        for count, length in enumerate(lengths):
            if length > (most := budget // (len(lengths) - count)):
                return [self._shortened(line, most) for line in lines] if most > 3 else []
            budget -= length
        return lines

    def _shortened(self, line: str, most: int) -> str:
        """Its start and its end, where a conclusion or a call tends to be."""
        if self._length(line) <= most:
            return line
        kept = max(most - self._length(_CUT), 1)
        line, tail = self._bounded(line), kept // 3
        ends = self._ends(line)
        return line[: ends[kept - tail - 1]] + _CUT + line[ends[-tail - 1] :].lstrip()

    def _length(self, *lines: str) -> int:
        """With one for each line break."""
        return sum(len(self._ends(self._bounded(line))) + 1 for line in lines)

    def _bounded(self, line: str) -> str:
        half = self._size * _LONGEST_TOKEN // 2
        return line if len(line) <= 2 * half + len(_CUT) else line[:half] + _CUT + line[-half:]

    def _token_ends(self, text: str) -> list[int]:
        found = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True
        )
        return [end for _, end in found["offset_mapping"]]


def _absent(wanted: list[str], lines: list[str]) -> bool:
    shown = " ".join(lines).lower()
    return any(value.lower() not in shown for value in wanted)


class Encoding(Struct, frozen=True):
    format: int
    window: int


class Classifier:
    def __init__(self, network: Any, tokenizer: Any) -> None:
        config = network.config
        self.network = network
        self.tokenizer = tokenizer
        window = msgspec.convert(getattr(config, CONFIG_KEY), Encoding).window
        self.encoder = Encoder(tokenizer, window, is_causal=_is_causal(config))
        self.labels: list[Label] = [
            parse_label(config.id2label[i]) for i in sorted(config.id2label)
        ]

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        with checkpoint.loading():
            found = checkpoint.settings[CONFIG_KEY]["format"]
            check_format(f"its `{CONFIG_KEY}` entry", found, MODEL_FORMAT)
            return cls(checkpoint.model(LOADER), checkpoint.tokenizer())

    def logits(self, batch: Sequence[Encoded]) -> Any:
        torch, _ = libraries()
        width = max(len(each.tokens) for each in batch)

        def padded(rows: list[Any]) -> Any:
            full = [[*row, *[0] * (width - len(row))] for row in rows]
            return torch.tensor(full, device=self.network.device)

        inputs = {
            "input_ids": padded([each.tokens for each in batch]),
            "attention_mask": padded([[1] * len(each.tokens) for each in batch]),
        }
        if batch[0].segments:
            inputs["token_type_ids"] = padded([each.segments for each in batch])
        # A model's own pooled output is narrowed to its old task, and is slow to learn a new one.
        rows = zip(self.network(**inputs).logits.float(), batch, strict=True)
        return torch.stack([row[each.scored].mean(dim=0) for row, each in rows])

    def probabilities(self, items: Sequence[Encoded], batch_size: int) -> list[dict[int, float]]:
        """By label, in the items' order. An overflow gives NaN, never certainty."""
        torch, _ = libraries()
        order = sorted(range(len(items)), key=lambda place: len(items[place].tokens))
        rows: dict[int, list[float]] = {}
        with torch.inference_mode():
            for start in range(0, len(order), batch_size):
                places = order[start : start + batch_size]
                logits = self.logits([items[place] for place in places]).cpu().double()
                chances = logits.where(logits.isfinite(), torch.nan).softmax(dim=-1)
                rows.update(zip(places, chances.tolist(), strict=True))
        return [dict(zip(self.labels, rows[place], strict=True)) for place in range(len(items))]


def _is_causal(config: Any) -> bool:
    """Some decoders have an encoder's tokenizer. Shown the step first, they would see no past."""
    _, transformers = libraries()
    kind = type(config)
    is_masked = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_masked


def label_of(probabilities: dict[int, float], threshold: float) -> Label:
    """A step's score is its chance of being no error."""
    if 1 - probabilities[-1] < threshold:
        return -1
    return 0 if probabilities.get(0, 0) > probabilities[1] else 1


class TrainedScorer:
    """A guard asks about the same past again and again, so recent steps are not scored twice."""

    def __init__(self, checkpoint: Checkpoint, batch_size: int, meter: Meter) -> None:
        self._batch_size = batch_size
        self._meter = meter
        self._model = once(lambda: Classifier.load(checkpoint))
        self._known: dict[Window, Chances] = {}
        self._batcher = Batcher(self._score_batch, batch_size)

    async def score(self, run: Trajectory) -> dict[int, Chances]:
        scores, tokens = await self._batcher.run(lambda: dict(self._model().encoder.windows(run)))
        self._meter.add(tokens, 0, cost=0)
        for step, chances in scores.items():
            if any(map(math.isnan, chances.values())):
                raise UnscoredError(f"the score of step {step} is not a number")
        return scores

    def _score_batch(self, runs: list[dict[int, Window]]) -> list[tuple[dict[int, Chances], int]]:
        model = self._model()
        wanted = dict.fromkeys(window for run in runs for window in run.values())
        new = {each: model.encoder.encode(each) for each in wanted if each not in self._known}
        scored = model.probabilities(list(new.values()), self._batch_size)
        self._known.update(zip(new, scored, strict=True))
        results = [
            (
                {step: dict(self._known[window]) for step, window in run.items()},
                sum(len(new.pop(window).tokens) for window in run.values() if window in new),
            )
            for run in runs
        ]
        self._keep_newest(wanted)
        return results

    def _keep_newest(self, used: Mapping[Window, Any]) -> None:
        for window in used:
            self._known[window] = self._known.pop(window)
        for window in list(self._known)[: -max(_REMEMBERED_STEPS, len(used))]:
            del self._known[window]
