"""How many workers a cluster has room for, and what each reserves."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from misstep.core.errors import FatalServiceError
from misstep.grading.executors.ray.connection import library

_LOOKS = 20
_SECONDS_BETWEEN_LOOKS = 0.1


class Needs(NamedTuple):
    workers: int | None
    """As the user asked."""
    most: int | None
    """More would have nothing to do."""
    weights: bool
    """Whether each worker holds a model's weights."""
    device: str | None


class Share(NamedTuple):
    workers: int
    cpus: int
    gpus: int

    def fitting(self, resources: Mapping[str, float]) -> int:
        by_cpu = int(resources.get("CPU", 0) // self.cpus)
        return min(by_cpu, int(resources.get("GPU", 0))) if self.gpus else by_cpu


def share_of(nodes: Sequence[Mapping[str, float]], needs: Needs) -> Share:
    """A worker for each GPU or node if there are weights to hold, or else for each CPU."""
    each = Share(0, 1, 0)
    wanted = needs.workers
    if needs.weights and needs.device != "cpu" and any(node.get("GPU") for node in nodes):
        each = Share(0, 1, 1)
    elif needs.weights:
        sizes = [int(node["CPU"]) for node in nodes if node.get("CPU")]
        wanted = wanted or len(sizes)
        splits = range(1, max(sizes, default=0) + 1)
        fits = (cpus for cpus in splits if sum(size // cpus for size in sizes) >= wanted)
        each = Share(0, max(fits, default=1), 0)
    wanted = wanted or sum(map(each.fitting, nodes))
    return each._replace(workers=max(min(wanted, needs.most or wanted), 1))


def share_here(needs: Needs) -> Share:
    return share_of([node["Resources"] for node in library().nodes() if node["Alive"]], needs)


async def find_room(needs: Needs) -> Share:
    ray, share = library(), share_here(needs)
    # What the last workers held takes a moment to show as free.
    for _ in range(_LOOKS):
        if (room := share.fitting(ray.available_resources())) >= share.workers:
            return share
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    if room and not needs.workers:
        return share._replace(workers=room)
    each = "1 GPU" if share.gpus else f"{share.cpus} CPU{'s' * (share.cpus > 1)}"
    raise FatalServiceError(
        f"the Ray cluster has room for {room} of {share.workers} workers, with {each} each. "
        "See `ray status`; wait for other jobs, add nodes, or lower --ray-workers."
    )
