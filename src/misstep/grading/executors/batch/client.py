"""A served chat model that calls nobody: it has the reply already, or notes the request."""

from misstep.core import jsonio
from misstep.core.errors import DeferredError, UnscoredError
from misstep.grading.executors.batch.ledger import Ledger, Outgoing, Wording
from misstep.grading.executors.batch.services import Outcome, batch_service
from misstep.models.chat import ChatRequest, ChatSettings, ContextOverflowError, Reply, cap_within
from misstep.models.client import ChatClient, prompt_tokens
from misstep.models.failures import Kind
from misstep.models.meter import Meter
from misstep.models.pricing import Allowance, Prices
from misstep.models.tokens import Usage, estimate_tokens

_BATCH_PRICE = 0.5
"""As a share of the usual one, at both OpenAI and Anthropic."""


class _BatchPrices(Prices):
    def cost(self, usage: Usage) -> float | None:
        cost = super().cost(usage)
        return cost if cost is None or usage.cost is not None else cost * _BATCH_PRICE


class DeferringClient(ChatClient):
    _ledger: Ledger
    _asked_before: int

    def __init__(self, spec: str, meter: Meter, settings: ChatSettings) -> None:
        super().__init__(spec, meter, settings)
        self.name = spec
        self.key = jsonio.digest(self.fingerprint)[:16]
        self._wire = backend = self._backend
        self.service = batch_service(backend, settings.deadline)
        maker = self.service.maker
        self._prices = _BatchPrices(backend.model, backend.endpoint.url, maker, settings.price)
        self._start_afresh()
        self._stated_window: int | None = None
        """From a refusal. It is kept out of `reply_cap`, which decides how a run is split."""
        self.has_resumed = False
        """Whether a judge has wanted any request that an earlier command noted."""

    def use(self, ledger: Ledger) -> None:
        self._ledger, self._asked_before = ledger, ledger.count_asked()
        self._wire.recall(*ledger.note(f"lessons {self.key}") or ([], None))

    async def settle_window(self, *, may_connect: bool) -> None:
        """Every round must split a long run alike, or its parts would be paid for again."""
        if self._settings.context_window:
            return
        name = f"window {self.key}"
        if (noted := self._ledger.note(name)) is None:
            noted = [await super().context_window() if may_connect else self.known_window()]
            self._ledger.set_note(name, noted)
        [self._window] = noted

    async def context_window(self) -> int | None:
        return self._window

    def charge(self, outcome: Outcome, tokens_sent: int) -> float:
        """Meter a reply as it comes in, which is once. Returns its cost, where that is known."""
        reply = self._wire.read(outcome.body)
        usage = reply.usage
        if outcome.failure and not (usage.input or usage.output or usage.cost):
            return 0
        # A server that gives no counts is not free for that.
        read, written = usage.input or tokens_sent, usage.output or estimate_tokens(reply.text)
        cost = self._prices.cost(
            Usage(read, written, usage.cache_read, usage.cache_write, usage.cost)
        )
        self._meter.add(read, written, cost)
        return cost or 0

    def can_reword(self, outcome: Outcome, wording: Wording) -> bool:
        """Whether the failure shows a better way to ask, which later rounds then use."""
        failure, before = outcome.failure, self._wire.lessons
        if not (failure and self._wire.learn(failure, wording.features, wording.cap)):
            return False
        if self._wire.lessons != before:
            self._ledger.set_note(f"lessons {self.key}", self._wire.lessons)
        return True

    async def _call(self, request: ChatRequest, fixed_cap: int | None) -> tuple[Reply, Allowance]:
        id = f"misstep-{self._key(request)[:40]}"
        self.has_resumed = self.has_resumed or self._ledger.is_among_first(self._asked_before, id)
        stored = self._ledger.reply(id)
        if stored is None:
            if not self._ledger.is_at_service(id):
                cap = self.reply_cap and cap_within(self._stated_window or self._window)
                self._queue(id, request, fixed_cap or cap)
            raise DeferredError
        status, body = jsonio.loads(stored)
        outcome = Outcome.of(status, body, self._endpoint)
        if not (failure := outcome.failure):
            return self._wire.read(outcome.body), Allowance(fixed_cap)
        if failure.kind is Kind.OVERFLOW:
            self._stated_window = failure.window or self._stated_window
            raise ContextOverflowError(f"the prompt is too long: {failure}", failure.window)
        if failure.kind in (Kind.REJECTED, Kind.DENIED):
            raise UnscoredError(f"the service refused this request: {failure}")
        raise UnscoredError(f"the request failed in every batch: {failure.message}")

    async def _always_reports(self, prompt_size: int) -> bool:
        try:
            return await super()._always_reports(prompt_size)
        except DeferredError:
            self._tiny_prompt_size = None
            raise

    def _queue(self, id: str, request: ChatRequest, cap: int | None) -> None:
        request = self._prompt_cache.marked(request)  # Votes in a batch do not wait for each other.
        wording = Wording(*self._wire.usable(request, cap))
        line = self.service.line(id, self._wire.write(request, *wording))
        tokens = prompt_tokens(request)
        ceiling = self._budget.ceiling(tokens, wording.cap or cap_within(self._window))
        self._ledger.queue(self.key, wording, Outgoing(id, tokens, ceiling, jsonio.dumps(line)))
