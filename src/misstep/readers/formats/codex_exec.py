"""The events that `codex exec --json` prints."""

from collections.abc import Iterable, Iterator

from misstep.core.trajectory import NO_REQUEST, Trajectory
from misstep.readers.dialects import responses
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import is_bookkeeping, note, sessions_in
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_text, fields, type_of
from misstep.readers.unknown import check_event, check_part

# Each kind of call, with the fields of its item that the model chose.
_ARGUMENTS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "mcp_tool_call": (),
    "collab_tool_call": ("prompt", "receiver_thread_ids"),
    "todo_list": ("items",),
}
_EARLY_SETTINGS = {"workdir", "sandbox", "approval"}
_EARLY_CALLS = {
    "exec_command": "command_execution",
    "patch_apply": "file_change",
    "mcp_tool_call": "mcp_tool_call",
}


def _opens(event: Json) -> bool:
    named = type_of(event) in ("thread.started", "session.created") and bool(_thread(event))
    return named or event.keys() >= _EARLY_SETTINGS


def _recognises(record: Json) -> bool:
    of_item = "item" in record and type_of(record) in ("item.started", "item.completed")
    return of_item or _opens(record) or record == {"type": "turn.started"}


def _continues(record: Json) -> bool:
    return is_bookkeeping(record) or "msg" in record or record.keys() == {"prompt"}


def _thread(event: Json) -> str:
    return as_id(event.get("thread_id") or event.get("session_id"))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for events in sessions_in(records, _opens_another):
        yield events[0]._replace(value={"events": events})


def _opens_another(record: Record, events: list[Record]) -> bool:
    """A resumed thread starts again under the same id."""
    resumes = _thread(record.value) == _thread(events[0].value) != ""
    return _opens(record.value) and not resumes


def _modern(event: Json) -> Json:
    """Early versions printed the protocol's own events, each under `msg`."""
    if not (early := fields(event.get("msg"))):
        return event
    call, _, phase = type_of(early).rpartition("_")
    if call not in _EARLY_CALLS:
        said = {"agent_message": "agent_message", "agent_reasoning": "reasoning"}.get(
            type_of(early)
        )
        text = early.get("message") or early.get("text")
        return {"type": "item.completed", "item": {"type": said, "text": text}}
    result = fields(early.get("result"))
    printed = as_text(early.get("stdout")) + as_text(early.get("stderr"))
    item = early | fields(early.get("invocation"))
    item |= {
        "type": _EARLY_CALLS[call],
        "id": early.get("call_id"),
        "aggregated_output": early.get("aggregated_output") or printed or result.get("Err"),
        "result": result.get("Ok"),
        "status": "failed" if early.get("success") is False or "Err" in result else None,
    }
    return {"type": "item.completed" if phase == "end" else "item.started", "item": item}


def _turns(events: list[Record]) -> list[list[Json]]:
    """Each turn as Responses items. A call stands where it began, and its result where it ended."""
    turns: list[list[Json]] = [[]]
    running: set[str] = set()
    for record in events:
        event, source = _modern(record.value), {"source": record.place}
        item = fields(event.get("item"))
        item = item | {"type": item.get("type") or item.get("item_type")}
        name, done = as_id(item.get("id")), type_of(event) == "item.completed"
        made: list[Json] = []
        if type_of(event) == "turn.started":
            turns.append([note(NO_REQUEST)])
            running.clear()
        elif event.keys() == {"prompt"}:
            made = [{"role": "user", "content": event["prompt"]}]
        elif type_of(event) == "turn.failed":
            made = [note(f"[The turn failed: {fields(event.get('error')).get('message')}]")]
        elif type_of(item) == "todo_list":
            # Each update is a call. The list completes only because the turn ends.
            made = [] if done and name in running else [_call(item), _result(item)]
            running.add(name)
        elif type_of(item) in _ARGUMENTS:
            made = ([] if name in running else [_call(item)]) + ([_result(item)] if done else [])
            running.add(name)
        elif done:
            made = _said(item)
        elif "item" not in event:
            check_event(event, record.place)
        turns[-1] += (each | source for each in made)
    return turns


def _said(item: Json) -> list[Json]:
    if type_of(item) in ("agent_message", "assistant_message", "plan"):
        return [{"role": "assistant", "content": item.get("text")}]
    if type_of(item) == "reasoning":
        return [{"type": "reasoning", "summary": item.get("text")}]
    if type_of(item) == "web_search":
        action = {"query": item.get("query")} | fields(item.get("action"))
        return [{"type": "web_search_call", "id": item.get("id"), "action": action}]
    if type_of(item) not in ("", "error"):
        check_part(item, "an item")
    return []


def _call(item: Json) -> Json:
    return {
        "type": "function_call",
        "call_id": item.get("id"),
        "name": item.get("tool") or type_of(item),
        "arguments": item.get("arguments") or {k: item.get(k) for k in _ARGUMENTS[type_of(item)]},
    }


def _result(item: Json) -> Json:
    status, code = item.get("status"), item.get("exit_code")
    returned = fields(item.get("result"))
    if code is not None:
        output = f"Exit code: {code}\nOutput:\n{as_text(item.get('aggregated_output'))}"
    else:
        output = (
            fields(item.get("error")).get("message")
            or returned.get("content")
            or returned.get("structured_content")
            or item.get("agents_states")
            or item.get("aggregated_output")
            or status
            or "completed"
        )
    return {
        "type": "function_call_output",
        "call_id": item.get("id"),
        "output": output,
        "is_error": status in ("failed", "declined") or bool(code),
    }


def _parse(thread: Json) -> Trajectory:
    events = thread["events"]
    messages = [message for turn in _turns(events) for message in responses.as_chat(turn)]
    return chat.parse({"record_id": _thread(events[0].value), "messages": messages})


FORMAT = Format(_recognises, _parse, _runs, _continues)
