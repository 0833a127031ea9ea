"""Where a review's runs come from: a run folder, or logs that nobody has graded."""

import os
import shutil
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.files import RUN_STORE
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.settings import is_run_folder
from misstep.grading.store import DamagedStoreError, Store
from misstep.readers import Reading
from misstep.readers.scan import OnSkip


class Packed(NamedTuple):
    """A run as JSON, which can be stored without being decoded."""

    record_id: str
    body: bytes
    verdict: Verdict | None = None


class Source(NamedTuple):
    path: Path
    format: str | None = None

    def runs(
        self, on_skip: OnSkip | None = None, wanted: Container[str] | None = None
    ) -> Iterator[tuple[Trajectory, Verdict | None]]:
        if is_run_folder(self.path):
            return graded_runs(self.path, wanted)
        runs = Reading([self.path], self.format, on_skip)
        return ((run, None) for run in runs if wanted is None or run.record_id in wanted)

    def packed(self, on_skip: OnSkip) -> Iterator[Packed]:
        if is_run_folder(self.path):
            return packed_runs(self.path)
        return (Packed(run.record_id, jsonio.dumps(run)) for run, _ in self.runs(on_skip))


def graded_runs(
    folder: Path, wanted: Container[str] | None = None
) -> Iterator[tuple[Trajectory, Verdict | None]]:
    """As they stood when reading began, unmasked. No lock is taken, so grading can go on."""
    for record_id, body, verdict in packed_runs(folder):
        if wanted is None or record_id in wanted:
            try:
                run = jsonio.decode(body, Trajectory)
            except (TypeError, ValueError):
                raise DamagedStoreError(folder / RUN_STORE, "a run is unreadable") from None
            yield run, verdict


def packed_runs(folder: Path) -> Iterator[Packed]:
    with ExitStack() as stack:
        if not os.access(folder, os.W_OK):
            # SQLite needs to write beside the store, even to read it.
            files = [folder / RUN_STORE, *folder.glob(f"{RUN_STORE}-wal")]
            folder = Path(stack.enter_context(TemporaryDirectory()))
            for file in files:
                shutil.copyfile(file, folder / file.name)
        store = stack.enter_context(closing(Store(folder / RUN_STORE)))
        for run, result in stack.enter_context(closing(store.rows(every_item=True))):  # type: ignore[type-var]
            verdict = store.decode(result, Verdict) if result else None
            yield Packed((verdict or store.decode(run, Trajectory)).record_id, run, verdict)
