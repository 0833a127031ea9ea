"""The runs under review: a few facts on each in memory, and their text in a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.labelling.queues import Queue, queue_orders, random_order
from misstep.labelling.store import run_digest
from misstep.masking import Masker
from misstep.pages.packing import task_of, task_previews
from misstep.pages.wording import one_line, visible

_TASK_KEPT = 4000
_LISTED_AT_ONCE = 50


class Entry(NamedTuple):
    id: str
    """As people see it: masked, and fit for an address."""
    record_id: str
    digest: str
    task_id: str
    task: str
    steps: int
    verdicts: Mapping[str, Verdict]
    """By the judge's name, unmasked."""


class _Held(NamedTuple):
    start: int
    size: int
    verdicts: Mapping[str, Verdict]


class Catalogue:
    """One thread fills it while others read it.

    Putting a run by is quick, and making its entry is slow. So the random order is made from the
    ids alone, and a run that is wanted gets its entry ahead of the rest.
    """

    def __init__(self, masker: Masker) -> None:
        self.entries: dict[str, Entry] = {}
        self.by_digest: dict[str, Entry] = {}
        self.judges: dict[str, None] = {}
        self.orders: dict[Queue, list[str]] = {}
        """Of record ids. Empty until every run is in, since a draw must be fair to all."""
        self.held: dict[str, _Held] = {}
        self._made: dict[str, Entry] = {}
        self._masker = masker
        self._titles: dict[str, str] = {}
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as this
        weakref.finalize(self, self._file.close)

    def add(self, record_id: str, body: bytes, verdicts: Mapping[str, Verdict]) -> None:
        with self._lock:
            start = self._file.seek(0, 2)
            if self._file.write(body) != len(body):
                raise OSError(f"no room for the runs in {tempfile.gettempdir()}")
        self.held[record_id] = _Held(start, len(body), verdicts)
        if len(self.held) <= _LISTED_AT_ONCE:
            self.entry(record_id)

    def shuffle(self, seed: str) -> None:
        self.orders = {"random": random_order(self.held, seed)} if self.held else {}

    def complete(self, queued: Iterable[str], seed: str) -> None:
        """A run that has labels but is no longer in the input is listed, and not queued."""
        self.entries = {entry.id: entry for entry in map(self.entry, self.held)}
        self._titles = task_previews([entry.task for entry in self.entries.values()])
        verdicts = {id: list(self.entry(id).verdicts.values()) for id in queued}
        self.orders = queue_orders(verdicts, seed)

    def find(self, id: str) -> Entry | None:
        """By the id that people see, which is mostly the record's own."""
        if id in self.held:
            self.entry(id)
        return self.entries.get(id)

    def entry(self, record_id: str) -> Entry:
        if record_id not in self._made:
            self._enter(self._described(record_id))
        return self._made[record_id]

    def title(self, entry: Entry) -> str:
        return self._titles.get(entry.task) or one_line(entry.task, 140)

    def run(self, record_id: str) -> Trajectory:
        start, size, _ = self.held[record_id]
        with self._lock:
            self._file.seek(start)
            body = self._file.read(size)
        return jsonio.decode(body, Trajectory)

    def _described(self, record_id: str) -> Entry:
        run = self.run(record_id)
        shown, _ = self._masker.pair(run, Verdict())
        steps = set(run.steps)
        return Entry(
            id=visible(shown.record_id),
            record_id=record_id,
            digest=run_digest(run),
            task_id=one_line(shown.task_id),
            task=task_of(shown)[:_TASK_KEPT],
            steps=len(steps),
            # One that labels what is not a step was given for other text.
            verdicts={
                judge: verdict
                for judge, verdict in self.held[record_id].verdicts.items()
                if verdict.status == "done" and verdict.step_labels.keys() <= steps
            },
        )

    def _enter(self, entry: Entry) -> None:
        with self._lock:
            if entry.record_id in self._made:
                return
            while entry.id in self.entries:
                entry = entry._replace(id=f"{entry.id}'")
            self.judges |= dict.fromkeys(entry.verdicts)
            self.entries[entry.id] = self.by_digest[entry.digest] = entry
            self._made[entry.record_id] = entry
