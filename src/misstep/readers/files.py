"""From the paths that a user names to the files to read."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath

from misstep.core.errors import MisstepError
from misstep.core.files import REVIEW_STORE, RUN_STORE

StrPath = str | os.PathLike[str]

_PROSE_SUFFIXES = (".txt", ".md", ".tex")
_TABLE_SUFFIXES = (".csv", ".tsv")
_RECORD_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".parquet", *_TABLE_SUFFIXES)
_PACKED = re.compile(r"\.(?:gz|zstd?)$", re.I)
# OpenHands keeps each event of a conversation in a file of its own.
_EVENT_FILE = re.compile(r"(?:/event-(\d+)-[^/]*|/events/(\d+))\.json$", re.I)


@dataclass(frozen=True)
class InputFile:
    path: Path | None
    """None for standard input."""
    name: str
    """The path from the named file or folder down, so that it is the same on every machine."""
    named: bool = True
    """False for a file that was found in a folder, and so may be unrelated."""
    parts: tuple["InputFile", ...] = ()
    """For a log that is a folder, its files in order."""

    @property
    def may_hold_records(self) -> bool:
        packed_only = _PACKED.search(self.name) and not self._suffix
        return bool(self.named or self.parts or packed_only or self._suffix in _RECORD_SUFFIXES)

    @property
    def looks_like_a_table(self) -> bool:
        return self._suffix in _TABLE_SUFFIXES

    @property
    def may_be_prose(self) -> bool:
        return self.path is None or self._suffix in _PROSE_SUFFIXES

    @property
    def _suffix(self) -> str:
        return PurePosixPath(unpacked_name(self.name)).suffix.lower()


def unfinished_run(folder: StrPath) -> MisstepError:
    return MisstepError(f"{folder} is an unfinished run: run its command again to finish it")


def is_half_loaded(folder: StrPath) -> bool:
    """Every kind of run leaves a JSON file of its settings, once it has all of its input."""
    return Path(folder, RUN_STORE).is_file() and not any(Path(folder).glob("*.json"))


def unpacked_name(name: str) -> str:
    return _PACKED.sub("", name)


def find_files(inputs: Iterable[StrPath], *, prose: bool = False) -> list[InputFile]:
    """Expand files, folders and `-`, in a stable order. A missing path is an error.

    With `prose`, the text files in a folder count as named.
    """
    files: list[InputFile] = []
    for given in inputs:
        path = Path(given)
        if os.fspath(given) == "-":
            files.append(InputFile(None, "stdin"))
        elif path.is_dir():
            files += (
                InputFile(
                    found,
                    found.relative_to(path).as_posix(),
                    prose and found.suffix.lower() in _PROSE_SUFFIXES,
                )
                for found in _walk(path)
            )
        elif path.exists():
            files.append(InputFile(path, path.name))
        else:
            raise MisstepError(f"{path}: no such file or folder")
    return list(_with_events_joined(files))


def is_read_from(folder: Path, path: Path) -> bool:
    """Whether a file is among those that are read when this folder is an input."""
    files = (InputFile(found, found.name, named=False) for found in _walk(folder))
    read = (file.path for file in files if file.may_hold_records and file.path)
    return any(each.exists() and each.samefile(path) for each in read)


def _walk(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if _may_hold_logs(Path(root, name)))
        hidden = (".", REVIEW_STORE)
        paths = (Path(root, name) for name in sorted(names) if not name.startswith(hidden))
        # Opening a pipe would wait for ever.
        yield from (path for path in paths if not path.is_fifo())


def _may_hold_logs(folder: Path) -> bool:
    # Claude Code saves long results beside a session. They may be any JSON, even another's log.
    if folder.name == "tool-results" and os.path.exists(f"{folder.parent}.jsonl"):  # noqa: PTH110 - it never raises
        return False
    return not folder.name.startswith(".") and not (folder / RUN_STORE).exists()


def _with_events_joined(files: list[InputFile]) -> Iterator[InputFile]:
    def event_folder(file: InputFile) -> Path | None:
        return file.path.parent if file.path and _event_number(file) >= 0 else None

    for folder, group in groupby(files, event_folder):
        if folder is None:
            yield from group
        else:
            parts = tuple(sorted(group, key=_event_number))
            name = parts[0].name.rpartition("/")[0] or folder.absolute().name
            yield InputFile(folder, name, parts[0].named, parts)


def _event_number(file: InputFile) -> int:
    found = _EVENT_FILE.search(file.path.absolute().as_posix()) if file.path else None
    return int(found[1] or found[2]) if found else -1
