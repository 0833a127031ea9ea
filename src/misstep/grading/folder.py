"""A run folder: the store, the settings, and the files that are made from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.lock import locked_store
from misstep.grading.settings import SETTINGS_FORMAT, RunSettings
from misstep.grading.store import Store
from misstep.grading.tallies import T, Tallies, Tally
from misstep.masking import Masker, Masking
from misstep.metrics.summary import Summary
from misstep.readers import Skipped
from misstep.readers.files import RUN_STORE, RUN_VERDICTS, unfinished_run
from misstep.readers.scan import LISTED_SKIPS, UNLISTED

VERDICTS = RUN_VERDICTS
SETTINGS = "run.json"
REPORT = "report.html"
PROBE_SETTINGS = "probe.json"

NOT_REACHED = "the run stopped before this record was judged"

_READ_BEFORE_JUDGING = 256
# Few enough that a reply which arrives meanwhile waits only a moment.
_AT_A_TIME = 8


class RunFolder:
    def __init__(self, path: Path, store: Store, masker: Masker) -> None:
        self.path = path
        self._store = store
        self._masker = masker
        stored = store.settings()
        self.settings = store.decode(stored, RunSettings) if stored else RunSettings(judge="")
        self.is_loaded = True
        """False while some of the input is unread. Then there is no `run.json`."""
        self._loading: Iterator[bool] = iter(())
        self._tallies = Tallies(masker, Summary)
        self._given_up: set[str] = set()
        """The runs that were left unscored since loading. The tallies do not wait for them."""
        self._tallied_all = False

    @classmethod
    @contextmanager
    def locked(cls, path: Path, mask: Masking = True) -> Iterator["RunFolder"]:
        """Open a folder to write in, making it if need be. One process has it at a time."""
        outputs = (VERDICTS, SETTINGS, REPORT)
        with locked_store(path, outputs, rival=PROBE_SETTINGS) as store:
            yield cls(path, store, Masker(mask))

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
        settings: RunSettings,
        *,
        fresh: bool,
        overlap: bool = False,
    ) -> None:
        """Make these the folder's runs. If reading them fails, the folder stays as it was.

        With `overlap`, a folder that has no verdict to lose takes only the first runs now, and
        the rest through `load_more`, so that judging can start.
        """
        judge = jsonio.digest([settings.judge, settings.fingerprint])

        def key(run: Trajectory) -> str:
            seen = run.for_judge(reference=settings.reference)
            return jsonio.digest([judge, seen, Verdict().about(run, settings.judge)])

        items = ((key(run), jsonio.dumps(run)) for run in runs)
        overlap = overlap and not self._store.has_results()
        with self._store.transaction():
            self._store.set_items(islice(items, _READ_BEFORE_JUDGING) if overlap else items)
            self._set_settings(settings)
            if fresh:
                self._store.forget_results()
            # Left in place, the last run's files would pose as this one's after a crash.
            for name in (VERDICTS, REPORT, SETTINGS):
                (self.path / name).unlink(missing_ok=True)
        self.is_loaded, self._given_up = False, set()
        self._tally_afresh()
        self._loading = self._load_rest(items, settings)
        self.load_more()

    def load_more(self) -> bool:
        """Take in a few more runs. False once there are none."""
        return next(self._loading, False)

    def counts(self) -> tuple[int, int]:
        """How many runs are loaded, and how many of them are scored."""
        return self._store.counts()

    def pending(self) -> Iterator[tuple[str, Trajectory]]:
        return ((key, jsonio.decode(body, Trajectory)) for key, body in self.pending_json())

    def pending_json(self) -> Iterator[tuple[str, bytes]]:
        return self._store.pending(self.load_more)

    def put(self, key: str, verdict: Verdict) -> None:
        self.put_all([(key, verdict)])

    def put_all(self, verdicts: Iterable[tuple[str, Verdict]]) -> None:
        results = [(key, each.status == "done", jsonio.dumps(each)) for key, each in verdicts]
        self._store.put_results(results)
        # The tallies may have counted one of these as unscored.
        if self._tallied_all or any(key in self._given_up for key, _, _ in results):
            self._tally_afresh()
        self._given_up.update(key for key, done, _ in results if not done)

    def verdicts(self) -> Iterator[Verdict]:
        self._load_all()
        return (self._verdict(*row) for row in self._store.rows(every_item=False))

    def pairs(self) -> Iterator[tuple[Trajectory, Verdict]]:
        """Masked, since every report is made from these."""
        self._load_all()
        return (self._pair(*row) for row in self._store.rows(every_item=True))

    def summary(self) -> Summary:
        return self.tally(Summary)

    def expect(self, kind: Callable[[], Tally]) -> None:
        """Say that a tally will be wanted, so that it can be made while the judging goes on."""
        if kind not in self._tallies.kinds:
            self._tally_afresh(kind)

    def tally(self, kind: Callable[[], T]) -> T:
        self.expect(kind)
        self._load_all()
        while row := self._store.row(self._tallies.runs):
            self._tallies.add(row.item, self._verdict(row.item, row.result))
        self._tallied_all = True
        return self._tallies[kind]

    def tally_more(self) -> bool:
        """Get a few runs ahead with the tallies. False if the next one has to be waited for."""
        for _ in range(_AT_A_TIME):
            row = self._store.row(self._tallies.runs)
            if not row or not (row.done or row.key in self._given_up):
                return False
            self._tallies.add(row.item, self._verdict(row.item, row.result))
        return True

    def write_verdicts(self) -> None:
        _write_verdicts(self.path / VERDICTS, self.verdicts())

    def _load_rest(
        self, items: Iterator[tuple[str, bytes]], settings: RunSettings
    ) -> Iterator[bool]:
        while some := list(islice(items, _AT_A_TIME)):
            self._store.add_items(some)
            yield True
        # Again, since reading the runs is what fills in the skipped records.
        with self._store.transaction():
            self._set_settings(settings)
        with replacing(self.path / SETTINGS) as file:
            file.write(jsonio.pretty(self.settings))
        self.is_loaded = True

    def _load_all(self) -> None:
        while self.load_more():
            pass
        if not self.is_loaded:
            raise unfinished_run(self.path)

    def _set_settings(self, settings: RunSettings) -> None:
        listed = [Skipped(*map(self._masker.text, one)) for one in settings.skipped[:LISTED_SKIPS]]
        unlisted = len(settings.skipped) - len(listed)
        self.settings = replace(settings, skipped=listed, unlisted_skips=unlisted)
        self._store.set_settings(jsonio.dumps(self.settings))

    def _tally_afresh(self, *more: Callable[[], Tally]) -> None:
        self._tallies = Tallies(self._masker, *self._tallies.kinds, *more)
        self._tallied_all = False

    def _pair(self, run: bytes, result: bytes | None) -> tuple[Trajectory, Verdict]:
        return self._masker.pair(jsonio.decode(run, Trajectory), self._verdict(run, result))

    def _verdict(self, run: bytes, result: bytes | None) -> Verdict:
        if result is None:
            return Verdict.unscored(NOT_REACHED).about(jsonio.decode(run, Trajectory), self.judge)
        return jsonio.decode(result, Verdict)


def read_settings(path: Path) -> RunSettings | None:
    """The settings of the run folder that `path` is, or whose verdicts it is."""
    file = (path.parent if path.name == VERDICTS else path) / SETTINGS
    if not file.is_file():
        return None
    try:
        return jsonio.decode_stored(file.read_bytes(), RunSettings, file, SETTINGS_FORMAT)
    except ValueError as error:
        raise MisstepError(f"{file} is damaged: {error}") from None


def write_loose_verdicts(folder: Path, verdicts: Iterable[Verdict]) -> Path:
    """For verdicts that were worked out from other verdicts, and so need no store."""
    if (folder / RUN_STORE).exists():
        raise MisstepError(f"{folder} is a run folder with verdicts of its own: give another --out")
    _write_verdicts(folder / VERDICTS, verdicts)
    return folder / VERDICTS


def _write_verdicts(path: Path, verdicts: Iterable[Verdict]) -> None:
    with replacing(path) as file:
        file.writelines(jsonio.dumps(verdict.to_dict()) + b"\n" for verdict in verdicts)
