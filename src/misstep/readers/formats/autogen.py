"""AutoGen's saved chats, which are also AG2's and Magentic-One's.

AgentChat (0.4 and later) has typed messages: alone, in a `TaskResult` or in a team's state.
Version 0.2 and AG2 have a `ChatResult`, and the first Magentic-One had a log of events.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import team
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import note, sessions_in
from misstep.readers.records import Record, located
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_list,
    as_object,
    as_text,
    fields,
    listed,
    objects,
    type_of,
)
from misstep.readers.unknown import unreadable

_HOLDERS = ("messages", "message_thread", "chat_history", "agent_states")
_LOGGED = {"OrchestrationEvent", "WebSurferEvent", "AgentEvent", "LLMCallEvent"}
# Bookkeeping, and pieces of what another message gives whole.
_UNSAID = {"ModelClientStreamingChunkEvent", "SelectSpeakerEvent", "SelectorEvent"}
_UNSAID |= {"UserInputRequestedEvent", *_LOGGED - {"OrchestrationEvent"}}


def _is_message(value: Any) -> bool:
    kind = type_of(value).partition("[")[0]
    if kind in _LOGGED:
        return "timestamp" in value
    is_typed = kind.endswith(("Message", "Event")) and "role" not in value
    return is_typed and "source" in value and ("content" in value or "models_usage" in value)


def _thread(record: Json) -> Any:
    """A team's state keeps the whole chat with its manager."""
    states = map(fields, fields(record.get("agent_states")).values())
    manager = next((each for each in (record, *states) if "message_thread" in each), None)
    if manager is None:
        return record.get("messages")
    # Magentic-One's takes the task out of the thread.
    task = {"type": "TextMessage", "source": "user", "content": manager.get("task")}
    return [task] * bool(task["content"]) + listed(manager["message_thread"])


def _recognises(record: Json) -> bool:
    if "chat_history" in record and "messages" not in record:
        return "summary" in record or team.recognises(objects(record["chat_history"]))
    return _is_message(record) or any(map(_is_message, listed(_thread(record))[:1]))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for first, *rest in sessions_in(records, _opens_another):
        loose = Record({"messages": [record.value for record in (first, *rest)]}, first.line)
        yield loose if _is_loose(first) else first


def _is_loose(record: Record) -> bool:
    return not any(key in record.value for key in _HOLDERS)


def _opens_another(record: Record, earlier: list[Record]) -> bool:
    return record.item == 0 or not (_is_loose(record) and _is_loose(earlier[0]))


def _parse(record: Json) -> Trajectory:
    field = "chat_history" if "chat_history" in record else "messages"
    items = located(record.get("chat_history") or _thread(record), field)
    if items and "role" not in items[0]:
        # `located` took the field that names the speaker.
        items = list(_typed_as_chat(items, as_list(_thread(record), "`messages`")))
    else:
        items = list(team.as_chat(items))
    rest = {key: value for key, value in record.items() if key not in _HOLDERS}
    return chat.parse(rest | {"messages": items})


def _typed_as_chat(items: list[Json], logged: list[Any]) -> Iterator[Json]:
    speakers = [as_text(fields(each).get("source")) for each in logged]
    people = {as_text(each.get("source")) for each in objects(logged) if "request_id" in each}
    said = [pair for pair in zip(items, speakers, strict=True) if type_of(pair[0]) not in _UNSAID]
    thought, before = None, ("", "")
    for position, (item, speaker) in enumerate(said):
        kind, content = type_of(item), item.get("content", item.get("message"))
        place, following = {"source": item["source"]}, said[position + 1 : position + 2]
        follows_results, before = before == ("ToolCallExecutionEvent", speaker), (kind, speaker)
        if kind == "ToolCallExecutionEvent":
            yield from (place | _result(each) for each in as_list(content, "the results"))
        elif kind == "MemoryQueryEvent":
            yield note(f"[From the memory of {speaker}] {_text(content)}", item["source"])
        elif follows_results and kind in ("ToolCallSummaryMessage", "HandoffMessage"):
            continue  # The framework wrote it, from the results.
        elif kind == "ThoughtEvent" and [who for _, who in following] == [speaker]:
            thought = content
        else:
            step = place | {"role": "assistant", "name": speaker, "reasoning": thought}
            message, thought = team.spoken(step | _said(item, kind, content)), None
            yield message | {"role": "user"} if speaker in people else message


def _said(item: Json, kind: str, content: object) -> Json:
    if kind == "ToolCallRequestEvent":
        return {"tool_calls": content}
    if kind == "CodeExecutionEvent":
        result = fields(item.get("result"))
        return {"content": f"exitcode: {result.get('exit_code')}\n{as_text(result.get('output'))}"}
    if content is None:
        raise RecordError(f"{item['source']}: {unreadable('a message', item)}")
    target = f"(-> {as_text(item['target'])})\n" if item.get("target") else ""
    return {"content": target + _text(content)}


def _result(raw: object) -> Json:
    result = as_object(raw, "a tool's result")
    return result | {"role": "tool", "tool_call_id": result.get("call_id")}


def _text(content: object) -> str:
    """A list holds text, and images as base64."""
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join("[image]" if "data" in fields(part) else as_text(part) for part in content)


FORMAT = Format(_recognises, _parse, _runs)
ANY_CHAT = Format(
    lambda record: (
        "role" in record or not record.keys().isdisjoint(_HOLDERS) or _is_message(record)
    ),
    _parse,
    _runs,
)
"""For `--format autogen`: any list of messages, with or without a sign that it is a team's."""
