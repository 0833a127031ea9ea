"""A base model whose calls are answered by copies of it on a Ray cluster."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, cast

from misstep.grading.executors.ray.cluster import Cluster, allocation_here
from misstep.grading.executors.ray.pool import Pool
from misstep.grading.executors.ray.worker import Recipe
from misstep.models.meter import Meter
from misstep.probes.completion import load_completer
from misstep.probes.completion.base import Completer, Completion, Decided, Likelihoods, Prompt


class RayCompleter:
    def __init__(
        self,
        model: Completer,
        spec: str,
        options: Mapping[str, Any],
        meter: Meter,
        cluster: Cluster,
        concurrency: int | None,
    ) -> None:
        is_local = spec.startswith("hf:")
        # A server can take no more for being asked from more machines.
        most = concurrency or (None if is_local else model.concurrency)
        needs = cluster.needs(is_local, options.get("device"), most)
        make = partial(load_completer, spec, **options)
        recipe = Recipe.of(make, meter, ("HF_TOKEN",) if is_local else ("OPENAI_",))
        self.fingerprint = model.fingerprint
        self.as_run = model.as_run
        self.concurrency = model.concurrency * (allocation_here(needs).workers if is_local else 1)
        self._pool = Pool(recipe, self.fingerprint, needs, meter)

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        call = methodcaller("complete", prompt, max_tokens, decided)
        return cast(Completion, await self._pool.do(call))

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        return cast(Likelihoods, await self._pool.do(methodcaller("likelihoods", prompt, options)))

    async def close(self) -> None:
        await self._pool.close()
