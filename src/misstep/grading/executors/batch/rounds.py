"""One round: take replies in, judge all that can be judged, and send for what is missing."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core.errors import CostLimitError, FatalServiceError, MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors.batch.client import DeferringClient
from misstep.grading.executors.batch.files import read_replies, write_requests
from misstep.grading.executors.batch.ledger import Ledger
from misstep.grading.executors.batch.outbox import Purse
from misstep.grading.executors.batch.remote import Remote
from misstep.grading.executors.batch.services import OpenAIBatches
from misstep.grading.folder import RunFolder
from misstep.grading.grading import finish_folder
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.deferral import DeferredError, deferring_client
from misstep.judges.registry import load_judge
from misstep.models.chat import ChatSettings
from misstep.models.meter import Meter

_WAITING = "waiting for a reply from a batch"
_ANOTHER_JOB = (
    "this command needs none of the requests that were sent, so its input, its flags or Misstep's "
    "prompt must have changed. Change that back to use their replies. Going on pays anew."
)


class Route(NamedTuple):
    """How requests leave and replies come back: by a batch service, or else in files."""

    batch: bool = False
    write_requests: Path | None = None
    read_replies: Sequence[Path] = ()


class Rounds:
    def __init__(self, spec: str, options: JudgeOptions, meter: Meter, route: Route) -> None:
        self._route, self._max_cost = route, meter.max_cost
        self._all: list[DeferringClient] = []
        token = deferring_client.set(self._new_client)
        try:
            self.judge = load_judge(spec, options, meter)
        finally:
            deferring_client.reset(token)
        if not self._all:
            raise MisstepError(
                f"the judge {spec} asks no chat model at a service, so it has no requests for a "
                "batch: give --judge openai:MODEL"
            )
        # A panel's members may ask one model in the same way.
        self.clients = {client.key: client for client in self._all}
        self.waiting = 0
        """Runs that lack a reply which is on its way."""

    async def play(
        self,
        folder: RunFolder,
        concurrency: int,
        advance: Callable[[bool], None],
        tell: Callable[[str], None],
        *,
        fresh: bool,
    ) -> None:
        """Raises `CostLimitError` if the limit keeps back all that is still needed."""

        def on_verdict(verdict: Verdict) -> None:
            advance(verdict.error not in (None, _WAITING))

        async def judge_runs() -> int:
            judge = _Patient(self.judge)
            for client in self._all:
                client.use(ledger)
            with ledger.transaction():
                ledger.empty_outbox()
                await finish_folder(folder, judge, concurrency, on_verdict)
                ledger.set_note("unfinished", bool(judge.waiting))
            return judge.waiting

        with Ledger.opened(folder.path) as ledger:
            try:
                await self._begin(ledger, fresh)
                remote = Remote(ledger, self.clients, tell)
                is_resuming, stop = bool(ledger.open_batches()), ""
                if is_resuming:
                    stop = await remote.collect()
                # The requests may have been written in another folder, or be in the cache by now.
                elif self._route.read_replies and (ledger.count_asked() or await judge_runs()):
                    stop = read_replies(self._route.read_replies, ledger, self.clients)
                waiting = await judge_runs()
                if is_resuming and waiting and not any(each.has_resumed for each in self._all):
                    stop = stop or _ANOTHER_JOB
                if stop:
                    raise FatalServiceError(stop)
                await self._send(ledger, remote, tell)
                self.waiting = waiting
            finally:
                for client in self._all:
                    await client.close()
                with ledger.transaction():
                    ledger.empty_outbox()

    def _new_client(self, spec: str, meter: Meter, settings: ChatSettings) -> DeferringClient:
        self._all.append(client := DeferringClient(spec, meter, settings))
        if not (self._route.batch or isinstance(client.service, OpenAIBatches)):
            raise MisstepError(
                f"files of requests and replies are in OpenAI's form, which {spec} does not "
                "take: use --batch, or an openai: judge"
            )
        return client

    async def _begin(self, ledger: Ledger, fresh: bool) -> None:
        with ledger.transaction():
            # While a job is unfinished, the same command must go on with it, whatever its flags.
            if not (ledger.note("unfinished") or ledger.open_batches()):
                ledger.set_note("spent", 0)
                if fresh and not self._route.read_replies:
                    ledger.forget()
            for client in self._all:
                client.use(ledger)
                await client.settle_window(may_connect=self._route.batch)

    async def _send(self, ledger: Ledger, remote: Remote, tell: Callable[[str], None]) -> None:
        purse = Purse(ledger, self._max_cost)
        needed, written = ledger.count_outgoing()
        if self._route.batch:
            await remote.send(purse)
            is_stuck = not ledger.open_batches()
        elif path := self._route.write_requests:
            count, model = write_requests(path, ledger, self.clients, purse)
            tell(f"Wrote {path} for {model or self.judge.name}. Requests: {count:,}.")
            is_stuck = not count
        else:
            is_stuck = False
            if written:
                tell(f"Requests that were written, and have no reply: {written:,}.")
            if needed:
                tell(f"Add --write-requests FILE to write the {needed:,} now needed.")
        if purse.refusal and is_stuck:
            raise CostLimitError(purse.refusal)
        if purse.refusal:
            tell("--max-cost keeps some requests back until these have been billed.")


class _Patient:
    """Leaves a run that waits unscored, so that the next round takes it up again."""

    def __init__(self, inner: Judge) -> None:
        self.name, self._inner = inner.name, inner
        self.waiting = 0

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._inner.fingerprint

    async def judge(self, trajectory: Trajectory) -> Verdict:
        try:
            return await self._inner.judge(trajectory)
        except DeferredError:
            self.waiting += 1
            return Verdict.unscored(_WAITING)

    async def close(self) -> None:
        await self._inner.close()
