"""Anthropic's message batches."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from misstep.core.errors import FatalServiceError
from misstep.core.jsonio import count, dig
from misstep.grading.executors.batch.services.base import BatchService, State
from misstep.models.connection import Response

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
