"""A chat model, served or local: what is asked, what comes back, and the reuse of good replies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any, Literal, TypeVar

from msgspec import Struct

from misstep.core.errors import UnscoredError, check_above_zero
from misstep.core.jsonio import digest
from misstep.core.trajectory import Tool, ToolCall
from misstep.models.cache import Cache
from misstep.models.failures import Failure
from misstep.models.meter import Meter, Refusal
from misstep.models.pricing import SMALLEST_USEFUL_CAP
from misstep.models.tokens import Usage

T = TypeVar("T")

_LARGEST_OWN_CAP = 16_384


class Turn(Struct, frozen=True, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """The call that a tool's turn answers."""
    failed: bool = False
    reasoning: str = ""
    native: Any = None
    """What the service that wrote this turn must be given back, such as signed thinking."""


class ChatRequest(Struct, frozen=True, omit_defaults=True):
    system: str
    """The prefix that never changes, which services keep in their prompt caches."""
    turns: tuple[Turn, ...]
    schema: dict[str, Any] | None = None
    """A strict JSON Schema for the reply, sent where the service has structured output."""
    sample: int = 0
    """The vote's number: requests that differ only in this are answered and cached apart."""
    grammar: dict[str, Any] | None = None
    """A narrower `schema` for llama.cpp, which takes bounds and keeps it out of the prompt."""
    tools: tuple[Tool, ...] = ()
    attempt: int = 0
    """Bad replies so far, so that a batch does not answer a third asking with the second's."""
    keep: Literal["nothing", "system", "all"] = "system"
    """What the service should put in its prompt cache. A client sets it, after making its keys."""

    @property
    def text(self) -> str:
        return "\n".join([self.system, *(turn.text for turn in self.turns)])


class BadReplyError(UnscoredError):
    """This reply is unusable, but asking again may help."""

    def __init__(self, message: str, cut_off: bool = False) -> None:
        super().__init__(message)
        self.cut_off = cut_off


class ContextOverflowError(UnscoredError):
    """The prompt does not fit the model's window: the service refused it, or cut it."""

    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class Settings(Struct, frozen=True):
    base_url: str | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None


class Ending(Enum):
    COMPLETE = "was complete"
    CUT_OFF = "was cut off at its token cap (--max-tokens)"
    WINDOW_FULL = "ran into the end of the model's window"
    REFUSED = "was a refusal"
    INTERRUPTED = "did not end normally"


class Reply(Struct, frozen=True):
    text: str = ""
    """The answer, without any reasoning that the service keeps apart."""
    ending: Ending = Ending.INTERRUPTED
    detail: str = ""
    """The service's own words for the ending."""
    usage: Usage = Usage()
    failure: Failure | None = None
    """Set when the call failed, which does not mean that it was free."""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    native: Any = None
    """As in `Turn`."""


class ChatSettings(Settings, frozen=True):
    """Each means what it does in `JudgeOptions`."""

    max_tokens: int | None = None
    deadline: float = 600
    price: tuple[float, float] | None = None
    cache: bool = True
    context_window: int | None = None
    votes: int = 1

    def __post_init__(self) -> None:
        check_above_zero(
            max_tokens=self.max_tokens, deadline=self.deadline, context_window=self.context_window
        )


class ChatModel(ABC):
    def __init__(self, meter: Meter, settings: ChatSettings) -> None:
        self._meter = meter
        self._settings = settings
        self._cache = Cache(enabled=settings.cache)

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that changes a reply. Our own cap is not in it: that only cuts replies off."""
        temperature = self._settings.temperature
        return self._identity() | {
            "max_tokens": self._settings.max_tokens,
            "temperature": None if temperature is None else float(temperature),
            "reasoning_effort": self._settings.reasoning_effort,
        }

    async def ask(
        self, request: ChatRequest, parse: Callable[[str], T], retry_of: ChatRequest | None = None
    ) -> T:
        """The parsed reply. `parse` rejects one with `BadReplyError`, and it is then not cached.

        A reply to a reworded request is cached under the one that it is a `retry_of`, so that a
        repeat does not pay for the bad reply again.
        """
        key = self._key(retry_of or request)
        if isinstance(cached := self._cache.get(key), str):
            with suppress(BadReplyError):  # A stricter parser than the one that accepted it.
                parsed = parse(cached)
                self._meter.cached_calls += 1
                refused = self._cache.get(f"{key}-refused") or ()
                self._meter.refusals |= {Refusal(*each) for each in refused}
                return parsed
        text = await self._complete_reply(request)
        if not text.strip():
            raise BadReplyError("the reply was empty")
        parsed = parse(text)
        self._cache.put(key, text)
        if self.refusals:  # Whoever reuses the reply must know what it was made without.
            self._cache.put(f"{key}-refused", self.refusals)
        return parsed

    def estimate(self, request: ChatRequest, output_tokens: int) -> None:
        """Meter what `ask` would probably use, without a call."""
        if self._cache.get(self._key(request)) is None:
            self._meter_estimate(request, min(output_tokens, self.reply_cap or output_tokens))
        else:
            self._meter.cached_calls += 1

    @property
    def refusals(self) -> list[Refusal]:
        """The user's settings that are left out, since the service refused them."""
        return []

    @property
    @abstractmethod
    def reply_cap(self) -> int | None:
        """The most tokens that a reply may take, if there is a cap."""

    @abstractmethod
    def known_window(self) -> int | None:
        """The model's window in tokens, as far as it is known without a call."""

    async def context_window(self) -> int | None:
        """The model's window in tokens, if anyone says."""
        return self.known_window()

    async def close(self) -> None:
        """Let go of connections or weights. The model can be used again, on any event loop."""
        self._cache.close()

    @abstractmethod
    def _identity(self) -> dict[str, Any]:
        """What tells this model from any other."""

    @abstractmethod
    async def _complete_reply(self, request: ChatRequest) -> str:
        """A new reply that ended normally. Any other ending is raised."""

    @abstractmethod
    def _meter_estimate(self, request: ChatRequest, output_tokens: int) -> None: ...

    def _key(self, request: ChatRequest) -> str:
        return digest([self.fingerprint, request])


def cap_within(window: int | None) -> int:
    """Our own cap on a reply. Some servers refuse one that does not fit beside the prompt."""
    if not window:
        return _LARGEST_OWN_CAP
    return min(_LARGEST_OWN_CAP, max(window // 4, SMALLEST_USEFUL_CAP))
