"""Bring a pinned set into the cache. A file appears there only whole, and with its checksum."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import httpx2

from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.readers.datasets import DataSet, PinnedFile

MIRROR_VARIABLE = "MISSTEP_DATA_MIRROR"
_SECONDS_OF_SILENCE = 30


class _TransferError(Exception):
    pass


def fetch(
    data: DataSet, subsets: Collection[str] = (), tell: Callable[[str], None] = lambda _: None
) -> list[Path]:
    """The files of these subsets, or of all. Those that are missing or damaged are downloaded."""
    wanted = [file for file in data.files if not subsets or file.subset in subsets]
    mirror = os.environ.get(MIRROR_VARIABLE, "").strip().rstrip("/")
    base = f"{mirror}/{data.name}" if mirror else data.url
    # A mirror's address may hold a password.
    source = f"the mirror in {MIRROR_VARIABLE}" if mirror else data.url
    for file in wanted:
        if data.state(file) in ("ready", "unchecked"):
            continue
        size = "no checksum" if file.size is None else f"{file.size / 1e6:.1f} MB"
        tell(f"Downloading {file.path} ({size}) from {source}")
        try:
            paths = filter(None, (file.path, file.other_path))
            _save(_chunks(*(f"{base}/{path}" for path in paths)), file, data.folder)
        except _TransferError as error:
            raise MisstepError(
                f"cannot get {file.path} of {data.name} from {source}: {error}. Nothing of it was "
                f"kept. Try again, name a mirror in {MIRROR_VARIABLE}, or get the files yourself "
                "and give --data PATH."
            ) from None
    return [data.folder / file.path for file in wanted]


def _chunks(url: str, *others: str) -> Iterator[bytes]:
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_SECONDS_OF_SILENCE) as reply:
            if reply.status_code == 404 and others:
                yield from _chunks(*others)
            elif reply.is_success:
                yield from reply.iter_bytes()
            else:
                raise _TransferError(f"the server answered HTTP {reply.status_code}")
    # A bad proxy variable raises the last two.
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, ImportError) as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise _TransferError(f"the transfer failed ({cause})") from None


def _save(chunks: Iterator[bytes], file: PinnedFile, folder: Path) -> None:
    digest = hashlib.sha256()
    with replacing(folder / file.path) as draft:
        for chunk in chunks:
            digest.update(chunk)
            draft.write(chunk)
            if file.size is not None and draft.tell() > file.size:
                raise _TransferError("it is too large to have the pinned SHA-256 checksum")
        if file.sha256 not in (None, digest.hexdigest()):
            raise _TransferError(
                f"its SHA-256 checksum is {digest.hexdigest()} ({draft.tell():,} bytes), not the "
                f"pinned {file.sha256} ({file.size:,} bytes)"
            )
