"""From the path that a user names to a listening server, and stopping it cleanly."""

import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE
from misstep.grading.settings import check_masking, is_run_folder
from misstep.labelling.sources import Source
from misstep.labelling.store import ReviewStore, is_review_folder
from misstep.masking import Masker, Masking
from misstep.probes.stored import is_question_set
from misstep.readers.files import is_half_loaded, unfinished_run
from misstep.readers.scan import OnSkip
from misstep.review.access import Identity, Links, People
from misstep.review.app import build_app
from misstep.review.catalogue import Loader
from misstep.review.runs import run_routes

_log = logging.getLogger(__name__)

_DEFAULT_OUT = Path("misstep-review")


class Plan(NamedTuple):
    path: Path
    out: Path | None
    format: str | None
    verdicts: Sequence[str]
    masking: Masking
    people: People


class Opened(NamedTuple):
    app: ASGIApp
    folder: Path
    """Where the work is kept."""
    links: Links | None
    loader: Loader | None


def open_review(plan: Plan, on_skip: OnSkip, stack: ExitStack) -> Opened:
    """Links are made last, so that none is made and then never shown."""
    if not plan.path.exists():
        raise MisstepError(f"{plan.path}: no such file or folder")
    if is_question_set(plan.path):
        return _open_questions(plan, on_skip, stack)
    masker = Masker(plan.masking)
    folder = plan.out or (plan.path if plan.path.is_dir() else _DEFAULT_OUT)
    if not is_review_folder(folder):
        # Unreadable input should leave no review behind.
        _check_source(Source(plan.path, plan.format))
    store = stack.enter_context(_writable_store(folder))
    source = _source(plan, store)
    if source:
        check_masking(source.path, masker)
    loader = Loader(store, source, plan.verdicts, masker, on_skip)
    stack.callback(loader.stopping.set)
    loader.start()
    if source:
        store.set_source(source)
    identity = Identity(Links(store, plan.people) if plan.people.names else None)
    routes = run_routes(store, loader, masker, identity.person)
    title = plan.path.resolve().name
    app = build_app(routes, identity, loader, id=store.id(), title=title, kept_in=folder)
    return Opened(app, folder, identity.links, loader)


def _open_questions(plan: Plan, on_skip: OnSkip, stack: ExitStack) -> Opened:
    from misstep.review.questions import question_routes

    if plan.out or plan.format or plan.verdicts or plan.masking is not True:
        raise MisstepError("a question set takes no --out, --format, --verdicts or masking flag")
    folder = plan.path if plan.path.is_dir() else plan.path.parent
    identity = Identity(None)
    routes = question_routes(plan.path, identity.person, on_skip)
    if plan.people.names:
        store = stack.enter_context(ReviewStore.open(folder, create=True))
        identity.links = Links(store, plan.people)
    id = jsonio.digest(str(folder.resolve()))[:12]
    app = build_app(routes, identity, None, id=id, title=folder.resolve().name, kept_in=folder)
    return Opened(app, folder, identity.links, None)


@contextmanager
def _writable_store(folder: Path) -> Iterator[ReviewStore]:
    if folder.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MisstepError(f"labels cannot be kept in {folder}: give a writable folder with --out")
    with ReviewStore.open(folder, create=True) as store:
        yield store


def _source(plan: Plan, store: ReviewStore) -> Source | None:
    """A review folder that is named alone is opened on the input that it had before."""
    before = store.source()
    if not plan.path.samefile(store.folder):
        if before and before.path.resolve() != plan.path.resolve():
            _log.warning("%s was last used for %s. Its labels stay", store.folder, before.path)
        return Source(plan.path, plan.format)
    if before and not before.path.exists():
        _log.warning("%s is gone, so only the runs that have labels are shown", before.path)
        return None
    source = Source(before.path, plan.format or before.format) if before else None
    source = source or Source(plan.path, plan.format)
    try:
        _check_source(source)
    except MisstepError as error:
        if not store.current_digests():
            raise
        if before:
            _log.warning("only the runs that have labels are shown: %s", error)
        return None
    return source


def _check_source(source: Source) -> None:
    if is_half_loaded(source.path):
        raise unfinished_run(source.path)
    if (source.path / RUN_STORE).exists() and not is_run_folder(source.path):
        raise MisstepError(
            f"{source.path} holds no graded runs: name a folder from `misstep grade`"
        )
    next(source.runs(), None)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except UnicodeError:
        raise MisstepError(f"--host {host!r} is not an address") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MisstepError(
                f"port {port} is in use, perhaps by another review: give another --port, "
                "or --port 0 for any free one"
            ) from None
        why = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise MisstepError(f"cannot listen on {host}, port {port}: {why}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket, host: str) -> str:
    bound, port = listener.getsockname()[:2]
    name = socket.gethostname() if bound in ("0.0.0.0", "::") else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


class _Server(uvicorn.Server):
    def __init__(self, opened: Opened) -> None:
        super().__init__(
            uvicorn.Config(
                opened.app,
                loop="asyncio",
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=3,
            )
        )
        self._loader = opened.loader

    async def on_tick(self, counter: int) -> bool:
        ending = await super().on_tick(counter)
        if self._loader and (ending or self._loader.failure):
            self._loader.stopping.set()
            return True
        return ending


def serve(opened: Opened, listener: socket.socket) -> None:
    """Until Ctrl-C, or until the input turns out to be unreadable."""
    # Requests should not queue behind the thread that reads the runs.
    sys.setswitchinterval(0.001)
    # So that the store is closed, which leaves all of it in one file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _Server(opened).run([listener])
    if opened.loader and opened.loader.failure:
        raise opened.loader.failure
