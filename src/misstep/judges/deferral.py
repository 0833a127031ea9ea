"""Replies that come later, from a batch. The run is then judged again from its start."""

from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from misstep.core.errors import MisstepError, UnscoredError

if TYPE_CHECKING:
    from misstep.models.chat import ChatSettings
    from misstep.models.client import ChatClient
    from misstep.models.meter import Meter

K = TypeVar("K")
T = TypeVar("T")

deferring_client: "ContextVar[Callable[[str, Meter, ChatSettings], ChatClient] | None]" = (
    ContextVar("deferring_client", default=None)
)
"""While this is set, a judge that is loaded gets its served model from it."""


class DeferredError(MisstepError):
    """A reply is not in yet. That is no failure, so nothing may be decided without it."""


async def in_turn(ask: Callable[[K], Awaitable[T]], items: Iterable[K]) -> list[T]:
    """One at a time. Those after a deferred one are still asked, to share its batch."""
    answers: list[T] = []
    is_deferred = False  # The error itself would keep this frame, and so the run, in memory.
    for item in items:
        try:
            answers.append(await ask(item))
        except DeferredError:
            is_deferred = True
        except UnscoredError:
            if not is_deferred:
                raise
            break
    if is_deferred:
        raise DeferredError
    return answers
