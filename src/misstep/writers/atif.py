"""Harbor's Agent Trajectory Interchange Format, version 1.7."""

from contextlib import suppress
from typing import Any

from misstep.core import jsonio
from misstep.core.trajectory import Message, ToolCall, Trajectory, exchanges
from misstep.writers.openai_chat import tool_definitions

Json = dict[str, Any]

# ATIF has no place for these, so they go under `extra`.
_OURS = (
    "task_id",
    "parent_id",
    "dataset",
    "query_index",
    "sample_index",
    "final_label",
    "reference",
    "meta",
)


def document(run: Trajectory) -> Json:
    name, model = run.meta.get("agent"), run.meta.get("model")
    agent: Json = {"name": name if isinstance(name, str) else "unknown", "version": "unknown"}
    if isinstance(model, str):
        agent["model_name"] = model
    if run.tools:
        agent["tool_definitions"] = tool_definitions(run)
    ours = {field: value for field in _OURS if (value := getattr(run, field)) is not None}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": run.parent_id or run.record_id,
        "trajectory_id": run.record_id,
        "agent": agent,
        "steps": [{"step_id": n} | step for n, step in enumerate(_steps(run.messages), 1)],
        "extra": {"misstep": ours},
    }


def _steps(messages: list[Message]) -> list[Json]:
    """A result is part of the step that made its call."""
    answered = {each.result: each for each in exchanges(messages)}
    steps: dict[int, Json] = {}
    last: Json = {}
    for position, message in enumerate(messages):
        if message.role != "tool":
            last = steps[position] = _step(message)
            continue
        result: Json = {"content": message.content}
        if message.is_error is not None:
            result["extra"] = {"is_error": message.is_error}
        if exchange := answered.get(position):
            owner, result["source_call_id"] = steps[exchange.step], exchange.call.id
        elif last.get("source") == "agent" and "tool_calls" not in last:
            owner = last
        else:
            # Beside a step's calls, a result that names none would be taken to answer one.
            last = owner = steps[position] = {"source": "system", "message": ""}
        owner.setdefault("observation", {"results": []})["results"].append(result)
    return list(steps.values())


def _step(message: Message) -> Json:
    if message.role != "assistant":
        return {"source": message.role, "message": message.content}
    step: Json = {"source": "agent", "message": message.content}
    if message.name:
        step["extra"] = {"agent_name": message.name}
    if message.reasoning:
        step["reasoning_content"] = message.reasoning
    if message.tool_calls:
        step["tool_calls"] = [_call(call) for call in message.tool_calls]
    return step


def _call(call: ToolCall) -> Json:
    named = {"tool_call_id": call.id, "function_name": call.function.name}
    with suppress(ValueError):
        if isinstance(arguments := jsonio.loads(call.function.arguments), dict):
            return named | {"arguments": arguments}
    # Arguments must be an object, but that the model wrote something else is worth keeping.
    return named | {"arguments": {}, "extra": {"raw_arguments": call.function.arguments}}
