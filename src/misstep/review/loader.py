"""Filling the catalogue in the background, and again when a run folder is graded anew."""

import logging
import threading
from collections.abc import Iterator, Sequence

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.verdict import Verdict
from misstep.grading.folder import VERDICTS
from misstep.labelling.sources import Source, is_run_folder
from misstep.labelling.store import ReviewStore
from misstep.masking import Masker
from misstep.readers.predictions import Recorded, read_judges
from misstep.readers.scan import OnSkip
from misstep.review.catalogue import Catalogue

_log = logging.getLogger(__name__)

# Seconds. Most inputs are read in the first, so that their page opens complete.
_HEAD_START = 0.5
_WATCH_EVERY = 0.5


class Loader:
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
        digests = {id: catalogue.entry(id).digest for id in catalogue.held}
        self._store.mark_current(digests)
        for digest in self._store.current_digests():
            if digest not in catalogue.by_digest:
                run = self._store.run(digest)
                verdicts = dict(self._verdicts_on(run.record_id, None))
                catalogue.add(run.record_id, jsonio.dumps(run), verdicts)
        if not catalogue.held:
            raise MisstepError(f"{self._store.folder} holds no runs to review")
        for judge in self._others:
            if judge.verdicts.keys().isdisjoint(catalogue.held):
                _log.warning("%s has no verdict on any of these runs", judge.name)
        catalogue.complete(digests or catalogue.held, self._store.seed())

    def _verdicts_on(self, record_id: str, own: Verdict | None) -> Iterator[tuple[str, Verdict]]:
        if own:
            yield own.judge, own
        for judge in self._others:
            if verdict := judge.verdicts.get(record_id):
                clash = own and own.judge == judge.name
                yield f"{judge.name}#2" if clash else judge.name, verdict
