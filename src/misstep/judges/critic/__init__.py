"""The critic: ask once for each vote, read the last box, and take the majority."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.labels import Label
from misstep.core.text import read_named
from misstep.core.trajectory import Message, Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.judges.base import JudgeOptions, in_turn
from misstep.judges.chat import SAMPLING_TEMPERATURE, ChatJudge
from misstep.judges.llm.answer import outside_thinking
from misstep.judges.llm.rubric import Case, Template
from misstep.judges.llm.transcript import Entry, fold_repeats
from misstep.models.chat import BadReplyError, ChatRequest, ContextOverflowError, Turn
from misstep.models.meter import Meter

BUILT_IN = Path(__file__).with_name("critic.jinja")

# ProcessBench's own template is written for `str.format`.
_FORMAT_STYLE = re.compile(r"(?<!\{)\{tagged_response\}")
_FORMAT_PART = re.compile(r"\{(problem|tagged_response)\}|\{\{|\}\}")
_PARAGRAPH_TAG = re.compile(r"<(?=/?paragraph_)")


class Prompt:
    def __init__(self, path: str | Path | None = None) -> None:
        self._path = Path(path or BUILT_IN)
        self.text = read_named(self._path, "rubric")
        is_jinja = not _FORMAT_STYLE.search(self.text)
        self._jinja = Template(self._path, self.text, BUILT_IN) if is_jinja else None
        self._try_out()

    def request(self, run: Trajectory) -> ChatRequest:
        variables = _variables(run)
        if self._jinja:
            return self._jinja.request(variables)
        # Braces that `str.format` would refuse, as in a bare \boxed{}, stay as they are.
        text = _FORMAT_PART.sub(
            lambda part: variables[part[1]] if part[1] else part[0][0], self.text.strip()
        )
        return ChatRequest("", (Turn("user", text),))

    def _try_out(self) -> None:
        """Find a template's faults before any request is paid for."""
        if not self._jinja:
            return
        step = "the-only-step"
        run = Trajectory(messages=[Message("user", "Hello"), Message("assistant", step)])
        self._jinja.check_variables(_variables(run).keys())
        try:
            text = self.request(run).text
        except UnscoredError as error:
            raise MisstepError(str(error)) from None
        if step not in text:
            raise MisstepError(
                f"the rubric {self._path} never shows the steps: add {{{{ transcript }}}} to it, "
                "or {tagged_response} as in ProcessBench's template"
            )


def _variables(run: Trajectory) -> dict[str, Any]:
    case = Case(run)
    numbers = {position: number for number, position in enumerate(case.steps)}
    opening, rest = case.entries[: case.steps[0]], case.entries[case.steps[0] :]
    is_solution = len(opening) == 1 and not any(
        entry.position not in numbers or entry.message.tool_calls for entry in rest
    )
    return {
        "is_solution": is_solution,
        "transcript": _transcript(case.entries, numbers, is_solution),
        "tool_list": case.variables["tool_list"],
        "reference_text": case.variables["reference_text"],
        "last": len(numbers) - 1,
        "problem": "\n\n".join(_untagged(entry.body) for entry in opening),
        "tagged_response": "\n\n".join(_tagged(e, numbers.get(e.position)) for e in rest),
    }


def _transcript(entries: Sequence[Entry], numbers: dict[int, int], is_solution: bool) -> str:
    bodies = [entry.body or "[§empty]" for entry in entries]
    marks = [_mark(entry, numbers.get(entry.position)) for entry in entries]
    if is_solution:
        marks[0] = "[§problem]"
    else:
        bodies = fold_repeats(bodies)
    return "\n".join(f"{mark}\n{body}" for mark, body in zip(marks, bodies, strict=True))


def _mark(entry: Entry, number: int | None) -> str:
    """Only steps have numbers, so that no other can be mistaken for the answer."""
    if number is None:
        return entry.header.replace(f"{entry.position} ", "", 1)
    return f"[§step {number}]"


def _tagged(entry: Entry, number: int | None) -> str:
    if number is None:
        return f"{_mark(entry, None)}\n{_untagged(entry.body)}"
    return f"<paragraph_{number}>\n{_untagged(entry.body)}\n</paragraph_{number}>"


def _untagged(text: str) -> str:
    return _PARAGRAPH_TAG.sub(r"\\u003c", text)


_NONE_WRONG = -1

_REPLY_TOKENS_PER_STEP = 100
_LONGEST_REASON = 1500
_BOXED_INDEX = re.compile(r"\s*\{\s*([-+]?[0-9]{1,9})\s*\}")


class Vote(NamedTuple):
    number: int
    """The first wrong step's, or `_NONE_WRONG`."""
    reason: str


class CriticJudge(ChatJudge):
    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        if options.temperature is None:
            options = replace(options, temperature=SAMPLING_TEMPERATURE if options.votes > 1 else 0)
        self._votes = options.votes
        self._prompt = Prompt(options.rubric)
        super().__init__(spec, options, meter)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {
            **self._client.fingerprint,
            "critic": jsonio.digest(self._prompt.text)[:16],
            "votes": self._votes,
        }

    def prompt(self, trajectory: Trajectory) -> object:
        return self._prompt.request(trajectory)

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
