"""Harbor's Agent Trajectory Interchange Format.

Version 1 is one document for each run. The draft of version 2 is rows of steps, or a stream of the
events that they are folded from; its steps are translated to version 1's.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects.content import content_text, said_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import BRANCH_CONTEXT, as_context, note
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
from misstep.readers.speakers import name_by_source
from misstep.readers.unknown import (
    check_empty,
    check_event,
    check_no_calls,
    check_part,
    seems_dialogue,
)

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_DISPATCH = "[The harness did this without the model. Its calls are listed with the nearest step.]"

_SPEAKER_FIELDS = ("agent_name", "agent", "speaker")

_V2_ROWS = ("trajectory", "step", "event")


@dataclass
class _V2Run:
    first: Record
    header: Json = field(default_factory=dict)
    steps: list[Json] = field(default_factory=list)
    context: list[Json] = field(default_factory=list)
    latest: Json = field(default_factory=dict)
    """The step that events are adding to."""
    actions: dict[str, Json] = field(default_factory=dict)
    """By id, for the events that complete them."""
    ends: dict[str, int] = field(default_factory=dict)
    """By event id: how many steps there were after it."""
    unknown: Record | None = None


def _recognises(record: Json) -> bool:
    return "steps" in record and as_text(record.get("schema_version")).upper().startswith("ATIF")


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        waiting: list[tuple[Json, str | None, int]] = [(record.value, None, 0)]
        while waiting:
            document, parent, position = waiting.pop()
            name = _name(document, parent, position)
            yield record._replace(value={"document": document, "id": name, "parent_id": parent})
            embedded = enumerate(objects(document.get("subagent_trajectories")))
            waiting += reversed([(child, name, position) for position, child in embedded])


def _name(document: Json, parent: str | None, position: int) -> str:
    if own := as_id(document.get("trajectory_id")):
        return own
    if parent is not None:
        return f"{parent}/{position}"
    session = as_id(document.get("session_id"))
    # The files of a continued run may share one `session_id`.
    part = fields(fields(document.get("agent")).get("extra")).get("continuation_index")
    suffix = f"-cont-{as_id(part)}" if session and part else ""
    return session.removesuffix(suffix) + suffix


def _text_of(content: object, read: Callable[[object], str] = content_text) -> str:
    """Text or content parts, whose media are files beside the log."""
    if not isinstance(content, list):
        return as_text(content)
    return read([_part(part) for part in content])


def _part(part: object) -> object:
    if not (source := fields(fields(part).get("source"))):
        return part
    medium = fields(part).get("type") or as_text(source.get("media_type")).partition("/")[0]
    address = as_text(source.get("filename") or source.get("path") or source.get("uri"))
    about = address if address and not address.startswith("data:") else source.get("media_type")
    return {"type": "text", "text": f"[{as_text(medium) or 'file'}: {as_text(about)[:200]}]"}


def _call(raw: object) -> Json:
    call = as_object(raw, "a tool call")
    if call.get("function_name") is None:
        raise RecordError("a tool call has no `function_name`")
    arguments = fields(call.get("extra")).get("raw_arguments", call.get("arguments"))
    return {"id": call.get("tool_call_id"), "name": call["function_name"], "arguments": arguments}


def _result(raw: object) -> Json:
    result = as_object(raw, "a result")
    if result.get("content") is None:
        check_empty(result, "a result", read=("subagent_trajectory_ref",))
    return {
        "role": "tool",
        "tool_call_id": result.get("source_call_id"),
        "content": _text_of(result.get("content")),
        "is_error": fields(result.get("extra")).get("is_error"),
    }


def _step(step: Json, source: str) -> list[Json]:
    """A step's own message, then its results."""
    speaker = as_text(step.get("source")).strip().lower()
    if speaker not in _ROLES:
        raise RecordError(f"its `source` is {speaker!r:.40}; expected system, user or agent")
    said: Json = {"role": _ROLES[speaker], "content": _text_of(step.get("message"), said_text)}
    observed = as_object(step.get("observation"), "`observation`").get("results")
    results = [_result(result) for result in as_list(observed, "`results`")]
    if speaker == "agent":
        said["reasoning"] = step.get("reasoning_content")
        said["tool_calls"] = [_call(c) for c in as_list(step.get("tool_calls"), "`tool_calls`")]
        if not said["tool_calls"]:
            check_no_calls(step, read=("message", "observation", "extra"))
    else:
        texts = (each["content"] for each in (said, *results))
        said["content"], results = "\n".join(filter(None, texts)), []
    return [message | {"source": source} for message in (said, *results)]


def _source(step: object, position: int) -> str:
    return f"step {as_id(fields(step).get('step_id', position + 1))}"


def _speaker(step: object) -> str:
    """ATIF has one agent to a document, so a team's logs put the speaker under `extra`."""
    extra = fields(fields(step).get("extra"))
    return next((name for key in _SPEAKER_FIELDS if isinstance(name := extra.get(key), str)), "")


def _messages_of(steps: list[Any]) -> list[Json]:
    messages: list[Json] = []
    latest: Json | None = None
    waiting: list[list[Json]] = []
    for position, raw in enumerate(steps):
        source = _source(raw, position)
        try:
            step = as_object(raw, "it")
            own = _step(step, source)
        except RecordError as error:
            raise RecordError(f"{source}: {error}") from None
        if step.get("is_copied_context"):
            messages += as_context(own)
        elif own[0]["role"] != "assistant":
            messages += own
            latest = None if own[0]["role"] == "user" else latest
        elif step.get("llm_call_count") in (0, "0"):
            # Only a step can hold calls, so the turn's last step takes them, or else its first.
            if latest:
                latest["tool_calls"] += own[0]["tool_calls"]
                messages += [*own[1:], note(f"{_DISPATCH} {own[0]['content']}".strip(), source)]
            else:
                messages += [note(_DISPATCH, source), *as_context(own)]
                waiting.append(own)
        else:
            latest = own[0]
            latest["tool_calls"][:0] = [call for each in waiting for call in each[0]["tool_calls"]]
            messages += [latest, *(result for each in waiting for result in each[1:]), *own[1:]]
            waiting = []
    return messages


def _parse(run: Json) -> Trajectory:
    document = run["document"]
    agent = as_object(document.get("agent"), "`agent`")
    extra = dict(fields(document.get("extra")))
    # What `misstep convert --to atif` wrote of the fields that ATIF has no place for.
    ours = fields(extra.pop("misstep", None))
    started_by = fields(agent.get("extra")).get("parent_session_id")
    meta = {
        name: document.get(name)
        for name in ("session_id", "notes", "final_metrics", "continued_trajectory_ref")
    } | {"agent": agent.get("name"), "model": agent.get("model_name"), "extra": extra}
    record = {
        "record_id": run["id"],
        "parent_id": run["parent_id"] or started_by,
        "reward": extra.get("reward"),
        **meta,
    }
    if ours:
        record = {"record_id": run["id"]} | ours
    steps = as_list(document.get("steps"), "`steps`")
    parsed = chat.parse(
        {name: value for name, value in record.items() if value not in (None, {})}
        | {"messages": _messages_of(steps), "tools": agent.get("tool_definitions")}
    )
    return name_by_source(parsed, {_source(s, at): _speaker(s) for at, s in enumerate(steps)})


def _opens_v2(record: Json) -> bool:
    version = fields(record.get("meta")).get("schema_version")
    return type_of(record) == "meta" and as_text(version).startswith("ATIF")


def _is_v2(record: Json) -> bool:
    row = "trajectory_id" in record and type_of(record) in _V2_ROWS and type_of(record) in record
    return row or _opens_v2(record)


def _continues_v2(record: Json) -> bool:
    return type_of(record) in record


def _v2_runs(records: Iterable[Record]) -> Iterator[Record]:
    runs: dict[str, _V2Run] = {}
    opening: Record | None = None
    for record in records:
        row = record.value
        if opening and _opens_v2(row):
            yield from _finished(runs, opening)
            runs, opening = {}, None
        opening = opening or record
        if type_of(row) not in _V2_ROWS:
            if not _opens_v2(row) and seems_dialogue(row):
                runs.setdefault(as_id(row.get("trajectory_id")), _V2Run(record)).unknown = record
            continue
        name, body = as_id(row.get("trajectory_id")), fields(row.get(type_of(row)))
        run = runs.setdefault(name, _V2Run(record))
        if type_of(row) == "trajectory":
            run.header |= body
        elif type_of(row) == "step":
            run.steps.append(body)
        else:
            if "branch" in body and (branch := _branch(run, fields(body["branch"]), name)):
                runs[f"{name}/rewind-{len(runs)}"] = branch
            _fold(run, body)
    if opening:
        yield from _finished(runs, opening)


def _branch(run: _V2Run, jump: Json, name: str) -> _V2Run | None:
    """Take out the steps that a rewind or a retry abandons."""
    after = as_id(jump.get("after_event_id"))
    cut = run.ends.get(after, len(run.steps)) if after else 0
    abandoned = run.steps[cut:]
    del run.steps[cut:]
    run.latest = {}
    header = {"agent": run.header.get("agent"), "parent_trajectory_id": name}
    header["parent_reason"] = jump.get("reason") or "rewind"
    return _V2Run(run.first, header, abandoned, run.steps[-BRANCH_CONTEXT:]) if abandoned else None


def _fold(run: _V2Run, event: Json) -> None:
    for name, value in fields(event.get("trajectory")).items():
        known = run.header.get(name)
        run.header[name] = fields(known) | value if isinstance(value, dict) else value
    if part := fields(event.get("step")):
        response = event.get("response_id")
        if not response or response != run.latest.get("response_id"):
            own = {"content": [], "actions": [], "step_id": len(run.steps) + 1}
            run.latest = part | own | {"response_id": response}
            run.steps.append(run.latest)
        actions = [dict(action) for action in objects(part.get("actions"))]
        run.latest["content"] += objects(part.get("content"))
        run.latest["actions"] += actions
        run.actions |= {as_id(action.get("action_id")): action for action in actions}
    update = fields(event.get("action"))
    if update and (action := run.actions.get(as_id(update.get("action_id")))):
        action |= update
    run.ends[as_id(event.get("event_id"))] = len(run.steps)


def _finished(runs: dict[str, _V2Run], opening: Record) -> Iterator[Record]:
    stepped = {
        name: run
        for name, run in runs.items()
        if run.unknown or any(as_text(step.get("source")).lower() == "agent" for step in run.steps)
    }
    for name, run in stepped.items():
        parent = runs.get(as_id(run.header.get("parent_trajectory_id")))
        shared = run.header.get("parent_step_id")
        if parent and run.header.get("parent_steps_excluded") and isinstance(shared, int):
            run.context = parent.steps[max(0, shared - BRANCH_CONTEXT) : shared]
        yield run.first._replace(value={"id": name, "run": run})
    if not stepped:
        yield opening._replace(fault="it has no agent step, so there is no step to judge")


def _parts_text(parts: object) -> str:
    if not isinstance(parts, list):
        return as_text(parts)
    # In an event, a part's type is left to be told from its field.
    return "\n".join(
        _text_of([part]) if "source" in part else as_text(part.get("text", part.get("data")))
        for part in objects(parts)
        if part.keys() & {"text", "data", "source"}
    )


def _as_version_1(step: Json) -> Json:
    for part in objects(step.get("content")):
        if part.keys().isdisjoint(("text", "data", "source", "reasoning", "action_id")):
            check_part(part)
    actions = objects(step.get("actions"))
    # The other types are the harness's doing, not calls that the model made.
    calls = [action for action in actions if action.get("type") in (None, "tool")]
    thoughts = (fields(part.get("reasoning")).get("text") for part in objects(step.get("content")))
    texts = [_parts_text(step.get("content")), fields(step.get("compaction")).get("summary")]
    return {
        "step_id": step.get("step_id"),
        "source": step.get("source"),
        "is_copied_context": step.get("original_trajectory_id"),
        "message": "\n".join(map(as_text, filter(None, texts))),
        "reasoning_content": "\n".join(map(as_text, filter(None, thoughts))),
        "tool_calls": [
            {
                "tool_call_id": call.get("action_id"),
                "function_name": call.get("name"),
                "arguments": call.get("arguments"),
            }
            for call in calls
        ],
        "observation": {
            "results": [
                {
                    "source_call_id": action.get("action_id"),
                    "content": _parts_text(action.get("output")),
                    "extra": {"is_error": action.get("errored")},
                }
                for action in actions
                if "output" in action or action.get("errored")
            ]
        },
    }


def _parse_v2(record: Json) -> Trajectory:
    run: _V2Run = record["run"]
    if run.unknown:
        check_event(run.unknown.value, run.unknown.place)
    agent = fields(run.header.get("agent"))
    copied = [_as_version_1(step) | {"is_copied_context": True} for step in run.context]
    meta = {
        name: run.header.get(name)
        for name in ("status", "error", "parent_reason", "final_metrics", "extensions")
    } | {"agent": agent.get("name"), "model": fields(agent.get("model")).get("name")}
    return chat.parse(
        {
            "record_id": record["id"],
            "parent_id": run.header.get("parent_trajectory_id"),
            "system": agent.get("system_instructions"),
            "messages": _messages_of(copied + [_as_version_1(step) for step in run.steps]),
            "tools": agent.get("tools"),
            "meta": {name: value for name, value in meta.items() if value},
        }
    )


VERSION_1 = Format(_recognises, _parse, _runs)

VERSION_2 = Format(_is_v2, _parse_v2, _v2_runs, _continues_v2)
