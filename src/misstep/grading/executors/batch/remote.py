"""Sending batches to a service and collecting them, with no request paid for twice.

Neither service can tell a repeated call from a new one. So a batch is put in the ledger before it
is made, and if the answer is lost, its requests stay there until it is found or shown not to exist.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from misstep.core.errors import FatalServiceError
from misstep.core.jsonio import dig
from misstep.grading.executors.batch.client import DeferringClient
from misstep.grading.executors.batch.ledger import Batch, Ledger, Outbox, Spending
from misstep.grading.executors.batch.replies import ADVICE, Intake
from misstep.grading.executors.batch.services import BatchService, State
from misstep.models.failures import Failure, Kind
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile

log = logging.getLogger("misstep")

_WITHOUT_BATCHES = "For a server with no batch service, leave out --batch."
_QUEUE_IS_FULL = "token_limit_exceeded"
_QUEUE_SHARE = 0.8
"""Of the tokens that were too many, since ours are only estimated."""


class Remote:
    def __init__(
        self, ledger: Ledger, clients: Mapping[str, DeferringClient], tell: Callable[[str], None]
    ) -> None:
        self._ledger = ledger
        self._clients = clients
        self._tell = tell

    async def collect(self) -> str:
        """Take in the batches that have ended. Returns why to send nothing more, if anything."""
        ledger, stops = self._ledger, []
        queued = {model: ledger.tokens_at_service(model) for model in self._clients}
        for batch in ledger.open_batches():
            service = self._clients[batch.model].service
            try:
                if named := (
                    batch
                    if batch.name
                    else await _find_unconfirmed(batch, service, ledger, self._tell)
                ):
                    stops.append(await self._collect(named, service, queued[batch.model]))
            except FatalServiceError as error:  # The other batches may be sound.
                stops.append(
                    f"cannot collect {batch.name or 'a batch'}: {error} Its requests are not sent "
                    f"again. If it is lost for good, let any others end, then delete {ledger.path} "
                    "to pay anew."
                )
        return next(filter(None, stops), "")

    async def send(self, spending: Spending) -> None:
        for model, client in self._clients.items():
            service, queue = client.service, self._ledger.note(f"queue {model}")
            outbox = Outbox(self._ledger, model, spending, queue)
            with self._ledger.scratch() as file:
                while True:
                    with file.open("wb") as content:
                        lines = outbox.take(service.most_requests, service.most_bytes)
                        content.writelines(service.packed(lines))
                    if not (outbox.taken and await self._submit(client, file, outbox.taken)):
                        break

    async def _submit(self, client: DeferringClient, file: Path, ids: list[str]) -> bool:
        service, ledger = client.service, self._ledger
        try:
            clue = await service.prepare(file)
        except FatalServiceError as error:
            raise FatalServiceError(f"cannot send a batch: {error}\n{_WITHOUT_BATCHES}") from None
        with ledger.transaction():
            batch = ledger.intend(client.key, service.account, clue, ids)
        try:
            async with asyncio.timeout(service.deadline):
                response = await service.create(file, clue)
            name, failure = dig(response.body, "id"), response.failure
        except TimeoutError:
            name, failure = None, Failure(Kind.FAULT, "no answer within --deadline")
        if not failure and isinstance(name, str) and name:
            with ledger.transaction():
                ledger.confirm(batch, name)
            self._tell(f"Sent {name} for {client.name}. Requests: {batch.size:,}.")
            return True
        if not (failure and _made_nothing(failure)):
            self._tell(
                f"It is not known whether the batch arrived "
                f"({failure or 'the answer had no id'}). The next run will look for it."
            )
            return False
        with ledger.transaction():
            ledger.close(batch)
        if failure.kind is not Kind.LIMIT:
            advice = (
                _WITHOUT_BATCHES if failure.kind is Kind.DENIED else ADVICE.get(failure.kind, "")
            )
            raise FatalServiceError(
                f"{service.endpoint.url} did not take the batch: {failure}. {advice}".rstrip()
            )
        self._tell(f"{service.endpoint.url} takes no more batches for now: {failure}")
        return False

    async def _collect(self, batch: Batch, service: BatchService, queued_tokens: int) -> str:
        ledger, name = self._ledger, batch.name or ""
        state = await service.state(name)
        if not state.has_ended:
            share = f"{state.finished:,} done of " if state.finished else ""
            self._tell(f"{name} has not ended. Requests: {share}{batch.size:,}.")
            return ""
        intake = await self._take_in(state, service)
        intake.warn(name)
        if intake.saw_damage and ledger.left_in(batch):
            self._tell(f"Downloading the results of {name} again.")
            intake = await self._take_in(state, service)
        if state.results and not intake.recognised:
            raise FatalServiceError("its results hold none of its requests.")
        missing = ledger.left_in(batch)
        with ledger.transaction():
            stop = intake.stop or self._ending(batch, state, queued_tokens)
            if missing and not (stop or state.refusal):
                log.warning("%s has no result for %d of its requests", name, len(missing))
                for id in missing:
                    intake.give_up_on(id, "its batch had no result for it")
            ledger.close(batch)
        if not state.refusal:
            self._tell(f"Collected {name}.")
        return stop

    async def _take_in(self, state: State, service: BatchService) -> Intake:
        intake = Intake(self._ledger, self._clients)
        for path in state.results:
            with self._ledger.scratch() as file:
                await service.download(path, file)
                with self._ledger.transaction():
                    intake.read(file)
        return intake

    def _ending(self, batch: Batch, state: State, queued_tokens: int) -> str:
        """Why to stop, if a batch did not run its course."""
        if state.was_cancelled:
            return f"{batch.name} was cancelled. Its finished replies are kept."
        if not state.refusal:
            return ""
        refusal = self._clients[batch.model].service.endpoint.scrub_error(state.refusal)[:500]
        if _QUEUE_IS_FULL not in refusal or batch.size == 1:
            return f"{batch.name} failed, and none of it was run: {refusal}"
        stated = re.search(r"Limit: (\d[\d,]*)", refusal)
        limit = int(stated[1].replace(",", "")) if stated else queued_tokens // 2
        queue = int(min(limit, queued_tokens) * _QUEUE_SHARE)
        self._ledger.set_note(f"queue {batch.model}", queue)
        self._tell(
            f"{batch.name} did not fit the queue, so about {queue:,} tokens are sent at a time."
        )
        return ""


def _made_nothing(failure: Failure) -> bool:
    """After a time-out, a reset or a server's error, the batch may exist all the same."""
    status = failure.status or 0
    is_refusal = status == 529 or (400 <= status < 500 and status not in (408, 409, 499))
    return is_refusal or failure.kind is Kind.UNREACHABLE


_DOUBT = "A stopped run may have sent a batch"


def seconds_to_appear(size: int) -> int:
    """A large batch takes a service longer to list, and costs more if it is sent twice."""
    return min(20 + size // 10, 120)


async def _find_unconfirmed(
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
