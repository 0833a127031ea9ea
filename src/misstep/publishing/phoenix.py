"""Phoenix's span and trace annotations, which it keeps one to a name, place and identifier."""

import re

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

_ADDRESS = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")
_KEY, _HEADERS = "PHOENIX_API_KEY", "PHOENIX_CLIENT_HEADERS"
_COLLECTOR_PATH = "/v1/traces"


class Phoenix(Service):
    title = "Phoenix"
    needs_kind = True

    def __init__(self, url: str | None) -> None:
        headers = listed_headers(_HEADERS)
        if key := setting(_KEY):
            headers.setdefault("authorization", f"Bearer {key}")
        url = url or setting(*_ADDRESS) or "http://localhost:6006"
        self.address = Address(url, (_KEY, _HEADERS), headers)
        self.address.url = self.address.url.removesuffix(_COLLECTOR_PATH)

    def item(self, score: Score) -> object:
        return {
            "span_id" if score.span_id else "trace_id": _target(score),
            "name": score.name,
            "identifier": score.id,
            "annotator_kind": score.annotator_kind,
            "result": {"label": score.label, "score": score.value, "explanation": score.reason},
            "metadata": score.metadata,
        }

    async def send(self, link: Link, scores: list[Score]) -> Result:
        on_spans = [score for score in scores if score.span_id]
        if 0 < len(on_spans) < len(scores):
            return Result(again=(on_spans, [score for score in scores if not score.span_id]))
        place = "span" if on_spans else "trace"
        body = {"data": list(map(self.item, scores))}
        # Without `sync`, it accepts anything and later drops what it cannot place.
        reply = await link.post(f"/v1/{place}_annotations", body, sync="true")
        made = dig(reply.body, "data")
        if reply.status == 200 and isinstance(made, list) and len(made) == len(scores):
            return Result()
        if reply.status in (400, 413, 422):
            return narrowed(scores, reply.said)
        # One unknown id fails the whole request, and the reply names them all.
        named = set(re.findall(r"\w+", str(reply.body))) if reply.status == 404 else set()
        if unknown := [score for score in scores if _target(score) in named]:
            rest = [score for score in scores if _target(score) not in named]
            causes = (Refusal([s], f"Phoenix has no {place} {_target(s)}") for s in unknown)
            return Result(tuple(causes), (rest,) if rest else ())
        raise self.turned_away(reply)


def _target(score: Score) -> str:
    return (score.span_id or score.trace_id).lower()
