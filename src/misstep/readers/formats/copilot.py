"""The session events of GitHub Copilot CLI and its SDK, as `events.jsonl` keeps them."""

import re
from collections.abc import Iterable, Iterator

from misstep.core.trajectory import NO_REQUEST, Trajectory
from misstep.readers.dialects.content import said_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import is_bookkeeping, note, sessions_in
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_id,
    as_list,
    as_object,
    as_text,
    fields,
    objects,
    type_of,
)
from misstep.readers.unknown import check_empty, check_event, check_no_calls

_OPENERS = ("session.start", "session.resume", "user.message", "assistant.message")
# These repeat calls and results that have events of their own.
_MIRRORS = ("hook.", "permission.", "external_tool.", "subagent.", "session.")
# By type: a note's label, and the field with its text.
_NOTES = {
    "system.message": ("", "content"),
    "system.notification": ("", "content"),
    "skill.invoked": ("[A skill was loaded.]", "content"),
    "session.compaction_complete": ("[The conversation was compacted.]", "summaryContent"),
    "session.error": ("[The turn failed.]", "message"),
    "abort": ("[The turn was stopped.]", "reason"),
    "tool.user_requested": ("[The user ran a tool.]", "arguments"),
}
# A command that fails still has `success`.
_FAILED_COMMAND = re.compile(r"<[^<>]*(?:exited|completed) with exit code -?[1-9]\d*>\s*$")

_MAIN = ""


def _recognises(record: Json) -> bool:
    if not isinstance(record.get("data"), dict):
        return False
    return type_of(record) in _OPENERS or ("parentId" in record and "." in type_of(record))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for events in sessions_in(records, _opens_another):
        session = as_id(fields(events[0].value.get("data")).get("sessionId"))
        threads: dict[str, list[Record]] = {_MAIN: []}
        # By a call's id, its thread and its prompt; by an agent's id, the call that started it.
        calls: dict[str, tuple[str, object]] = {}
        started: dict[str, str] = {}
        for record in events:
            data, agent = fields(record.value.get("data")), as_id(record.value.get("agentId"))
            if agent and type_of(record.value) == "subagent.started":
                started[agent] = as_id(data.get("toolCallId"))
            name = as_id(data.get("parentToolCallId")) or started.get(agent, agent)
            threads.setdefault(name, []).append(record)
            for call in objects(data.get("toolRequests")):
                prompt = fields(call.get("arguments")).get("prompt")
                calls[as_id(call.get("toolCallId"))] = (name, prompt)
        for name, own in threads.items():
            caller, prompt = calls.get(name, (_MAIN, None))
            run = {"record_id": _run_id(session, name), "events": own, "prompt": prompt}
            if name == _MAIN:
                yield events[0]._replace(value=run)
            elif any(type_of(record.value) == "assistant.message" for record in own):
                yield own[0]._replace(value=run | {"parent_id": _run_id(session, caller)})


def _opens_another(record: Record, _: list[Record]) -> bool:
    return type_of(record.value) == "session.start" and not record.value.get("agentId")


def _run_id(session: str, thread: str) -> str:
    return f"{session}/agent-{thread}" if thread else session


class _Conversation:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._step: Json = {}
        self._thought: object = None
        self._called: set[str] = set()
        self._by_the_user: set[str] = set()

    def read(self, event: Json, source: str) -> None:
        kind, data = type_of(event), as_object(event.get("data"), f"{source}: `data`")
        call_id = as_id(data.get("toolCallId"))
        if kind == "user.message":
            self.messages.append(_request(data) | {"source": source})
        elif kind == "assistant.turn_start":
            self._step, self._thought = {}, None
        elif kind == "assistant.reasoning":
            self._think(data.get("content"))
        elif kind == "assistant.message":
            self._reply(data, source)
        elif kind == "tool.execution_start":
            # Some versions name a call only when it starts.
            if call_id not in self._called and call_id not in self._by_the_user:
                self._call(data | {"name": data.get("toolName")}, source)
        elif kind == "tool.execution_complete":
            result = _result(data) | {"source": source}
            is_users = data.get("isUserRequested") or call_id in self._by_the_user
            self.messages.append(note(result["content"], source) if is_users else result)
        elif kind in _NOTES:
            label, field = _NOTES[kind]
            self.messages.append(note(f"{label} {as_text(data.get(field))}".strip(), source))
            if kind == "tool.user_requested":
                self._by_the_user.add(call_id)
        elif not event.get("ephemeral") and not kind.startswith(_MIRRORS):
            check_event(event, source)

    def _think(self, text: object) -> None:
        """Reasoning is written before its message, or after it."""
        if self._step:
            self._step["reasoning"] = self._step["reasoning"] or text
        else:
            self._thought = text

    def _reply(self, data: Json, source: str) -> None:
        text, calls = said_text(data.get("content")), as_list(data.get("toolRequests"), "the calls")
        self._thought = data.get("reasoningText") or self._thought
        if not calls:
            check_no_calls(data, read=("content",))
        if not text and not calls:
            check_empty(data, "a message", read=("reasoningText",))
            return
        self._open_step(text, source)
        for call in calls:
            self._call(as_object(call, "a tool call"), source)

    def _open_step(self, text: str, source: str) -> None:
        said = {"content": text, "reasoning": self._thought, "source": source}
        self._step, self._thought = said | {"role": "assistant", "tool_calls": []}, None
        self.messages.append(self._step)

    def _call(self, call: Json, source: str) -> None:
        if not self._step:
            self._open_step("", source)
        if type_of(call) == "custom" and isinstance(call.get("arguments"), str):
            # Free text must not look like JSON that failed to parse.
            call = call | {"arguments": {"input": call["arguments"]}}
        self._called.add(as_id(call.get("toolCallId")))
        self._step["tool_calls"].append(call | {"id": call.get("toolCallId")})


def _request(data: Json) -> Json:
    names = (
        each.get("path") or each.get("filePath") or each.get("displayName") or type_of(each)
        for each in objects(data.get("attachments"))
    )
    texts = [said_text(data.get("content")), *(f"[Attached: {as_text(name)}]" for name in names)]
    return {"role": "user", "content": "\n".join(texts)}


def _result(data: Json) -> Json:
    result, error = data.get("result"), data.get("error")
    texts = (fields(error).get("message", error), fields(result).get("content", result))
    text = "\n".join(filter(None, map(as_text, texts)))
    failed = data.get("success") is False or _FAILED_COMMAND.search(text[-200:])
    return {
        "role": "tool",
        "tool_call_id": data.get("toolCallId"),
        "content": text,
        "is_error": bool(failed) or None,
    }


def _parse(run: Json) -> Trajectory:
    conversation = _Conversation()
    for record in run["events"]:
        conversation.read(record.value, record.place)
    messages, prompt = conversation.messages, run["prompt"]
    if all(message["role"] != "user" for message in messages):
        messages.insert(0, {"role": "user", "content": prompt} if prompt else note(NO_REQUEST))
    details = [fields(record.value.get("data")) for record in run["events"]]
    meta = {
        "cwd": fields(details[0].get("context")).get("cwd") if details else None,
        "model": next(filter(None, (data.get("model") for data in details)), None),
    }
    return chat.parse(
        {
            "record_id": run["record_id"],
            "parent_id": run.get("parent_id"),
            "messages": messages,
            "meta": {name: value for name, value in meta.items() if value},
        }
    )


FORMAT = Format(_recognises, _parse, _runs, is_bookkeeping)
