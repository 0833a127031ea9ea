"""OpenAI's batches. `vllm run-batch` reads and writes the same lines."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from misstep.core.errors import FatalServiceError
from misstep.core.jsonio import count, dig
from misstep.grading.executors.batch.services.base import BatchService, State
from misstep.models.backends.base import objects
from misstep.models.connection import Response
from misstep.models.failures import find_error

_CHAT = "/v1/chat/completions"


class OpenAIBatches(BatchService):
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
