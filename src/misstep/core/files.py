"""Where files are kept, and writing one so that no reader ever sees half of it."""

import errno
import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from platformdirs import user_cache_path

from misstep.core.errors import MisstepError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    folder = os.environ.get("MISSTEP_CACHE_DIR") or user_cache_path("misstep")
    return Path(folder).expanduser().absolute()


def spare_inputs(inputs: Iterable[str | Path], outputs: Iterable[object]) -> None:
    """Refuse to write over a file that is being read."""
    read = [path for path in map(Path, inputs) if path.is_file()]
    for output in outputs:
        if isinstance(output, Path) and output.is_file() and any(map(output.samefile, read)):
            raise MisstepError(f"{output} is an input, and would be overwritten: name another file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then move into place. On failure the old file stays."""
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, cannot be replaced. Its reader may leave.
            with suppress(BrokenPipeError), path.open("wb") as file:
                yield file
        else:
            with _drafted(path.resolve()) as file:
                yield file
    except OSError as error:
        # A failed write names no file, and a draft's name would tell the user nothing.
        is_unnamed = error.errno in NO_ROOM and not error.filename
        if is_unnamed or _draft_prefix(path.resolve()) in str(error.filename):
            error.filename, error.filename2 = str(path), None
        raise


def remove_drafts(path: Path) -> None:
    """What writers of `path` left when they were killed. Nobody may be writing it now."""
    for draft in path.parent.glob(f"{glob.escape(_draft_prefix(path))}*.tmp"):
        draft.unlink(missing_ok=True)


@contextmanager
def _drafted(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_draft_prefix(path)}{uuid4().hex}.tmp")
    file = draft.open("wb")
    try:
        with file:
            # A file that its owner made private stays so, from the first byte.
            with suppress(OSError):
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    """Short enough for any name that the disk takes."""
    return f".misstep-{path.name[:40]}-"
