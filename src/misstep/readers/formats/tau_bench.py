"""Results of tau-bench (a record per run) and of tau2 (one document of simulations)."""

from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.records import Record, located
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_id,
    as_list,
    as_object,
    as_text,
    joined_id,
    objects,
    role_of,
)

# Bookkeeping, and the provider's copy of the message: all slow to search for unread calls.
_NOT_DIALOGUE = {"raw_data", "usage", "cost", "timestamp", "turn_idx"}


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        simulations = record.value.get("simulations")
        if not isinstance(simulations, list) or not simulations:
            yield record
            continue
        tasks = {as_id(task.get("id")): task for task in objects(record.value.get("tasks"))}
        for position, simulation in enumerate(simulations):
            run = {"simulation": simulation, "info": record.value.get("info"), "tasks": tasks}
            yield Record(run, record.line, position)


def _parse(record: Json) -> Trajectory:
    return _parse_simulation(record) if "simulation" in record else _parse_original(record)


def _parse_original(record: Json) -> Trajectory:
    task_id, trial = as_id(record.get("task_id")), as_id(record.get("trial"))
    return chat.parse(
        {
            "record_id": joined_id(task_id, trial),
            "task_id": task_id,
            "messages": record.get("traj"),
            "reference": as_object(record.get("info"), "`info`").get("task"),
            "reward": record.get("reward"),
            "trial": record.get("trial"),
        }
    )


def _parse_simulation(record: Json) -> Trajectory:
    simulation = as_object(record["simulation"], "the simulation")
    info = as_object(record["info"], "`info`")
    environment = as_object(info.get("environment_info"), "`environment_info`")
    model = as_text(as_object(info.get("agent_info"), "`agent_info`").get("llm"))
    domain, task_name = as_text(environment.get("domain_name")), as_id(simulation.get("task_id"))
    task = record["tasks"].get(task_name, {})
    messages = located(simulation.get("messages"), "messages")
    return chat.parse(
        {
            # Results of several models are often read together, so the id names the model.
            "record_id": joined_id(domain, task_name, model, as_id(simulation.get("trial"))),
            "task_id": joined_id(domain, task_name),
            "dataset": domain,
            "system": simulation.get("policy") or environment.get("policy"),
            "messages": list(_seen_by_agent(messages)),
            "tools": environment.get("tool_defs"),
            "reference": {
                name: task.get(name) for name in ("user_scenario", "evaluation_criteria")
            },
            "model": model or None,
            "reward": as_object(simulation.get("reward_info"), "`reward_info`").get("reward"),
            "trial": simulation.get("trial"),
            "simulation_id": simulation.get("id"),
            "termination_reason": simulation.get("termination_reason"),
        }
    )


def _seen_by_agent(messages: Iterable[object]) -> Iterator[Json]:
    """A simulated user has tools of its own, whose calls and results never reach the agent."""
    for item in messages:
        message = as_object(item, "a message")
        role = role_of(message)
        if "tool_messages" in message:
            yield from _seen_by_agent(as_list(message["tool_messages"], "`tool_messages`"))
        elif role == "tool":
            if message.get("requestor") != "user":
                failed = message.get("error") is True
                yield message | {"tool_call_id": message.get("id"), "is_error": failed or None}
        elif role != "user" or not message.get("tool_calls"):
            yield {name: value for name, value in message.items() if name not in _NOT_DIALOGUE}


FORMAT = Format(lambda record: "traj" in record or "simulations" in record, _parse, _runs)
