"""Telling a user of skipped records without flooding the screen."""

from collections.abc import Callable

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
