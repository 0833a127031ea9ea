"""An agent's run: messages in OpenAI's chat form, and the tools that it could call."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from misstep.core.jsonio import plain
from misstep.core.labels import Label

Role = Literal["system", "user", "assistant", "tool"]

FIRST_ERROR_ONLY = "first_error_only"
"""A key of `meta`: the run's labels stop at its first error, as ProcessBench's do."""

SPEAKERS_ADDED = "speakers_added"
"""A key of `meta`: a reader worked the steps' names out, from spans or hand-offs."""

NO_REQUEST = "[The log does not hold the request that the agent was given.]"
FROM_HARNESS = "the harness's result file"
"""The `source` of a request that stands where the log alone gives `NO_REQUEST`."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class FunctionCall(Struct):
    name: str
    arguments: str
    """As the model wrote them: usually JSON, but not always valid."""


class ToolCall(Struct, tag="function", tag_field="type"):
    id: str
    function: FunctionCall


class Message(Struct, omit_defaults=True):
    role: Role
    content: str
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    """On a step, the agent that took it. On a tool result, the tool."""
    is_error: bool | None = None
    """The log's own flag on a tool result. Many failures are plain text, with no flag."""
    reasoning: str | None = None
    source: str | None = None
    """Where the log has it, such as a line, span or event. No judge sees it."""
    guessed: bool | None = None
    """On a tool result: it is paired by order alone, and may answer another call of its step."""
    session_state: str | None = None
    """On a step: the entries of the agent's session state that are new since the last, as JSON."""


class FunctionDefinition(Struct, omit_defaults=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    """A JSON Schema, as the log gave it: it may be in a dialect, or invalid."""


class Tool(Struct, tag="function", tag_field="type", omit_defaults=True):
    function: FunctionDefinition
    annotations: dict[str, Any] = {}
    """MCP's hints, such as `readOnlyHint` and `destructiveHint`."""


class Trajectory(Struct, kw_only=True):
    """One run. A step is an assistant message, and its index is its position in `messages`."""

    record_id: str = ""
    task_id: str = ""
    """Shared by all rollouts of one task."""
    parent_id: str | None = None
    """For a sub-agent's run, the `record_id` of the run that started it."""
    dataset: str | None = None
    query_index: int | None = None
    sample_index: int | None = None
    source: str | None = None
    """Where the run was read: file and line."""
    messages: list[Message]
    tools: list[Tool] = []
    step_labels: dict[int, Label] | None = None
    """Labels that came with the log. No judge sees them."""
    final_label: Label | None = None
    """The outcome that came with the log. No judge sees it."""
    reference: dict[str, Any] | None = None
    """Reference answers and hidden scripts. A judge sees them only on request."""
    meta: dict[str, Any] = {}
    """Everything else in the record, such as `model` and `reward`. No judge sees it."""

    @property
    def steps(self) -> list[int]:
        return [index for index, message in enumerate(self.messages) if message.role == "assistant"]

    def for_judge(self, *, reference: bool = False) -> Self:
        """The part of the run that a judge may see."""
        return type(self)(
            record_id=self.record_id,
            task_id=self.task_id,
            messages=[
                msgspec.structs.replace(message, source=None) if message.source else message
                for message in self.messages
            ],
            tools=self.tools,
            reference=self.reference if reference else None,
        )

    def to_dict(self) -> dict[str, Any]:
        """The canonical JSON form."""
        fields = msgspec.to_builtins(self, str_keys=True)
        return {name: value for name, value in fields.items() if value is not None}


def with_plain_data(run: Trajectory) -> Trajectory:
    """A program's `meta` and `reference` may hold any object, which cannot be masked or stored."""
    return msgspec.structs.replace(run, meta=plain(run.meta), reference=plain(run.reference))


def logged_messages(run: Trajectory) -> list[Message]:
    """Without what a reader adds, so that ids and people's labels outlast a better reader."""
    logged = [
        Message("system", NO_REQUEST)
        if each.source == FROM_HARNESS
        else msgspec.structs.replace(each, source=None, guessed=None, session_state=None)
        for each in run.messages
    ]
    if SPEAKERS_ADDED in run.meta:
        for step in run.steps:
            logged[step].name = None
    return logged


def speakers(run: Trajectory) -> list[str]:
    """The agents of a team, in the order in which they first speak. Empty for a single agent."""
    names = dict.fromkeys(m.name for m in run.messages if m.role == "assistant" and m.name)
    return list(names) if len(names) > 1 else []


def run_name(run: Trajectory) -> str:
    """What people are shown: task and trial, where the id does not say as much."""
    id, task, trial = run.record_id, run.task_id, run.meta.get("trial")
    if run.parent_id and isinstance(trial, str):
        return f"{trial} · {id.rpartition('/')[2]}"
    if task in id or is_stand_in(task, id):
        return id
    if trial is not None:
        # A harness's name for a trial begins with the task's.
        own = re.sub(rf"^{re.escape(task.rpartition('/')[2])}(?:\.|__)", "", str(trial))
        return f"{task} · trial {own}"
    return f"{task} · {id[:8]}{id[36:]}" if _UUID.match(id) else id


def is_stand_in(task_id: str | None, record_id: str) -> bool:
    """Whether a reader made the task's id up, for want of one in the log."""
    made = re.fullmatch(r"task-[0-9a-f]{12}", task_id or "")
    return bool(made) or task_id in (record_id, record_id.rpartition("#")[0])


class Exchange(NamedTuple):
    """A tool call, with the positions of its step and of its result."""

    step: int
    call: ToolCall
    result: int | None


def exchanges(messages: Sequence[Message]) -> list[Exchange]:
    """Pair each call with its result, in the order of the calls.

    Ids may be missing or reused, so a result answers the nearest earlier unanswered call with
    its id. Failing that it answers the latest step's first open call, by name where it has one.
    """
    paired: list[Exchange] = []
    open_by_id: dict[str, list[int]] = {}
    latest: deque[int] = deque()
    for position, message in enumerate(messages):
        if message.role == "assistant":
            latest = deque(range(len(paired), len(paired) + len(message.tool_calls)))
            paired += (Exchange(position, call, None) for call in message.tool_calls)
            for slot in reversed(latest):
                open_by_id.setdefault(paired[slot].call.id, []).append(slot)
        elif message.role == "tool":
            if message.tool_call_id and open_by_id.get(message.tool_call_id):
                found: int | None = open_by_id[message.tool_call_id][-1]
            else:
                found = next((slot for slot in latest if _may_answer(message, paired[slot])), None)
            if found is not None:
                answered = paired[found]
                paired[found] = Exchange(answered.step, answered.call, position)
                # Results mostly come in order, so the slot is at the end of its list.
                slots = open_by_id[answered.call.id]
                del slots[-1 if slots[-1] == found else slots.index(found)]
                while latest and paired[latest[0]].result is not None:
                    latest.popleft()
    return paired


def _may_answer(result: Message, exchange: Exchange) -> bool:
    ids_differ = result.tool_call_id and exchange.call.id
    names_differ = result.name and result.name != exchange.call.function.name
    return exchange.result is None and not ids_differ and not names_differ
