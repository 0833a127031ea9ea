"""Sessions of Google's Agent Development Kit, or their events alone."""

from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import gemini
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import sessions_in
from misstep.readers.records import Record, located
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_object, as_text, fields


def _is_event(value: object) -> bool:
    return (
        isinstance(value, dict)
        and "author" in value
        and ("invocation_id" in value or "invocationId" in value or _has_parts(value))
    )


def _has_parts(event: Json) -> bool:
    return "parts" in fields(event.get("content"))


def _recognises(record: Json) -> bool:
    events = record.get("events")
    if isinstance(events, list):
        return _is_event(events[0]) if events else "app_name" in record or "appName" in record
    return _is_event(record)


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for first, *rest in sessions_in(records, _opens_another):
        if "events" in first.value:
            yield first
        else:
            yield Record({"events": [record.value for record in (first, *rest)]}, first.line)


def _opens_another(record: Record, earlier: list[Record]) -> bool:
    """Only loose events are joined, an array of them at a time."""
    return record.item == 0 or "events" in record.value or "events" in earlier[0].value


def _parse(record: Json) -> Trajectory:
    session = gemini.snake_cased(record, "the session")
    events = [gemini.snake_cased(each, "an event") for each in located(record["events"], "events")]
    # A streamed reply is written in pieces, and then again whole.
    events = [each for each in events if not each.get("partial")]
    # `state` is kept from judges: it is the last one, and may hold what no step had yet seen.
    kept = {name: session[name] for name in ("id", "app_name", "state") if session.get(name)}
    messages = [_message(each) for each in events if _has_parts(each)]
    run = chat.parse(kept | {"messages": [each for each in messages if each["parts"]]})
    _show_state(run, events, fields(session.get("state")))
    return run


def _show_state(run: Trajectory, events: list[Json], last: Json) -> None:
    """Replay the events' changes. What no event changed was there from the start."""
    changes = [
        fields(gemini.snake_cased(fields(each.get("actions")), "`actions`").get("state_delta"))
        for each in events
    ]
    changed = {key for change in changes for key in change}
    new = {key: value for key, value in last.items() if key not in changed}
    steps = {run.messages[step].source: run.messages[step] for step in reversed(run.steps)}
    for event, change in zip(events, changes, strict=True):
        if (step := steps.pop(_source(event), None)) and new:
            step.session_state, new = as_text(new), {}
        new |= change


def _source(event: Json) -> str:
    return f"event {as_id(event['id'])}" if event.get("id") else as_text(event["source"])


def _message(event: Json) -> Json:
    """Agents that share a session share its history, so each step names its author."""
    content, author = as_object(event["content"], "`content`"), event.get("author")
    return {
        "role": content.get("role") or ("user" if author == "user" else "model"),
        "parts": content["parts"],
        "name": author,
        "source": _source(event),
    }


FORMAT = Format(_recognises, _parse, _runs)
