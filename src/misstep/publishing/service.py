"""What the tracing services share: requests with retries, and batches of scores.

A batch is followed up until every score in it is taken or refused.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import aclosing, nullcontext
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError
from misstep.models.connection import Connection
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind
from misstep.models.retry import Retrier
from misstep.publishing.scores import Score

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[ -~]*", re.ASCII)

_HEX_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16}", re.IGNORECASE)

_MOST_SCORES = 100
_MOST_BYTES = 900_000
"""Under the 1 MiB that Langfuse takes, and that proxies take by default."""
_FAILURES_IN_A_ROW = 2


def setting(*variables: str) -> str:
    """The first of these that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


def listed_headers(*variables: str) -> dict[str, str]:
    """OpenTelemetry's form, which Phoenix shares: `name=value` pairs, escaped as in a URL."""
    pairs = [pair.partition("=") for pair in setting(*variables).split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise MisstepError(f"{' or '.join(variables)} must have the form name=value,name=value")
    return {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}


class Address(Endpoint):
    """An endpoint that is opened by headers, any of which may be a secret."""

    def __init__(self, url: str, key_variables: tuple[str, ...], headers: Mapping[str, str]):
        words = {word for value in headers.values() for word in value.split()}
        try:
            super().__init__(url, key_variables, "", other_secrets=words - {"Basic", "Bearer"})
        except MisstepError:
            raise MisstepError(
                "the service's address is not a URL. Give --endpoint, or the service's own "
                "variable, in the form https://HOST"
            ) from None
        self.key, self.key_variable = "", ", ".join(key_variables)
        if not all(_HEADER.fullmatch(f"{name}:{value}") for name, value in headers.items()):
            raise MisstepError(
                f"{self.key_variable}: a value holds characters that no key has. Copy it again."
            )
        self.headers |= headers

    def check_key(self) -> None:
        """Each service checks its own, in `Service.check_keys`."""

    def shown(self, said: object) -> str:
        """A service's words as one line that is safe to show."""
        return " ".join(self.scrub_error(str(said or "no reason given")).split())[:500]


class Reply(NamedTuple):
    status: int
    body: Any
    """Parsed JSON, or else text. It may hold secrets."""
    said: str
    """For a failure, the body as one line that is safe to show."""


class Link:
    """Requests to one service, with the model services' retries and care for secrets."""

    def __init__(self, address: Address, deadline: float, retried: Container[int]):
        self._connection = Connection(address, {"content-type": "application/json"})
        self._retrier = Retrier(address, deadline)
        self._retried = retried

    async def post(self, path: str, body: object, **query: str) -> Reply:
        """Raises `UnscoredError` when retries run out, and `FatalServiceError` for a bad key."""
        content = jsonio.dumps(body)
        self._connection.open()
        return await self._retrier.run(nullcontext, lambda _: self._attempt(path, query, content))

    async def aclose(self) -> None:
        await self._connection.close()

    async def _attempt(self, path: str, query: dict[str, str], content: bytes) -> Reply | Failure:
        response = await self._connection.request(
            "POST", path, data=content, params=query, redirects=False
        )
        # A failure's words and its wait are of use, but its kind was chosen for model services.
        match response.status, response.failure:
            case None, Failure() as failure:
                return failure
            case 401, Failure() as failure:
                return replace(failure, kind=Kind.BAD_KEY)
            case status, Failure() as failure if status in self._retried:
                return replace(failure, kind=Kind.LIMIT if status == 429 else Kind.FAULT)
        return Reply(response.status or 0, response.body, str(response.failure))


class Refusal(NamedTuple):
    scores: list[Score]
    cause: str
    only: int | None = None
    """How many of them were refused, where it was not all and the service does not say which."""


class Result(NamedTuple):
    """What became of a batch. The scores that are in neither list were taken."""

    refused: tuple[Refusal, ...] = ()
    again: tuple[list[Score], ...] = ()
    """Smaller batches to send in its place."""


class Service(ABC):
    title: str
    address: Address
    retried: Container[int] = frozenset((408, 429, *range(500, 600)))
    needs_kind = False

    @abstractmethod
    def __init__(self, url: str | None) -> None:
        """With no address, it takes one from the service's usual variables."""

    @abstractmethod
    def item(self, score: Score) -> object:
        """A score as the service takes it."""

    @abstractmethod
    async def send(self, link: Link, scores: list[Score]) -> Result: ...

    def knows(self, trace_id: str, span_id: str) -> bool:
        return bool(_HEX_IDS.fullmatch(f"{trace_id} {span_id}"))

    def check_keys(self) -> None:  # noqa: B027
        """Stop before a request that could only be turned away."""

    def turned_away(self, reply: Reply, advice: str = "") -> FatalServiceError:
        if reply.status < 300:
            return FatalServiceError(
                f"{self.address.url} does not answer as {self.title} does. Check --endpoint."
            )
        return FatalServiceError(
            f"{self.address.url} turned the request away: {reply.said}. "
            + (advice or f"Check --endpoint and {self.address.key_variable}.")
        )


def narrowed(scores: list[Score], cause: str) -> Result:
    """Halve a batch until what the service objects to stands alone."""
    if len(scores) == 1:
        return Result((Refusal(scores, cause),))
    half = len(scores) // 2
    return Result(again=(scores[:half], scores[half:]))


class Sender:
    def __init__(self, service: Service, on_refusal: Callable[[Refusal], None]) -> None:
        self._service = service
        self._on_refusal = on_refusal
        self._failures_in_a_row = 0
        self.sent = 0
        self.failed = 0

    async def send(
        self, scores: Iterable[Score], deadline: float, on_progress: Callable[[int], None]
    ) -> None:
        self._service.check_keys()
        async with aclosing(Link(self._service.address, deadline, self._service.retried)) as link:
            for batch in self._batches(scores):
                await self._deliver(link, batch)
                on_progress(self.sent)

    def _batches(self, scores: Iterable[Score]) -> Iterator[list[Score]]:
        batch: list[Score] = []
        size = 0
        for score in scores:
            own = len(jsonio.dumps(self._service.item(score))) + 1
            if batch and (len(batch) == _MOST_SCORES or size + own > _MOST_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(score)
            size += own
        if batch:
            yield batch

    async def _deliver(self, link: Link, batch: list[Score]) -> None:
        try:
            result = await self._service.send(link, batch)
            self._failures_in_a_row = 0
        except UnscoredError as error:
            result = Result((Refusal(batch, str(error)),))
            self._failures_in_a_row += 1
        failed = sum(refusal.only or len(refusal.scores) for refusal in result.refused)
        self.failed += failed
        self.sent += len(batch) - failed - sum(map(len, result.again))
        for refusal in result.refused:
            self._on_refusal(refusal)
        # One batch may hold something that the service trips on. Two in a row mean it is down.
        if self._failures_in_a_row == _FAILURES_IN_A_ROW:
            url = self._service.address.url
            raise FatalServiceError(f"{url} keeps failing: {result.refused[0].cause}")
        for smaller in result.again:
            await self._deliver(link, smaller)
