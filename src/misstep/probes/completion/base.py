"""What is asked of a base model and what it answers, and how a prompt is fitted to it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from misstep.core.errors import UnscoredError
from misstep.models.chat import ContextOverflowError
from misstep.models.local import LocalModel
from misstep.models.tokens import estimate_tokens

IMPOSSIBLE = -9999.0
"""The lowest log-probability. It stands for minus infinity, which JSON lacks."""

Decided = Callable[[str], bool]
"""Whether no further text could change the answer. It may be called on another thread."""

Text = TypeVar("Text", str, list[int])

LONGEST_PROMPT = 120_000
"""Tokens, as in APTBench's protocol."""
_CHARACTERS_THAT_OPTIONS_REACH = 500

DEFAULT_BATCH_SIZE = 64


class Prompt(Struct, frozen=True):
    text: str
    shared: int = 0
    """`text[:shared]` is the few-shot prefix of many prompts. It affects only speed."""
    may_cut: bool = True
    """If not, a prompt that is too long raises `ContextOverflowError`."""

    def check_cut(self, is_cut: bool) -> None:
        if is_cut and not self.may_cut:
            raise ContextOverflowError("the prompt does not fit the window")


class Completion(Struct, frozen=True):
    text: str
    """What the model wrote, not stripped."""
    prompt_tokens: int
    """As the model read it, after any shortening."""
    shortened: bool
    """Whether the prompt lost its middle."""


class Likelihoods(Struct, frozen=True):
    logprobs: list[float | None]
    """One for each option, always finite. None is an option that a server's top list lacks.

    Where a token straddles prompt and option, each also covers the same end of the prompt.
    """
    prompt_tokens: int
    shortened: bool


class Completer(Protocol):
    """Calls raise `UnscoredError`, `FatalServiceError` or `CostLimitError`."""

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        """All that changes an answer, as JSON."""

    @property
    def concurrency(self) -> int:
        """How many calls it likes to have waiting. Similar prompts are best sent close together."""

    def as_run(self) -> LocalModel | None:
        """None for a served model."""

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        """The greedy continuation. It may stop as soon as the text so far is `decided`."""

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        """The log-probability of each option as the prompt's continuation."""

    async def close(self) -> None:
        """Release weights and connections. It can be used again, on any event loop."""


class Split(NamedTuple):
    context: list[int]
    tails: list[tuple[int, ...]]
    """Each option's tokens after the context."""
    straddles: bool
    """Whether the tails start with the end of the prompt."""


def length_in_tokens(prompt: str | list[int]) -> int:
    return estimate_tokens(prompt) if isinstance(prompt, str) else len(prompt)


def prompt_budget(window: int | None, reply: int) -> int:
    if reply < 1:
        raise UnscoredError("there is nothing to write or score")
    if window is not None and window <= reply:
        raise UnscoredError(
            f"a window of {window:,} tokens has no room for a prompt and a reply of {reply:,}. "
            "Check --context-window."
        )
    return LONGEST_PROMPT if window is None else min(LONGEST_PROMPT, window - reply)


def without_middle(text: Text, most: int) -> Text:
    if len(text) <= most:
        return text
    head = most // 2
    return text[:head] + text[len(text) - (most - head) :]


def common_length(sequences: Sequence[Sequence[Any]]) -> int:
    """How many items all the sequences start with."""
    for index, items in enumerate(zip(*sequences, strict=False)):
        if items.count(items[0]) < len(items):
            return index
    return min(map(len, sequences))


async def split_options(
    text: str, options: Sequence[str], tokenize: Callable[[list[str]], Awaitable[list[list[int]]]]
) -> Split:
    """The tokens of a prompt, and of each option after it.

    An option can merge with the prompt's last token. The context then stops short for all options,
    so that each is scored as the model saw such text in training, and from the same place.
    """
    (whole,) = await tokenize([text])
    # Tokenising a long prompt again for each option can cost more than a GPU takes to read it.
    for end in (text[-_CHARACTERS_THAT_OPTIONS_REACH:], text):
        bare, *continued = await tokenize([end + option for option in ("", *options)])
        common = common_length([bare, *(tokens[:-1] for tokens in continued)])
        merged = len(bare) - common
        if common and bare[-merged - 1 :] == whole[-merged - 1 :]:
            tails = [tuple(tokens[common:]) for tokens in continued]
            return Split(whole[: len(whole) - merged], tails, straddles=merged > 0)
    raise UnscoredError("the prompt has no token before its options")
