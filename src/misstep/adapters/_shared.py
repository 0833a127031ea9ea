"""What the adapters for Python frameworks share."""

import logging

from misstep.core.errors import MisstepError
from misstep.guard import Decision, Guard

_LOG = logging.getLogger("misstep.adapters")


def check_guard(guard: object) -> None:
    if not isinstance(guard, Guard):
        raise MisstepError(f"guard must be a misstep.Guard(...), not {guard!r:.100}")


def logged(decision: Decision) -> Decision:
    if decision.action != "allow":
        _LOG.warning("guard: %s: %s", "hold" if decision.held else decision.action, decision.reason)
    return decision


def concerns(decision: Decision, call_id: str | None) -> bool:
    """A decision that names no call is about the whole step."""
    return not decision.call_ids or call_id in decision.call_ids
