"""The runs under review, loaded in the background and again when their folder is regraded."""

import logging
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory, run_name
from misstep.core.verdict import Verdict
from misstep.grading.settings import VERDICTS, is_run_folder
from misstep.labelling.queues import Queue, queue_orders, random_order
from misstep.labelling.records import run_digest
from misstep.labelling.sources import Source
from misstep.labelling.store import ReviewStore
from misstep.masking import Masker
from misstep.pages.packing import task_of, task_previews
from misstep.pages.wording import one_line, visible
from misstep.readers.predictions import Recorded, read_judges
from misstep.readers.scan import OnSkip

_log = logging.getLogger(__name__)

_TASK_KEPT = 4000
_LISTED_AT_ONCE = 50

# Seconds. Most inputs are read in the first, so that their page opens complete.
_HEAD_START = 0.5
_WATCH_EVERY = 0.5


class Entry(NamedTuple):
    id: str
    """As people see it: masked, and fit for an address."""
    name: str
    record_id: str
    digest: str
    task_id: str
    task: str
    steps: int
    verdicts: Mapping[str, Verdict]
    """By the judge's name, unmasked."""


class _Stored(NamedTuple):
    start: int
    size: int
    verdicts: Mapping[str, Verdict]


class Catalogue:
    """A few facts on each run in memory, and its text in a temporary file.

    One thread fills it while others read it. Storing a run is quick, and making its entry is slow.
    So the random order is made from the ids alone, and a requested run gets its entry first.
    """

    def __init__(self, masker: Masker) -> None:
        self.entries: dict[str, Entry] = {}
        self.by_digest: dict[str, Entry] = {}
        self.judges: dict[str, None] = {}
        self.orders: dict[Queue, list[str]] = {}
        """Of record ids. Empty until every run is in, since a draw must be fair to all."""
        self.stored: dict[str, _Stored] = {}
        self._by_record_id: dict[str, Entry] = {}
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
        self.stored[record_id] = _Stored(start, len(body), verdicts)
        if len(self.stored) <= _LISTED_AT_ONCE:
            self.entry(record_id)

    def shuffle(self, seed: str) -> None:
        self.orders = {"random": random_order(self.stored, seed)} if self.stored else {}

    def complete(self, queued: Iterable[str], seed: str) -> None:
        """A run that has labels but is no longer in the input is listed, and not queued."""
        self.entries = {entry.id: entry for entry in map(self.entry, self.stored)}
        self._titles = task_previews([entry.task for entry in self.entries.values()])
        verdicts = {id: list(self.entry(id).verdicts.values()) for id in queued}
        self.orders = queue_orders(verdicts, seed)

    def find(self, id: str) -> Entry | None:
        """By the id that people see, which is mostly the record's own."""
        if id in self.stored:
            self.entry(id)
        return self.entries.get(id)

    def entry(self, record_id: str) -> Entry:
        if record_id not in self._by_record_id:
            self._enter(self._described(record_id))
        return self._by_record_id[record_id]

    def title(self, entry: Entry) -> str:
        return self._titles.get(entry.task) or one_line(entry.task, 140)

    def run(self, record_id: str) -> Trajectory:
        start, size, _ = self.stored[record_id]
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
            name=visible(run_name(shown)),
            record_id=record_id,
            digest=run_digest(run),
            task_id=one_line(shown.task_id),
            task=task_of(shown)[:_TASK_KEPT],
            steps=len(steps),
            # One that labels what is not a step was given for other text.
            verdicts={
                judge: verdict
                for judge, verdict in self.stored[record_id].verdicts.items()
                if verdict.status == "done" and verdict.step_labels.keys() <= steps
            },
        )

    def _enter(self, entry: Entry) -> None:
        with self._lock:
            if entry.record_id in self._by_record_id:
                return
            while entry.id in self.entries:
                entry = entry._replace(id=f"{entry.id}'")
            self.judges |= dict.fromkeys(entry.verdicts)
            self.entries[entry.id] = self.by_digest[entry.digest] = entry
            self._by_record_id[entry.record_id] = entry


class Loader:
    """Fills the catalogue on a thread of its own."""

    def __init__(
        self,
        store: ReviewStore,
        source: Source | None,
        verdicts: Sequence[str],
        masker: Masker,
        on_skip: OnSkip,
    ) -> None:
        self.catalogue = Catalogue(masker)
        self.loaded = threading.Event()
        self.failure: Exception | None = None
        self._store, self._source, self._verdicts = store, source, verdicts
        self._masker, self._on_skip = masker, on_skip
        self._others: list[Recorded] = []
        self.stopping = threading.Event()

    def start(self) -> None:
        """Returns once there is a run to show. Raises if the input has none."""
        threading.Thread(target=self._work, daemon=True).start()
        while not (self.loaded.wait(_HEAD_START) or self.catalogue.entries):
            pass
        if self.failure:
            raise self.failure

    def _work(self) -> None:
        graded = self._graded_at()
        try:
            self._others = read_judges(self._verdicts, None, self._on_skip)
            self._fill(self.catalogue)
        except Exception as error:  # noqa: BLE001 - raised by the thread that waits for this one
            self.failure = error
            return
        finally:
            self.loaded.set()
        while not self.stopping.wait(_WATCH_EVERY):
            if (latest := self._graded_at()) not in (None, graded):
                graded = latest
                self._reload()

    def _reload(self) -> None:
        fresh = Catalogue(self._masker)
        try:
            self._fill(fresh)
        except (MisstepError, OSError, ValueError) as error:
            if not self.stopping.is_set():
                _log.warning("the new grading cannot be read, so the old one stays: %s", error)
        else:
            self.catalogue = fresh

    def _graded_at(self) -> int | None:
        """Grading removes the verdicts file when it begins, and writes it when it ends."""
        if not (self._source and is_run_folder(self._source.path)):
            return None
        try:
            return (self._source.path / VERDICTS).stat().st_mtime_ns
        except OSError:
            return None

    def _fill(self, catalogue: Catalogue) -> None:
        for id, body, own in self._source.packed(self._on_skip) if self._source else ():
            catalogue.add(id, body, dict(self._verdicts_on(id, own)))
        catalogue.shuffle(self._store.seed())
        digests = {id: catalogue.entry(id).digest for id in catalogue.stored}
        before = set(self._store.current_digests())
        self._store.mark_current(digests)
        current = self._store.current_digests()
        if changed := before.difference(current):
            _log.warning(
                "labelled runs that now have other messages, and so start unlabelled: %d. "
                "`misstep labels export` gives their labels, with the messages that were labelled",
                len(changed),
            )
        for digest in current:
            if digest not in catalogue.by_digest:
                run = self._store.run(digest)
                verdicts = dict(self._verdicts_on(run.record_id, None))
                catalogue.add(run.record_id, jsonio.dumps(run), verdicts)
        if not catalogue.stored:
            raise MisstepError(f"{self._store.folder} holds no runs to review")
        for judge in self._others:
            if judge.verdicts.keys().isdisjoint(catalogue.stored):
                _log.warning("%s has no verdict on any of these runs", judge.name)
        catalogue.complete(digests or catalogue.stored, self._store.seed())

    def _verdicts_on(self, record_id: str, own: Verdict | None) -> Iterator[tuple[str, Verdict]]:
        if own:
            yield own.judge, own
        for judge in self._others:
            if verdict := judge.verdicts.get(record_id):
                clash = own and own.judge == judge.name
                yield f"{judge.name}#2" if clash else judge.name, verdict
