"""Joining a Ray cluster, or starting one on loopback, and how many workers fit on it."""

import asyncio
import logging
import os
import socket
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from misstep.core.errors import FatalServiceError, MisstepError, check_above_zero, missing_extra

LOCAL = "local"

_LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on every system this makes Ray bind to loopback and look up no route.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_QUIET = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_OBJECT_STORE_BYTES = 256 * 2**20
_SECONDS_TO_CONNECT = 5
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_SETTINGS = b"\x04"


def import_ray() -> Any:
    try:
        return import_module("ray")
    except ImportError as error:
        raise MisstepError(f"{missing_extra('--ray needs Ray', 'ray')} ({error})") from None


class Cluster(NamedTuple):
    address: str
    workers: int | None

    @classmethod
    def named(cls, ray: str | None = None, ray_workers: int | None = None) -> "Cluster | None":
        check_above_zero(ray_workers=ray_workers)
        if ray_workers and ray is None:
            raise MisstepError("--ray-workers needs --ray")
        return None if ray is None else cls(ray, ray_workers)

    @contextmanager
    def joined(self) -> Iterator[None]:
        """A cluster that was started here is stopped on the way out."""
        ray = import_ray()
        if ray.is_initialized():
            raise MisstepError(
                "this process is already connected to Ray: call ray.shutdown() first"
            )
        if self.address not in (LOCAL, "auto"):
            _check_listening(self.address)
        try:
            _join(ray, self.address)
            yield
        finally:
            ray.shutdown()

    def needs(self, weights: bool, device: str | None, most: int | None) -> "Needs":
        if weights and device not in (None, "cpu", "cuda"):
            raise MisstepError(
                f"--device {device} does not go with --ray, which gives each worker a GPU: "
                "leave it out, or give --device cpu"
            )
        return Needs(self.workers, most, weights, device)


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """For starting nodes that listen on loopback alone, and call nobody."""
    from unittest.mock import patch  # Slow to import, and every `grade` loads this module.

    with (
        patch.dict(os.environ, _LOOPBACK_ONLY),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and statistics off, this process asks three clouds' metadata
        # services where it is. Ray has no switch for it, and actors do not need it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _join(ray: Any, address: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            if address == LOCAL:
                with kept_to_this_machine():
                    memory = _OBJECT_STORE_BYTES
                    ray.init(LOCAL, include_dashboard=False, object_store_memory=memory, **_QUIET)
            else:
                ray.init(address, **_QUIET)
    except Exception as error:  # noqa: BLE001 - Ray's errors here have no common base
        cause = " ".join(str(error).split())[:400]
        advice = "" if address == LOCAL else " Run this command on one of the cluster's nodes."
        raise MisstepError(f"cannot use --ray {address}: {cause}{advice}") from None


def _check_listening(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.path:
        raise MisstepError(
            f"--ray takes local, auto, or the HOST:PORT that `ray start --head` printed, "
            f"not {address!r}"
        )
    try:
        with socket.create_connection((host, port), _SECONDS_TO_CONNECT) as line:
            line.sendall(_HTTP2_GREETING)
            if line.recv(4)[3:] == _HTTP2_SETTINGS:
                return
        cause = "something else answers there"
    except (OSError, UnicodeError) as error:
        cause = str(error)
    raise MisstepError(
        f"no Ray cluster at {address} ({cause}). Give the address that `ray start --head` "
        "printed, whose port is usually 6379, or use --ray local."
    )


_CHECKS = 20
_SECONDS_BETWEEN_CHECKS = 0.1


class Needs(NamedTuple):
    workers: int | None
    """As the user asked."""
    most: int | None
    """More would have nothing to do."""
    weights: bool
    """Whether each worker holds a model's weights."""
    device: str | None


class Allocation(NamedTuple):
    workers: int
    cpus: int
    gpus: int

    def fitting(self, resources: Mapping[str, float]) -> int:
        by_cpu = int(resources.get("CPU", 0) // self.cpus)
        return min(by_cpu, int(resources.get("GPU", 0))) if self.gpus else by_cpu


def _allocation(nodes: Sequence[Mapping[str, float]], needs: Needs) -> Allocation:
    """A worker for each GPU or node if there are weights to hold, or else for each CPU."""
    each = Allocation(0, 1, 0)
    wanted = needs.workers
    if needs.weights and needs.device != "cpu" and any(node.get("GPU") for node in nodes):
        each = Allocation(0, 1, 1)
    elif needs.weights:
        sizes = [int(node["CPU"]) for node in nodes if node.get("CPU")]
        wanted = wanted or len(sizes)
        splits = range(1, max(sizes, default=0) + 1)
        fits = (cpus for cpus in splits if sum(size // cpus for size in sizes) >= wanted)
        each = Allocation(0, max(fits, default=1), 0)
    wanted = wanted or sum(map(each.fitting, nodes))
    return each._replace(workers=max(min(wanted, needs.most or wanted), 1))


def allocation_here(needs: Needs) -> Allocation:
    return _allocation([node["Resources"] for node in import_ray().nodes() if node["Alive"]], needs)


async def free_allocation(needs: Needs) -> Allocation:
    ray, allocation = import_ray(), allocation_here(needs)
    # What the last workers held takes a moment to show as free.
    for _ in range(_CHECKS):
        if (free := allocation.fitting(ray.available_resources())) >= allocation.workers:
            return allocation
        await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
    if free and not needs.workers:
        return allocation._replace(workers=free)
    each = "1 GPU" if allocation.gpus else f"{allocation.cpus} CPU{'s' * (allocation.cpus > 1)}"
    raise FatalServiceError(
        f"the Ray cluster has room for {free} of {allocation.workers} workers, with {each} each. "
        "See `ray status`; wait for other jobs, add nodes, or lower --ray-workers."
    )
