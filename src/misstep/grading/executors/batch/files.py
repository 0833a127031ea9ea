"""Requests and replies in files that the user carries, in OpenAI's batch form."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from misstep.core.files import replacing
from misstep.grading.executors.batch.client import DeferringClient
from misstep.grading.executors.batch.ledger import Ledger
from misstep.grading.executors.batch.outbox import Outbox, Purse
from misstep.grading.executors.batch.replies import Intake
from misstep.grading.executors.batch.services import OpenAIBatches

log = logging.getLogger("misstep")

_AT_A_TIME = 1000


def read_replies(
    paths: Sequence[Path], ledger: Ledger, clients: Mapping[str, DeferringClient]
) -> str:
    """Returns why to stop, if there is a reason."""
    recognised, stop = 0, ""
    for path in paths:
        intake = Intake(ledger, clients)
        with ledger.transaction():
            intake.read(path)
        intake.warn(path)
        recognised, stop = recognised + intake.recognised, stop or intake.stop
    if not recognised:
        return (
            f"no reply to this run's requests is in {', '.join(map(str, paths))}. Give the batch's "
            "output file, with the same input and flags as wrote the requests."
        )
    return stop


def write_requests(
    path: Path, ledger: Ledger, clients: Mapping[str, DeferringClient], purse: Purse
) -> tuple[int, str | None]:
    """Only one model's, as a batch takes no more. Returns how many, and the model."""
    count = size = 0
    name = next((c.name for key, c in clients.items() if any(ledger.outgoing(key))), None)
    with ledger.transaction(), replacing(path) as file:
        for outbox in (Outbox(ledger, key, purse) for key, c in clients.items() if c.name == name):
            while lines := list(outbox.take(_AT_A_TIME, _AT_A_TIME**2)):
                size += sum(map(file.write, (line + b"\n" for line in lines)))
                count += len(lines)
                for id in outbox.taken:
                    ledger.mark_written(id)
    if count > OpenAIBatches.most_requests or size > OpenAIBatches.most_bytes:
        log.warning("%s is too large for one batch at OpenAI: split it, or use --batch", path)
    return count, name
