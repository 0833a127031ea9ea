"""Output and exit statuses, which mean the same in every command."""

import errno
import io
import logging
import os
import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import Any, TextIO

from misstep.core import jsonio
from misstep.core.files import NO_ROOM, replacing
from misstep.core.skips import SkipTeller

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_OUTPUT_FLAGS = "out predictions html csv markdown latex junit write_requests".split()  # noqa: SIM905
_NO_PATHS = {None, "KIND", "NAME", "SUBSET", "COLUMN", "PATTERN", "ID"}


class Exit(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    UNUSABLE = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def tell(text: str) -> None:
    """Write to standard error. Text from a log or a server must not steer the terminal."""
    print(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", text), file=sys.stderr)


tell_skip = SkipTeller(tell)
"""One for the whole command, however many inputs it reads."""


def explain(error: OSError) -> str:
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    cause = f"{where}{error.strerror or error}"
    again = "then run the same command again: finished work is kept"
    if error.errno in NO_ROOM:
        # Temporary files have no names.
        place = "" if where else " for the output, and in the temporary folder (TMPDIR)"
        return f"{cause}. Make room{place}, {again}"
    if error.errno in (errno.EACCES, errno.EROFS):
        return f"{cause}. Give access to it or name another place, {again}"
    return cause


def print_json(document: object) -> None:
    print(jsonio.pretty(document).decode(), end="")


def spare_inputs(context: Any, *in_out: str, own: Iterable[str] = (), folder: str = "out") -> None:
    """Refuse outputs that would cost the user a file. Whatever else was typed may be an input.

    The outputs are the flags that name a file, and the files `in_out` of the folder that a flag
    names. `own` are those that it may replace although a folder of inputs holds them.
    """
    outputs, inputs = [], [context.meta.get("config")]
    for flag in context.command.params:
        value = context.params.get(flag.name)
        if flag.metavar in _NO_PATHS:
            continue
        if flag.name not in _OUTPUT_FLAGS:
            inputs += value if isinstance(value, list | tuple) else [value]
        elif value and flag.metavar == "FILE":
            outputs.append(Path(value))
    out = context.params.get(folder)
    outputs += [Path(out, name) for name in in_out if out]
    if outputs or own:
        from misstep.grading.outputs import check_outputs

        named = [each for each in inputs if isinstance(each, str | Path)]
        if any(path.is_file() for path in outputs):
            from misstep.labelling.store import reviewed_logs

            named += [log for each in named for log in reviewed_logs(each)]
        check_outputs(outputs, named, own=[Path(out, name) for name in own])


def save(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
    tell(f"Wrote {path}")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"warning: {record.getMessage()}")


def log_warnings() -> None:
    logger = logging.getLogger("misstep")
    logger.handlers = [_Warnings(logging.WARNING)]
    logger.propagate = False


class _Pipe(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        # Nothing follows a failure, or the output would have a hole in it.
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


def outlive_readers() -> None:
    """Drop what nobody reads, so that a command still writes its files and exits as it should."""
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)


def is_stdout_read() -> bool:
    return not _stdout_failure()


def check_stdout() -> None:
    """Raises `OSError` if results were lost that somebody meant to keep."""
    sys.stdout.flush()
    if (failure := _stdout_failure()) and not isinstance(failure, ConnectionError):
        raise OSError(failure.errno, failure.strerror, "standard output")


def _stdout_failure() -> OSError | None:
    return getattr(getattr(getattr(sys.stdout, "buffer", None), "raw", None), "failure", None)


def _forgiving(stream: TextIO | None) -> TextIO:
    # A log may hold text that the stream's encoding does not.
    errors = "backslashreplace"
    if stream is None:
        return io.TextIOWrapper(io.BufferedWriter(_Pipe(os.devnull, "w")), "utf-8", errors)
    if stream.isatty():
        stream.reconfigure(errors=errors)  # type: ignore[attr-defined]
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, errors, line_buffering=True)
