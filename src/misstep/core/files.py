"""Where files are kept, and the one door through which a whole file is written."""

import errno
import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from platformdirs import user_cache_path

from misstep.core.errors import MisstepError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

RUN_STORE = "store.sqlite"
"""Marks a folder as Misstep's own output."""
RUN_VERDICTS = "verdicts.jsonl"
REVIEW_STORE = "review.sqlite"
"""People's labels, which may lie among the logs, with SQLite's `-wal` and `-shm` files."""

_DATABASES = (RUN_STORE, REVIEW_STORE, "batches.sqlite")
# Each file that only its folder's own command may write, by the store that shows whose it is.
_RESULTS = (RUN_VERDICTS, "run.json", "probe.json", "results.json", "answers.jsonl")
_KEPT_BESIDE = dict.fromkeys(_RESULTS, RUN_STORE) | {"rollouts.jsonl": f".rollout/{RUN_STORE}"}


def cache_folder() -> Path:
    folder = os.environ.get("MISSTEP_CACHE_DIR") or user_cache_path("misstep")
    return Path(folder).expanduser().absolute()


def refuse_if_kept(path: Path) -> None:
    """Stores, verdicts and people's decisions may have cost money or days, so no flag names one."""
    real = path.resolve()
    name = real.name.lower()
    is_beside_store = name in _KEPT_BESIDE and (real.parent / _KEPT_BESIDE[name]).exists()
    if is_beside_store or name.startswith(_DATABASES) or name.endswith(".reviews.jsonl"):
        raise MisstepError(
            f"{path} is where a run folder or a review keeps its work, which would be "
            "overwritten: name another file"
        )


def is_appended_to(path: Path) -> bool:
    """A device, a pipe, or the summary that all the commands of a GitHub step write to."""
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    is_summary = summary and path.resolve() == Path(summary).resolve()
    return bool(is_summary) or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path, *, own: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then move into place. On failure the old file stays.

    `own` is for the command that holds the lock of the run folder in which the file lies.
    """
    if not own:
        refuse_if_kept(path)
    try:
        if is_appended_to(path):
            # A pipe's reader may leave.
            with suppress(BrokenPipeError), path.open("ab") as file:
                if path.is_file() and file.tell():
                    file.write(b"\n\n")  # Or Markdown would join it to the last paragraph.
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
