"""Finding out whether a batch was made, when the service's answer was lost."""

import asyncio
from collections.abc import Callable

from misstep.core.errors import FatalServiceError
from misstep.core.jsonio import dig
from misstep.grading.executors.batch.ledger import Batch, Ledger
from misstep.grading.executors.batch.services import BatchService, State
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile

_DOUBT = "A stopped run may have sent a batch"


def seconds_to_appear(size: int) -> int:
    """A large batch takes a service longer to list, and costs more if it is sent twice."""
    return min(20 + size // 10, 120)


async def find(
    batch: Batch, service: BatchService, ledger: Ledger, tell: Callable[[str], None]
) -> Batch | None:
    """Gives it its name if it exists, and closes it if it surely does not."""
    name, unended = await _look(batch, service, ledger)
    if not (name or unended):
        if batch.account != service.account:
            raise FatalServiceError(
                "a stopped run may have sent it under another key or project than this one. "
                f"Set {service.endpoint.key_variable} as it was then."
            )
        seconds = seconds_to_appear(batch.size)
        tell(f"{_DOUBT}, but none is listed. Looking again in {seconds} seconds.")
        await asyncio.sleep(seconds)
        name, unended = await _look(batch, service, ledger)
    with ledger.transaction():
        if name:
            tell(f"Found {name}, which a stopped run had sent.")
            return ledger.confirm(batch, name)
        if unended:
            tell(f"{_DOUBT}. Its requests wait until {', '.join(unended)} can show if it did.")
        else:
            tell("It never arrived.")
            ledger.close(batch)
    return None


async def _look(batch: Batch, service: BatchService, ledger: Ledger) -> tuple[str, list[str]]:
    """Its name, or else the batches that it may be, whose results are yet to come."""
    unended = []
    async for name, is_sure in service.suspects(batch.clue, batch.size):
        if ledger.knows_batch(name):
            continue
        state = None if is_sure else await service.state(name)
        if state and not state.has_ended:
            unended.append(name)
        elif not state or await _ids_in(state, service, ledger) <= set(ledger.left_in(batch)):
            return name, []
    return "", unended


async def _ids_in(state: State, service: BatchService, ledger: Ledger) -> set[str]:
    found: set[str] = set()
    with ledger.scratch() as file:
        for path in state.results:
            await service.download(path, file)
            ids = (dig(each.value, "custom_id") for each in file_records(InputFile(file, "")))
            found.update(id for id in ids if isinstance(id, str))
    if not found:
        raise FatalServiceError("a batch that may be the one has no results to tell by.")
    return found
