"""Base models: greedy completions and the likelihoods of options, with no chat template."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from misstep.core.errors import MisstepError, check_above_zero
from misstep.core.jsonio import digest
from misstep.models.cache import Cache
from misstep.models.local import Checkpoint, LocalModel
from misstep.models.meter import Meter
from misstep.probes.completion.base import Completer, Completion, Decided, Likelihoods, Prompt

__all__ = ["Completer", "Completion", "Likelihoods", "Prompt", "load_completer"]

_DTYPES = ("float32", "bfloat16", "float16")

T = TypeVar("T")


def load_completer(
    spec: str,
    meter: Meter,
    *,
    base_url: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    context_window: int | None = None,
    deadline: float = 600,
    price: tuple[float, float] | None = None,
    cache: bool = True,
) -> Completer:
    """`hf:NAME_OR_PATH` or `openai:MODEL`. Nothing is loaded or called until it is used.

    An unset `dtype` is float32 on a CPU and the checkpoint's own on a GPU.
    `batch_size` is the most prompts that a local model runs at once. `deadline` is for servers.
    """
    check_above_zero(batch_size=batch_size, context_window=context_window, deadline=deadline)
    if dtype is not None and dtype not in _DTYPES:
        raise MisstepError(f"--dtype must be one of {', '.join(_DTYPES)}, not {dtype}")
    kind, _, name = spec.partition(":")
    completer: Completer
    if kind == "hf" and name:
        from misstep.probes.completion.local import LocalCompleter

        checkpoint = Checkpoint(name, trust_remote_code=trust_remote_code, device=device)
        completer = LocalCompleter(checkpoint, meter, dtype, batch_size, context_window)
    elif kind == "openai" and name:
        from misstep.probes.completion.served import ServedCompleter
        from misstep.probes.completion.server import Server

        completer = ServedCompleter(Server(name, base_url, meter, deadline, price), context_window)
    else:
        raise MisstepError(f"--model must be hf:NAME_OR_PATH or openai:MODEL, not {spec!r}")
    return _CachedCompleter(completer, meter) if cache else completer


class _CachedCompleter:
    """Any completer, behind the reply cache."""

    def __init__(self, completer: Completer, meter: Meter) -> None:
        self._completer = completer
        self._meter = meter
        self._cache = Cache()
        self.concurrency = completer.concurrency

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._completer.fingerprint

    def as_run(self) -> LocalModel | None:
        return self._completer.as_run()

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        key = digest(["complete", self.fingerprint, prompt.text, max_tokens])
        if found := self._get(key, tuple[Completion, bool]):
            completion, cut_short = found
            prompt.check_cut(completion.shortened)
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
            prompt.check_cut(found.shortened)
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
