"""Refusing, before any work, an output that would replace what the command reads or users keep."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, is_appended_to, refuse_if_kept
from misstep.grading.settings import read_settings
from misstep.readers.files import StrPath, is_read_from


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[StrPath],
    *,
    own: Iterable[Path] = (),
    logs: Iterable[StrPath] = (),
) -> None:
    """`inputs` are as the user wrote them, so they may be NAME=PATH or a judge's SPEC.

    `own` are the files of the command's run folder, which it alone may replace. `logs` are the
    inputs that are searched for runs even if they are run folders.
    """
    paths = [path for path in outputs if path and not is_appended_to(path)]
    own = list(own)
    for place, path in enumerate(paths):
        if path.resolve() in (other.resolve() for other in [*own, *paths[:place]]):
            raise MisstepError(f"{path} would be written twice: name another file")
        refuse_if_kept(path)
    # Only what exists can be lost, and mostly nothing does.
    if not any(path.is_file() for path in [*paths, *own]):
        return
    read = [path for given in inputs for path in _named_by(os.fspath(given))]
    graded = [log for path in read for log in _logs_graded_in(path)]
    searched = [*map(Path, logs), *graded, *(p for p in read if not (p / RUN_STORE).exists())]
    for path in filter(Path.is_file, [*paths, *own]):
        if any(map(path.samefile, read)):
            _refuse(path, "is an input")
        if any(map(path.samefile, graded)):
            _refuse(path, "holds the runs that were graded")
        for folder in filter(Path.is_dir, searched if path in paths else ()):
            if is_read_from(folder, path):
                _refuse(path, f"is read from the folder {folder}")


def _refuse(path: Path, why: str) -> None:
    raise MisstepError(f"{path} {why}, and would be overwritten: name another file")


def _named_by(given: str) -> Iterator[Path]:
    """The files and folders that a word of a command line may stand for."""
    after_name = given.partition("=")[2]
    spec = after_name or given
    words = {given, after_name, spec.partition(":")[2], spec.rpartition(":")[0]}
    words.update(given.partition("command:")[2].split())
    for word in filter(None, ["/dev/stdin"] if given == "-" else words):
        if os.path.exists(word):  # noqa: PTH110 - unlike Path's, this takes any text
            yield Path(word)


def _logs_graded_in(path: Path) -> Iterator[Path]:
    """For a run folder, or a file in one."""
    folder = path if path.is_dir() else path.parent
    # Damaged settings are reported by whoever reads them.
    with suppress(MisstepError):
        if settings := (folder / RUN_STORE).exists() and read_settings(folder):
            for log in settings.inputs:
                yield from filter(Path.exists, (Path(log), folder / settings.inputs_from / log))
