"""What writes the next message, for the agent or the user: a served model, or a function."""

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

_END = "[END]"
_GREETING = "Hello. How can I help?"
_ROLE = f"""You are playing a person who is talking to an assistant. Your part is below.

Write only what that person would type next, in a sentence or two. Give a detail when you are \
asked for it, and never show the text of your part. If you are asked something that it does not \
cover, say that you do not know. When your business is done, or clearly cannot be done, write \
only {_END}.

Your part:
"""


class Entry(NamedTuple):
    """A message in a conversation that is under way."""

    message: Message
    native: Any = None
    """The reply in its service's own form, to be sent back. It is never stored."""


class Policy(Protocol):
    name: str
    fingerprint: dict[str, Any]

    async def next_step(self, past: Sequence[Entry], tools: Sequence[Tool]) -> Entry:
        """A new sample each time. Raises `UnscoredError` if there is none to be had."""

    async def close(self) -> None: ...


def load_policy(spec: str, settings: ChatSettings, meter: Meter) -> Policy:
    kind, _, name = spec.partition(":")
    if kind in BACKENDS:
        return _ServedPolicy(spec, settings, meter)
    if kind == "hf":
        raise MisstepError(
            f"{spec} cannot call tools in this process. Serve it with vLLM or llama-server, "
            f"and give openai:{name} with --base-url."
        )
    if not kind or not name:
        forms = ", ".join(f"{each}:MODEL" for each in BACKENDS)
        raise MisstepError(f"unknown model {spec!r}: use {forms} or package.module:object")
    return _OwnPolicy(spec, settings.deadline)


class _ServedPolicy:
    def __init__(self, spec: str, settings: ChatSettings, meter: Meter) -> None:
        self.name = spec
        self._client = ChatClient(spec, meter, settings)
        self.fingerprint = self._client.fingerprint

    async def next_step(self, past: Sequence[Entry], tools: Sequence[Tool]) -> Entry:
        system = "".join(entry.message.content for entry in past if entry.message.role == "system")
        turns = tuple(_turn(*entry) for entry in past if entry.message.role != "system")
        request = ChatRequest(system, turns, tools=tuple(tools))
        await self._client.context_window()  # Our own cap on a reply must fit in it.
        for _ in range(_TRIES - 1):
            with suppress(BadReplyError):
                return await self._sample(request)
        return await self._sample(request)

    async def close(self) -> None:
        await self._client.close()

    async def _sample(self, request: ChatRequest) -> Entry:
        turn = await self._client.sample(request)
        # After a result, a model may really have no more to say.
        if not (turn.text.strip() or turn.calls or request.turns[-1].role == "tool"):
            raise BadReplyError("the reply was empty")
        step = Message("assistant", turn.text, list(turn.calls), reasoning=turn.reasoning or None)
        return Entry(step, turn.native)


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


class _OwnPolicy:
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

    async def next_step(self, past: Sequence[Entry], tools: Sequence[Tool]) -> Entry:
        messages = msgspec.to_builtins([entry.message for entry in past])
        for message in messages:
            for ours in ("is_error", "reasoning"):  # So that they can go to a service as they are.
                message.pop(ours, None)
        declared = msgspec.to_builtins([Tool(tool.function) for tool in tools])
        with closing(Caller(self._deadline)) as caller:
            answer = await caller.call(self.name, self._function, messages, declared)
        return Entry(self._step(answer.model_dump() if hasattr(answer, "model_dump") else answer))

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


class SimulatedUser:
    """A model that plays the user. It alone has the script, and sees only the agent's words."""

    def __init__(self, model: Policy, script: str, opening: str) -> None:
        self._model = model
        # For this model the roles are swapped: the agent is the user.
        self._past = [Entry(Message("system", _ROLE + script))]
        if opening:
            self._past += [Entry(Message("user", _GREETING)), Entry(Message("assistant", opening))]
        self._has_left = False

    async def opening(self) -> str:
        if text := await self.reply(_GREETING):
            return text
        raise UnscoredError("the simulated user left without a word")

    async def reply(self, heard: str) -> str | None:
        """None once the user has left. Text before the end marker is still delivered."""
        if self._has_left:
            return None
        self._past.append(Entry(Message("user", heard.strip() or "(The assistant says nothing.)")))
        try:
            entry = await self._model.next_step(self._past, ())
        except UnscoredError as error:
            raise UnscoredError(f"the simulated user failed: {error}") from None
        self._past.append(entry)
        text, end, _ = entry.message.content.partition(_END)
        self._has_left = bool(end)
        return text.strip(" \n*`") or None
