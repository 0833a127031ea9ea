"""The kinds of row, and the types of their columns."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from misstep.core.labels import Neutral
from misstep.training.export import pairs, rows
from misstep.training.export.counts import LeftOut
from misstep.training.export.spool import Group

ROW_FORMAT = 1

Columns = dict[str, str | list[str]]
"""Types as `datasets` names them. One in brackets is a list of that type."""

SHARED_COLUMNS: Columns = {
    "format": "int64",
    "kind": "string",
    "record_id": "string",
    "task_id": "string",
    "split_task": "string",
    "labelled_by": "string",
    "judge": "string",
}


class Kind(NamedTuple):
    rows: Callable[[Group, Neutral, LeftOut], Iterator[rows.Row]]
    neutral: Neutral
    """The default."""
    is_two_way: bool
    columns: Columns


KINDS = {
    "stepwise": Kind(
        rows.stepwise,
        Neutral.GOOD,
        is_two_way=True,
        columns={
            "prompt": "string",
            "completions": ["string"],
            "labels": ["bool"],
            "steps": ["int64"],
            "step_labels": ["int64"],
        },
    ),
    "chat": Kind(
        rows.chat, Neutral.SKIP, is_two_way=True, columns={"messages": ["json"], "tools": "string"}
    ),
    "pairs": Kind(
        pairs.pairs,
        Neutral.SKIP,
        is_two_way=False,
        columns={
            "prompt": ["json"],
            "chosen": ["json"],
            "rejected": ["json"],
            "tools": "string",
            "step": "int64",
            "chosen_label": "int64",
            "rejected_label": "int64",
            "rejected_record_id": "string",
        },
    ),
    "rewards": Kind(
        rows.rewards,
        Neutral.KEEP,
        is_two_way=False,
        columns={
            "messages": ["json"],
            "tools": "string",
            "steps": ["int64"],
            "rewards": ["float64"],
            "advantages": ["float64"],
            "rollouts": "int64",
            "final_label": "int64",
        },
    ),
}
