"""The likelihoods of options at a server, in the cheapest exact way that it allows.

`top_logprobs` takes one call, which the server's prefix cache speeds up. `echo` takes a call for
each option, and at vLLM bypasses that cache, but never lacks an option. Replies may have OpenAI's
legacy shape or llama.cpp's.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import count, dig
from misstep.probes.completion.base import IMPOSSIBLE, common_length
from misstep.probes.completion.server import RefusedError, Server

Logprobs = list[float | None]

_TRIAL = "1, 2, 3, 4,"
_LIST_LENGTHS = (100, 20, 5)
"""llama.cpp has no limit, vLLM's is 20 unless it is raised, and OpenAI's was 5."""


class OptionScorer:
    def __init__(self, server: Server, echoes: bool, listed: int) -> None:
        self._server = server
        self._echoes = echoes
        self._listed = listed

    @classmethod
    async def for_server(cls, server: Server) -> "OptionScorer":
        """Find out what the server can do. Some accept `echo` and then ignore it."""
        echoes = len(_echoed(await _try(server, echo=True, logprobs=1))) > 1
        # A long list only saves echoes, so it is not worth a refusal where they work.
        for listed in _LIST_LENGTHS[echoes:]:
            if _top_list(await _try(server, logprobs=listed)):
                return cls(server, echoes, listed)
        if echoes:
            return cls(server, echoes, listed=0)
        raise FatalServiceError(
            f"{server.url} gives no log-probabilities, so it cannot score options by likelihood. "
            "Let it write its answers instead, or use vLLM, SGLang or llama.cpp."
        )

    async def by_tokens(
        self, context: list[int], tails: Sequence[tuple[int, ...]], names: Sequence[str | None]
    ) -> Logprobs:
        """`names` has the text of each tail that is one token, for lists that give no numbers."""
        lists: dict[tuple[int, ...], dict[str | int, Any]] = {}

        async def from_lists(tail: tuple[int, ...], name: str | None) -> float | None:
            figures = []
            for index, token in enumerate(tail):
                if (stem := tail[:index]) not in lists:
                    body = await self._server.complete([*context, *stem], 1, logprobs=self._listed)
                    lists[stem] = _top_list(body)
                numbered = any(isinstance(key, int) for key in lists[stem])
                key = token if numbered else name
                if key is None or key not in lists[stem]:
                    return None
                figures.append(lists[stem][key])
            return _total(figures)

        scores: Logprobs = []
        for tail, name in zip(tails, names, strict=True):
            use_lists = self._listed and (name is not None or not self._echoes)
            score = await from_lists(tail, name) if use_lists else None
            if score is None and self._echoes:
                tokens = await self._echo([*context, *tail])
                score = _total([figure for _, figure in tokens[-len(tail) :]])
            scores.append(score)
        return scores

    async def by_text(self, prompt: str, options: Sequence[str]) -> tuple[Logprobs, int]:
        """For a server with no tokenizer to offer. It also gives the prompt's length in tokens."""
        if not self._echoes:
            body = await self._server.complete(prompt, 1, logprobs=self._listed)
            top = _top_list(body)
            found = [_total([top[option]]) if option in top else None for option in options]
            return found, count(body, "usage", "prompt_tokens")
        replies = [await self._echo(prompt + option) for option in options]
        texts = [[token for token, _ in reply] for reply in replies]
        # SGLang's offsets are all -1, so each option is found by its tokens.
        start = common_length(list(map(_before, texts, options)))
        return [_total([figure for _, figure in reply[start:]]) for reply in replies], start

    async def _echo(self, prompt: str | list[int]) -> list[tuple[str, Any]]:
        # SGLang refuses `max_tokens: 0`, and leaves the figures out for `logprobs: 0`.
        tokens = _echoed(await self._server.complete(prompt, 1, echo=True, logprobs=1))
        if not tokens or (isinstance(prompt, list) and len(tokens) != len(prompt)):
            raise UnscoredError("the server did not echo the prompt's log-probabilities")
        return tokens


async def _try(server: Server, **fields: Any) -> Any:
    try:
        return await server.complete(_TRIAL, 1, **fields)
    except RefusedError:
        return None


def _before(tokens: list[str], option: str) -> list[str]:
    """The tokens before the first that holds any of the option, with which they end."""
    lengths = accumulate(map(len, reversed(tokens)))
    return tokens[: -1 - sum(length < len(option) for length in lengths)]


def _top_list(body: Any) -> dict[str | int, Any]:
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


def _echoed(body: Any) -> list[tuple[str, Any]]:
    """The prompt's tokens with their log-probabilities, or nothing if they were not echoed."""
    logprobs = dig(body, "choices", 0, "logprobs")
    tokens, figures = dig(logprobs, "tokens"), dig(logprobs, "token_logprobs")
    if not (isinstance(tokens, list) and isinstance(figures, list)) or len(tokens) != len(figures):
        return []
    # The one new token is dropped, unless the count shows that the server left it out.
    length = len(tokens) if count(body, "usage", "prompt_tokens") == len(tokens) else -1
    return list(zip(map(str, tokens), figures, strict=True))[:length]


def _total(figures: list[Any]) -> float:
    if any(type(figure) not in (int, float) or not figure < math.inf for figure in figures):
        raise UnscoredError("the server gave a log-probability that is NaN or missing")
    return float(max(sum(figures), IMPOSSIBLE))
