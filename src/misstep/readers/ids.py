"""Ids for runs that have none, or the same one twice."""

import sqlite3
import weakref
from itertools import takewhile

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory, logged_messages


class UniqueIds:
    """Gives each run an id of its own, the same every time the same input is read."""

    def __init__(self) -> None:
        # A nameless database stays in memory until it outgrows its cache, so memory stays flat.
        self._used = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._used.close)
        self._used.executescript(
            "PRAGMA cache_size = -16384; PRAGMA journal_mode = OFF;"
            "CREATE TABLE ids (id BLOB PRIMARY KEY, uses INTEGER) WITHOUT ROWID"
        )
        self.repeats = 0

    def assign(self, run: Trajectory) -> Trajectory:
        # An id made from content survives a file being renamed, sorted or added to.
        given = run.record_id or f"run-{jsonio.digest(logged_messages(run))[:12]}"
        run.task_id = run.task_id or run.record_id or task_of(run) or given
        run.record_id = given
        while not self._claim(run.record_id):
            run.record_id = f"{given}#{self._count_use(given)}"
        self.repeats += run.record_id != given
        return run

    def _claim(self, name: str) -> bool:
        return bool(self._execute("INSERT OR IGNORE INTO ids VALUES (?, 1)", name).rowcount)

    def _count_use(self, name: str) -> int:
        self._execute("UPDATE ids SET uses = uses + 1 WHERE id = ?", name)
        return int(self._execute("SELECT uses FROM ids WHERE id = ?", name).fetchone()[0])

    def _execute(self, statement: str, name: str) -> sqlite3.Cursor:
        try:
            return self._used.execute(statement, [name.encode("utf-8", "surrogatepass")])
        except sqlite3.OperationalError as error:
            raise MisstepError(f"cannot keep the runs' ids in TMPDIR: {error}") from None


def task_of(run: Trajectory) -> str | None:
    """Runs share a task if they open with the same request, whatever their system prompts."""
    opening = takewhile(lambda message: message.role != "assistant", run.messages)
    request = [message.content for message in opening if message.role == "user"]
    return f"task-{jsonio.digest(request)[:12]}" if request else None
