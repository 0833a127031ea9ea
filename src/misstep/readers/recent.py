"""`--since`: which logs were written to lately, told without opening them."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

from misstep.core.errors import MisstepError
from misstep.readers.files import InputFile, unpacked_name

Since = str | date | timedelta

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([mhdw])")


def start_of(since: Since) -> float:
    """In seconds since the epoch. A date or a time that names no zone is local."""
    with suppress(ValueError, OverflowError, OSError):
        if age := _AGE.fullmatch(text := str(since).strip()):
            since = timedelta(**{_UNITS[age[2]]: float(age[1])})
        if isinstance(since, timedelta):
            return datetime.now().timestamp() - since.total_seconds()
        return datetime.fromisoformat(text).timestamp()
    raise MisstepError(
        f"--since {since!r:.100}: give an age, such as 30m, 12h, 7d or 2w, or a date, such as "
        "2026-04-01 or 2026-04-01T09:30"
    )


def last_changes(files: Sequence[InputFile]) -> dict[InputFile, float]:
    """A session and its sub-agents share the latest of their times, so they stay together."""
    sessions = {file: _session(file.path) for file in files if file.path and file.may_hold_records}
    latest: dict[Path, float] = {}
    for file, session in sessions.items():
        latest[session] = max(latest.get(session, 0), *map(_modified, file.parts or [file]))
    return {file: latest[session] for file, session in sessions.items()}


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "minutes")


def _session(path: Path) -> Path:
    """Claude Code keeps SESSION.jsonl beside SESSION/subagents/."""
    for above in path.parents if path.name.startswith("agent-") else ():
        if above.name == "subagents":
            return Path(f"{above.parent}.jsonl")
    return path.parent / unpacked_name(path.name)


def _modified(file: InputFile) -> float:
    with suppress(OSError):
        if file.path:
            return file.path.stat().st_mtime
    # Reading it will say what is wrong.
    return math.inf
