"""The critic: ask once for each vote, read the last box, and take the majority."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.judges import llm
from misstep.judges.base import JudgeOptions
from misstep.judges.critic.prompt import Prompt
from misstep.judges.deferral import in_turn
from misstep.judges.fingerprint import code_digest
from misstep.judges.llm.answer import outside_thinking
from misstep.judges.llm.client import SAMPLING_TEMPERATURE, chat_client
from misstep.models.chat import BadReplyError, ChatRequest, ContextOverflowError
from misstep.models.meter import Meter

_NONE_WRONG = -1

_REPLY_TOKENS_PER_STEP = 100
_LONGEST_REASON = 1500
_BOXED_INDEX = re.compile(r"\s*\{\s*([-+]?[0-9]{1,9})\s*\}")


class Vote(NamedTuple):
    number: int
    """The first wrong step's, or `_NONE_WRONG`."""
    reason: str


class CriticJudge:
    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        if options.temperature is None:
            options = replace(options, temperature=SAMPLING_TEMPERATURE if options.votes > 1 else 0)
        self.name = spec
        self._votes = options.votes
        self._prompt = Prompt(options.rubric)
        self._client = chat_client(spec, options, meter)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {
            **self._client.fingerprint,
            "critic": jsonio.digest(self._prompt.text)[:16],
            "votes": self._votes,
            "code": [code_digest(Path(file).parent) for file in (__file__, llm.__file__)],
        }

    async def judge(self, trajectory: Trajectory) -> Verdict:
        steps, votes, misses = trajectory.steps, [], []
        parse = partial(read_vote, steps=len(steps))

        async def ask(request: ChatRequest) -> None:
            try:
                votes.append(await self._client.ask(request, parse))
            except (BadReplyError, ContextOverflowError) as miss:
                misses.append(miss)

        await in_turn(ask, self._requests(trajectory))
        if not votes:
            every = f"all {self._votes} votes failed; in the first, " if self._votes > 1 else ""
            raise UnscoredError(f"{every}{misses[0]}")
        return _verdict(votes, self._votes, steps)

    def estimate(self, trajectory: Trajectory) -> None:
        for request in self._requests(trajectory):
            self._client.estimate(request, _REPLY_TOKENS_PER_STEP * len(trajectory.steps))

    async def close(self) -> None:
        await self._client.close()

    def _requests(self, run: Trajectory) -> list[ChatRequest]:
        request = self._prompt.request(run)
        return [replace(request, sample=sample) for sample in range(self._votes)]


def read_vote(reply: str, steps: int) -> Vote:
    """The last box outside the reply's thinking. Raises `BadReplyError`."""
    said = outside_thinking(reply).strip()
    _, box, rest = said.replace("\N{MINUS SIGN}", "-").rpartition("\\boxed")
    if not box:
        raise BadReplyError("the reply has no \\boxed{} answer outside its thinking")
    if not (found := _BOXED_INDEX.match(rest)):
        raise BadReplyError(
            f"the last box holds no step's number: {box}{' '.join(rest.split()):.40}"
        )
    number = int(found[1])
    if not _NONE_WRONG <= number < steps:
        raise BadReplyError(f"the reply names step {number}, but the steps are 0 to {steps - 1}")
    return Vote(number, said if len(said) <= _LONGEST_REASON else f"…{said[-_LONGEST_REASON:]}")


def _verdict(votes: Sequence[Vote], asked: int, steps: Sequence[int]) -> Verdict:
    """The commonest answer. A tie goes to the one that was given first."""
    [(number, count)] = Counter(vote.number for vote in votes).most_common(1)
    reason = next(vote.reason for vote in votes if vote.number == number)
    if asked > 1:
        reason += f"\n({count} of {asked} votes; {asked - len(votes)} gave no usable answer.)"
    if number == _NONE_WRONG:
        return Verdict(step_labels=dict.fromkeys(steps, 1), final_reason=reason)
    labels: dict[int, Label] = dict.fromkeys(steps[:number], 1)
    labels[steps[number]] = -1
    # The report shows a step under its message's index, which is not the number in the box.
    finding = Finding(reason=f"(The critic's step {number}.) {reason}")
    return Verdict(step_labels=labels, steps={steps[number]: finding})
