"""Any program as a chat model: the prompt on its standard input, the reply on its output."""

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError
from misstep.core.words import TERMINAL_CODE
from misstep.models.chat import (
    ChatModel,
    ChatRequest,
    ChatSettings,
    ContextOverflowError,
    cap_within,
)
from misstep.models.failures import Kind, diagnose
from misstep.models.meter import Meter
from misstep.models.program import MOST_OUTPUT_BYTES, Finished, Program
from misstep.models.tokens import estimate_tokens

MOST_FAILURES_IN_A_ROW = 5

_AT_ONCE, _USUALLY_AT_ONCE = "MISSTEP_COMMAND_CONCURRENCY", "4"
_TINY_PROMPT = "Say OK."
_LINES_QUOTED, _CHARACTERS_QUOTED = 3, 240
_MENTION = re.compile(r"@\S+")
_LEAVES_THE_FOLDER = re.compile(r"""@(?:[/\\~"']|[A-Za-z]:[/\\])|\.\.[/\\]""")


class CommandChatClient(ChatModel):
    """Making one finds the program, and runs nothing. `mask` hides the secrets in a text."""

    def __init__(
        self, command: str, meter: Meter, settings: ChatSettings, mask: Callable[[str], str]
    ) -> None:
        if mask(command) != command:
            raise MisstepError(
                "the judge's command seems to hold a secret, which every verdict would show: "
                f"{mask(command)}. Give it to the program in an environment variable. "
                "If it is no secret, put the command in a script."
            )
        self._command, self._program, self._mask = command, Program(command), mask
        if meter.max_cost is not None and settings.price is None:
            raise MisstepError(
                f"--max-cost needs a price, and what {self._program.name} costs is unknown. "
                "Give --price IN,OUT in US dollars for a million tokens."
            )
        # The program never hears of these, so they tell no reply from another.
        super().__init__(meter, replace(settings, temperature=None, reasoning_effort=None))
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Make the parts that are tied to one job and its event loop."""
        most = os.environ.get(_AT_ONCE) or _USUALLY_AT_ONCE
        if not (most.isdecimal() and int(most)):
            raise MisstepError(f"{_AT_ONCE} must be a whole number above 0, not {most!r}")
        self._turns = asyncio.Semaphore(int(most))
        self._failures_in_a_row = 0

    @property
    def reply_cap(self) -> int | None:
        """Only the room that is kept for a reply: the program sets its own cap."""
        return self._settings.max_tokens

    def known_window(self) -> int | None:
        return self._settings.context_window

    async def close(self) -> None:
        await super().close()
        self._start_afresh()

    def _identity(self) -> dict[str, Any]:
        return {"command": self._command, "files": self._program.files}

    def _meter_estimate(self, request: ChatRequest, output_tokens: int) -> None:
        self._charge(estimate_tokens(_prompt(request)), output_tokens)

    async def _complete_reply(self, request: ChatRequest) -> str:
        async with self._turns:
            done = await self._call(_prompt(request))
            if done.status != 0 or not done.output:
                raise await self._failure(done)
        self._failures_in_a_row = 0
        return done.output

    async def _call(self, prompt: str) -> Finished:
        tokens = estimate_tokens(prompt)
        worst = self._cost(tokens, self.reply_cap or cap_within(self.known_window())) or 0
        async with self._meter.reserve(worst, worst):
            done = await self._program.run(prompt, self._settings.deadline)
            # Some programs repeat the prompt, and a run's text in it must not pass for the reply.
            output, errors = (
                TERMINAL_CODE.sub("", text.rpartition(prompt)[2]).strip()
                for text in (done.output, done.errors)
            )
            if done.status in (0, None):  # One that we ended may be billed all the same.
                self._charge(tokens, 0 if done.status is None else estimate_tokens(output))
        return done._replace(output=output, errors=errors)

    def _cost(self, read: int, written: int) -> float | None:
        price = self._settings.price
        return (read * price[0] + written * price[1]) / 1e6 if price else None

    def _charge(self, read: int, written: int) -> None:
        self._meter.add(read, written, self._cost(read, written))

    async def _failure(self, done: Finished) -> MisstepError:
        # Some programs print their errors on standard output.
        said = " ".join(filter(None, map(self._last_words, (done.errors, done.output))))
        message = f"{self._program.name} {self._ending(done)}" + (f": {said}" if said else "")
        if done.status and (failure := diagnose(400, {}, said, str)).kind is Kind.OVERFLOW:
            return ContextOverflowError(message, failure.window)
        self._failures_in_a_row += 1
        if self._failures_in_a_row < MOST_FAILURES_IN_A_ROW:
            return UnscoredError(message)
        # A resumed job starts with the runs that failed, and must get past them if they are why.
        if done.status is not None:
            check = await self._call(_TINY_PROMPT)
            if check.status == 0 and check.output:
                self._failures_in_a_row = 0
                return UnscoredError(message)
        return FatalServiceError(f"{MOST_FAILURES_IN_A_ROW} calls in a row failed. {message}")

    def _ending(self, done: Finished) -> str:
        if done.timed_out:
            return (
                f"gave no reply within the deadline of {self._settings.deadline:g} s (--deadline)"
            )
        if done.status is None:
            return f"wrote more than {MOST_OUTPUT_BYTES >> 20} MiB"
        if done.status < 0:
            return f"was ended by signal {-done.status}"
        return f"exited with status {done.status}" if done.status else "printed no reply"

    def _last_words(self, text: str) -> str:
        """Masked before it is cut, since half of a key is not recognised."""
        lines = self._mask(text[-100 * _CHARACTERS_QUOTED :]).splitlines()[-_LINES_QUOTED:]
        words = " ".join(" ".join(lines).split())
        return words if len(words) <= _CHARACTERS_QUOTED else f"…{words[-_CHARACTERS_QUOTED:]}"


def _prompt(request: ChatRequest) -> str:
    """Coding agents take an opening `/name` for a command, and `@path` for a file to attach."""
    text = "\n\n".join([request.system, *(turn.text for turn in request.turns)]).strip()
    text = _MENTION.sub(_defused, text)
    return text if text[:1].isalpha() else f"Your task follows.\n\n{text}"


def _defused(mention: re.Match[str]) -> str:
    """Any other, such as a decorator, names nothing in the program's empty folder."""
    word = mention[0]
    return word.replace("@", r"\u0040") if _LEAVES_THE_FOLDER.search(word) else word
