"""A base model behind `/v1/completions`: fits prompts to its window and warms its prefix cache."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from misstep.core.errors import UnscoredError
from misstep.core.jsonio import count, printable
from misstep.models.chat import ContextOverflowError
from misstep.models.tokens import estimate_tokens
from misstep.probes.completion.base import (
    Completion,
    Decided,
    Likelihoods,
    Prompt,
    Text,
    length_in_tokens,
    prompt_budget,
    split_options,
    without_middle,
)
from misstep.probes.completion.logprobs import OptionScorer
from misstep.probes.completion.server import Server

T = TypeVar("T")

_SPARE_TOKENS = 1
"""Servers count a window that is exactly full as overflowing."""
_SPECIAL_TOKENS = 4
_TRIES_TO_FIT = 12
_SHRINK = 0.85


class ServedCompleter:
    concurrency = 32

    def __init__(self, server: Server, context_window: int | None) -> None:
        self.fingerprint = server.fingerprint | {"window": context_window}
        self._server = server
        self._given_window = context_window
        self._reset()

    def _reset(self) -> None:
        """Make the parts that are tied to one run and its event loop."""
        self._discovering = asyncio.Lock()
        self._window = self._given_window
        self._has_tokenizer: bool | None = None
        self._scorer: OptionScorer | None = None
        self._first_calls: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._warm: set[int] = set()

    def as_run(self) -> None:
        return None

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        """The whole reply is written: a stop sequence could cut text that the answer needs."""
        await self._discover()
        text = printable(prompt.text)

        async def write(fitted: str | list[int], shortened: bool) -> Completion:
            body = await self._server.complete(fitted, max_tokens)
            written = self._server.scrub(body["choices"][0]["text"])
            read = count(body, "usage", "prompt_tokens") or length_in_tokens(fitted)
            return Completion(written, read, shortened)

        # No token is shorter than a byte, so most prompts need no call to show that they fit.
        most = len(text.encode()) + _SPECIAL_TOKENS
        surely_fits = self._window and most <= self._budget(max_tokens)
        async with self._warming_prefix(prompt):
            if self._has_tokenizer and not surely_fits:
                (tokens,) = await self._tokenize([text])
                return await self._fitted(prompt, tokens, max_tokens, write)
            return await self._fitted(prompt, text, max_tokens, write)

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        await self._discover()
        async with self._discovering:
            scorer = self._scorer = self._scorer or await OptionScorer.for_server(self._server)
        text, options = printable(prompt.text), list(map(printable, options))

        async def by_text(fitted: str, shortened: bool) -> Likelihoods:
            figures, read = await scorer.by_text(fitted, options)
            return Likelihoods(figures, read or length_in_tokens(fitted), shortened)

        async with self._warming_prefix(prompt):
            if self._has_tokenizer:
                return await self._by_tokens(scorer, prompt, text, options)
            return await self._fitted(prompt, text, max(map(estimate_tokens, options)) + 1, by_text)

    async def close(self) -> None:
        self._reset()
        await self._server.close()

    async def _by_tokens(
        self, scorer: OptionScorer, prompt: Prompt, text: str, options: Sequence[str]
    ) -> Likelihoods:
        context, tails, straddles = await split_options(text, options, self._tokenize)
        names = [
            option if len(tail) == 1 and not straddles else None
            for option, tail in zip(options, tails, strict=True)
        ]

        async def score(fitted: list[int], shortened: bool) -> Likelihoods:
            return Likelihoods(await scorer.by_tokens(fitted, tails, names), len(fitted), shortened)

        return await self._fitted(prompt, context, max(map(len, tails)) + 1, score)

    async def _discover(self) -> None:
        async with self._discovering:
            if self._has_tokenizer is None:
                # This waits for a server that is still loading, and so comes first.
                has_tokenizer = bool(await self._server.tokenize("Hello"))
                self._window = self._window or await self._server.stated_window()
                self._has_tokenizer = has_tokenizer

    @asynccontextmanager
    async def _warming_prefix(self, prompt: Prompt) -> AsyncIterator[None]:
        """One call with each prefix goes ahead, so that the rest find it in the server's cache."""
        prefix = hash(prompt.text[: prompt.shared])
        if prompt.shared:
            async with self._first_calls[prefix]:
                if prefix not in self._warm:
                    self._warm.add(prefix)
                    yield
                    return
        yield

    async def _tokenize(self, texts: list[str]) -> list[list[int]]:
        replies = [await self._server.tokenize(text) for text in texts]
        if not all(replies):
            raise UnscoredError("the server's reply to /tokenize has no tokens")
        return list(filter(None, replies))

    async def _fitted(
        self, prompt: Prompt, whole: Text, reply: int, call: Callable[[Text, bool], Awaitable[T]]
    ) -> T:
        """Call with as much of the prompt as fits, which an overflow may show to be less."""
        length = max(length_in_tokens(whole), 1)
        budget = min(self._budget(reply), length)
        for _ in range(_TRIES_TO_FIT):
            # Where tokens can only be estimated, the same share of the characters is kept.
            fitted = without_middle(whole, len(whole) * budget // length)
            prompt.check_cut(len(fitted) < len(whole))
            try:
                return await call(fitted, len(fitted) < len(whole))
            except ContextOverflowError as error:
                overflow = error
            if overflow.limit and overflow.limit < (self._window or overflow.limit + 1):
                self._window = overflow.limit
            known = self._budget(reply)
            budget = known if known < budget else int(budget * _SHRINK)
        raise overflow

    def _budget(self, reply: int) -> int:
        return prompt_budget(self._window, reply + _SPARE_TOKENS)
