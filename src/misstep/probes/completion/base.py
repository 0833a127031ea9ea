"""What is asked of a base model, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

IMPOSSIBLE = -9999.0
"""The lowest log-probability. It stands for minus infinity, which JSON lacks."""

Decided = Callable[[str], bool]
"""Whether no further text could change the answer. It may be called on another thread."""


class Prompt(Struct, frozen=True):
    text: str
    shared: int = 0
    """`text[:shared]` is the few-shot prefix of many prompts. It affects only speed."""


class Completion(Struct, frozen=True):
    text: str
    """What the model wrote, not stripped."""
    prompt_tokens: int
    """As the model read it, after any shortening."""
    shortened: bool
    """Whether the prompt lost its middle."""


class Likelihoods(Struct, frozen=True):
    logprobs: list[float | None]
    """One for each option, always finite. None is an option that a server's top list lacks.

    Where a token straddles prompt and option, every figure covers the same end of the prompt too.
    """
    prompt_tokens: int
    shortened: bool


class Completer(Protocol):
    """Calls raise `UnscoredError`, `FatalServiceError` or `CostLimitError`."""

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        """All that changes an answer, as JSON."""

    @property
    def concurrency(self) -> int:
        """How many calls it likes to have waiting. Alike prompts are best sent close together."""

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        """The greedy continuation. It may stop as soon as the text so far is `decided`."""

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        """The log-probability of each option as the prompt's continuation."""

    async def close(self) -> None:
        """Let go of weights and connections. It can be used again, on any event loop."""
