"""What a batch service is. It speaks one wire format, and keeps no records."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import dig, digest
from misstep.models.connection import Connection, Response
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, diagnose, find_error
from misstep.models.retry import Retrier


class Outcome(NamedTuple):
    """One request's result, as a direct call would have given it."""

    status: int
    body: Any
    failure: Failure | None

    @classmethod
    def of(cls, status: int, body: Any, endpoint: Endpoint) -> Self:
        if 200 <= status < 300 and isinstance(body, dict) and not find_error(body):
            return cls(status, body, None)
        return cls(status, body, diagnose(status, {}, body, endpoint.scrub_error))


class State(NamedTuple):
    has_ended: bool
    results: list[str]
    """Paths to download."""
    finished: int = 0
    """Requests, where the service says."""
    was_cancelled: bool = False
    refusal: str = ""
    """Why none of it was run."""


class BatchService(ABC):
    maker: ClassVar[str]
    path: ClassVar[str]
    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]
    cursor: ClassVar[str]
    """The parameter that turns a page in the list of batches."""

    def __init__(self, connection: Connection, endpoint: Endpoint, deadline: float) -> None:
        self.endpoint = endpoint
        self.deadline = deadline
        self._connection = connection

    @property
    def account(self) -> str:
        """Changes with whatever decides which batches can be seen. Too short to give a key away."""
        scope = [os.environ.get(f"{self.maker.upper()}_{name}_ID") for name in ("ORG", "PROJECT")]
        return digest([self.endpoint.key, self.endpoint.headers, scope])[:4]

    @abstractmethod
    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        """A request as a batch holds it."""

    @abstractmethod
    def result(self, line: Any) -> tuple[int, Any] | None:
        """The status and body in a line of results, if it is one."""

    def packed(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """The content of the file that `prepare` and `create` take."""
        return (line + b"\n" for line in lines)

    @abstractmethod
    async def prepare(self, file: Path) -> str:
        """Do all that is free. Returns a clue by which `suspects` can find the batch."""

    @abstractmethod
    async def create(self, file: Path, clue: str) -> Response:
        """The one call that costs money, made once."""

    @abstractmethod
    def suspects(self, clue: str, size: int) -> AsyncIterator[tuple[str, bool]]:
        """Each batch that `create` may have made, and whether it surely did."""

    @abstractmethod
    async def state(self, name: str) -> State: ...

    async def download(self, path: str, target: Path) -> None:
        with target.open("wb") as file:
            await self._retried(lambda: self._connection.request("GET", path, into=file))

    async def _get(self, path: str, **params: str | int) -> Any:
        return await self._retried(lambda: self._connection.request("GET", path, params=params))

    async def _pages(self, size: int = 100) -> AsyncIterator[dict[str, Any]]:
        """The account's batches by name, newest first."""
        after: dict[str, str] = {}
        while True:
            page = await self._get(self.path, limit=size, **after)
            batches = dig(page, "data")
            if not isinstance(batches, list):
                raise FatalServiceError(f"{self.endpoint.url} gave no list of batches.")
            yield {self._field(batch, "id"): batch for batch in batches}
            if not (batches and page.get("has_more")):
                return
            before, after = after, {self.cursor: batches[-1]["id"]}
            if after == before:
                raise FatalServiceError(f"{self.endpoint.url} lists only its newest batches.")

    def _field(self, body: Any, name: str) -> str:
        if isinstance(value := dig(body, name), str) and value:
            return value
        raise FatalServiceError(
            f"{self.endpoint.url} did not answer as a batch service does: it gave no {name!r}."
        )

    async def _retried(self, call: Callable[[], Awaitable[Response]]) -> Any:
        """For calls that are harmless to repeat."""

        async def attempt(_: object) -> Response | Failure:
            response = await call()
            return response.failure or response

        self._connection.open()
        try:
            return (await Retrier(self.endpoint, self.deadline).run(nullcontext, attempt)).body
        except UnscoredError as error:
            raise FatalServiceError(f"{self.endpoint.url}: {error}") from None
