"""The judge itself: for each vote, for each window, ask until the answer is sound."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Message, Trajectory
from misstep.core.verdict import Verdict, with_sound_causes
from misstep.judges.base import JudgeOptions, in_turn
from misstep.judges.chat import ChatJudge
from misstep.judges.llm.answer import Quotes, read_answer, tally
from misstep.judges.llm.rubric import Case, Rubric, Window, grammar
from misstep.judges.llm.transcript import defuse
from misstep.judges.llm.windows import REPLY_TOKENS_PER_STEP, Windows
from misstep.models.chat import BadReplyError, ChatModel, ChatRequest, ContextOverflowError, Turn
from misstep.models.meter import Meter

T = TypeVar("T")

MOST_ASKS = 3

_ALL_STEPS = "that labels every step asked for, with reasons in your own words"


class LlmJudge(ChatJudge):
    reads_rules = True

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self._rubric = Rubric(options.rubric, options.sentences)
        self._rules = [id for id, _ in options.sentences]
        self._latest: Case | None = None
        super().__init__(spec, options, meter)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {
            **self._client.fingerprint,
            "rubric": self._rubric.digest,
            "votes": self._options.votes,
            "context_window": self._options.context_window,
            **({"rules": jsonio.digest(self._options.sentences)[:16]} if self._rules else {}),
        }

    def prompt(self, trajectory: Trajectory) -> object:
        """The whole run, since only the service may know the window that would split it."""
        case = self._case_of(trajectory)
        whole = self._rubric.request(case, Window(case.entries, case.steps))
        return [whole, self._options.context_window, self._wording_for_windows]

    async def judge(self, trajectory: Trajectory) -> Verdict:
        case, count = self._case_of(trajectory), self._options.votes
        limit = await self._client.context_window()
        windows = Windows(case, self._rubric, limit, self._client.reply_cap)

        async def vote(sample: int) -> Verdict:
            try:
                return await self._vote(case, windows, sample)
            except UnscoredError as error:
                if count == 1:
                    raise
                raise UnscoredError(f"vote {sample + 1} of {count} failed: {error}") from error

        return tally(await in_turn(vote, range(count)))

    def estimate(self, trajectory: Trajectory) -> None:
        """Add to the meter what judging would take if every first answer were sound."""
        case = Case(trajectory)
        windows = Windows(case, self._rubric, self._client.known_window(), self._client.reply_cap)
        for window in windows.all():
            reply_tokens = REPLY_TOKENS_PER_STEP * (len(window.steps) + 1)
            for sample in range(self._options.votes):
                self._client.estimate(self._request(case, window, sample), reply_tokens)

    def _case_of(self, run: Trajectory) -> Case:
        """A run's prompt is digested and then sent, and is written only once for both."""
        case, self._latest = self._latest, None
        if not case or case.run is not run:
            case = self._latest = Case(run)
        return case

    @cached_property
    def _wording_for_windows(self) -> str | None:
        """A digest of what the rubric says only when a run is split."""
        case = Case(Trajectory(messages=[Message("user", "."), *[Message("assistant", ".")] * 3]))
        try:
            window = Window(case.entries[:3], case.steps[1:2], findings=".")
            return jsonio.digest(self._rubric.request(case, window))
        except UnscoredError:
            return None

    async def _vote(self, case: Case, windows: Windows, sample: int) -> Verdict:
        judged, quotes = Verdict(), Quotes(case.run)
        while len(judged.step_labels) < len(case.steps):
            window = windows.after(judged)
            try:
                answer = await self._ask(self._request(case, window, sample), window, quotes)
            except ContextOverflowError as error:
                windows.shrink(window, error)
            else:
                judged = _joined(judged, answer, window)
        return judged

    def _request(self, case: Case, window: Window, sample: int) -> ChatRequest:
        request = self._rubric.request(case, window)
        narrower = request.schema and grammar(request.schema, window.steps)
        return replace(request, sample=sample, grammar=narrower)

    async def _ask(self, request: ChatRequest, window: Window, quotes: Quotes) -> Verdict:
        parse = partial(read_answer, steps=window.steps, quotes=quotes, rules=self._rules)
        return await ask_until_usable(self._client, request, parse, _ALL_STEPS)


async def ask_until_usable(
    model: ChatModel, request: ChatRequest, parse: Callable[[str], T], wanted: str = "as asked"
) -> T:
    """A bad reply is asked for again, with what was wrong with it."""
    asking = request
    for attempt in range(1, MOST_ASKS + 1):
        try:
            return await model.ask(asking, parse, retry_of=request)
        except BadReplyError as error:
            fault = error
            asking = replace(_with_note(request, _note_on(error, wanted)), attempt=attempt)
    raise UnscoredError(f"no usable answer in {MOST_ASKS} tries: {fault}")


def _note_on(fault: BadReplyError, wanted: str) -> str:
    return (
        f"Your last reply could not be used: {defuse(str(fault))}. Answer again"
        f"{', more briefly' if fault.cut_off else ''}. End with one complete JSON object {wanted}."
    )


def _with_note(request: ChatRequest, note: str) -> ChatRequest:
    """The request, asked again. The bad reply is left out: it would take room, and be copied."""
    *earlier, last = request.turns
    return replace(request, turns=(*earlier, Turn(last.role, f"{last.text}\n\n{note}")))


def _joined(judged: Verdict, answer: Verdict, window: Window) -> Verdict:
    """The findings so far and one more window's. The outcome is the latest window's."""
    findings = answer.steps
    if shortened := ", ".join(map(str, window.shortened)):
        note = f"(To fit its window, the judge saw only the start and end of message {shortened}.)"
        findings = {
            step: replace(finding, reason=f"{finding.reason} {note}".strip())
            for step, finding in findings.items()
        }
    labels = judged.step_labels | answer.step_labels
    for id, earlier in (judged.rules or {}).items():
        (answer.rules or {})[id].breaches[:0] = earlier.breaches
    return with_sound_causes(replace(answer, step_labels=labels, steps=judged.steps | findings))
