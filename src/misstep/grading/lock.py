"""Taking a folder for one job's output, and rescuing its store if that is damaged."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, remove_drafts
from misstep.grading.store import PAGE_SIZE, DamagedStoreError, Store, is_sound

# More rows than lie under one inner page of a table.
_MOST_LOST_TOGETHER = 50_000
_PAGE_COUNT_IN_HEADER = slice(28, 32)


def _rescue(path: Path, outputs: Iterable[Path], cause: object) -> MisstepError:
    """Nothing is deleted. The command stops, as going on may cost money that a backup would save.

    Only results are rescued, since a command loads its items anew. `verdicts.jsonl` is no help, as
    it does not say which input each verdict was for.
    """
    with TemporaryDirectory(prefix=".rescue-", dir=path.parent) as scratch:
        new = Path(scratch, path.name)
        with closing(Store(new)) as store, store.transaction():
            store.set_results(_readable_results(path))
            if not store.has_results():
                store.set_results(_readable_results(_with_new_header(path, Path(scratch))))
            rescued = store.count_done()
        aside = next(one for n in count(1) if not (one := path.with_name(f"damaged-{n}")).exists())
        aside.mkdir()
        for file in filter(Path.exists, [*outputs, *_files_of(path)]):
            shutil.move(file, aside / file.name)
        for file in _files_of(new):
            file.replace(path.with_name(file.name))
    return MisstepError(
        f"{path} was damaged ({cause}). Results rescued into a new store: {rescued:,}. "
        f"The old store and the files made from it are now in {aside}. "
        "Run the same command again to finish: it repeats only what was lost"
    )


def _readable_results(path: Path) -> Iterator[tuple[str, bool, bytes]]:
    """Each row is sought afresh, since a scan would end at the first bad page."""
    query = """SELECT rowid, key, done IS 1, body, checksum FROM results
        WHERE rowid >= ? ORDER BY 1 LIMIT 1"""
    with closing(sqlite3.connect(path)) as database:
        # Or a file that is shorter than its header says is refused whole.
        database.execute("PRAGMA writable_schema = ON")
        place = lost = 0
        while lost < _MOST_LOST_TOGETHER:
            place, lost = place + 1, lost + 1
            with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
                if not (row := database.execute(query, (place,)).fetchone()):
                    return
                found, key, done, body, checksum = row
                if is_sound(key, done, body, checksum):
                    yield key, done, body
                if found >= place:
                    place, lost = found, 0


def _with_new_header(path: Path, scratch: Path) -> Path:
    """A copy with a new first page. That holds only the schema, which every store shares."""
    copy = scratch / "copy"
    Store(copy).close()
    header = bytearray(copy.read_bytes()[:PAGE_SIZE])
    header[_PAGE_COUNT_IN_HEADER] = bytes(4)  # SQLite then goes by the file's size.
    for file in _files_of(path):
        shutil.copyfile(file, scratch / file.name.replace(path.name, copy.name))
    with copy.open("r+b") as content:
        content.write(header)
    return copy


def _files_of(store: Path) -> list[Path]:
    files = (store.with_name(store.name + suffix) for suffix in ("", "-wal", "-shm"))
    return list(filter(Path.exists, files))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The folder is made if need be. One process has it at a time."""
    if path.exists() and not path.is_dir():
        raise MisstepError(f"{path} is a file; --out takes a folder")
    with ExitStack() as stack:
        path.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(path / ".lock", timeout=0, thread_local=False))
        except Timeout:
            raise MisstepError(
                f"another Misstep process is using {path}: wait for it, or give another --out"
            ) from None
        yield


@contextmanager
def locked_store(path: Path, outputs: Iterable[str], *, rival: str) -> Iterator[Store]:
    """The store of a folder. A damaged one is rescued.

    `outputs` are the files that the run will overwrite. `rival` marks another kind of run.
    """
    with locked(path):
        if (path / rival).exists():
            raise MisstepError(f"{path} holds another command's run ({rival}): give another --out")
        file, made = path / RUN_STORE, [path / name for name in outputs]
        present = [output.name for output in made if output.exists()]
        if present and not file.exists():
            raise MisstepError(
                f"{path} holds {present[0]} but no {RUN_STORE} to make it again from, "
                "so it would be lost: move it, or give another --out"
            )
        for output in made:
            remove_drafts(output)
        try:
            # SQLite would take it for a new one.
            if present and file.stat().st_size < PAGE_SIZE:
                raise DamagedStoreError(file, "it is cut off")
            with closing(Store(file)) as store:
                store.check()
                yield store
        except DamagedStoreError as error:
            raise _rescue(file, made, error.cause) from None
