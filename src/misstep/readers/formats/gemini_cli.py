"""Gemini CLI's sessions: one document, or a header line and then messages and changes."""

import re
from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import gemini
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import sessions_in
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, fields, listed
from misstep.readers.unknown import check_event

# A command that fails still has the status "success".
_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]\d*$", re.M)


def _is_header(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def _continues(record: Json) -> bool:
    is_change = any(name.startswith("$") for name in record)
    return is_change or record.keys() >= {"id", "type"}


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for entries in sessions_in(records, _opens_another):
        yield entries[0]._replace(value={"entries": [entry.value for entry in entries]})


def _opens_another(record: Record, entries: list[Record]) -> bool:
    """A resumed session may write its header again."""
    entry = record.value
    return _is_header(entry) and entry["sessionId"] != entries[0].value.get("sessionId")


def _parse(record: Json) -> Trajectory:
    header = record["entries"][0]
    # A message is written again each time it grows. Those later rewound did run, so they stay.
    latest: dict[str, Json] = {}
    for entry in record["entries"]:
        changed = as_object(entry.get("$set"), "`$set`") or entry
        batch = as_list(changed.get("messages"), "`messages`")
        for item in [entry] if "type" in entry else batch:
            message = as_object(item, "a message")
            latest[as_id(message.get("id")) or str(len(latest))] = message
    answered: set[str] = set()
    messages = [each for key, entry in latest.items() for each in _messages(entry, key, answered)]
    model = next((entry["model"] for entry in latest.values() if entry.get("model")), None)
    return chat.parse({"id": header.get("sessionId"), "messages": messages, "model": model})


def _messages(entry: Json, key: str, answered: set[str]) -> Iterator[Json]:
    """Other types, such as `info` and `error`, are the program's own notices."""
    source = {"source": f"message {key}"}
    if entry.get("type") == "user":
        given = listed(entry.get("content") or None)
        parts = [part for part in given if _answers(part) not in answered]
        if parts:
            yield {"role": "user", "parts": parts} | source
    elif entry.get("type") == "gemini":
        calls = [as_object(call, "a call") for call in as_list(entry.get("toolCalls"), "the calls")]
        thoughts = as_list(entry.get("thoughts"), "`thoughts`")
        parts = [_thought(as_object(each, "a thought")) for each in thoughts]
        parts += [gemini.text(entry.get("content")), *map(_call, calls)]
        yield {"role": "model", "parts": parts} | source
        for call in calls:
            if call.get("result") or call.get("status") in ("error", "cancelled"):
                answered.add(as_id(call.get("id")))
                yield _result(call) | source
    else:
        check_event(entry, source["source"])


def _call(call: Json) -> Json:
    return {"functionCall": {name: call[name] for name in ("id", "name", "args") if name in call}}


def _answers(part: object) -> str | None:
    """The id of the call that a part answers. Newer sessions repeat results as a user's turn."""
    result = fields(part).get("functionResponse")
    return as_id(result.get("id")) if isinstance(result, dict) else None


def _thought(thought: Json) -> Json:
    said = (as_text(thought.get(name)) for name in ("subject", "description"))
    return {"thought": True, "text": ": ".join(filter(None, said))}


def _result(call: Json) -> Json:
    read = gemini.parse({"parts": call.get("result") or as_text(call.get("resultDisplay"))})
    text = "\n".join(message.content for message in read)
    failed = (
        call.get("status") in ("error", "cancelled")
        or any(message.is_error for message in read)
        or (call.get("name") == "run_shell_command" and _FAILED_COMMAND.search(text))
    )
    return {
        "role": "tool",
        "tool_call_id": call.get("id"),
        "name": call.get("name"),
        "content": text,
        "is_error": True if failed else None,
    }


FORMAT = Format(_is_header, _parse, _runs, _continues)
