"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from misstep.core.errors import MisstepError, missing_extra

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


def library() -> Any:
    try:
        return import_module("ray")
    except ImportError as error:
        raise MisstepError(f"{missing_extra('--ray needs Ray', 'ray')} ({error})") from None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A cluster that was started here is stopped on the way out."""
    ray = library()
    if ray.is_initialized():
        raise MisstepError("this process is already connected to Ray: call ray.shutdown() first")
    if address not in (LOCAL, "auto"):
        _check_listening(address)
    try:
        _join(ray, address)
        yield
    finally:
        ray.shutdown()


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
