"""What writes the next step: a served model, or a user's own function."""

import inspect
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, Protocol

import msgspec

from misstep.core.errors import MisstepError, RecordError, UnscoredError
from misstep.core.trajectory import Message, Tool
from misstep.judges.user_code import described, import_object
from misstep.models.backends import BACKENDS
from misstep.models.backends.base import read_call
from misstep.models.chat import BadReplyError, ChatRequest, ChatSettings, Turn
from misstep.models.client import ChatClient
from misstep.models.meter import Meter
from misstep.readers.dialects import parse_unlinked
from misstep.rollout.user_code import Caller

_TRIES = 3


class Said(NamedTuple):
    message: Message
    native: Any = None
    """What its service needs back. It is never stored."""


class Policy(Protocol):
    name: str
    fingerprint: dict[str, Any]

    async def next_step(self, past: Sequence[Said], tools: Sequence[Tool]) -> Said:
        """A new sample each time. Raises `UnscoredError` if there is none to be had."""

    async def close(self) -> None: ...


def load_policy(spec: str, settings: ChatSettings, meter: Meter) -> Policy:
    kind, _, name = spec.partition(":")
    if kind in BACKENDS:
        return ServedPolicy(spec, settings, meter)
    if kind == "hf":
        raise MisstepError(
            f"{spec} cannot call tools in this process. Serve it with vLLM or llama-server, "
            f"and give openai:{name} with --base-url."
        )
    if not kind or not name:
        forms = ", ".join(f"{each}:MODEL" for each in BACKENDS)
        raise MisstepError(f"unknown model {spec!r}: use {forms} or package.module:object")
    return OwnPolicy(spec, settings.deadline)


class ServedPolicy:
    def __init__(self, spec: str, settings: ChatSettings, meter: Meter) -> None:
        self.name = spec
        self._client = ChatClient(spec, meter, settings)
        self.fingerprint = self._client.fingerprint

    async def next_step(self, past: Sequence[Said], tools: Sequence[Tool]) -> Said:
        system = "".join(said.message.content for said in past if said.message.role == "system")
        turns = tuple(_turn(*said) for said in past if said.message.role != "system")
        request = ChatRequest(system, turns, tools=tuple(tools))
        await self._client.context_window()  # Our own cap on a reply must fit in it.
        for _ in range(_TRIES - 1):
            with suppress(BadReplyError):
                return await self._sample(request)
        return await self._sample(request)

    async def close(self) -> None:
        await self._client.close()

    async def _sample(self, request: ChatRequest) -> Said:
        turn = await self._client.sample(request)
        # After a result, a model may really have no more to say.
        if not (turn.text.strip() or turn.calls or request.turns[-1].role == "tool"):
            raise BadReplyError("the reply was empty")
        step = Message("assistant", turn.text, list(turn.calls), reasoning=turn.reasoning or None)
        return Said(step, turn.native)


def _turn(message: Message, native: Any) -> Turn:
    return Turn(
        "user" if message.role == "system" else message.role,
        message.content,
        tuple(message.tool_calls),
        message.tool_call_id or "",
        failed=bool(message.is_error),
        reasoning=message.reasoning or "",
        native=native,
    )


class OwnPolicy:
    """A function of `(messages, tools)` in OpenAI's form, which returns a message or its text."""

    def __init__(self, spec: str, deadline: float) -> None:
        target, code = import_object(spec, "model")
        try:
            self._function: Any = target() if inspect.isclass(target) else target
        except Exception as error:
            raise MisstepError(f"the model {spec} could not be made: {described(error)}") from error
        if not callable(self._function):
            raise MisstepError(f"{spec} is not a model: give a function of (messages, tools)")
        self.name = spec
        self.fingerprint = {"model": spec, "code": code}
        self._deadline = deadline

    async def next_step(self, past: Sequence[Said], tools: Sequence[Tool]) -> Said:
        messages = msgspec.to_builtins([said.message for said in past])
        for message in messages:
            for ours in ("is_error", "reasoning"):  # So that they can go to a service as they are.
                message.pop(ours, None)
        declared = msgspec.to_builtins([Tool(tool.function) for tool in tools])
        with closing(Caller(self._deadline)) as caller:
            answer = await caller.call(self.name, self._function, messages, declared)
        return Said(self._step(answer.model_dump() if hasattr(answer, "model_dump") else answer))

    async def close(self) -> None:
        """What a user's policy holds is the user's to close."""

    def _step(self, answer: object) -> Message:
        if isinstance(answer, str):
            return Message("assistant", answer)
        wanted = "not text or one assistant message"
        if not isinstance(answer, dict) or not answer.keys() & {"content", "tool_calls"}:
            raise UnscoredError(f"{self.name} returned {answer!r:.60}, {wanted}")
        try:
            step, *others = parse_unlinked([{"role": "assistant"} | answer])
        except (RecordError, TypeError, ValueError) as error:
            raise UnscoredError(f"what {self.name} returned is {wanted}: {error}") from None
        if others or step.role != "assistant":
            raise UnscoredError(f"what {self.name} returned is {wanted}")
        calls = step.tool_calls
        step.tool_calls = [read_call(c.id, c.function.name, c.function.arguments) for c in calls]
        return step
