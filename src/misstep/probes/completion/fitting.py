"""Fits a prompt to a window, and finds where it ends and its options begin."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from misstep.core.errors import UnscoredError
from misstep.models.tokens import estimate_tokens

Text = TypeVar("Text", str, list[int])

LONGEST_PROMPT = 120_000
"""Tokens, as in APTBench's protocol."""
_CHARACTERS_THAT_OPTIONS_REACH = 500


class Split(NamedTuple):
    context: list[int]
    tails: list[tuple[int, ...]]
    """Each option's tokens after the context."""
    straddles: bool
    """Whether the tails start with the end of the prompt."""


def length_in_tokens(prompt: str | list[int]) -> int:
    return estimate_tokens(prompt) if isinstance(prompt, str) else len(prompt)


def room_for_prompt(window: int | None, reply: int) -> int:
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
