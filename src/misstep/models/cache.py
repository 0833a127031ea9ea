"""Accepted replies, kept on disk for all jobs. Trouble with the cache never fails a job."""

import logging
import sqlite3
import time
from typing import Any

from misstep.core.files import cache_folder
from misstep.core.jsonio import dumps, loads

log = logging.getLogger("misstep")

SCHEMA_VERSION = 1
_SECONDS_TO_WAIT_FOR_A_LOCK = 5


class Cache:
    def __init__(self, enabled: bool = True) -> None:
        self.path = cache_folder() / "replies.sqlite"
        self._enabled = enabled
        self._failed = False
        self._warned = False
        self._database: sqlite3.Connection | None = None

    def get(self, key: str) -> Any:
        """The JSON value under this key, or None."""
        row = self._execute("SELECT CAST(value AS BLOB) FROM entries WHERE key = ?", key)
        try:
            return loads(row[0]) if row else None
        except ValueError as error:
            self._warn(error)
            return None

    def put(self, key: str, value: Any) -> None:
        if not self._failed:  # A lock that is never let go would stall every write.
            self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", key, dumps(value))

    def close(self) -> None:
        self._failed = False
        if self._database:
            self._database.close()
            self._database = None

    def _execute(self, statement: str, *values: str | bytes) -> Any:
        # One that opened before it failed may still give replies, as when it is read-only.
        if not self._enabled or (self._failed and not self._database):
            return None
        try:
            return (self._database or self._open()).execute(statement, values).fetchone()
        except (sqlite3.Error, OSError) as error:
            self._warn(error)
            self._failed = True
            return None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Any thread may use it, one at a time: the API moves work off a notebook's own loop.
        database = sqlite3.connect(
            self.path, _SECONDS_TO_WAIT_FOR_A_LOCK, isolation_level=None, check_same_thread=False
        )
        try:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                _create(database)
            elif version != SCHEMA_VERSION:
                raise sqlite3.DatabaseError("another version of Misstep wrote it")
            database.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error:
            database.close()
            raise
        self._database = database
        return database

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "The cache at %s is not working (%s), so replies may not be reused. Delete it, or "
                "set MISSTEP_CACHE_DIR to another folder.",
                self.path,
                error,
            )


def _create(database: sqlite3.Connection) -> None:
    give_up = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_LOCK
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait by itself when two processes switch to WAL at once.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value NOT NULL)")
    database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
