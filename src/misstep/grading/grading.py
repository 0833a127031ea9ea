"""Put runs before a judge."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from misstep.core.concurrency import work_through
from misstep.core.errors import CostLimitError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors.processes import judge_on_cores
from misstep.grading.folder import RunFolder
from misstep.judges.base import Judge
from misstep.judges.checked import checked_verdict
from misstep.judges.masked import MaskedJudge

K = TypeVar("K")

_SECONDS_AT_REST = 0.02


async def judge_all(
    runs: Iterable[tuple[K, Trajectory]],
    judge: Judge,
    keep: Callable[[K, Verdict], None],
    *,
    concurrency: int,
    reference: bool,
) -> None:
    """Hand each verdict to `keep` as it arrives, under the key that its run came with."""

    async def judge_one(item: tuple[K, Trajectory]) -> None:
        key, run = item
        verdict = await checked_verdict(judge, run.for_judge(reference=reference))
        keep(key, verdict.about(run, judge.name))

    try:
        await work_through(runs, judge_one, concurrency)
    finally:
        await judge.close()


async def finish_folder(
    folder: RunFolder,
    judge: Judge,
    concurrency: int,
    on_verdict: Callable[[Verdict], None] = lambda _: None,
) -> None:
    """Judge what the folder still lacks. However that ends, `verdicts.jsonl` is written.

    The exception is a stop before all input is read: a short file would pose as the whole.
    """

    def keep(key: str, verdict: Verdict) -> None:
        folder.put(key, verdict)
        on_verdict(verdict)

    def keep_all(verdicts: dict[str, Verdict]) -> None:
        folder.put_all(verdicts.items())
        for verdict in verdicts.values():
            on_verdict(verdict)
        # The chores get too few turns to keep up with whole batches.
        while folder.tally_more():
            pass

    reference = folder.settings.reference
    chores = asyncio.create_task(_do_chores(folder))
    try:
        if _only_computes(judge):
            await judge_on_cores(
                folder.pending_json(), judge, keep_all, concurrency=concurrency, reference=reference
            )
        else:
            await judge_all(
                folder.pending(), judge, keep, concurrency=concurrency, reference=reference
            )
    except CostLimitError:
        # The totals of a run that is cut short still cover all of its input.
        while folder.load_more():
            await asyncio.sleep(0)
        raise
    finally:
        failure = None if chores.cancel() or chores.cancelled() else chores.exception()
        if folder.is_loaded:
            folder.write_verdicts()
        if failure:
            raise failure


async def _do_chores(folder: RunFolder) -> None:
    """What would otherwise be done before the first call, or after the last reply."""
    while True:
        busy = folder.load_more() or folder.tally_more()
        await asyncio.sleep(0 if busy else _SECONDS_AT_REST)


def _only_computes(judge: Judge) -> bool:
    if judge.name != "builtin":
        return False
    from misstep.judges.builtin import BuiltinJudge

    return type(judge.inner if isinstance(judge, MaskedJudge) else judge) is BuiltinJudge
