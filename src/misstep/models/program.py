"""Running a user's program on a text, with no shell, so that nothing outlives the call."""

import asyncio
import atexit
import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.core.jsonio import printable

MOST_OUTPUT_BYTES = 2**24

_SHELL_OPERATORS = {"|", "||", "&&", "<", ">", ">>", "2>", "2>&1", "2>/dev/null"}
_DIGESTED_BYTES = 2**20  # All of a script, and the header of a model's weights.
_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_TO_TIDY_UP = 1


class Finished(NamedTuple):
    status: int | None
    """None if it was ended, for taking too long or writing too much."""
    output: str
    errors: str
    timed_out: bool = False


class Program:
    def __init__(self, command: str) -> None:
        words = _split(command)
        self.name = words[0]
        if not (found := shutil.which(os.path.expanduser(self.name))):  # noqa: PTH111 - keeps ./
            raise MisstepError(
                f"cannot run {self.name!r}: it is not on PATH, and is no executable file"
            )
        paths = list(map(_path_named_by, words))
        arguments = [str(path or word) for path, word in zip(paths[1:], words[1:], strict=True)]
        self._arguments = [str(Path(found).absolute()), *arguments]
        self.files = [_digest(path) for path in paths if path and path.is_file()]
        """Of the files that the command names, since an edited script is another model."""

    async def run(self, text: str, seconds: float) -> Finished:
        """In an empty folder, where an agent finds no project to read and no hooks to run."""
        # Files, since a pipe stays open for as long as any of the program's children holds it.
        with (
            TemporaryDirectory(prefix="misstep-", ignore_cleanup_errors=True) as folder,
            TemporaryFile() as given,
            TemporaryFile() as output,
            TemporaryFile() as errors,
        ):
            given.write(printable(text).encode())
            given.seek(0)
            try:
                process = subprocess.Popen(
                    self._arguments,
                    stdin=given,
                    stdout=output,
                    stderr=errors,
                    cwd=folder,
                    env={**os.environ, "PWD": folder},
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise FatalServiceError(f"cannot run {self.name!r}: {error}") from None
            # A guard's event loop is on a daemon thread, which runs no `finally` at exit.
            end = atexit.register(partial(_end, process))
            status, timed_out = None, False
            try:
                async with asyncio.timeout(seconds):
                    status = await _exit_status(process, output, errors)
            except TimeoutError:
                timed_out = True
            finally:
                end()
                atexit.unregister(end)
            return Finished(status, _text_in(output), _text_in(errors), timed_out)


def _split(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise MisstepError(f"cannot split the judge's command into words: {error}") from None
    if not words:
        raise MisstepError('the judge names no program: write "command:PROGRAM ARG..."')
    if operators := _SHELL_OPERATORS.intersection(words):
        raise MisstepError(
            f"the judge's command runs with no shell, so {min(operators)} means nothing in it: "
            "put the command in a script"
        )
    return words


def _path_named_by(word: str) -> Path | None:
    """A bare word is no path, even where a file has that name: it may be `run`, or a model."""
    path = os.path.expanduser(word)  # noqa: PTH111 - unlike Path's, these take any text
    is_file = bool({"/", "."} & set(word)) and os.path.isfile(path)  # noqa: PTH113
    is_folder = word.startswith(("./", "../", "~/")) and os.path.isdir(path)  # noqa: PTH112
    # The program's /dev/stdin is not ours.
    return Path(path).absolute() if (is_file or is_folder) and word[:5] != "/dev/" else None


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            start = file.read(_DIGESTED_BYTES)
    except OSError as error:
        raise MisstepError(f"cannot read {path}, which the judge names: {error.strerror}") from None
    return hashlib.sha256(b"%d %b" % (path.stat().st_size, start)).hexdigest()[:16]


async def _exit_status(process: subprocess.Popen[bytes], *outputs: IO[bytes]) -> int | None:
    while True:
        status = process.poll()
        if any(os.fstat(file.fileno()).st_size > MOST_OUTPUT_BYTES for file in outputs):
            return None
        if status is not None:
            return status
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


def _end(process: subprocess.Popen[bytes]) -> None:
    """The program and its children. It is asked first, so that it can stop a container, say."""
    if sys.platform == "win32":
        process.kill()
    else:
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(_SECONDS_TO_TIDY_UP)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _text_in(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MOST_OUTPUT_BYTES).decode(errors="replace")
