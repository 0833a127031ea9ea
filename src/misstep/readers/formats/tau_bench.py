"""Results of tau-bench (a record per run) and of tau2 (one document of simulations)."""

from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.records import Record, located
from misstep.readers.scan import Format
from misstep.readers.scores import score_of, score_outcome
from misstep.readers.shapes import (
    Json,
    as_date,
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
    run = _parse_simulation(record) if "simulation" in record else _parse_original(record)
    run.final_label = run.final_label or score_outcome(score_of(run))
    return run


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
    messages = list(_flattened(located(simulation.get("messages"), "messages")))
    run = chat.parse(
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
    date = as_date(simulation.get("start_time") or simulation.get("timestamp"))
    extras = {"date": date, "user_actions": _user_actions(messages, run)}
    run.meta |= {name: value for name, value in extras.items() if value}
    return run


def _flattened(messages: Iterable[object]) -> Iterator[Json]:
    for item in messages:
        message = as_object(item, "a message")
        if "tool_messages" in message:
            yield from _flattened(as_list(message["tool_messages"], "`tool_messages`"))
        else:
            yield message


def _seen_by_agent(messages: list[Json]) -> Iterator[Json]:
    """A simulated user has tools of its own, whose calls and results never reach the agent."""
    for message in messages:
        role = role_of(message)
        if role == "tool":
            if message.get("requestor") != "user":
                failed = message.get("error") is True
                yield message | {"tool_call_id": message.get("id"), "is_error": failed or None}
        elif role != "user" or not message.get("tool_calls"):
            yield {name: value for name, value in message.items() if name not in _NOT_DIALOGUE}


def _user_actions(messages: list[Json], run: Trajectory) -> list[Json]:
    """The simulated user's own calls, each with the index of the run's last message before it."""
    if not any(each.get("tool_calls") and role_of(each) == "user" for each in messages):
        return []
    places = {message.source: index for index, message in enumerate(run.messages)}
    actions: list[Json] = []
    unanswered: list[tuple[object, Json]] = []
    after = 0 if run.messages[0].role == "system" else -1
    for message in messages:
        if message.get("requestor") == "user" and role_of(message) == "tool":
            ids = [id for id, _ in unanswered]
            if ids:
                _, action = unanswered.pop(ids.index(id) if (id := message.get("id")) in ids else 0)
                action["failed"] = message.get("error") is True
        elif role_of(message) == "user" and message.get("tool_calls"):
            unanswered = []
            for call in objects(message["tool_calls"]):
                action = {"name": as_text(call.get("name")), "arguments": call.get("arguments")}
                actions.append(action | {"failed": False, "after": after})
                unanswered.append((call.get("id"), actions[-1]))
        else:
            after = places.get(message.get("source") or "", after + 1)
    return actions


FORMAT = Format(lambda record: "traj" in record or "simulations" in record, _parse, _runs)
