"""One round: take replies in, judge all that can be judged, and send for what is missing."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from misstep.core.errors import CostLimitError, DeferredError, FatalServiceError, MisstepError
from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import WAITING, Answer, InlineExecutor, Keep, Pending
from misstep.grading.executors.batch.client import DeferringClient
from misstep.grading.executors.batch.ledger import (
    LEDGER,
    Ledger,
    Outbox,
    Spending,
    check_all_is_collected,
)
from misstep.grading.executors.batch.remote import Remote
from misstep.grading.executors.batch.replies import Intake
from misstep.grading.executors.batch.services import OpenAIBatches
from misstep.judges.base import Judge
from misstep.models.chat import ChatSettings
from misstep.models.meter import Meter

log = logging.getLogger("misstep")

_AT_A_TIME = 1000
_ANOTHER_JOB = (
    "this command needs none of the requests that were sent, so its input, its flags or Misstep's "
    "prompt must have changed. Change that back to use their replies. Going on pays anew."
)


class Route(NamedTuple):
    """How requests leave and replies come back: by a batch service, or else in files."""

    batch: bool = False
    write_requests: Path | None = None
    read_replies: Sequence[Path] = ()


class BatchExecutor(InlineExecutor):
    """A run that lacks a reply is left unscored, so that the next round takes it up again."""

    def __init__(
        self,
        judge: Judge,
        concurrency: int,
        reference: bool,
        route: Route,
        max_cost: float | None,
        fresh: bool,
        tell: Callable[[str], None],
    ) -> None:
        super().__init__(judge, concurrency, reference)
        self._route, self._max_cost, self._fresh, self._tell = route, max_cost, fresh, tell
        _check(route, judge)
        self._all: list[DeferringClient] = []
        judge.reconnect(self._new_client)
        # A panel's members may ask one model in the same way.
        self._clients = {client.key: client for client in self._all}

    @contextmanager
    def opened(self, folder: Path | None) -> Iterator[None]:
        with ExitStack() as stack:
            if folder is None and self._route.batch:
                raise MisstepError("a batch is collected through its run folder: give `out`")
            self._folder = folder or Path(stack.enter_context(TemporaryDirectory()))
            check_all_is_collected(self._folder, self._clients if self._route.batch else ())
            if (self._folder / LEDGER).exists():
                with Ledger.opened(self._folder) as ledger:
                    self.resumes_fresh = bool(ledger.note("unfinished") and ledger.note("fresh"))
            yield

    async def run(self, pending: Pending, keep: Keep) -> None:
        """Raises `CostLimitError` if the limit keeps back all that is still needed."""

        def keep_scored(answers: Mapping[str, Answer]) -> None:
            keep({key: each for key, each in answers.items() if each.verdict.status == "done"})

        with Ledger.opened(self._folder) as ledger:
            try:
                await self._begin(ledger)
                remote = Remote(ledger, self._clients, self._tell)
                is_resuming, stop = bool(ledger.open_batches()), ""
                if is_resuming:
                    stop = await remote.collect()
                # The requests may have been written in another folder, or be in the cache by now.
                elif self._route.read_replies and (
                    ledger.count_asked() or await self._judge_all(ledger, pending, keep_scored)
                ):
                    stop = _read_replies(self._route.read_replies, ledger, self._clients)
                waiting = await self._judge_all(ledger, pending, keep)
                if is_resuming and waiting and not any(each.has_resumed for each in self._all):
                    stop = stop or _ANOTHER_JOB
                if stop:
                    raise FatalServiceError(stop)
                await self._send(ledger, remote)
                self.waiting = waiting
            finally:
                await self.judge.close()
                with ledger.transaction():
                    ledger.empty_outbox()

    async def ask(self, seen: Trajectory) -> Verdict:
        try:
            return await super().ask(seen)
        except DeferredError:
            self._deferred += 1
            return Verdict.unscored(WAITING)

    async def _judge_all(self, ledger: Ledger, pending: Pending, keep: Keep) -> int:
        """Returns how many runs lack a reply. Their requests are then in the outbox."""
        self._deferred = 0
        for client in self._all:
            client.use(ledger)
        with ledger.transaction():
            ledger.empty_outbox()
            await super().run(pending, keep)
            ledger.set_note("unfinished", bool(self._deferred))
        return self._deferred

    def _new_client(self, spec: str, meter: Meter, settings: ChatSettings) -> DeferringClient:
        self._all.append(client := DeferringClient(spec, meter, settings))
        if not (self._route.batch or isinstance(client.service, OpenAIBatches)):
            raise MisstepError(
                f"files of requests and replies are in OpenAI's form, which {spec} does not "
                "take: use --batch, or an openai: judge"
            )
        return client

    async def _begin(self, ledger: Ledger) -> None:
        with ledger.transaction():
            # While a job is unfinished, the same command must go on with it, whatever its flags.
            if not (ledger.note("unfinished") or ledger.open_batches()):
                ledger.set_note("spent", 0)
                if self._fresh and not self._route.read_replies:
                    ledger.forget()
            ledger.set_note("fresh", self._fresh or self.resumes_fresh)
            for client in self._all:
                client.use(ledger)
                await client.settle_window(may_connect=self._route.batch)

    async def _send(self, ledger: Ledger, remote: Remote) -> None:
        spending, tell = Spending(ledger, self._max_cost), self._tell
        needed, written = ledger.count_outgoing()
        if self._route.batch:
            await remote.send(spending)
            is_stuck = not ledger.open_batches()
        elif path := self._route.write_requests:
            count, model = _write_requests(path, ledger, self._clients, spending)
            if count:
                tell(f"Wrote {path} for {model}. Requests: {count:,}.")
            is_stuck = not count
        else:
            is_stuck = False
            if written:
                tell(f"Requests that were written, and have no reply: {written:,}.")
            if needed:
                tell(f"Add --write-requests FILE to write the {needed:,} now needed.")
        if spending.refusal and is_stuck:
            raise CostLimitError(spending.refusal)
        if spending.refusal:
            tell("--max-cost keeps some requests back until these have been billed.")


def _check(route: Route, judge: Judge) -> None:
    if route.batch and (route.write_requests or route.read_replies):
        raise MisstepError(
            "--batch sends and collects by itself: give it, or --write-requests and --read-replies"
        )
    for path in route.read_replies:
        if path.is_dir() or not path.exists():
            raise MisstepError(f"--read-replies {path}: no such file")
    if not judge.traits.can_batch:
        raise MisstepError(
            f"the judge {judge.name} asks no chat model at a service, so it has no requests for a "
            "batch: give --judge openai:MODEL"
        )


def _read_replies(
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


def _write_requests(
    path: Path, ledger: Ledger, clients: Mapping[str, DeferringClient], spending: Spending
) -> tuple[int, str | None]:
    """Only one model's, as a batch takes no more. Returns how many, and the model."""
    count = size = 0
    name = next((c.name for key, c in clients.items() if any(ledger.outgoing(key))), None)
    with ledger.transaction(), replacing(path) as file:
        for outbox in (
            Outbox(ledger, key, spending) for key, c in clients.items() if c.name == name
        ):
            while lines := list(outbox.take(_AT_A_TIME, _AT_A_TIME**2)):
                size += sum(map(file.write, (line + b"\n" for line in lines)))
                count += len(lines)
                for id in outbox.taken:
                    ledger.mark_written(id)
    if count > OpenAIBatches.most_requests or size > OpenAIBatches.most_bytes:
        log.warning("%s is too large for one batch at OpenAI: split it, or use --batch", path)
    return count, name
