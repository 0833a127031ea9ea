"""A chat model that is told that a run failed, and names the message that decided it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from misstep.core.trajectory import Trajectory, exchanges
from misstep.core.verdict import Blame, Cause, Verdict
from misstep.judges.base import JudgeOptions
from misstep.judges.chat import ChatJudge
from misstep.judges.llm.answer import Quotes, blocks
from misstep.judges.llm.evidence import checked_quotes
from misstep.judges.llm.judge import ask_until_usable
from misstep.judges.llm.rubric import Case, Rubric, Window, strict_object
from misstep.judges.llm.transcript import cut, defuse
from misstep.judges.llm.windows import Windows, mark_read
from misstep.models.chat import BadReplyError, ContextOverflowError
from misstep.models.meter import Meter

_PROMPT = Path(__file__).with_name("diagnosis.jinja")
_REPLY_TOKENS = 400
_LONGEST_CARRIED = 1200
_TEXT = {"type": "string"}
_SCHEMA = strict_object(
    reason=_TEXT,
    step={"type": ["integer", "null"]},
    blame={"type": ["string", "null"]},
    quotes={"type": "array", "items": _TEXT},
    fix=_TEXT,
)


class _Answer(Struct):
    reason: str
    step: int | None
    blame: Blame | None = None
    quotes: list[str] | str | None = None
    fix: str | None = None


class Diagnoser(ChatJudge):
    """A run that is longer than the window is read in parts, each with the answer so far."""

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self._rubric = Rubric(_PROMPT, schema=_SCHEMA)
        super().__init__(spec, options, meter)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        window = self._options.context_window
        return {**self._client.fingerprint, "diagnosis": self._rubric.digest, "window": window}

    def prompt(self, trajectory: Trajectory) -> object:
        case = Case(trajectory)
        whole = self._rubric.request(case, Window(case.entries, case.steps))
        return [whole, self._options.context_window]

    async def judge(self, trajectory: Trajectory) -> Verdict:
        case, cause = Case(trajectory), None
        windows = self._windows(case, await self._client.context_window())
        read = Verdict()
        while len(read.step_labels) < len(case.steps):
            window = windows.after(read)._replace(findings=_carried(cause))
            request = self._rubric.request(case, window)
            try:
                cause = await ask_until_usable(self._client, request, partial(_read, trajectory))
            except ContextOverflowError as error:
                windows.shrink(window, error)
            else:
                mark_read(read, window)
        return Verdict(diagnosis=cause)

    def estimate(self, trajectory: Trajectory) -> None:
        case = Case(trajectory)
        for window in self._windows(case, self._client.known_window()).all():
            self._client.estimate(self._rubric.request(case, window), _REPLY_TOKENS)

    def _windows(self, case: Case, limit: int | None) -> Windows:
        return Windows(case, self._rubric, limit, self._client.reply_cap, tokens_a_step=0)


def _carried(cause: Cause | None) -> str:
    if not cause:
        return ""
    quotes = " ".join(f'"{each.text}"' for each in cause.evidence[:1])
    said = f"message {cause.step}, {cause.blame}: " if cause.step is not None else "none yet: "
    return defuse(cut(f"{said}{cause.reason} {quotes}", _LONGEST_CARRIED))


def _read(run: Trajectory, reply: str) -> Cause:
    """The model's own last answer. One that the run itself holds is only a quotation."""
    planted = Quotes(run)
    own = [one for one in blocks(reply) if "step" in one.text and not planted.has_text(one.text)]
    if not own:
        raise BadReplyError("the reply has no JSON answer of its own outside its thinking")
    try:
        answer = msgspec.convert(own[-1].value(), _Answer, strict=False)
    except msgspec.ValidationError as error:
        raise BadReplyError(str(error)) from None
    if (step := answer.step) is None:
        return Cause(step=None, reason=answer.reason.strip())
    if not (0 <= step < len(run.messages) and answer.blame and answer.reason.strip()):
        raise BadReplyError("the answer needs a message's number, a blame and a reason")
    if answer.blame == "agent":
        # An agent answers for a result through the call that asked for it.
        step = next((one.step for one in exchanges(run.messages) if one.result == step), step)
    evidence, dropped = checked_quotes(answer.quotes, run.messages, step)
    return Cause(
        step=step,
        blame=answer.blame,
        reason=answer.reason.strip(),
        evidence=evidence,
        unverified=dropped,
        fix=(answer.fix or "").strip() or None,
    )
