"""OpenTelemetry's `gen_ai.evaluation.result` events, as log records in OTLP's JSON over HTTP."""

import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from misstep.core.jsonio import dig
from misstep.publishing.scores import Score
from misstep.publishing.service import (
    Address,
    Link,
    Refusal,
    Result,
    Service,
    listed_headers,
    narrowed,
    setting,
)

_EVENT = "gen_ai.evaluation.result"
_HEADERS = ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
_PATH = "/v1/logs"
_INFO = 9


class OpenTelemetry(Service):
    title = "an OTLP receiver"
    retried = frozenset((429, 502, 503, 504))

    def __init__(self, url: str | None) -> None:
        whole = "" if url else setting("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
        base = url or setting("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
        self.address = Address(whole or base, _HEADERS, listed_headers(*_HEADERS))
        if not whole:
            self.address.url = self.address.url.removesuffix(_PATH) + _PATH
        self._resource = {"service.name": setting("OTEL_SERVICE_NAME") or "misstep"}
        self._scope = {"name": "misstep", "version": version("misstep")}

    def item(self, score: Score) -> object:
        said = {
            "gen_ai.evaluation.name": score.name,
            "gen_ai.evaluation.score.label": score.label,
            "gen_ai.evaluation.score.value": None if score.value is None else float(score.value),
            "gen_ai.evaluation.explanation": score.reason or None,
            "misstep.id": score.id,
        }
        extras = {f"misstep.{name}": value for name, value in score.metadata.items()}
        # The time of sending: it tells the latest of two, and stores refuse old records.
        now = str(time.time_ns())
        return {
            "eventName": _EVENT,
            "timeUnixNano": now,
            "observedTimeUnixNano": now,
            "severityNumber": _INFO,
            "traceId": score.trace_id.lower(),
            "spanId": (score.span_id or "").lower(),
            "attributes": _attributes(said | extras),
        }

    async def send(self, link: Link, scores: list[Score]) -> Result:
        logs = {"scope": self._scope, "logRecords": list(map(self.item, scores))}
        resource = {"resource": {"attributes": _attributes(self._resource)}, "scopeLogs": [logs]}
        reply = await link.post("", {"resourceLogs": [resource]})
        if reply.status == 413:
            return narrowed(scores, reply.said)
        # Not halved to find the culprit: a record that is sent twice is kept twice.
        if reply.status == 400 or reply.status >= 500:
            return Result((Refusal(scores, reply.said),))
        if reply.status == 415:
            raise self.turned_away(reply, "Send to a receiver that takes OTLP's JSON: a Collector.")
        if reply.status >= 300 or str(reply.body).lstrip().startswith("<"):
            raise self.turned_away(reply)
        partial = _field(reply.body, "partialSuccess", "partial_success")
        rejected = str(_field(partial, "rejectedLogRecords", "rejected_log_records"))
        if not rejected.isdecimal() or not int(rejected):
            return Result()
        said = _field(partial, "errorMessage", "error_message")
        cause = self.address.shown(said)
        only = int(rejected) if int(rejected) < len(scores) else None
        return Result((Refusal(scores, cause, only),))


def _field(body: Any, *spellings: str) -> Any:
    return next(filter(None, (dig(body, name) for name in spellings)), None)


def _attributes(values: Mapping[str, object]) -> list[object]:
    return [
        {"key": key, "value": _value(value)} for key, value in values.items() if value is not None
    ]


def _value(value: object) -> object:
    if isinstance(value, float):
        return {"doubleValue": value}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}
