"""Judging on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from pathlib import Path

from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import InlineExecutor, Keep, Pending
from misstep.grading.executors.ray.cluster import Cluster
from misstep.grading.executors.ray.pool import Pool
from misstep.grading.executors.ray.worker import Recipe
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.registry import load_judge
from misstep.models.meter import Meter


class RayExecutor(InlineExecutor):
    def __init__(
        self,
        judge: Judge,
        concurrency: int,
        reference: bool,
        cluster: Cluster,
        spec: object,
        options: JudgeOptions,
        meter: Meter,
    ) -> None:
        super().__init__(judge, concurrency, reference)
        self._cluster = cluster
        recipe = Recipe.of(partial(load_judge, spec, options), meter, judge.traits.variables)
        needs = cluster.needs(judge.traits.holds_weights, options.device, most=concurrency)
        # A function that was passed in is itself sent, so no node can have another version.
        fingerprint = judge.fingerprint if isinstance(spec, str) else None
        self._new_pool = partial(Pool, recipe, fingerprint, needs, meter)

    @contextmanager
    def opened(self, folder: Path | None) -> Iterator[None]:
        with super().opened(folder), self._cluster.joined():
            yield

    async def run(self, pending: Pending, keep: Keep) -> None:
        self._pool = self._new_pool()
        try:
            await super().run(pending, keep)
        finally:
            await self._pool.close()

    async def ask(self, seen: Trajectory) -> Verdict:
        try:
            verdict: Verdict = await self._pool.do(methodcaller("checked_verdict", seen))
        except UnscoredError as error:  # It killed every worker that tried it.
            return Verdict.unscored(str(error))
        return verdict
