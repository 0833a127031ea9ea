"""How far a job is, and what it has cost, for whatever shows it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from misstep.grading.store import Counts
from misstep.models.meter import Meter

if TYPE_CHECKING:
    from misstep.grading.job import Estimate

Show = Callable[[int, int | None, str], None]
"""Takes how many are done, the total once it is known, and the pace and cost in words."""


def cost_text(meter: "Meter | Estimate") -> str:
    if meter.cost is None:
        return "cost unknown"
    return f"${meter.cost:.4f}" if 0 < meter.cost < 1 else f"${meter.cost:,.2f}"


def counting(
    counts: Callable[[], Counts],
    is_loaded: Callable[[], bool],
    meter: Meter,
    show: Show,
    seconds_apart: float,
) -> Callable[[bool], None]:
    """Gives a function to call as each item ends, with whether it failed."""
    done_before = counts().done
    total = None
    started = last_shown = time.monotonic()
    finished = failures = 0

    def advance(failed: bool) -> None:
        nonlocal finished, failures, last_shown, total
        finished, failures, now = finished + 1, failures + failed, time.monotonic()
        if now - last_shown < seconds_apart:
            return
        if total is None and is_loaded():
            total = counts().total
        last_shown, pace = now, finished / max(now - started, 1e-3)
        show(done_before + finished, total, f"{pace:,.1f}/s, {cost_text(meter)}, {failures} failed")

    return advance
