"""A folder of rollouts, and how each model did in it.

Its store is hidden, so that to other commands it is a folder of logs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.files import RUN_STORE, replacing
from misstep.core.trajectory import Trajectory
from misstep.grading.lock import locked_store
from misstep.grading.store import Counts, Store
from misstep.pages.tables import Table, percent
from misstep.rollout.episode import Job, Setup, roll_out
from misstep.rollout.record import ROLLOUT, ROLLOUT_FORMAT

ROLLOUTS = "rollouts.jsonl"
_STATE = ".rollout"


class RolloutFolder:
    def __init__(self, path: Path, store: Store) -> None:
        self.path = path
        self.failures: Counter[str] = Counter()
        """Why rollouts were left unfinished this time."""
        self._store = store
        self._jobs: dict[str, Job] = {}

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["RolloutFolder"]:
        if path.exists() and not path.is_dir():
            raise MisstepError(f"{path} is a file; --out takes a folder")
        if (path / ROLLOUTS).exists() and not (path / _STATE / RUN_STORE).exists():
            raise MisstepError(
                f"{path} holds {ROLLOUTS} but no {_STATE} to make it again from, "
                "so it would be lost: move it, or give another --out"
            )
        outputs = [f"../{ROLLOUTS}"]
        with locked_store(path / _STATE, outputs, rival=ROLLOUTS) as store:
            yield cls(path, store)

    def load(self, jobs: Iterable[Job], setup: Setup, *, fresh: bool) -> int:
        """Make these the folder's jobs. Returns how many finished rollouts that sets aside."""
        shared = [
            setup.environment.fingerprint,
            *(setup.max_steps, setup.guarded, setup.candidates),
            *(part and part.fingerprint for part in (setup.user, setup.judge)),
        ]
        self._jobs = {
            jsonio.digest([shared, job.task, job.policy.fingerprint, job.sample]): job
            for job in jobs
        }
        # An item's body is its key, since the job itself is at hand.
        before = {key for key, result in self._store.rows(every_item=True) if result}
        with self._store.transaction():
            self._store.set_items((key, key.encode()) for key in self._jobs)
            if fresh:
                self._store.redo_all()
        self._write()
        return len(before - {key.encode() for key in self._jobs})

    def counts(self) -> Counts:
        return self._store.counts()

    def rollouts(self) -> Iterator[Trajectory]:
        return (jsonio.decode(line, Trajectory) for line in self._lines())

    async def finish(self, setup: Setup, concurrency: int, ended: Callable[[bool], None]) -> None:
        """Make what is missing. However that ends, `rollouts.jsonl` is written."""

        async def make(key: str) -> None:
            try:
                run = await roll_out(self._jobs[key], setup)
            except UnscoredError as error:
                self.failures[str(error)] += 1
                ended(True)
                return
            checked = "check_error" not in run.meta[ROLLOUT]
            self._store.put_result(key, jsonio.dumps(run.to_dict()), done=checked)
            ended(not checked)

        async with AsyncExitStack() as stack:
            stack.callback(self._write)
            for part in {setup.user, setup.judge, *(job.policy for job in self._jobs.values())}:
                if part:
                    stack.push_async_callback(part.close)
            await work_through((key for key, _ in self._store.pending()), make, concurrency)

    def _lines(self) -> Iterator[bytes]:
        return (result for _, result in self._store.rows(every_item=False) if result)

    def _write(self) -> None:
        with replacing(self.path / ROLLOUTS, own=True) as file:
            file.writelines(line + b"\n" for line in self._lines())


class ModelSummary(Struct, kw_only=True):
    name: str
    rollouts: int = 0
    unfinished: int = 0
    checked: int = 0
    """Those that have an outcome."""
    succeeded: int = 0
    success_rate: float | None = None
    steps: int = 0
    at_step_limit: int = 0
    blocked_steps: int = 0


class Summary(Struct, kw_only=True):
    format: int = ROLLOUT_FORMAT
    models: list[ModelSummary]
    check_errors: dict[str, int]


def summarise(jobs: Iterable[Job], rollouts: Iterable[Trajectory]) -> Summary:
    planned = Counter(job.policy.name for job in jobs)
    tallies = {name: ModelSummary(name=name, unfinished=count) for name, count in planned.items()}
    check_errors: Counter[str] = Counter()
    for run in rollouts:
        tally, notes = tallies[run.meta["model"]], run.meta[ROLLOUT]
        tally.rollouts += 1
        tally.unfinished -= 1
        tally.checked += run.final_label is not None
        tally.succeeded += run.final_label == 1
        tally.success_rate = tally.succeeded / tally.checked if tally.checked else None
        tally.steps += len(run.steps)
        tally.at_step_limit += notes["ended_by"] == "step_limit"
        guarded = notes.get("guard", {}).get("steps", {}).values()
        tally.blocked_steps += sum(step["action"] == "block" for step in guarded)
        if "check_error" in notes:
            check_errors[notes["check_error"]] += 1
    return Summary(models=list(tallies.values()), check_errors=dict(check_errors))


def summary_table(summary: Summary) -> Table:
    header = ["Model", "Success %", "Finished", "Unfinished", "Steps", "At the limit", "Blocked"]
    rows = []
    for m in summary.models:
        counts = (m.rollouts, m.unfinished, m.steps, m.at_step_limit, m.blocked_steps)
        rows.append([m.name, percent(m.success_rate), *(f"{count:,}" for count in counts)])
    return Table("Rollouts", header, rows)
