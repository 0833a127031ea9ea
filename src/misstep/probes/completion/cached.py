"""Any completer, behind the reply cache."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from misstep.core.jsonio import digest
from misstep.models.cache import Cache
from misstep.models.meter import Meter
from misstep.probes.completion.base import Completer, Completion, Decided, Likelihoods, Prompt

T = TypeVar("T")


class CachedCompleter:
    def __init__(self, completer: Completer, meter: Meter) -> None:
        self._completer = completer
        self._meter = meter
        self._cache = Cache()
        self.concurrency = completer.concurrency

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._completer.fingerprint

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        key = digest(["complete", self.fingerprint, prompt.text, max_tokens])
        if found := self._get(key, tuple[Completion, bool]):
            completion, cut_short = found
            # Another answer rule may need more text than the one that stopped it.
            if not cut_short or decided(completion.text):
                self._meter.cached_calls += 1
                return completion
        cut_short = False

        def watched(text: str) -> bool:
            nonlocal cut_short
            cut_short = decided(text)
            return cut_short

        completion = await self._completer.complete(prompt, max_tokens, watched)
        self._cache.put(key, [completion, bool(cut_short)])
        return completion

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        key = digest(["likelihoods", self.fingerprint, prompt.text, list(options)])
        if found := self._get(key, Likelihoods):
            self._meter.cached_calls += 1
            return found
        likelihoods = await self._completer.likelihoods(prompt, options)
        self._cache.put(key, likelihoods)
        return likelihoods

    async def close(self) -> None:
        self._cache.close()
        await self._completer.close()

    def _get(self, key: str, shape: type[T]) -> T | None:
        try:
            return msgspec.convert(self._cache.get(key), shape)
        except msgspec.ValidationError:
            return None
