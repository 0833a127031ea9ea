"""Codex's rollouts: Responses items among events that mirror them, or bare in the earliest."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import responses
from misstep.readers.dialects.content import content_text, said_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import (
    as_context,
    check_replied,
    is_bookkeeping,
    note,
    sessions_in,
)
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_text, as_time, fields, objects, role_of, type_of
from misstep.readers.unknown import check_empty, check_event

_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_EARLY_HEADER = {"id", "timestamp", "instructions", "git"}
_REPLAY_SECONDS = 1
_INJECTED = re.compile(r"\s*(?:<\w+_\w+[ >]|<skill>|# AGENTS\.md instructions)")
_TURN_STARTS = ("task_started", "turn_started")
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)", re.MULTILINE)


def _header(entry: Json) -> Json | None:
    if type_of(entry) == "session_meta":
        return fields(entry.get("payload"))
    if "session" in entry and "items" in entry:
        return entry["session"] if "instructions" in fields(entry["session"]) else None
    early = len(entry) > 2 and {"id", "timestamp"} <= entry.keys() <= _EARLY_HEADER
    return entry if early else None


def _recognises(record: Json) -> bool:
    return ("payload" in record and type_of(record) in _WRAPPERS) or _header(record) is not None


def _continues(record: Json) -> bool:
    bare = "record_type" in record or type_of(record) == "message"
    return bare or ("payload" in record and "type" in record) or is_bookkeeping(record)


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for entries in sessions_in(records, _opens_another):
        yield entries[0]._replace(value={"entries": entries})


def _opens_another(record: Record, entries: list[Record]) -> bool:
    """A session may restate its header, and a fork's header is followed by its origin's."""
    header = _header(record.value)
    if header is None:
        return False
    first, last = (_header(each.value) or {} for each in (entries[0], entries[-1]))
    if record.value == entries[0].value:
        return True
    start = as_time(entries[0].value.get("timestamp"))
    since = as_time(record.value.get("timestamp")) - start
    copying = first if start and 0 <= since < _REPLAY_SECONDS else {}
    origins = (each.get("forked_from_id") for each in (last, copying))
    return header.get("id") not in (first.get("id"), *origins)


def _inherited(entries: list[Record], header: Json) -> int:
    """How many entries a fork copied from its origin.

    The copies are stamped in a burst as the fork is made, but a turn's id keeps its real time.
    """
    first_own = header.get("subagent_history_start_ordinal")
    if isinstance(first_own, int) and "ordinal" in entries[0].value:
        ordinals = (record.value.get("ordinal") for record in entries)
        return sum(isinstance(ordinal, int) and ordinal < first_own for ordinal in ordinals)
    stamped = as_time(entries[0].value.get("timestamp"))
    forked = _minted(header.get("id")) or stamped
    if not header.get("forked_from_id") or not forked:
        return 0
    began = 0.0
    for position, record in enumerate(entries):
        payload = fields(record.value.get("payload"))
        if type_of(record.value) == "turn_context" or type_of(payload) in _TURN_STARTS:
            began = _minted(payload.get("turn_id"))
        late = as_time(record.value.get("timestamp")) >= stamped + _REPLAY_SECONDS
        if began >= forked if began else late:
            return position
    return len(entries) if began else 0


def _minted(uuid: object) -> float:
    """When a version 7 UUID was made, in seconds, or else 0."""
    found = _UUID_7.match(as_text(uuid))
    return int(found[1] + found[2], 16) / 1000 if found else 0


def _payloads(entries: list[Record]) -> Iterator[tuple[str, Json]]:
    """What each entry is, and what it holds."""
    for record in entries:
        entry, source = record.value, {"source": record.place}
        if "payload" in entry:
            yield type_of(entry), fields(entry["payload"]) | source
        elif "items" in entry:
            for position, item in enumerate(objects(entry["items"])):
                yield "response_item", item | {"source": f"items[{position}]"}
        elif "role" in entry or responses.is_item(entry):
            yield "response_item", entry | source
        else:
            yield type_of(entry), entry | source


def _tasks(payloads: list[tuple[str, Json]]) -> list[list[Json]]:
    """The items, cut wherever a new model response must begin."""
    typed = {
        as_text(payload.get("message")).strip()
        for wrapper, payload in payloads
        if wrapper == "event_msg" and type_of(payload) == "user_message"
    }
    tasks: list[list[Json]] = [[]]
    for wrapper, payload in payloads:
        source = payload["source"]
        if wrapper == "response_item":
            if item := _item(payload, typed):
                tasks[-1].append(item)
        elif wrapper == "compacted":
            summary = as_text(payload.get("message"))
            tasks[-1].append(note(f"[The conversation was compacted.] {summary}".strip(), source))
        elif type_of(payload) == "thread_rolled_back":
            turns = as_text(payload.get("num_turns"))
            tasks[-1].append(note(f"[The user took back the last {turns} turn(s).]", source))
        elif type_of(payload) in _TURN_STARTS:
            tasks.append([])
        elif wrapper not in _WRAPPERS:
            check_event(payload | {"type": wrapper}, source)
    return tasks


def _messages(payloads: list[tuple[str, Json]]) -> list[Json]:
    return list(chain.from_iterable(map(responses.as_chat, _tasks(payloads))))


def _item(payload: Json, typed: set[str]) -> Json | None:
    if type_of(payload) == "agent_message":
        payload = payload | {"role": "user"}
    if role_of(payload) == "user":
        text = said_text(payload.get("content"))
        injected = _INJECTED.match(text) and text.strip() not in typed
        role = "system" if injected else "user"
        return {"role": role, "content": text, "source": payload["source"]}
    if "output" in payload and type_of(payload).endswith("_output"):
        return payload | _outcome(payload["output"])
    if "role" in payload or responses.is_item(payload):
        return payload
    check_event(payload, payload["source"])
    check_empty(payload, "an item", read=("ghost_commit",))
    return None


def _outcome(output: object) -> Json:
    """A result's text, and whether it failed: a command says so only within that text."""
    refused = fields(output).get("success") is False
    text = content_text(fields(output).get("content", output))
    if text.startswith('{"output"'):
        with suppress(ValueError):
            wrapped = jsonio.loads(text)
            if (code := fields(wrapped.get("metadata")).get("exit_code")) is not None:
                text = f"Exit code: {code}\nOutput:\n{as_text(wrapped['output'])}"
    # What the command itself printed may name an exit code too.
    stated = _EXIT_CODE.search(text[:500].partition("Output:")[0])
    return {"output": text, "is_error": refused or bool(stated and stated[1] != "0")}


def _parse(session: Json) -> Trajectory:
    entries = session["entries"]
    header = _header(entries[0].value) or {}
    cut = _inherited(entries, header)
    copied, payloads = list(_payloads(entries[:cut])), list(_payloads(entries[cut:]))
    contexts = (payload for wrapper, payload in payloads if wrapper == "turn_context")
    spawn = fields(fields(fields(header.get("source")).get("subagent")).get("thread_spawn"))
    base = header.get("base_instructions")
    prompts = [fields(base).get("text", base), header.get("instructions")]
    meta = {name: header.get(name) for name in ("cwd", "cli_version", "git", "forked_from_id")}
    meta["model"] = next(filter(None, (each.get("model") for each in (*contexts, header))), None)
    messages = as_context(_messages(copied)) + _messages(payloads)
    check_replied(messages)
    return chat.parse(
        {
            "record_id": as_id(header.get("id")),
            "parent_id": spawn.get("parent_thread_id") or header.get("parent_thread_id"),
            "system": "\n\n".join(map(as_text, filter(None, prompts))),
            "messages": messages,
            "meta": {name: value for name, value in meta.items() if value},
        }
    )


FORMAT = Format(_recognises, _parse, _runs, _continues)
