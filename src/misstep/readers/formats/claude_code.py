"""Claude Code's session files, and what it prints with `--output-format stream-json`."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from misstep.core.errors import RecordError
from misstep.core.trajectory import NO_REQUEST, Trajectory
from misstep.readers.dialects.content import content_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import (
    BRANCH_CONTEXT,
    as_context,
    check_replied,
    is_bookkeeping,
    note,
)
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_text, fields, objects, type_of
from misstep.readers.unknown import check_empty, check_event, check_no_calls

_TYPES = ("user", "assistant", "mode", "relocated")
_NOT_A_REQUEST = re.compile(r"\s*<(?:command-|local-command-|bash-|task-notification>)")
_SLASH_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")
# Most attachments are the harness's own state. The model read these.
_SHOWN = ("file", "directory", "nested_memory", "edited_text_file", "hook_additional_context")
# These repeat or describe calls and replies that have lines of their own.
_MIRRORS = {"system", "result", "progress", "stream_event", "tool_progress", "tool_use_summary"}
_MIRRORS |= {"control_request", "control_response", "content-replacement"}
_MIRRORS |= {"file-history-snapshot", "attribution-snapshot"}
_OUTCOME = ("subtype", "is_error", "num_turns", "total_cost_usd")

_MAIN = ""


@dataclass
class _Thread:
    entries: list[Record] = field(default_factory=list)
    context: list[Record] = field(default_factory=list)
    rewound: bool = False

    def set_inherited_aside(self) -> None:
        """A fork opens with marked copies of its origin's lines."""
        marked = (at for at, each in enumerate(self.entries, 1) if each.value.get("forkedFrom"))
        cut = max(marked, default=0)
        self.context, self.entries = self.context + self.entries[:cut], self.entries[cut:]


def _recognises(record: Json) -> bool:
    if "type" not in record:
        return False
    if "session_id" in record and type_of(record) in ("system", "assistant", "user", "result"):
        return "subtype" in record or "parent_tool_use_id" in record or "message" in record
    # A file may open with bookkeeping, whose types are like `queue-operation`.
    if "sessionId" in record and (type_of(record) in _TYPES or "-" in type_of(record)):
        return True
    return (
        "parentUuid" in record or "leafUuid" in record or type_of(record).startswith("file-history")
    )


def _continues(record: Json) -> bool:
    return is_bookkeeping(record) or ("type" in record and bool(_session_id(record)))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    session: _Session | None = None
    for record in records:
        if session and not session.holds(record.value):
            yield from session.runs()
            session = None
        session = session or _Session(record)
        session.add(record)
    if session:
        yield from session.runs()


def _messages(entries: list[Record]) -> list[Json]:
    messages: list[Json] = []
    step: Json = {}
    for record in entries:
        entry, source = record.value, record.place
        message = fields(entry.get("message"))
        check_no_calls(message, read=("content", "context_management"))
        if not _blocks(entry):
            check_empty(message, "a message", read=("context_management",))
        if type_of(entry) == "attachment":
            messages += _attached(fields(entry.get("attachment")), source)
        elif type_of(entry) == "user":
            messages.append(_from_user(entry) | {"source": source})
        elif message.get("model") == "<synthetic>" or entry.get("isApiErrorMessage"):
            messages.append(note(message.get("content"), source))
        elif said := [block for block in _blocks(entry) if type_of(block) != "fallback"]:
            # Each block has a line of its own, and a quick result may come between two.
            if not message.get("id") or message["id"] != step.get("id"):
                step = {"role": "assistant", "id": message.get("id"), "source": source}
                messages.append(step)
            step.setdefault("content", []).extend(said)
    return messages


def _from_user(entry: Json) -> Json:
    content = _blocks(entry)
    text = content_text(content[:1]) if content and type_of(content[0]) == "text" else ""
    wrapped = _NOT_A_REQUEST.match(text)
    if wrapped and (command := _SLASH_COMMAND.search(text)):
        # What follows a command's name is the user's own request.
        words = text.partition("<command-args>")[2].partition("</command-args>")[0].strip()
        typed = f"{command[1]} {words}"
        return {"role": "user", "content": typed} if words else note(f"[Command: {command[1]}]")
    injected = wrapped or any(map(entry.get, ("isMeta", "isCompactSummary", "isSynthetic")))
    return {"role": "system" if injected else "user", "content": content}


def _attached(attachment: Json, source: str) -> list[Json]:
    if type_of(attachment) == "queued_command":
        typed = attachment.get("commandMode", "prompt") == "prompt"
        role = "user" if typed else "system"
        return [{"role": role, "content": attachment.get("prompt"), "source": source}]
    if type_of(attachment) not in _SHOWN:
        return []
    content = attachment.get("content") or attachment.get("snippet")
    if file := fields(fields(content).get("file")):
        content = file.get("content") or f"[{type_of(content)}]"
    name = as_text(attachment.get("filename") or attachment.get("path") or type_of(attachment))
    return [note(f"[Attached: {name}]\n{as_text(fields(content).get('content', content))}", source)]


def _parse(run: Json) -> Trajectory:
    for record in run["unknown"]:
        check_event(record.value, record.place)
    entries: list[Record] = run["entries"]
    outcome = {name: run["result"][name] for name in _OUTCOME if name in run["result"]}
    if outcome and not entries:
        raise RecordError(
            "it holds only the final result: run with `--output-format stream-json --verbose`"
        )
    messages = as_context(_messages(run["context"])) + _messages(entries)
    # A stream is a task that was set, so one with no reply is a loss.
    if not run["is_stream"]:
        check_replied(messages)
    if messages and messages[0]["role"] == "assistant":
        prompt = run["prompt"]
        messages.insert(0, {"role": "user", "content": prompt} if prompt else note(NO_REQUEST))
    first = entries[0].value if entries else {}
    models = (fields(record.value.get("message")).get("model") for record in entries)
    meta = {name: first.get(name) for name in ("cwd", "version", "gitBranch")} | {
        "model": next((model for model in models if model not in (None, "<synthetic>")), None),
        "result": outcome,
        "rewound": run["rewound"],
        "forked_from_id": run["forked_from"],
    }
    return chat.parse(
        {
            "record_id": run["record_id"],
            "parent_id": run["parent_id"],
            "messages": messages,
            "meta": {name: value for name, value in meta.items() if value},
        }
    )


def _session_id(entry: Json) -> str:
    return as_id(entry.get("sessionId") or entry.get("session_id"))


def _blocks(entry: Json) -> list[Json]:
    content = fields(entry.get("message")).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _is_dialogue(entry: Json) -> bool:
    spoken = type_of(entry) in ("user", "assistant") and "message" in entry
    return spoken or type_of(entry) == "attachment"


def _is_prompt(entry: Json) -> bool:
    if type_of(entry) != "user" or entry.get("isMeta") or entry.get("isCompactSummary"):
        return False
    return all(type_of(block) != "tool_result" for block in _blocks(entry))


class _Session:
    """Sorts a session's lines into its main thread, sub-agents and rewound branches."""

    def __init__(self, first: Record) -> None:
        self._first = first
        self._id = ""
        self._result: Json = {}
        self._threads = {_MAIN: _Thread()}
        self._seen: dict[str, tuple[str, object]] = {}
        """By `uuid`: a line's thread and its message."""
        self._calls: dict[str, tuple[str, object]] = {}
        """By the name of the thread that a call could start: the call's thread and its prompt."""
        self._sidechain = "agent"
        self._ends: dict[str, int] = {}
        """By `uuid`, in order: how long the main thread was after each of its lines."""
        self._prompts: list[int] = []
        self._linked = False
        self._forked_from = ""
        self._unknown: list[Record] = []

    def holds(self, entry: Json) -> bool:
        """A resumed session goes on from its parent's lines under a new id."""
        named = _session_id(entry) if _is_dialogue(entry) or type_of(entry) == "system" else ""
        same = not (named and self._id) or named == self._id
        return same or as_id(entry.get("parentUuid")) in self._seen

    def add(self, record: Record) -> None:
        entry = record.value
        uuid = as_id(entry.get("uuid"))
        if type_of(entry) == "result" and "subtype" in entry:
            self._result = entry
        # Compaction and resuming can write a line again.
        if uuid in self._seen and self._seen[uuid][1] == entry.get("message"):
            return
        name = self._thread_of(entry)
        if _is_dialogue(entry):
            self._id = _session_id(entry) or self._id
            if name == _MAIN and _is_prompt(entry):
                self._rewind(entry)
                self._prompts.append(len(self._threads[_MAIN].entries))
            self._threads.setdefault(name, _Thread()).entries.append(record)
            for call in (block for block in _blocks(entry) if type_of(block) == "tool_use"):
                prompt = fields(call.get("input")).get("prompt")
                self._calls[f"agent-{as_id(call.get('id'))}"] = (name, prompt)
            self._forked_from = _session_id(fields(entry.get("forkedFrom"))) or self._forked_from
        elif type_of(entry) not in _MIRRORS:
            self._unknown.append(record)
        if uuid:
            self._seen[uuid] = (name, entry.get("message"))
            if name == _MAIN:
                self._ends[uuid] = len(self._threads[_MAIN].entries)
        self._linked = self._linked or bool(entry.get("parentUuid"))

    def _thread_of(self, entry: Json) -> str:
        if caller := as_id(entry.get("parent_tool_use_id")):
            return f"agent-{caller}"
        if not entry.get("isSidechain"):
            return _MAIN
        parent = as_id(entry.get("parentUuid"))
        if agent := as_id(entry.get("agentId")):
            self._sidechain = f"agent-{agent}"
        elif parent in self._seen and self._seen[parent][0] != _MAIN:
            self._sidechain = self._seen[parent][0]
        # Any other line whose parent is lost, as to a torn line, stays with the last sidechain.
        elif not parent or _is_prompt(entry):
            self._sidechain = f"agent-{as_id(entry.get('uuid'))}"
        return self._sidechain

    def _rewind(self, prompt: Json) -> None:
        """A prompt that hangs from a line before an earlier prompt abandons that one's turn.

        The tree forks for parallel results and for progress lines too, which abandons nothing.
        """
        restarts = self._linked and prompt.get("parentUuid", "") is None
        fork = 0 if restarts else self._ends.get(as_id(prompt.get("parentUuid")))
        if fork is None or (first := bisect_left(self._prompts, fork)) == len(self._prompts):
            return
        cut, entries = self._prompts[first], self._threads[_MAIN].entries
        branch = _Thread(entries[cut:], entries[max(0, cut - BRANCH_CONTEXT) : cut], rewound=True)
        self._threads[f"rewind-{len(self._threads)}"] = branch
        del entries[cut:], self._prompts[first:]
        while self._ends and next(reversed(self._ends.values())) > cut:
            self._ends.popitem()

    def runs(self) -> Iterator[Record]:
        """The threads that have a step. With none, the main thread is left to say so."""
        for thread in self._threads.values():
            thread.set_inherited_aside()
        stepped = {
            name: thread
            for name, thread in self._threads.items()
            if any(type_of(record.value) == "assistant" for record in thread.entries)
        }
        for name, thread in (stepped or {_MAIN: self._threads[_MAIN]}).items():
            caller, prompt = self._calls.get(name, (_MAIN, None))
            run = {
                "record_id": self._run_id(name),
                "parent_id": None if name == _MAIN else self._run_id(caller),
                "entries": thread.entries,
                "context": thread.context,
                "is_stream": "session_id" in self._first.value,
                "rewound": thread.rewound,
                "prompt": prompt,
                "forked_from": self._forked_from,
                "unknown": self._unknown if name == next(iter(stepped), _MAIN) else [],
                "result": self._result if name == _MAIN else {},
            }
            yield (thread.entries[0] if thread.entries else self._first)._replace(value=run)

    def _run_id(self, thread: str) -> str:
        return "/".join(filter(None, (self._id, thread)))


FORMAT = Format(_recognises, _parse, _runs, _continues)
