"""Joining outcomes and tool definitions to runs, and then choosing among the runs."""

import heapq
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.labels import OUTCOMES
from misstep.core.text import read_named
from misstep.core.trajectory import Tool, Trajectory
from misstep.readers import Reading
from misstep.readers.dialects import parse_tools
from misstep.readers.files import StrPath
from misstep.readers.outcomes import OutcomeTable, scored
from misstep.readers.recent import Since, start_of
from misstep.readers.shapes import as_date

Note = Callable[[str], None]

SINCE_NEEDS_FILES = (
    "--since goes by when each log file last changed, so it cannot choose from a run folder, a "
    "pipe or runs in memory: name the logs themselves (in Python, pass `misstep.read(PATH)`)"
)
_WRONG_OUTCOME = re.compile(
    r"""(?<![.\w"'])outcome\s*[!=]=\s*(?:(["'])(?!(?:passed|failed|unknown)\1)"""
    r"|-?\d|true|false|null)"
)
_DATE_FIELDS = ("date", "timestamp", "started_at", "start_time", "created_at")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Each field is a flag. They apply in this order."""

    since: Since | None = None
    outcomes: StrPath | None = None
    pass_threshold: float | None = None
    tools: StrPath | None = None
    where: str | None = None
    sample: int | None = None
    limit: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, count in (("sample", self.sample), ("limit", self.limit)):
            if count is not None and not (isinstance(count, int) and count > 0):
                raise MisstepError(f"--{name} {count!r}: give a whole number, 1 or more")
        least = self.pass_threshold
        if least is not None and not (isinstance(least, int | float) and math.isfinite(least)):
            raise MisstepError(f"--pass-threshold {least!r}: give a number, such as 0.5")
        if not isinstance(self.outcomes, str | os.PathLike | None):
            raise MisstepError("outcomes should be the path of a file or a folder")

    def apply(
        self, runs: Iterable[Trajectory], note: Note, reading: Reading | None = None
    ) -> Iterator[Trajectory]:
        """The chosen runs, in order, changed in place. Bad options raise before a run is read.

        The `reading` that they stream from knows their files' whole paths, for rows that name one.
        """
        if self.since is not None:
            start = start_of(self.since)
            if not reading or reading.has_pipe:
                raise MisstepError(SINCE_NEEDS_FILES)
            reading.keep_since(start)
        if self.outcomes is not None:
            runs = OutcomeTable(self.outcomes, note).joined(runs, reading)
        runs = scored(runs, self.pass_threshold, note)
        if self.tools is not None:
            runs = map(partial(_with_tools, _read_tools(self.tools)), runs)
        if self.where is not None:
            runs = _Where(self.where).chosen(runs, note)
        if self.sample:
            runs = _sampled(runs, self.sample, self.seed)
        return _limited(runs, self.limit)


def _read_tools(path: StrPath) -> list[Tool]:
    """A list of definitions in any dialect, or an object that holds one under `tools`."""
    if not isinstance(path, str | os.PathLike):
        raise MisstepError("tools should be the path of a JSON file")
    try:
        given = jsonio.loads(read_named(Path(path), "tools file"))
        listed = jsonio.dig(given, "tools") or jsonio.dig(given, "result", "tools") or given
        if not (tools := parse_tools(listed)):
            raise ValueError("it defines no tool")
    except (ValueError, RecordError) as error:
        raise MisstepError(f"cannot read the tools file {path}: {error}") from None
    return tools


def _with_tools(tools: list[Tool], run: Trajectory) -> Trajectory:
    """What the log itself defines is kept."""
    own = {tool.function.name for tool in run.tools}
    run.tools = [*run.tools, *(tool for tool in tools if tool.function.name not in own)]
    return run


def _sampled(runs: Iterable[Trajectory], count: int, seed: int) -> Iterator[Trajectory]:
    """A run's rank depends on nothing else, so a larger sample holds every smaller one."""
    drawn = heapq.nsmallest(
        count, enumerate(runs), key=lambda each: jsonio.digest([seed, each[1].record_id])
    )
    yield from (run for _, run in sorted(drawn, key=itemgetter(0)))


def _limited(runs: Iterable[Trajectory], count: int | None) -> Iterator[Trajectory]:
    yield from islice(runs, count)


class _Where:
    def __init__(self, expression: str) -> None:
        import cel

        self._flag = f"--where {expression!r:.200}"
        try:
            self._program = cel.compile(expression)
        except (TypeError, ValueError) as error:
            cause = str(error).partition("ERROR: <input>:")[2] or str(error)
            cause = re.split(r" expecting |\n", cause)[0]
            example = 'outcome == "failed" && model.startsWith("gpt")'
            raise MisstepError(
                f"{self._flag} is not valid CEL ({cause:.200}); an example: {example}"
            ) from None
        if _WRONG_OUTCOME.search(expression):
            raise MisstepError(f'{self._flag}: an outcome is "passed", "failed" or "unknown"')
        self._names = self._program.variables()

    def chosen(self, runs: Iterable[Trajectory], note: Note) -> Iterator[Trajectory]:
        total = kept = undecided = 0
        first_cause = ""
        for run in runs:
            total += 1
            try:
                is_chosen = self._program.execute(self._context(run))
            except Exception as error:  # noqa: BLE001 - CEL has no exception of its own
                undecided += 1
                first_cause = first_cause or f"{run.record_id}: {_cause(error, run)}"
                continue
            if not isinstance(is_chosen, bool):
                raise MisstepError(f"{self._flag} should be true or false: compare it with ==")
            if is_chosen:
                kept += 1
                yield run
        doubt = f"cannot be decided for {undecided:,} of {total:,} runs (first, {first_cause})"
        if not kept:
            raise MisstepError(
                f"{self._flag} chooses none of the {total:,} runs"
                + (f": it {doubt}" if undecided else "")
            )
        if undecided:
            note(f"--where {doubt}. Those are left out")

    def _context(self, run: Trajectory) -> dict[str, Any]:
        """CEL copies all that it is given, so it gets only what it names."""
        known = _fields(run)
        return {name: known[name] for name in self._names if name in known}


def _fields(run: Trajectory) -> dict[str, Any]:
    own = {
        "outcome": OUTCOMES.get(run.final_label or 0, "unknown"),
        "task": run.task_id,
        "task_id": run.task_id,
        "record_id": run.record_id,
        "dataset": run.dataset,
        "date": next(filter(None, (as_date(run.meta.get(name)) for name in _DATE_FIELDS)), None),
        "meta": run.meta,
    }
    return run.meta | {name: value for name, value in own.items() if value is not None}


def _cause(error: Exception, run: Trajectory) -> str:
    if isinstance(error, KeyError):
        return f"it has no field {error}; its meta has {', '.join(run.meta) or 'none':.300}"
    if found := re.search(r"Undefined variable or function: ('.*?')", str(error)):
        return f"it has no field or function {found[1]}; it has {', '.join(_fields(run)):.300}"
    if "No such overload" in str(error):
        return "the types do not fit, as when text is compared with a number"
    return f"{error!s:.200}"
