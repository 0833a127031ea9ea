"""What the readers of agents' session logs share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from misstep.core.errors import IdleSessionError
from misstep.core.trajectory import Message
from misstep.readers.dialects import parse_messages
from misstep.readers.records import Record
from misstep.readers.shapes import Json, role_of

NO_STEP = "it has no assistant message, so there is no step to judge"

BRANCH_CONTEXT = 50
"""The entries that a branch keeps of what came before it. All of them would take quadratic time."""

# The fields by which other logs open, when several files are joined into one.
_FOREIGN = {"messages", "payload", "role", "meta", "thread_id", "parentUuid", "session_id"}

_CONTEXT_LABELS = {"assistant": "[Earlier step]", "tool": "[Earlier result]"}


def is_bookkeeping(entry: Json) -> bool:
    """Whether an entry of an unknown type can belong to the session before it."""
    return isinstance(entry.get("type"), str) and _FOREIGN.isdisjoint(entry)


def sessions_in(
    records: Iterable[Record], opens_another: Callable[[Record, list[Record]], bool]
) -> Iterator[list[Record]]:
    """Cut a stream of entries before each that does not belong with those gathered so far."""
    session: list[Record] = []
    for record in records:
        if session and opens_another(record, session):
            yield session
            session = []
        session.append(record)
    if session:
        yield session


def check_replied(messages: list[Json]) -> None:
    if all(role_of(message) != "assistant" for message in messages):
        raise IdleSessionError(NO_STEP)


def note(text: object, source: str | None = None) -> Json:
    """Something that the model was shown, or a judge should know, but that nobody said."""
    return {"role": "system", "content": text, "source": source}


def as_context(raw: list[Any]) -> list[Json]:
    """Messages copied from another run: a judge needs them, but they are not steps of this one."""
    messages = map(as_background, parse_messages(raw))
    return [{"role": m.role, "content": m.content, "source": m.source} for m in messages]


def as_background(message: Message) -> Message:
    """A step or a result as a system message, which a judge reads but does not label."""
    if message.role not in _CONTEXT_LABELS:
        return message
    calls = (f"{call.function.name}({call.function.arguments})" for call in message.tool_calls)
    text = "\n".join(filter(None, [message.content, *calls]))
    return Message("system", f"{_CONTEXT_LABELS[message.role]} {text}", source=message.source)
