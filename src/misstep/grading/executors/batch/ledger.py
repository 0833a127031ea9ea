"""What a run folder has asked for, where each request is, and the replies so far."""

import math
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.errors import FatalServiceError, MisstepError, check_format
from misstep.core.sqlite import explained

LEDGER = "batches.sqlite"
LEDGER_FORMAT = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE requests (
    id TEXT PRIMARY KEY, model TEXT NOT NULL, wording BLOB NOT NULL, tokens INTEGER NOT NULL,
    ceiling REAL NOT NULL, batch INTEGER, failures INTEGER NOT NULL DEFAULT 0,
    answered INTEGER NOT NULL DEFAULT 0);
CREATE INDEX in_batch ON requests (batch);
CREATE TABLE replies (id TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE outbox (id TEXT NOT NULL UNIQUE, line BLOB NOT NULL);
CREATE TABLE batches (
    number INTEGER PRIMARY KEY, model TEXT NOT NULL, account TEXT NOT NULL, clue TEXT NOT NULL,
    size INTEGER NOT NULL, name TEXT, open INTEGER NOT NULL DEFAULT 1);
CREATE TABLE notes (name TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA user_version = {LEDGER_FORMAT};
COMMIT;
"""
_IN_A_FILE = 0
"""The `batch` of a request that the user has taken away."""


class Wording(NamedTuple):
    """The parts of a request that a service may refuse."""

    cap: int | None
    features: list[str]


class Asked(NamedTuple):
    model: str
    wording: Wording
    tokens: int
    batch: int | None
    failures: int
    answered: bool
    """Whether the model wrote a reply. A failure that is final is stored too, but is not that."""


class Outgoing(NamedTuple):
    id: str
    tokens: int
    ceiling: float
    """The most that it should cost, in US dollars."""
    line: bytes


class Batch(NamedTuple):
    number: int
    model: str
    account: str
    clue: str
    """What it can be found by, if the service's answer is lost."""
    size: int
    name: str | None
    """The service's id for it. Without one, it may or may not exist."""


class Ledger:
    """Writes last only when a `transaction` ends, and then they are on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._db = sqlite3.connect(path)

    @classmethod
    @contextmanager
    def opened(cls, folder: Path) -> Iterator["Ledger"]:
        ledger = cls(folder / LEDGER)
        with closing(ledger._db), ledger._explained():
            [version] = ledger._one("PRAGMA user_version")
            check_format(ledger.path, version, LEDGER_FORMAT)
            if version == 0:
                ledger._db.executescript(_SCHEMA)
            yield ledger

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A file beside the ledger, as the system's temporary folder may be in memory."""
        path = self.path.with_name(".batch.jsonl")
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def note(self, name: str) -> Any:
        row = self._one("SELECT body FROM notes WHERE name = ?", name)
        return jsonio.loads(row[0]) if row else None

    def set_note(self, name: str, value: object) -> None:
        self._one("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, jsonio.dumps(value))

    def forget(self) -> None:
        """All that was learned. Batches stay, so that none is ever taken for a new one."""
        for table in ("requests", "replies", "notes"):
            self._one(f"DELETE FROM {table}")

    # Requests and their replies

    def count_asked(self) -> int:
        return self._one("SELECT max(rowid) FROM requests")[0] or 0

    def is_among_first(self, count: int, id: str) -> bool:
        return bool(self._one("SELECT 1 FROM requests WHERE id = ? AND rowid <= ?", id, count))

    def asked(self, id: str) -> Asked | None:
        query = "SELECT model, wording, tokens, batch, failures, answered FROM requests"
        row = self._one(f"{query} WHERE id = ?", id)
        return Asked(row[0], Wording(*jsonio.loads(row[1])), *row[2:]) if row else None

    def reply(self, id: str) -> bytes | None:
        row = self._one("SELECT body FROM replies WHERE id = ?", id)
        return row[0] if row else None

    def set_reply(self, id: str, body: bytes, *, answered: bool) -> None:
        self._one("INSERT OR REPLACE INTO replies VALUES (?, ?)", id, body)
        self._one("UPDATE requests SET batch = NULL, answered = ? WHERE id = ?", answered, id)

    def take_back(self, id: str, *, failed: bool) -> None:
        """It is to be sent again."""
        query = "UPDATE requests SET batch = NULL, failures = failures + ? WHERE id = ?"
        self._one(query, failed, id)

    def is_at_service(self, id: str) -> bool:
        return bool(self._one("SELECT 1 FROM requests WHERE id = ? AND batch > 0", id))

    # The requests that this round found to be needed

    def queue(self, model: str, wording: Wording, request: Outgoing) -> None:
        self._one("INSERT OR IGNORE INTO outbox VALUES (?, ?)", request.id, request.line)
        self._one(
            """INSERT INTO requests (id, model, wording, tokens, ceiling) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET wording = excluded.wording, ceiling = excluded.ceiling""",
            *(request.id, model, jsonio.dumps(wording), request.tokens, request.ceiling),
        )

    def outgoing(self, model: str) -> Iterator[Outgoing]:
        """In input order. Requests may be sent meanwhile."""
        query = """SELECT outbox.rowid, id, tokens, ceiling, line FROM outbox CROSS JOIN requests
            USING (id) WHERE outbox.rowid > ? AND model = ? ORDER BY outbox.rowid LIMIT 32"""
        place = 0
        while rows := self._db.execute(query, (place, model)).fetchall():
            place = rows[-1][0]
            yield from (Outgoing(*row[1:]) for row in rows)

    def count_outgoing(self) -> tuple[int, int]:
        """How many are not sent, and how many of those were once written to a file."""
        query = """SELECT count(*), total(batch = ?) FROM outbox JOIN requests USING (id)
            WHERE coalesce(batch, 0) = 0"""
        count, written = self._one(query, _IN_A_FILE)
        return count, int(written)

    def empty_outbox(self) -> None:
        self._one("DELETE FROM outbox")

    def mark_written(self, id: str) -> None:
        self._one("UPDATE requests SET batch = ? WHERE id = ?", _IN_A_FILE, id)

    # Batches at a service

    def intend(self, model: str, account: str, clue: str, ids: Iterable[str]) -> Batch:
        """Record a batch that is about to be made."""
        insert = "INSERT INTO batches (model, account, clue, size) VALUES (?, ?, ?, 0)"
        number = self._db.execute(insert, (model, account, clue)).lastrowid or 0
        update = "UPDATE requests SET batch = ? WHERE id = ?"
        size = self._db.executemany(update, ((number, id) for id in ids)).rowcount
        self._one("UPDATE batches SET size = ? WHERE number = ?", size, number)
        return Batch(number, model, account, clue, size, None)

    def confirm(self, batch: Batch, name: str) -> Batch:
        self._one("UPDATE batches SET name = ? WHERE number = ?", name, batch.number)
        return batch._replace(name=name)

    def close(self, batch: Batch) -> None:
        """Its requests that have no reply are to be sent again."""
        self._one("UPDATE requests SET batch = NULL WHERE batch = ?", batch.number)
        self._one("UPDATE batches SET open = 0 WHERE number = ?", batch.number)

    def open_batches(self) -> list[Batch]:
        query = f"SELECT {', '.join(Batch._fields)} FROM batches WHERE open ORDER BY number"
        return [Batch(*row) for row in self._db.execute(query)]

    def knows_batch(self, name: str) -> bool:
        return bool(self._one("SELECT 1 FROM batches WHERE name = ?", name))

    def left_in(self, batch: Batch) -> list[str]:
        query = "SELECT id FROM requests WHERE batch = ?"
        return [id for [id] in self._db.execute(query, (batch.number,))]

    def tokens_at_service(self, model: str) -> int:
        query = "SELECT total(tokens) FROM requests WHERE batch > 0 AND model = ?"
        return int(self._one(query, model)[0])

    def committed(self) -> float:
        """US dollars that replies have cost, and that those still to come could."""
        at_stake: float = self._one("SELECT total(ceiling) FROM requests WHERE batch > 0")[0]
        return at_stake + (self.note("spent") or 0)

    def _one(self, statement: str, *values: object) -> Any:
        # Explained here, since an error of any other kind inside a judge costs only one record.
        with self._explained():
            return self._db.execute(statement, values).fetchone()

    def _explained(self) -> AbstractContextManager[None]:
        return explained(self.path, self._damaged, FatalServiceError)

    def _damaged(self, error: object) -> FatalServiceError:
        return FatalServiceError(
            f"{self.path} is damaged ({error}). Restore it, or delete it to ask and pay again "
            "for all that has no verdict yet."
        )


def check_all_is_collected(folder: Path, models: Container[str]) -> None:
    """Refuse to ask anew while a batch for any other model is being paid for."""
    if not (folder / LEDGER).exists():
        return
    with Ledger.opened(folder) as ledger:
        left = [batch for batch in ledger.open_batches() if batch.model not in models]
    if left:
        raise MisstepError(
            f"{folder} has a batch that this command would not collect "
            f"({left[0].name or 'unconfirmed'}). Give --batch with the judge and settings that "
            "sent it, or give another --out."
        )


class Spending:
    """The cost limit covers every round of a job, or a loop that waits would lift it."""

    def __init__(self, ledger: Ledger, max_cost: float | None) -> None:
        self._max_cost = max_cost
        self._left = math.inf if max_cost is None else max_cost - ledger.committed()
        self.refusal = ""

    def pays(self, ceiling: float) -> bool:
        if ceiling > self._left:
            self.refusal = (
                f"the next request could cost ${ceiling:.4f}, and ${max(self._left, 0):.4f} is "
                f"left of the ${self._max_cost:g} limit. Raise --max-cost, or lower --max-tokens."
            )
            return False
        self._left -= ceiling
        return True


class Outbox:
    """One model's requests, in input order."""

    def __init__(
        self, ledger: Ledger, model: str, spending: Spending, queue: int | None = None
    ) -> None:
        """`queue` is the most prompt tokens that may be at the service at once."""
        self._spending = spending
        self._queue = math.inf if queue is None else queue
        self._queued = ledger.tokens_at_service(model)
        self._requests = ledger.outgoing(model)
        self._next = next(self._requests, None)
        self.taken: list[str] = []
        """The ids of the lines that the last `take` gave."""

    def take(self, most_requests: float, most_bytes: float) -> Iterator[bytes]:
        """The lines of one batch. A request too large for any goes alone, to be refused."""
        self.taken, size = [], 0
        while (request := self._next) and len(self.taken) < most_requests:
            size += len(request.line) + 1
            is_full = self.taken and size > most_bytes
            must_wait = self._queued and self._queued + request.tokens > self._queue
            if is_full or must_wait or not self._spending.pays(request.ceiling):
                return
            self._queued += request.tokens
            self.taken.append(request.id)
            self._next = next(self._requests, None)
            yield request.line
