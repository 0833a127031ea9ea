"""A run folder: one job's runs and verdicts in a store, and the files that are made from them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import CostLimitError, MisstepError, check_format
from misstep.core.files import RUN_STORE, replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import Answer
from misstep.grading.lock import locked_store
from misstep.grading.reuse import WITH_RULES, Reuse, Ruled, store_answers
from misstep.grading.settings import SETTINGS, SETTINGS_FORMAT, VERDICTS, JobSettings
from misstep.grading.store import Counts, Store
from misstep.grading.tallies import NOT_REACHED, T, Tallies, Tally
from misstep.judges.base import Judge
from misstep.masking import Masker
from misstep.metrics.summary import Summary
from misstep.models.meter import Refusal
from misstep.readers import Skipped
from misstep.readers.files import unfinished_run
from misstep.readers.scan import LISTED_SKIPS, UNLISTED

REPORT = "report.html"
PROBE_SETTINGS = "probe.json"

_READ_BEFORE_JUDGING = 256
# Few enough that a reply which arrives meanwhile waits only a moment.
_AT_A_TIME = 8
_SECONDS_BETWEEN_READS = 0.003


class JobFolder:
    """Reading the input and making the report overlap with the judging, which mostly waits."""

    def __init__(self, path: Path, store: Store, masker: Masker, by: Sequence[str]) -> None:
        self.path = path
        self._store = store
        self._masker = masker
        stored = store.settings()
        self.settings = store.decode(stored, JobSettings) if stored else JobSettings(judge="")
        check_format(path / RUN_STORE, self.settings.format, SETTINGS_FORMAT)
        self.is_loaded = True
        """False while some of the input is unread. Then there is no `run.json`."""
        self._loading: Iterator[bool] = iter(())
        self._summary = partial(Summary, by)
        self._tallies = Tallies(masker, self._summary)
        self._given_up: set[str] = set()
        """The runs that this job has left unscored. The tallies do not wait for them."""
        self._ruled: Ruled | None = None
        self._being_judged: dict[str, bytes] = {}

    @classmethod
    @contextmanager
    def locked(cls, path: Path, masker: Masker, by: Sequence[str] = ()) -> Iterator["JobFolder"]:
        """Open a folder to write in, making it if need be. One process has it at a time."""
        with locked_store(path, (VERDICTS, SETTINGS, REPORT), rival=PROBE_SETTINGS) as store:
            yield cls(path, store, masker, by)

    @classmethod
    @contextmanager
    def copied(cls, path: Path, masker: Masker) -> Iterator["JobFolder"]:
        """A copy that is thrown away, to see what a job would do without changing anything."""
        with TemporaryDirectory() as scratch:
            with closing(Store(path / RUN_STORE)) as store:
                store.copy_to(Path(scratch, RUN_STORE))
            with cls.locked(Path(scratch), masker) as folder:
                yield folder

    @property
    def judge(self) -> str:
        return self.settings.judge

    @property
    def inputs(self) -> Sequence[str]:
        return self.settings.inputs

    @property
    def skipped(self) -> Sequence[Skipped]:
        return self.settings.skipped + [UNLISTED] * self.settings.unlisted_skips

    def load(
        self,
        runs: Iterable[Trajectory],
        judge: Judge,
        settings: JobSettings,
        *,
        fresh: bool,
        overlap: bool,
        ruled: Ruled | None = None,
    ) -> int:
        """Make these the folder's runs, and return how many stored verdicts are outdated.

        If reading fails, the folder stays as it was. With `overlap`, a folder that has no verdict
        to lose takes only the first runs now, and the rest while they are judged.
        """
        store, settings = self._store, settings.following(self.settings)
        self._ruled = ruled
        overlap = overlap and not store.has_results()
        with store.transaction():
            reuse = Reuse(store, judge, settings, ruled)
            if self.settings.format == 1:
                reuse.migrate(run for run, _ in stored_runs(store))
            items = ((reuse.key(run), jsonio.dumps(run)) for run in runs)
            store.set_items(islice(items, _READ_BEFORE_JUDGING) if overlap else items)
            self._set_settings(settings)
            if fresh:
                store.redo_all()
            # Left in place, the last job's files would pose as this one's after a crash.
            for name in (VERDICTS, REPORT, SETTINGS):
                (self.path / name).unlink(missing_ok=True)
        self.is_loaded = False
        self._loading = self._load_rest(items, settings)
        self._load_more()
        return reuse.outdated

    @asynccontextmanager
    async def judging(self) -> AsyncIterator[None]:
        """Reads on meanwhile. However the judging ends, `verdicts.jsonl` is written.

        The exception is a stop before all input is read: a short file would pose as the whole.
        """

        async def read_on() -> None:
            while self._load_more():
                await asyncio.sleep(_SECONDS_BETWEEN_READS)

        reading = asyncio.create_task(read_on())
        try:
            yield
            await reading
        except CostLimitError:
            await reading  # The totals of a job that is cut short still cover all of its input.
            raise
        finally:
            reading.cancel()
            if self.is_loaded:
                _write_verdicts(self.path, self.verdicts(), own=True)

    def counts(self) -> Counts:
        return self._store.counts()

    def pending(self) -> Iterator[tuple[str, bytes]]:
        for key, run in self._store.pending(self._load_more):
            if self._ruled:
                self._being_judged[key] = run
            yield key, run

    def put(self, answers: Mapping[str, Answer]) -> None:
        with self._store.transaction():
            store_answers(self._store, dict(self._with_rules(answers)))
        self._given_up.update(key for key, each in answers.items() if each.verdict.error)
        # More than came in, so that the tallies catch up after waiting for a slow reply.
        for _ in range(len(answers) + _AT_A_TIME):
            row = self._store.row(self._tallies.runs)
            if not row or not (row.done or row.key in self._given_up):
                break
            self._tallies.add(row.item, self._verdict(row.item, row.result))

    def note_refusals(self, refusals: frozenset[Refusal], *, fresh: bool) -> None:
        """Call it before storing the verdicts that were made without these settings."""
        settings = self.settings.with_refusals(refusals, fresh=fresh)
        if settings is not self.settings:
            self.settings = settings
            with self._store.transaction():
                self._store.set_settings(jsonio.dumps(self.settings))
            if self.is_loaded:
                self._write_settings()

    def verdicts(self) -> Iterator[Verdict]:
        return (self._verdict(*row) for row in self._store.rows(every_item=False))

    def pairs(self) -> Iterator[tuple[Trajectory, Verdict]]:
        """Masked, since every report is made from these."""
        for run, verdict in stored_runs(self._store):
            yield self._masker.pair(run, verdict or self._not_reached(run))

    def expect(self, kind: Callable[[], Tally]) -> None:
        """Say that a tally will be wanted, so that it can be made while the judging goes on."""
        if kind not in self._tallies.kinds:
            self._tallies = Tallies(self._masker, *self._tallies.kinds, kind)

    def tally(self, kind: Callable[[], T]) -> T:
        if not self.is_loaded:
            raise unfinished_run(self.path)
        self.expect(kind)
        while row := self._store.row(self._tallies.runs):
            self._tallies.add(row.item, self._verdict(row.item, row.result))
        return self._tallies[kind]

    def summary(self) -> Summary:
        return self.tally(self._summary)

    def _with_rules(self, answers: Mapping[str, Answer]) -> Iterator[tuple[str, Answer]]:
        for key, answer in answers.items():
            yield key.removesuffix(WITH_RULES), answer
            if self._ruled and (body := self._being_judged.pop(key, None)):
                yield key, Answer(self._ruled(jsonio.decode(body, Trajectory), answer.verdict))

    def _load_more(self) -> bool:
        """Take in a few more runs. False once there are none."""
        return next(self._loading, False)

    def _load_rest(
        self, items: Iterator[tuple[str, bytes]], settings: JobSettings
    ) -> Iterator[bool]:
        while some := list(islice(items, _AT_A_TIME)):
            self._store.add_items(some)
            yield True
        # Again, since reading the runs is what fills in the skipped records.
        with self._store.transaction():
            self._set_settings(replace(settings, refusals=self.settings.refusals))
        self._write_settings()
        self.is_loaded = True

    def _write_settings(self) -> None:
        with replacing(self.path / SETTINGS, own=True) as file:
            file.write(jsonio.pretty(self.settings.as_used()))

    def _set_settings(self, settings: JobSettings) -> None:
        listed = [Skipped(*map(self._masker.text, one)) for one in settings.skipped[:LISTED_SKIPS]]
        unlisted = len(settings.skipped) - len(listed)
        self.settings = replace(settings, skipped=listed, unlisted_skips=unlisted)
        self._store.set_settings(jsonio.dumps(self.settings))

    def _verdict(self, run: bytes, result: bytes | None) -> Verdict:
        if result is None:
            return self._not_reached(jsonio.decode(run, Trajectory))
        return jsonio.decode(result, Verdict)

    def _not_reached(self, run: Trajectory) -> Verdict:
        return Verdict.unscored(NOT_REACHED).about(run, self.judge)


def stored_runs(store: Store) -> Iterator[tuple[Trajectory, Verdict | None]]:
    for run, result in store.rows(every_item=True):
        yield store.decode(run, Trajectory), store.decode(result, Verdict) if result else None


def write_loose_verdicts(folder: Path, verdicts: Iterable[Verdict]) -> Path:
    """For verdicts that were worked out from other verdicts, and so need no store."""
    if (folder / RUN_STORE).exists():
        raise MisstepError(f"{folder} is a run folder with verdicts of its own: give another --out")
    _write_verdicts(folder, verdicts, own=False)
    return folder / VERDICTS


def _write_verdicts(folder: Path, verdicts: Iterable[Verdict], *, own: bool) -> None:
    with replacing(folder / VERDICTS, own=own) as file:
        file.writelines(jsonio.dumps(verdict.to_dict()) + b"\n" for verdict in verdicts)
