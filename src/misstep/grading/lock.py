"""Taking a folder for one run's output."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from misstep.core.errors import MisstepError
from misstep.core.files import remove_drafts
from misstep.grading.rescue import rescue
from misstep.grading.store import PAGE_SIZE, DamagedStoreError, Store
from misstep.readers.files import RUN_STORE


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
            raise rescue(file, made, error.cause) from None
