"""The `.traj` files of SWE-agent and of mini-swe-agent."""

from collections.abc import Iterator

from misstep.core.jsonio import dig
from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.records import located
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_id,
    as_list,
    as_object,
    as_text,
    fields,
    joined_id,
    role_of,
)

# The harness writes these as if the model had, when it stops a run.
_FORCED_EXITS = frozenset({"exit_api", "exit_context", "exit_cost", "exit_error", "exit_format"})


def _first(record: Json, field: str) -> Json:
    items = record.get(field)
    return fields(items[0]) if isinstance(items, list) and items else {}


def _is_mini(record: Json) -> bool:
    ended = "exit_status" in fields(record.get("info"))
    return "messages" in record and (ended or "trajectory_format" in record)


def _recognises(record: Json) -> bool:
    opening = _first(record, "history")
    return (
        ("role" in opening and ("agent" in opening or "trajectory" in record))
        or _first(record, "trajectory").keys() >= {"action", "observation", "thought"}
        or _is_mini(record)
    )


def _parse(record: Json) -> Trajectory:
    info = as_object(record.get("info"), "`info`")
    task, model = _task_and_model(record, info)
    if "messages" in record:
        messages = list(_mini_messages(record["messages"]))
    else:
        steps = located(record.get("trajectory"), "trajectory")
        history = located(record.get("history"), "history")
        messages = list(_messages(history or _as_history(steps), steps))
    about = {name: info.get(name) for name in ("exit_status", "submission", "model_stats")}
    run = chat.parse(
        {"task_id": task, "messages": messages}
        | {name: value for name, value in (about | {"model": model}).items() if value}
    )
    run.record_id = joined_id(task, model) if task else ""
    return run


def _task_and_model(record: Json, info: Json) -> tuple[str, str]:
    config = record.get("replay_config") or info.get("config")
    # Newer versions keep the configuration as JSON text.
    if isinstance(config, str) and config.startswith("{"):
        config = as_list(f"[{config}]", "`replay_config`")[0]
    task = record.get("instance_id") or dig(config, "problem_statement", "id")
    model = dig(config, "model", "model_name") or dig(config, "agent", "model", "name")
    return as_id(task), as_text(model)


def _mini_messages(messages: object) -> Iterator[Json]:
    for message in located(messages, "messages"):
        if message.get("object") == "response":
            for item in as_list(message.get("output"), "a response's `output`"):
                yield as_object(item, "an output item") | {"source": message["source"]}
        else:
            yield message


def _as_history(steps: list[Json]) -> list[Json]:
    """For a file with no `history`. Newer steps hold the prompt, so the first gives the task."""
    prompt = steps[0].get("query") or steps[0].get("messages") if steps else None
    history = []
    for message in located(prompt, "query"):
        if role_of(message) == "assistant" and not message.get("is_demo"):
            break
        history.append(message)
    for step in steps:
        history.append(step | {"role": "assistant", "content": step.get("response")})
        history.append({"role": "user", "content": step.get("observation")})
    return history


def _messages(history: list[Json], steps: list[Json]) -> Iterator[Json]:
    """In older runs a command is text, and its result is the user's next turn."""
    command, is_open = "", False
    for entry in history:
        action = as_text(entry.get("action")).strip()
        if entry.get("is_demo") or action in _FORCED_EXITS:
            continue
        message = {key: value for key, value in entry.items() if key != "observation"}
        if role_of(entry) == "assistant":
            command, is_open = action, bool(action)
            if action and not entry.get("tool_calls"):
                message["content"] = as_text(entry.get("thought", entry.get("content"))).strip()
                message["tool_calls"] = [{"name": "bash", "arguments": {"command": action}}]
        elif is_open or role_of(entry) == "tool":
            ids = as_list(entry.get("tool_call_ids"), "`tool_call_ids`")
            message |= {"role": "tool"} | ({"tool_call_id": ids[0]} if ids else {})
            is_open = False
        yield message
    # The run ended before the model was shown its last result.
    if is_open and steps and as_text(steps[-1].get("action")).strip() == command:
        yield {"role": "tool", "content": steps[-1].get("observation")}


FORMAT = Format(_recognises, _parse)
