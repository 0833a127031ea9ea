"""Batch services, one for each model back end. Each speaks a wire format, and keeps no records."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import quote

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import count, dig, digest
from misstep.models.backends.anthropic import AnthropicMessages
from misstep.models.backends.base import Backend, objects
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


_CHAT = "/v1/chat/completions"


class OpenAIBatches(BatchService):
    """`vllm run-batch` reads and writes the same lines."""

    maker = "openai"
    path = "/batches"
    most_requests = 50_000
    most_bytes = 200_000_000
    cursor = "after"

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": id, "method": "POST", "url": _CHAT, "body": body}

    def result(self, line: Any) -> tuple[int, Any] | None:
        response, error = dig(line, "response"), dig(line, "error")
        status = count(response, "status_code")
        if error:  # vLLM gives text, or a whole error body.
            body = error if find_error(error) else {"error": error}
            return (status if status >= 400 else 500), body
        if dig(response, "choices"):  # Early vLLM had no envelope.
            return 200, response
        body = dig(response, "body")
        return (status or 200, body) if status >= 400 or isinstance(body, dict) else None

    async def prepare(self, file: Path) -> str:
        from aiohttp import FormData

        async def upload() -> Response:
            with file.open("rb") as content:
                form = FormData({"purpose": "batch"})
                form.add_field("file", content, filename="misstep.jsonl")
                return await self._connection.request("POST", "/files", data=form)

        return self._field(await self._retried(upload), "id")

    async def create(self, file: Path, clue: str) -> Response:
        body = {"input_file_id": clue, "endpoint": _CHAT, "completion_window": "24h"}
        return await self._connection.post(self.path, body)

    async def suspects(self, clue: str, size: int) -> AsyncIterator[tuple[str, bool]]:
        async for page in self._pages():
            for name, batch in page.items():
                made_from = dig(batch, "input_file_id")
                if made_from in (clue, None):
                    yield name, made_from == clue

    async def state(self, name: str) -> State:
        batch = await self._get(f"{self.path}/{quote(name, safe='')}")
        status = self._field(batch, "status")
        has_ended = status in ("completed", "expired", "cancelled", "failed")
        done = count(batch, "request_counts", "completed")
        if has_ended and done and not batch.get("output_file_id"):
            raise FatalServiceError(f"it has {done:,} replies, but names no file of them yet.")
        files = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
        errors = objects(dig(batch, "errors", "data"))[:3]
        said = "; ".join(f"{error.get('message')} ({error.get('code')})" for error in errors)
        return State(
            has_ended=has_ended,
            results=[f"/files/{quote(str(file), safe='')}/content" for file in files],
            finished=done + count(batch, "request_counts", "failed"),
            was_cancelled=status == "cancelled",
            refusal=(said or "no reason given") if status == "failed" else "",
        )


_COUNTS = ("processing", "succeeded", "errored", "canceled", "expired")
# A line of results has no status. These are the ones that a direct call gives with each error.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatches(BatchService):
    maker = "anthropic"
    path = "/v1/messages/batches"
    most_requests = 100_000
    most_bytes = 256_000_000 - len('{"requests":[]}')
    cursor = "after_id"

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": id, "params": body}

    def result(self, line: Any) -> tuple[int, Any] | None:
        result = dig(line, "result")
        match dig(result, "type"):
            case "succeeded" if isinstance(result.get("message"), dict):
                return 200, result["message"]
            case "errored":
                kind = str(dig(result, "error", "error", "type"))
                return _STATUSES.get(kind, 500), result.get("error")
            case "expired" | "canceled" as ending:
                return 500, {"error": f"it was not run before its batch ended ({ending})"}
        return None

    def packed(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        yield b'{"requests":['
        yield from (b"," + line if place else line for place, line in enumerate(lines))
        yield b"]}"

    async def prepare(self, file: Path) -> str:
        """A batch takes no label of ours, so the clue names the last few that came before it."""
        with suppress(FatalServiceError):  # Only a crash needs the list, and `create` says more.
            async for newest in self._pages(size=10):
                return " ".join(newest)
        return ""

    async def create(self, file: Path, clue: str) -> Response:
        headers = {"content-type": "application/json"}
        with file.open("rb") as content:
            return await self._connection.request("POST", self.path, data=content, headers=headers)

    async def suspects(self, clue: str, size: int) -> AsyncIterator[tuple[str, bool]]:
        older = set(clue.split())
        async for page in self._pages():
            for name, batch in page.items():
                listed_size = sum(count(batch, "request_counts", kind) for kind in _COUNTS)
                if name not in older and listed_size in (size, 0):
                    yield name, False
            if not older.isdisjoint(page):
                return

    async def state(self, name: str) -> State:
        path = f"{self.path}/{quote(name, safe='')}"
        batch = await self._get(path)
        # Behind a gateway, this names a host that gets no key.
        url = str(batch.get("results_url"))
        return State(
            has_ended=self._field(batch, "processing_status") == "ended",
            results=[url if url.startswith(f"{self.endpoint.origin}/") else f"{path}/results"],
            was_cancelled=bool(batch.get("cancel_initiated_at")),
        )


def batch_service(backend: Backend, deadline: float) -> BatchService:
    kind = AnthropicBatches if isinstance(backend, AnthropicMessages) else OpenAIBatches
    return kind(backend.connection, backend.endpoint, deadline)
