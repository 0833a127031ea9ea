"""From logs to trajectories: file, then records, then a format's envelope, then a dialect."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.files import InputFile, StrPath, find_files, is_half_loaded, unfinished_run
from misstep.readers.formats.chat import with_steps
from misstep.readers.ids import UniqueIds
from misstep.readers.recent import last_changes, local_time
from misstep.readers.records import Record
from misstep.readers.registry import run_formats
from misstep.readers.scan import OnSkip, Scan, Skipped, enveloped
from misstep.readers.trials import Trials

__all__ = ["Reading", "Skipped", "as_trajectories", "parse_run"]

# Where other formats keep the conversation. One that is left in `meta` lost to `messages`.
_OTHER_MESSAGE_FIELDS = ("conversations", "contents")


class Reading:
    """The runs in some inputs, streamed, with a tally of what was not read as it stood."""

    def __init__(
        self, inputs: Iterable[StrPath], format: str | None = None, on_skip: OnSkip | None = None
    ) -> None:
        self._inputs = [os.fspath(given) for given in inputs]
        self._scan = Scan(run_formats(format), on_skip)
        self._files = find_files(self._inputs, prose=format == "solution")
        self._ids = UniqueIds()
        self.trials = Trials()
        self._unread_fields: Counter[str] = Counter()
        self._with_guesses: list[str] = []
        self._outcomes: Path | None = None
        self._too_old: set[InputFile] = set()
        self._since = ""
        self.skipped = self._scan.skipped
        self.file: Path | None = None
        """Where the latest run was read."""

    @property
    def is_on_disk(self) -> bool:
        """Then reading waits for no other program, and the input can be read again."""
        return all(file.parts or (file.path and file.path.is_file()) for file in self._files)

    @property
    def has_pipe(self) -> bool:
        return any(not file.path or (file.named and file.path.is_fifo()) for file in self._files)

    def __iter__(self) -> Iterator[Trajectory]:
        found = False
        for where, run in self._scan.read(self._logs()):
            found = True
            run.source = run.source or where
            if any(message.guessed for message in run.messages):
                self._with_guesses.append(where)
            for name in _OTHER_MESSAGE_FIELDS:
                if isinstance(run.meta.get(name), list):
                    self._unread_fields[name] += 1
            self.trials.attach(self._ids.assign(run), self.file)
            yield run
        if not found:
            if folder := next(filter(is_half_loaded, self._inputs), None):
                raise unfinished_run(folder)
            inputs = ", ".join(self._inputs) + self._since
            raise MisstepError(f"no readable run in {inputs}{self._scan.first_cause()}")

    def keep_since(self, start: float) -> None:
        """Leave the logs that were last changed before `start` unopened."""
        changes = last_changes(self._files)
        self._too_old = {file for file, changed in changes.items() if changed < start}
        self._since = f" since {local_time(start)} (--since)"
        if changes and len(self._too_old) == len(changes):
            raise MisstepError(
                f"no log in {', '.join(self._inputs)} has changed{self._since}; the latest "
                f"changed at {local_time(max(changes.values()))}"
            )

    def expect_no_runs_in(self, outcomes: Path) -> None:
        """Files there were read as outcomes, so they are not told as passed over."""
        self._outcomes = outcomes.resolve()

    def _logs(self) -> Iterator[InputFile]:
        recent = (file for file in self._files if file not in self._too_old)
        for file in filterfalse(self.trials.owns, recent):
            self.file, unrelated = file.path, self._scan.unrelated_files
            yield file
            if self._outcomes and file.path and file.path.resolve().is_relative_to(self._outcomes):
                self._scan.unrelated_files = unrelated

    def notes(self) -> list[str]:
        """What a user should know, once all is read, beyond the skipped records."""
        counts = {
            f"files left out because they have not changed{self._since}": len(self._too_old),
            "sessions passed over because the agent never replied": self._scan.idle_sessions,
            "files passed over because they hold no runs": self._scan.unrelated_files,
            "repeated ids, kept apart with a suffix such as #2": self._ids.repeats,
        }
        if guesses := self._with_guesses:
            what = (
                "runs whose results are paired with parallel calls by guess, for want of call ids"
            )
            counts[f"{what} (the first is at {guesses[0]})"] = len(guesses)
        for name, count in self._unread_fields.items():
            counts[f"runs read from `messages`, though they have `{name}` too"] = count
        counted = (f"{what}: {count}" for what, count in counts.items() if count)
        return [*counted, *self.trials.troubles.lines(), *map(str, self._scan.given_up)]


def as_trajectories(runs: Iterable[object], format: str | None = None) -> Iterator[Trajectory]:
    """Runs that a program holds, each under an id of its own. The originals are not changed."""
    ids = UniqueIds()
    for position, run in enumerate([runs] if isinstance(runs, Trajectory | dict) else runs):
        try:
            if isinstance(run, dict) and "role" in run:
                raise RecordError("this is a message, not a run: put the messages in a list")
            if isinstance(run, Trajectory):
                parsed = with_steps(_with_plain_fields(run))
            else:
                parsed = parse_run(run, format)
        except RecordError as error:
            raise RecordError(f"run {position}: {error}") from None
        yield ids.assign(parsed)


def _with_plain_fields(run: Trajectory) -> Trajectory:
    """A copy. Ids and labels that come from a data frame are NumPy's."""
    names = ("record_id", "task_id", "dataset", "query_index", "sample_index", "final_label")
    own = replace(
        run, **dict(zip(names, jsonio.plain([getattr(run, n) for n in names]), strict=True))
    )
    if run.step_labels:
        own.step_labels = dict(jsonio.plain(list(run.step_labels.items())))
    return own


def parse_run(value: object, format_name: str | None = None) -> Trajectory:
    """One run from a record in memory, or from a bare list of messages."""
    record = enveloped(Record(value, 1))
    format = run_formats(format_name).detect(record.value)
    first, *others = format.runs([record])
    if others:
        raise RecordError("the record holds several runs; read its file with `misstep.read`")
    if first.fault:
        raise RecordError(first.fault)
    return format.parse(first.value)
