"""Langfuse's scores, which it replaces when the id and the timestamp are the same."""

from base64 import b64encode

from misstep.core.errors import MisstepError
from misstep.core.jsonio import count, dig
from misstep.publishing.scores import Score
from misstep.publishing.service import Address, Link, Result, Service, narrowed, setting

_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Langfuse(Service):
    title = "Langfuse"

    def __init__(self, url: str | None) -> None:
        # No default: it would send a private server's keys and labels to the cloud.
        if not (url := url or setting("LANGFUSE_BASE_URL", "LANGFUSE_HOST")):
            raise MisstepError(
                "set LANGFUSE_BASE_URL or give --endpoint, such as https://cloud.langfuse.com"
            )
        login = b64encode(":".join(map(setting, _KEYS)).encode(errors="replace")).decode()
        self.address = Address(url, _KEYS, {"authorization": f"Basic {login}"})
        self._takes_lists = True

    def knows(self, trace_id: str, span_id: str) -> bool:
        return True

    def check_keys(self) -> None:
        if unset := [name for name in _KEYS if not setting(name)]:
            raise MisstepError(f"Langfuse needs its project's keys: set {' and '.join(unset)}")

    def item(self, score: Score) -> object:
        fields = {
            "id": score.id,
            "timestamp": score.started_at,
            "traceId": score.trace_id,
            "observationId": score.span_id,
            "environment": score.environment or setting("LANGFUSE_TRACING_ENVIRONMENT") or None,
            "name": score.name,
            "dataType": "CATEGORICAL" if score.value is None else "NUMERIC",
            "value": score.label if score.value is None else score.value,
            "comment": score.reason,
            "metadata": score.metadata,
        }
        return {name: value for name, value in fields.items() if value is not None}

    async def send(self, link: Link, scores: list[Score]) -> Result:
        one_by_one = Result(again=tuple([score] for score in scores))
        if not self._takes_lists and len(scores) > 1:
            return one_by_one
        items = list(map(self.item, scores))
        reply = await link.post("/api/public/scores", items if self._takes_lists else items[0])
        if reply.status == 400 and self._takes_lists:
            self._takes_lists = False
            return one_by_one
        if reply.status in (400, 413):
            return narrowed(scores, reply.said)
        if reply.status >= 300 or not isinstance(reply.body, dict):
            raise self.turned_away(reply)
        if reply.status != 207 or count(reply.body, "accepted") == len(scores):
            return Result()
        # It does not say which. Those that it took come again under their ids, so none is doubled.
        said = dig(reply.body, "errors", 0, "message")
        return narrowed(scores, self.address.shown(said))
