"""From files to parsed records, for runs, labels and predictions alike."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from misstep.core.errors import IdleSessionError, RecordError
from misstep.core.skips import REST_LEFT
from misstep.readers import limits
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile
from misstep.readers.records import Record
from misstep.readers.shapes import Json, kind_of

T = TypeVar("T")

UNEXPECTED = "Misstep's reader failed on it, which is a bug to report"


@dataclass(frozen=True)
class Format(Generic[T]):
    recognises: Callable[[Json], bool]
    """Whether a record is in this format."""
    parse: Callable[[Json], T]
    """Read one run. Raises `RecordError`."""
    runs: Callable[[Iterable[Record]], Iterator[Record]] = iter
    """Split or join records until each holds one run, or a `fault`. It never raises."""
    continues: Callable[[Json], bool] | None = None
    """For a log of many records: whether one that follows a recognised record belongs to it."""
    claims: Callable[[Json], bool] | None = None
    """The same for a record in no format, which would leave a hole if it were skipped."""


class Skipped(NamedTuple):
    """A record that could not be read."""

    source: str
    cause: str

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


OnSkip = Callable[[Skipped], None]

_EMPTY = "the file holds no records"
LISTED_SKIPS = 10_000
UNLISTED = Skipped("a later record", f"only the first {LISTED_SKIPS:,} causes are kept")


class Formats(NamedTuple, Generic[T]):
    """The formats to try on each record, in order."""

    choices: tuple[Format[T], ...]
    expected: str
    """What to tell a user whose record is in none of them."""

    def detect(self, value: object, current: Format[T] | None = None) -> Format[T]:
        if not isinstance(value, dict):
            raise RecordError(f"a record should be a JSON object, but this is {kind_of(value)}")
        if current and current.continues and current.continues(value):
            return current
        for format in self.choices:
            if format.recognises(value):
                return format
        if current and current.claims and current.claims(value):
            return current
        fields = ", ".join(map(str, list(value)[:8])) or "none"
        raise RecordError(f"not recognised (its fields: {fields:.160}); {self.expected}")


class Scan(Generic[T]):
    """Parses files, with a tally of what could not be."""

    def __init__(self, formats: Formats[T], on_skip: OnSkip | None = None) -> None:
        self._formats = formats
        self._on_skip = on_skip
        self._callers_error: Exception | None = None
        self._explained = False
        self.skipped: list[Skipped] = []
        self.unrelated_files = 0
        self.idle_sessions = 0
        self.given_up: list[Skipped] = []
        """Unrelated files that a limit cut short, and so may hold records further on."""

    def read(self, files: Iterable[InputFile]) -> Iterator[tuple[str, T]]:
        """Each record that can be read, with its place in its file."""
        for file in files:
            self._explained = False
            for format, group in groupby(self._recognised(file), itemgetter(0)):
                for record in self._runs(format, map(itemgetter(1), group)):
                    try:
                        if record.fault:
                            raise RecordError(record.fault)
                        parsed = format.parse(record.value)
                    except Exception as error:  # noqa: BLE001 - one record must not cost the rest
                        if isinstance(error, IdleSessionError) and not file.named:
                            self.idle_sessions += 1
                        else:
                            self.skip(Skipped(record.where(file.name), _cause(error)))
                    else:
                        yield record.where(file.name), parsed

    def skip(self, skipped: Skipped) -> None:
        if self._explained:
            skipped = skipped._replace(
                cause=skipped.cause.removesuffix(f"; {self._formats.expected}")
            )
        self._explained = self._explained or self._formats.expected in skipped.cause
        self.skipped.append(skipped if len(self.skipped) < LISTED_SKIPS else UNLISTED)
        try:
            if self._on_skip:
                self._on_skip(skipped)
        except Exception as error:
            self._callers_error = error
            raise

    def first_cause(self) -> str:
        """To end an error that says nothing was read."""
        return f" ({self.skipped[0]})" if self.skipped else ""

    def _runs(self, format: Format[T], records: Iterator[Record]) -> Iterator[Record]:
        """If the format fails, it starts afresh on the records that are left."""
        last = failed_at = None

        def remembered(record: Record) -> Record:
            nonlocal last
            last = record
            return record

        while True:
            try:
                yield from format.runs(map(remembered, records))
            except Exception as error:
                # The caller's own exception, raised on a skip, passes through the format.
                if error is self._callers_error or last is None:
                    raise
                if last is failed_at:
                    return
                failed_at = last
                yield last.failed(_cause(error))
            else:
                return

    def _recognised(self, file: InputFile) -> Iterator[tuple[Format[T], Record]]:
        # Until a record is recognised, the whole file may be of another kind.
        held: list[Skipped] = []
        related, current, in_a_row = file.named, None, 0
        for record in map(enveloped, file_records(file) if file.may_hold_records else ()):
            try:
                if record.fault:
                    # Damaged JSON may be a log, but any odd table in a folder has ragged rows.
                    related = related or not file.looks_like_a_table
                    raise RecordError(record.fault)
                current = self._formats.detect(record.value, current)
            except Exception as error:  # noqa: BLE001 - as above
                held.append(Skipped(record.where(file.name), _cause(error)))
                in_a_row += 1
            else:
                in_a_row = 0
            if gives_up := in_a_row > limits.FAULTS_IN_A_ROW:
                cause = limits.too_many_faults(limits.FAULTS_IN_A_ROW, "in a row")
                held[-1] = held[-1]._replace(cause=cause)
            if current and held:
                self._skip_all(held)
                held = []
            if gives_up:
                break
            if current and not in_a_row:
                yield current, record
        if not current and related:
            self._skip_all(_one_of_each_kind(held) or [Skipped(file.name, _EMPTY)])
        elif not current:
            self.unrelated_files += 1
            self.given_up += (last for last in held[-1:] if REST_LEFT in last.cause)

    def _skip_all(self, skips: list[Skipped]) -> None:
        for skipped in skips:
            self.skip(skipped)


def enveloped(record: Record) -> Record:
    """A list inside a list can only be one run's messages."""
    bare = isinstance(record.value, list)
    return record._replace(value={"messages": record.value}) if bare else record


def _cause(error: Exception) -> str:
    if isinstance(error, RecordError):
        return str(error)
    if isinstance(error, RecursionError):
        return limits.TOO_DEEP
    return limits.NO_MEMORY if isinstance(error, MemoryError) else f"{UNEXPECTED} ({error!r:.200})"


def _one_of_each_kind(skips: list[Skipped]) -> list[Skipped]:
    kinds: dict[str, list[Skipped]] = {}
    for skipped in skips:
        kinds.setdefault(re.split("[:(]", skipped.cause)[0], []).append(skipped)
    return [
        first._replace(source=f"{first.source} and {len(rest):,} more") if rest else first
        for first, *rest in kinds.values()
    ]
