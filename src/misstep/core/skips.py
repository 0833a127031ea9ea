"""Telling a user of skipped records without flooding the screen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

REST_LEFT = "the rest of the file is not read"

_TOLD_SKIPS = 10


class SkipTeller:
    """Tells of the first few skipped records, and of any that costs the rest of its file."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._count = self._untold = 0

    def __call__(self, skipped: object) -> None:
        self._count += 1
        if self._count <= _TOLD_SKIPS or REST_LEFT in str(skipped):
            self._tell(f"skipped {skipped}")
        else:
            self._untold += 1

    def finish(self) -> None:
        if self._untold:
            self._tell(f"skipped {self._untold:,} more, {self._count:,} records in all")
        self._count = self._untold = 0


class Tally:
    """For each kind of trouble, how often it came, and where first."""

    def __init__(self) -> None:
        self._kinds: dict[str, tuple[int, str]] = {}

    def add(self, kind: str, where: str) -> None:
        count, first = self._kinds.get(kind, (0, where))
        self._kinds[kind] = (count + 1, first)

    def lines(self) -> list[str]:
        return [f"{kind}: {n:,} (first, {first})" for kind, (n, first) in self._kinds.items()]

    @contextmanager
    def told(self, note: Callable[[str], None]) -> Iterator[None]:
        """Tells what the block adds, even if it is left early."""
        try:
            yield
        finally:
            for line in self.lines():
                note(line)
            self._kinds.clear()
