"""Reads log-probabilities from a completion, in OpenAI's old shape or in llama.cpp's."""

import math
from typing import Any

from misstep.core.errors import UnscoredError
from misstep.core.jsonio import count, dig
from misstep.probes.completion.base import IMPOSSIBLE


def top_list(body: Any) -> dict[str | int, Any]:
    """The first new token's candidates, by text and, where the server gives it, by number."""
    logprobs = dig(body, "choices", 0, "logprobs")
    if isinstance(by_text := dig(logprobs, "top_logprobs", 0), dict):
        return by_text
    listed = dig(logprobs, "content", 0, "top_logprobs")
    return {
        key: dig(candidate, "logprob")
        # Two tokens may be spelt alike, and the likelier comes first.
        for candidate in reversed(listed if isinstance(listed, list) else [])
        for key in (dig(candidate, "token"), dig(candidate, "id"))
        if isinstance(key, str | int)
    }


def echoed(body: Any) -> list[tuple[str, Any]]:
    """The prompt's tokens with their log-probabilities, or nothing if they were not echoed."""
    logprobs = dig(body, "choices", 0, "logprobs")
    tokens, figures = dig(logprobs, "tokens"), dig(logprobs, "token_logprobs")
    if not (isinstance(tokens, list) and isinstance(figures, list)) or len(tokens) != len(figures):
        return []
    # The one new token is dropped, unless the count shows that the server left it out.
    length = len(tokens) if count(body, "usage", "prompt_tokens") == len(tokens) else -1
    return list(zip(map(str, tokens), figures, strict=True))[:length]


def total(figures: list[Any]) -> float:
    if any(type(figure) not in (int, float) or not figure < math.inf for figure in figures):
        raise UnscoredError("the server gave a log-probability that is NaN or missing")
    return float(max(sum(figures), IMPOSSIBLE))
