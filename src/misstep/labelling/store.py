"""A review's SQLite file: its labels, every revision of them, and a copy of each labelled run."""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError, check_format
from misstep.core.files import REVIEW_STORE
from misstep.core.sqlite import explained
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.grading.settings import is_run_folder
from misstep.labelling.records import (
    Labelling,
    Reviewed,
    Sampling,
    Settlement,
    clean_name,
    name_key,
    run_digest,
)
from misstep.labelling.sources import Source
from misstep.readers.predictions import name_and_path

T = TypeVar("T")

REVIEW_FORMAT = 1

_TABLES = (
    "settings (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "runs (digest TEXT PRIMARY KEY, id BLOB NOT NULL, outdated INTEGER NOT NULL, body BLOB)",
    # Only ever added to. A settlement's author is the empty name.
    """revisions (position INTEGER PRIMARY KEY, digest TEXT NOT NULL, author TEXT NOT NULL,
        revision INTEGER NOT NULL, request TEXT, body BLOB NOT NULL,
        UNIQUE (digest, author, revision))""",
    """exposures (person TEXT, digest TEXT, sampled TEXT, saw_suggestions INTEGER NOT NULL,
        PRIMARY KEY (person, digest))""",
    "links (person TEXT PRIMARY KEY, token_hash TEXT NOT NULL)",
)


_SETTLEMENT = ""


class StorageError(MisstepError):
    """The file cannot be read or written. What was saved before is still there."""


class Exposure(NamedTuple):
    """How a person came to a run, and what they have been shown of it."""

    sampled: Sampling | None = None
    saw_suggestions: bool = False


class Work(NamedTuple):
    """The latest revisions for one run. The labellings are in the order they were begun."""

    labellings: list[Labelling]
    settlement: Settlement | None

    def of(self, person: str) -> Labelling | None:
        key = name_key(person)
        return next((each for each in self.labellings if name_key(each.labeller) == key), None)


def is_review_folder(path: Path) -> bool:
    return (path / REVIEW_STORE).is_file()


def reviewed_logs(given: str | Path) -> list[Path]:
    """The logs whose runs a review folder labels, if this is one."""
    folder = name_and_path(str(given))[1]
    with suppress(MisstepError, OSError), ReviewStore.open(folder) as store:
        if (source := store.source()) and source.path != folder:
            return [source.path]
    return []


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class _Database:
    """The file's tables and transactions, on one connection that threads share under a lock."""

    def __init__(self, path: Path, *, write: bool) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._explained():
            self._db = sqlite3.connect(
                _uri(path, write), uri=True, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(write)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, write: bool) -> None:
        if self._is_new() and not write:
            raise StorageError(f"{self._path} is empty: it holds no review")
        # FULL waits for the disk, so that a saved label outlasts a power cut too.
        self.rows("PRAGMA synchronous = FULL")
        self.rows("PRAGMA fullfsync = ON")
        if not write:
            return
        self.rows("PRAGMA journal_mode = WAL")
        with self.transaction():
            if self._is_new():
                for table in _TABLES:
                    self.rows(f"CREATE TABLE {table}")
                self.rows("CREATE INDEX runs_by_id ON runs (id)")
                self.rows("INSERT INTO settings VALUES ('seed', ?)", secrets.token_hex(8).encode())
            # Written every time, so that a file that cannot be written is found before any label.
            self.rows(f"PRAGMA user_version = {REVIEW_FORMAT}")

    def _is_new(self) -> bool:
        [(version, tables)] = self.rows(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        check_format(self._path, version, REVIEW_FORMAT, StorageError)
        if tables and not version:
            raise StorageError(f"{self._path} is another program's database: use another folder")
        return not version

    def rows(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(statement, values).fetchall()

    def decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return jsonio.decode(body, kind)
        except (TypeError, ValueError) as error:
            raise self._damaged(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Atomic, and it holds the write lock from the start. A nested one joins the outer."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self.rows("BEGIN IMMEDIATE")
            try:
                yield
                self.rows("COMMIT")
            finally:
                with self._explained():
                    self._db.rollback()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _explained(self) -> AbstractContextManager[None]:
        return explained(self._path, self._damaged, StorageError)

    def _damaged(self, error: object) -> StorageError:
        return StorageError(
            f"{self._path} is damaged ({error}). It is left as it is: restore it from a backup, "
            "or try `.recover` in the sqlite3 program on a copy"
        )


class ReviewStore:
    def __init__(self, folder: Path, database: _Database) -> None:
        self.folder = folder
        self.transaction = database.transaction
        self._rows = database.rows
        self._decode = database.decode

    @classmethod
    @contextmanager
    def open(cls, folder: Path, create: bool = False) -> Iterator[Self]:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        elif not is_review_folder(folder):
            raise MisstepError(f"{folder} holds no review: make one with `misstep review`")
        with closing(_Database(folder / REVIEW_STORE, write=create)) as database:
            yield cls(folder, database)

    def reviewed(self, *, outdated: bool = False) -> Iterator[Reviewed]:
        """The runs that have labels, each id once.

        With `outdated`, the others: those whose id has since come back with other messages.
        """
        latest = self._input_digests
        for digest, id, flag in self._rows("SELECT digest, id, outdated FROM runs ORDER BY rowid"):
            if outdated == (latest[id] != digest if id in latest else bool(flag)):
                yield Reviewed(self.run(digest), *self.work(digest))

    def add(self, run: Trajectory, labelling: Labelling) -> None:
        """Take in labels from elsewhere. Adding the same ones again changes nothing."""
        digest, name = run_digest(run), clean_name(labelling.labeller)
        if strays := labelling.steps.keys() - set(run.steps):
            raise MisstepError(f"{run.record_id}: message {min(strays)} is not a step")
        with self.transaction():
            if (held := self.work(digest).of(name)) is None:
                stamp = labelling.updated_at or now()
                self.put(run, replace(labelling, labeller=name, revision=1, updated_at=stamp))
            elif held.by != labelling.by or not held.says_the_same(labelling):
                raise MisstepError(
                    f"{held.labeller} has already labelled {run.record_id} differently, and that "
                    "is never overwritten: use another name"
                )

    def put(self, run: Trajectory, record: Labelling | Settlement, request: str = "") -> None:
        digest = run_digest(run)
        with self.transaction():
            if not self._rows("SELECT 1 FROM runs WHERE digest = ?", digest):
                body = jsonio.dumps(_unlabelled(run))
                self._rows("INSERT INTO runs VALUES (?, ?, 0, ?)", digest, _id(run.record_id), body)
                self.mark_current({run.record_id: digest})
            author = name_key(record.labeller) if isinstance(record, Labelling) else _SETTLEMENT
            row = digest, author, record.revision, request, jsonio.dumps(record)
            self._rows("INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?)", *row)

    def mark_current(self, digests: Mapping[str, str]) -> None:
        """Say which text each id now stands for."""
        with self.transaction():
            for record_id, digest in digests.items():
                query = "UPDATE runs SET outdated = digest != ?1 WHERE id = ?2"
                self._rows(f"{query} AND outdated = (digest = ?1)", digest, _id(record_id))

    def run(self, digest: str) -> Trajectory:
        [(body,)] = self._rows("SELECT (SELECT body FROM runs WHERE digest = ?)", digest)
        return self._decode(body, Trajectory)

    def current_digests(self) -> list[str]:
        rows = self._rows("SELECT digest FROM runs WHERE NOT outdated ORDER BY rowid")
        return [digest for (digest,) in rows]

    def work(self, digest: str) -> Work:
        rows = self._rows(
            """SELECT author, body, (SELECT sampled FROM exposures
                WHERE person = author AND digest = ?1)
            FROM revisions JOIN (SELECT min(position) AS first, max(position) AS position
                FROM revisions WHERE digest = ?1 GROUP BY author) USING (position)
            ORDER BY first""",
            digest,
        )
        labellings, settlement = [], None
        for author, body, sampled in rows:
            if author == _SETTLEMENT:
                settlement = self._decode(body, Settlement)
            else:
                labelling = self._decode(body, Labelling)
                labellings.append(replace(labelling, sampled=sampled or labelling.sampled))
        return Work(labellings, settlement)

    def saved_by(self, digest: str, person: str | None, request: str, kind: type[T]) -> T | None:
        """What a request has already saved for a person or, for none, in the settlement."""
        query = "SELECT body FROM revisions WHERE digest = ? AND author = ? AND request = ?"
        rows = self._rows(query, digest, name_key(person) if person else _SETTLEMENT, request)
        return self._decode(rows[0][0], kind) if rows else None

    def changes(self, since: int) -> tuple[int, set[str]]:
        """The position to ask from next time, and the runs with a revision after `since`."""
        rows = self._rows("SELECT position, digest FROM revisions WHERE position > ?", since)
        return max(rows)[0] if rows else since, {digest for _, digest in rows}

    def exposure(self, digest: str, person: str) -> Exposure:
        query = "SELECT sampled, saw_suggestions FROM exposures"
        rows = self._rows(f"{query} WHERE person = ? AND digest = ?", name_key(person), digest)
        return Exposure(rows[0][0], bool(rows[0][1])) if rows else Exposure()

    def drawn_at_random(self, person: str) -> set[str]:
        query = "SELECT digest FROM exposures WHERE person = ? AND sampled = 'random'"
        return {digest for (digest,) in self._rows(query, name_key(person))}

    def expose(self, digest: str, person: str, more: Exposure) -> None:
        """Merge with what is stored: `saw_suggestions` is never cleared."""
        with self.transaction():
            held = self.exposure(digest, person)
            merged = tuple(new or old for new, old in zip(more, held, strict=True))
            if merged != held:
                row = name_key(person), digest, *merged
                self._rows("REPLACE INTO exposures VALUES (?, ?, ?, ?)", *row)

    def seed(self) -> str:
        """Made with the review, and never changed."""
        return str(self._rows("SELECT value FROM settings WHERE name = 'seed'")[0][0].decode())

    def id(self) -> str:
        return jsonio.digest(self.seed())[:12]

    def source(self) -> Source | None:
        """The input that was last reviewed here. A folder of imported labels has none."""
        for (value,) in self._rows("SELECT value FROM settings WHERE name = 'source'"):
            path, format = self._decode(value, tuple[str, str | None])
            return Source(self.folder / path, format)
        return Source(self.folder) if is_run_folder(self.folder) else None

    def set_source(self, source: Source) -> None:
        # A folder that holds its own runs can be moved.
        path = "." if source.path.samefile(self.folder) else str(source.path.resolve())
        self._rows(
            "REPLACE INTO settings VALUES ('source', ?)", jsonio.dumps([path, source.format])
        )

    def token_hash(self, person: str) -> str | None:
        rows = self._rows("SELECT token_hash FROM links WHERE person = ?", name_key(person))
        return rows[0][0] if rows else None

    def set_token_hash(self, person: str, token_hash: str) -> None:
        self._rows("REPLACE INTO links VALUES (?, ?)", name_key(person), token_hash)

    @cached_property
    def _input_digests(self) -> dict[bytes, str]:
        """Since the server last saw the input, it may have changed, or be read another way."""
        ids = {id.decode("utf-8", "surrogatepass") for (id,) in self._rows("SELECT id FROM runs")}
        source, digests = self.source(), {}
        # Labels must stay within reach when their input is gone or unreadable.
        with suppress(MisstepError, OSError):
            for run, _ in source.runs(wanted=ids) if source else ():
                digests[_id(run.record_id)] = run_digest(run)
        return digests


def _uri(path: Path, write: bool) -> str:
    # Even to read, SQLite creates its WAL beside the file, unless the file is immutable.
    frozen = not (write or os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists())
    return path.absolute().as_uri() + ("?immutable=1" if frozen else "")


def _id(record_id: str) -> bytes:
    return record_id.encode("utf-8", "surrogatepass")


def _unlabelled(run: Trajectory) -> Trajectory:
    """Labels that came with a log must not be taken for the review's."""
    meta = {name: value for name, value in run.meta.items() if name != FIRST_ERROR_ONLY}
    return replace(run, step_labels=None, final_label=None, meta=meta)
