"""What a rollout's `meta` says of how it was made, and when two candidate steps are the same."""

from typing import Literal

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.labels import Label
from misstep.core.trajectory import Message

ROLLOUT = "misstep_rollout"
ROLLOUT_FORMAT = 1

Ending = Literal["agent", "user", "step_limit"]


class Judged(Struct, kw_only=True, omit_defaults=True):
    label: Label
    reason: str = ""
    probabilities: dict[int, float] | None = None


class Rejected(Judged, kw_only=True, omit_defaults=True):
    message: Message


class Choice(Judged, kw_only=True, omit_defaults=True):
    """The judge's label for the step that was taken, and the different ones that were not."""

    rejected: list[Rejected]


class SearchRecord(Struct):
    judge: str
    candidates: int
    steps: dict[int, Choice]


class Intervention(Struct):
    action: str
    reason: str


class GuardRecord(Struct):
    judge: str
    steps: dict[int, Intervention]
    """Those that were not simply allowed."""


class RolloutRecord(Struct, kw_only=True, omit_defaults=True):
    format: int
    environment: str
    ended_by: Ending
    user: str | None = None
    check_error: str | None = None
    guard: GuardRecord | None = None
    search: SearchRecord | None = None


def message_digest(message: Message) -> str:
    """Equal for messages that differ only in call ids, reasoning or the layout of arguments."""
    calls = [(call.function.name, _parsed(call.function.arguments)) for call in message.tool_calls]
    return jsonio.digest([message.role, message.content.strip(), calls])


def _parsed(arguments: str) -> object:
    try:
        # In a list, so that a JSON string differs from the same text left unparsed.
        return [jsonio.loads(arguments)]
    except ValueError:
        return arguments
