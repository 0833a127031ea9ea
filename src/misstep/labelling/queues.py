"""The orders in which runs are offered. None depends on what any person has labelled."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal

from misstep.core.verdict import Verdict

Queue = Literal["random", "doubt", "disagreement"]


def random_order(ids: Iterable[str], seed: str) -> list[str]:
    """A run's sort key depends only on its id, so adding runs keeps the others in order."""

    def place(id: str) -> bytes:
        return hashlib.sha256(f"{seed}{id}".encode("utf-8", "surrogatepass")).digest()

    return sorted(ids, key=place)


def queue_orders(verdicts: Mapping[str, Sequence[Verdict]], seed: str) -> dict[Queue, list[str]]:
    """The queues that have any runs, given each run's verdicts by its id."""
    shuffled = random_order(verdicts, seed)
    doubts = {id: doubt for id in shuffled if (doubt := _doubt(verdicts[id])) is not None}
    splits = {id: split for id in shuffled if any(split := _disagreement(verdicts[id]))}
    orders: dict[Queue, list[str]] = {
        "random": shuffled,
        "doubt": sorted(doubts, key=doubts.__getitem__, reverse=True),
        "disagreement": sorted(splits, key=splits.__getitem__, reverse=True),
    }
    return {queue: order for queue, order in orders.items() if order}


def _doubt(verdicts: Sequence[Verdict]) -> float | None:
    doubts = [doubt for verdict in verdicts if (doubt := verdict.doubt()) is not None]
    return fmean(doubts) if doubts else None


def _disagreement(verdicts: Sequence[Verdict]) -> tuple[float, float]:
    """Over pairs of judges: the share that differ on the first error, and the steps they split."""
    pairs = list(combinations(verdicts, 2))
    if not pairs:
        return 0, 0
    return (
        fmean(one.first_error != other.first_error for one, other in pairs),
        fmean(
            sum(other.step_labels.get(step, mine) != mine for step, mine in one.step_labels.items())
            for one, other in pairs
        ),
    )
