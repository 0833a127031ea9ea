"""Holding out whole tasks, so that no test run has a relative among the training runs."""

from collections.abc import Iterable

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.evaluation.published import task_family


def is_held_out(task: str, share: float, seed: int = 0) -> bool:
    """Decided by the task's name alone, so more data never moves a task to the other side."""
    return int(jsonio.digest([seed, task])[:12], 16) < share * 16**12


def split_tasks(runs: Iterable[Trajectory]) -> dict[str, str]:
    """By `record_id`, the task that decides a run's side. A sub-agent's is its parent's."""
    known = {run.record_id: (run.parent_id, task_family(run) or run.record_id) for run in runs}

    def task_of(record_id: str) -> str:
        ancestors: list[str] = []
        while record_id in known and record_id not in ancestors:
            ancestors.append(record_id)
            parent, task = known[record_id]
            if not parent:
                return task
            record_id = parent
        # The parent is absent, or the parents form a cycle.
        return min(ancestors[ancestors.index(record_id) :]) if record_id in ancestors else record_id

    return {record_id: task_of(record_id) for record_id in known}
