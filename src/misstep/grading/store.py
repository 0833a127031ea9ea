"""A job's items and their results, in SQLite.

Results are keyed on everything that shaped them, not on position or id. So a changed item or
setting finds no old result, an unchanged one finds its own, and none is ever thrown away.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

from misstep.core import jsonio
from misstep.core.errors import MisstepError, check_format
from misstep.core.sqlite import explained

T = TypeVar("T")

STORE_FORMAT = 1
PAGE_SIZE = 8192

# In WAL mode NORMAL loses nothing to a killed process, and seldom waits for the disk.
_SETTINGS = f"PRAGMA page_size={PAGE_SIZE}; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"
_SCHEMA = f"""
BEGIN;
CREATE TABLE items (position INTEGER PRIMARY KEY, key TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE results (
    key TEXT PRIMARY KEY, done INTEGER NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE settings (body BLOB NOT NULL);
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""
_JOINED = "items LEFT JOIN results USING (key)"


class DamagedStoreError(MisstepError):
    def __init__(self, path: Path, cause: object) -> None:
        # SQLite's words may quote the damage itself.
        self.cause = " ".join(str(cause).split())[:100]
        super().__init__(
            f"{path} is damaged ({self.cause}): "
            "run the command that made it again, which rescues what it can"
        )


class Row(NamedTuple):
    key: str
    item: bytes
    result: bytes | None
    done: bool


class Counts(NamedTuple):
    total: int
    done: int
    not_redone: int
    """Items that were to be done afresh, and still have only their old result."""


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._redo_up_to = 0
        with self._explained():
            self._db = sqlite3.connect(path, check_same_thread=False)
        try:
            with self._explained():
                version = self._db.execute("PRAGMA user_version").fetchone()[0]
                check_format(path, version, STORE_FORMAT)
                self._db.executescript(_SETTINGS)
                if version == 0:
                    self._db.executescript(_SCHEMA)
        except MisstepError:
            self._db.close()
            raise

    def check(self) -> None:
        """Find damage before anything is built on it. Loading will heal a bad item."""
        with self._explained():
            [finding] = self._db.execute("PRAGMA integrity_check(1)").fetchone()
            if finding != "ok":
                raise self._damaged("a page or an index is unreadable")
            rows = self._db.execute("SELECT key, done IS 1, body, checksum FROM results")
            with closing(rows):
                if not all(is_sound(*row) for row in rows):
                    raise self._damaged("a result has changed")

    def decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return jsonio.decode(body, kind)
        except (TypeError, ValueError):
            raise self._damaged("a row is unreadable") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is set inside is kept, or none of it."""
        with self._explained(), self._db:
            yield

    def set_items(self, items: Iterable[tuple[str, bytes]]) -> None:
        """An item that is already in its place is not written again, so a repeat is quick."""
        positions = count(1)
        self._db.executemany(
            """INSERT INTO items VALUES (?, ?, ?) ON CONFLICT (position)
            DO UPDATE SET key = excluded.key, body = excluded.body
            WHERE key != excluded.key OR body != excluded.body""",
            ((next(positions), *item) for item in items),
        )
        self._db.execute("DELETE FROM items WHERE position >= ?", (next(positions),))

    def add_items(self, items: Iterable[tuple[str, bytes]]) -> None:
        with self.transaction():
            self._db.executemany("INSERT INTO items (key, body) VALUES (?, ?)", items)

    def set_settings(self, body: bytes) -> None:
        self._db.execute("DELETE FROM settings")
        self._db.execute("INSERT INTO settings VALUES (?)", (body,))

    def redo_all(self) -> None:
        """Make every item pending. Its old result stays until a new one is done."""
        # A row that is written or replaced is numbered above all others.
        self._redo_up_to = self._db.execute("SELECT max(rowid) FROM results").fetchone()[0] or 0

    def put_result(self, key: str, body: bytes, *, done: bool) -> None:
        with self.transaction():
            self.set_results([(key, done, body)])

    def set_results(self, results: Iterable[tuple[str, bool, bytes]]) -> None:
        """A failure never replaces a result that is done."""
        rows = ((*each, _checksum(*each)) for each in results)
        self._db.executemany(
            """INSERT OR REPLACE INTO results SELECT ?1, ?2, ?3, ?4
            WHERE ?2 OR NOT EXISTS (SELECT 1 FROM results WHERE key = ?1 AND done)""",
            rows,
        )

    def finished(self, key: str) -> bytes | None:
        """The result under this key, if it is done."""
        row = self._db.execute("SELECT body FROM results WHERE key = ? AND done", (key,)).fetchone()
        return row[0] if row else None

    def take(self, key: str) -> bytes | None:
        """`finished`, for a caller that will store the result under another key."""
        if body := self.finished(key):
            self._db.execute("DELETE FROM results WHERE key = ?", (key,))
        return body

    def pointers(self, prefix: str) -> list[str]:
        """The keys that are pointed to by the rows whose own keys start so."""
        query = "SELECT body FROM results WHERE key >= ?1 AND key < ?1 || '~' LIMIT 8"
        return [body.decode() for [body] in self._db.execute(query, (prefix,))]

    def copy_to(self, path: Path) -> None:
        with self._explained(), closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def has_results(self) -> bool:
        with self._explained():
            return bool(self._db.execute("SELECT 1 FROM results LIMIT 1").fetchone())

    def count_done(self) -> int:
        """Of all results, whether or not an item has them now."""
        with self._explained():
            return int(self._db.execute("SELECT total(done) FROM results").fetchone()[0])

    def settings(self) -> bytes | None:
        with self._explained():
            row = self._db.execute("SELECT body FROM settings").fetchone()
        return row[0] if row else None

    def counts(self) -> Counts:
        query = f"SELECT count(*), total({self._is_done}), total(done) FROM {_JOINED}"
        with self._explained():
            total, done, kept = map(int, self._db.execute(query).fetchone())
        return Counts(total, done, kept - done)

    def pending(self, add_more: Callable[[], bool] = lambda: False) -> Iterator[tuple[str, bytes]]:
        """Keys and items with no result, or a failed one. Results may be put meanwhile.

        When they run out, `add_more` is asked for further items, and says if it added any.
        """
        query = f"""SELECT position, key, items.body FROM {_JOINED}
            WHERE position > ? AND NOT {self._is_done} ORDER BY position LIMIT 32"""
        position = 0
        with self._explained():
            while (rows := self._db.execute(query, (position,)).fetchall()) or add_more():
                position = rows[-1][0] if rows else position
                yield from ((key, body) for _, key, body in rows)

    def row(self, place: int) -> Row | None:
        """Counted from 0."""
        query = f"""SELECT key, items.body, results.body, {self._is_done} FROM {_JOINED}
            WHERE position = ?"""
        with self._explained():
            row = self._db.execute(query, (place + 1,)).fetchone()
        return Row(*row) if row else None

    def rows(self, *, every_item: bool) -> Iterator[tuple[bytes, bytes | None]]:
        """Items and results in order. Items are large, so may be left empty beside a result."""
        query = f"""SELECT CASE WHEN ? OR results.body IS NULL THEN items.body ELSE x'' END,
            results.body FROM {_JOINED} ORDER BY position"""
        with self._explained():
            yield from self._db.execute(query, (every_item,))

    def close(self) -> None:
        self._db.close()

    @property
    def _is_done(self) -> str:
        return f"(done IS 1 AND results.rowid > {self._redo_up_to})"

    def _explained(self) -> AbstractContextManager[None]:
        return explained(self._path, self._damaged)

    def _damaged(self, cause: object) -> DamagedStoreError:
        return DamagedStoreError(self._path, cause)


def is_sound(key: object, done: bool, body: object, checksum: object) -> bool:
    """SQLite itself would not notice one label turned into another."""
    return (
        isinstance(key, str) and isinstance(body, bytes) and _checksum(key, done, body) == checksum
    )


def _checksum(key: str, done: bool, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(key.encode(), done))
