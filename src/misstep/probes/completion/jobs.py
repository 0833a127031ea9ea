"""The two things that a local model does with tokens, whichever way it is run."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from misstep.probes.completion.base import IMPOSSIBLE


@dataclass(eq=False)
class _Job:
    tokens: list[int]
    result: Future[Any] = field(default_factory=Future, kw_only=True)
    """It can be cancelled at any time, which ends the work after the current forward pass."""

    def settle(self, outcome: Any) -> None:
        with suppress(InvalidStateError):
            if isinstance(outcome, Exception):
                # The traceback would keep the failed attempt's memory.
                self.result.set_exception(outcome.with_traceback(None))
            else:
                self.result.set_result(outcome)


@dataclass(eq=False)
class Generation(_Job):
    """Continue the tokens greedily. The result is the new tokens."""

    most: int
    ends: Collection[int]
    enough: Callable[[list[int]], bool]

    @property
    def first_read(self) -> int:
        """The first position whose logits are needed."""
        return len(self.tokens) - 1

    @property
    def longest(self) -> int:
        """The most tokens that the model will read."""
        return len(self.tokens) + self.most - 1

    def is_finished(self, written: list[int]) -> bool:
        return written[-1] in self.ends or len(written) >= self.most or self.enough(written)


@dataclass(eq=False)
class Scoring(_Job):
    """Score tails that differ only in their last token, with which `tokens` would go on.

    The result is a log-probability for each tail.
    """

    tails: Sequence[tuple[int, ...]]

    @property
    def positions(self) -> int:
        return len(self.tails[0])

    @property
    def first_read(self) -> int:
        return len(self.tokens) - self.positions

    @property
    def longest(self) -> int:
        return len(self.tokens)

    def score(self, logits: Any) -> list[float]:
        logprobs = logits.float().log_softmax(-1)
        chosen = logprobs.gather(1, logits.new_tensor(self.tails, dtype=int).T)
        return list(chosen.sum(0).clamp(min=IMPOSSIBLE).tolist())


Job = Generation | Scoring
