"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

from asyncio import CancelledError
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from misstep.cli.output import Exit, tell
from misstep.core.errors import CostLimitError, FatalServiceError
from misstep.grading.progress import cost_text, counting
from misstep.grading.store import Counts
from misstep.models.meter import Meter

if TYPE_CHECKING:
    from misstep.grading.job import Estimate

_SECONDS_BETWEEN_LINES = 15


def usage_text(meter: "Meter | Estimate") -> str:
    hint = " (give --price)" if meter.cost is None else ""
    return (
        f"{meter.calls:,} model calls and {meter.cached_calls:,} from the cache, "
        f"{meter.input_tokens:,} tokens in and {meter.output_tokens:,} out, "
        f"{cost_text(meter)}{hint}"
    )


class Folder(Protocol):
    path: Path

    def counts(self) -> Counts: ...


@contextmanager
def watched(
    folder: Folder, meter: Meter, results: str, is_loaded: Callable[[], bool] = lambda: True
) -> Iterator[Callable[[bool], None]]:
    """Show progress, and say what is kept if the work stops. Only the cost limit stops quietly."""

    def kept() -> str:
        total, done, not_redone = folder.counts()
        share = f"{done + not_redone:,}" + (f" of {total:,}" if is_loaded() else "")
        return f"{share} {results} are kept in {folder.path}. Run again to finish."

    try:
        with _progress(folder, meter, is_loaded) as advance:
            yield advance
        if old := folder.counts().not_redone:
            tell(f"note: {old:,} earlier {results} stay, as nothing has replaced them.")
    except CostLimitError as error:
        tell(f"stopped: {error}\n{kept()}")
    except FatalServiceError as error:
        raise FatalServiceError(f"{error}\n{kept()}") from None
    except (KeyboardInterrupt, CancelledError):
        tell(f"Interrupted. {kept()}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    finally:
        if meter.calls or meter.cached_calls:
            tell(f"Used {usage_text(meter)}.")


@contextmanager
def _progress(
    folder: Folder, meter: Meter, is_loaded: Callable[[], bool]
) -> Iterator[Callable[[bool], None]]:
    """Yields a function to call as each item ends, with whether it failed."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    loaded, done, _ = folder.counts()
    task = bar.add_task("", total=loaded if is_loaded() else None, completed=done)

    def show(done: int, total: int | None, status: str) -> None:
        if console.is_terminal:
            bar.update(task, total=total, completed=done, description=status)
        else:
            tell(f"{done}/{total or '?'}, {status}")

    apart = 0 if console.is_terminal else _SECONDS_BETWEEN_LINES
    with bar:
        yield counting(folder.counts, is_loaded, meter, show, apart)
