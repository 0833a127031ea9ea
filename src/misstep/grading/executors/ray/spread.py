"""Stand-ins for a judge and a base model. The store, and all that is written, stay here."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, cast

from misstep.core.errors import MisstepError, check_above_zero
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors.ray.connection import connected
from misstep.grading.executors.ray.messages import Recipe
from misstep.grading.executors.ray.pool import Pool
from misstep.grading.executors.ray.room import Needs, share_here
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.checked import checked_verdict
from misstep.judges.registry import load_judge
from misstep.models.meter import Meter
from misstep.probes.completion import Completer, Completion, Likelihoods, Prompt, load_completer
from misstep.probes.completion.base import Decided

# The variables that a kind of SPEC reads. A panel, or a user's judge, may read any of them.
_KEYS = {
    "builtin": (),
    "openai": ("OPENAI_",),
    "anthropic": ("ANTHROPIC_",),
    "hf": ("HF_TOKEN",),
    "prm": ("OPENAI_", "HF_TOKEN"),
}
_ALL_KEYS = ("OPENAI_", "ANTHROPIC_", "HF_TOKEN")


class Cluster(NamedTuple):
    """With no address, all work stays in this process."""

    address: str | None = None
    workers: int | None = None

    @contextmanager
    def joined(self) -> Iterator[None]:
        check_above_zero(ray_workers=self.workers)
        if self.address is not None:
            with connected(self.address):
                yield
        elif self.workers:
            raise MisstepError("--ray-workers needs --ray")
        else:
            yield

    def judge(
        self, judge: Judge, options: JudgeOptions, meter: Meter, concurrency: int | None
    ) -> Judge:
        """For a judge that was loaded from a SPEC."""
        if self.address is None:
            return judge
        make = partial(load_judge, judge.name, options)
        needs = self._needs(judge.fingerprint, options.device, concurrency)
        return _SpreadJudge(judge.name, make, judge.fingerprint, needs, meter)

    def completer(
        self,
        model: Completer,
        spec: str,
        options: Mapping[str, Any],
        meter: Meter,
        concurrency: int | None,
    ) -> Completer:
        if self.address is None:
            return model
        make = partial(load_completer, spec, **options)
        needs = self._needs(model.fingerprint, options.get("device"), concurrency)
        if not needs.weights:  # A server can take no more for being asked from more machines.
            needs = needs._replace(most=concurrency or model.concurrency)
        spread = _SpreadCompleter(spec, make, model.fingerprint, needs, meter)
        copies = share_here(needs).workers if needs.weights else 1
        spread.concurrency = model.concurrency * copies
        return spread

    def _needs(self, fingerprint: Mapping[str, Any], device: str | None, most: int | None) -> Needs:
        weights = _names_checkpoint(fingerprint)
        if weights and device not in (None, "cpu", "cuda"):
            raise MisstepError(
                f"--device {device} does not go with --ray, which gives each worker a GPU: "
                "leave it out, or give --device cpu"
            )
        return Needs(self.workers, most, weights, device)


def _names_checkpoint(fingerprint: Mapping[str, Any]) -> bool:
    """Only a local checkpoint says whether its own code may run. A panel nests its members'."""
    nested = (value for value in fingerprint.values() if isinstance(value, Mapping))
    return "own_code" in fingerprint or any(map(_names_checkpoint, nested))


class _StandIn:
    def __init__(
        self,
        spec: str,
        make: Callable[[Meter], Any],
        fingerprint: Mapping[str, Any],
        needs: Needs,
        meter: Meter,
    ) -> None:
        self.name = spec
        self.fingerprint = fingerprint
        wanted = _KEYS.get(spec.partition(":")[0], _ALL_KEYS)
        keys = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
        recipe = Recipe(make, meter.max_cost, str(Path.cwd()), keys)
        self._new_pool = partial(Pool, recipe, fingerprint, needs, meter)
        self._pool = self._new_pool()

    async def close(self) -> None:
        pool, self._pool = self._pool, self._new_pool()
        await pool.close()


class _SpreadJudge(_StandIn):
    async def judge(self, trajectory: Trajectory) -> Verdict:
        return await self._pool.do(partial(checked_verdict, run=trajectory))


class _SpreadCompleter(_StandIn):
    concurrency: int

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        call = methodcaller("complete", prompt, max_tokens, decided)
        return cast(Completion, await self._pool.do(call))

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        return cast(Likelihoods, await self._pool.do(methodcaller("likelihoods", prompt, options)))
