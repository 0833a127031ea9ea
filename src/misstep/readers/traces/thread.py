"""One agent's conversation, put together call by call, and which one a new call continues."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import accumulate

from misstep.core.trajectory import Message, Tool, ToolCall, exchanges
from misstep.readers.dialects import link_results
from misstep.readers.dialects.openai import parse_call
from misstep.readers.formats.sessions import as_background
from misstep.readers.pairing import flag_guesses
from misstep.readers.traces.payloads import Call
from misstep.readers.traces.span import Span

_OBSERVATION = ("Observation:", "Call id:")
# How smolagents repeats a step's calls, and how it marks the code that it will run.
_CALLING = "Calling tools:"
_INTERPRETER = "python_interpreter"
_CODE = re.compile(
    r"<code>(.*?)(?:</code>|\Z)|```(?:py|python)\n(.*?)(?:```(?:<end_code>)?|\Z)", re.S
)


@dataclass(eq=False)
class Thread:
    first: Span
    last: Span
    agent: str = ""
    parent: "Thread | None" = None
    system: str = ""
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Tool] = field(default_factory=dict)
    reply: list[Message] = field(default_factory=list)
    """The latest step, and the results that came with it."""
    steps: int = 0
    speakers: dict[str | None, str] = field(default_factory=dict)
    """The agent of each step, by its `source`. It changes at a hand-off."""
    ran: dict[int, Message | None] = field(default_factory=dict)
    """What tool spans recorded, by the `id()` of the call: calls' own ids may repeat."""
    guessed: set[int] = field(default_factory=set)
    """The calls in `ran` whose span could as well be another call's."""
    unlogged: set[int] = field(default_factory=set)
    """The steps and calls that no model span gave, which other spans may show."""

    def add(self, span: Span, call: Call, fresh: list[Message]) -> None:
        """Add a step, after the part of its input that is new."""
        if self.reply:
            fresh = self._without_echo(fresh)
        self.messages += fresh if self.reply else map(as_background, fresh)
        if call.system and call.system != self.system:
            # A handover, or a prompt that is rewritten as the run goes.
            at = len(self.messages) if self.reply else 0
            self.messages.insert(at, Message("system", call.system))
            self.system = call.system
        self.tools |= {tool.function.name: tool for tool in call.tools}
        self.reply = call.reply or [Message("assistant", "")]
        self.reply[0].source = span.source
        if not call.reply:
            self.unlogged.add(id(self.reply[0]))
        self.messages += self.reply
        self.last = span
        self.steps += 1

    def extend(self, span: Span, block: Message) -> None:
        """Add another block of the latest response."""
        step = self.reply[0]
        step.content = "\n\n".join(filter(None, (step.content, block.content)))
        step.reasoning = "\n\n".join(filter(None, (step.reasoning, block.reasoning))) or None
        step.tool_calls += block.tool_calls
        self.last = span

    def run_code(self) -> ToolCall | None:
        """Make a call of the code in the latest step, once the trace shows that it ran."""
        step = self.reply[0]
        code = "\n\n".join("".join(block).strip() for block in _CODE.findall(step.content))
        if step.tool_calls or not code:
            return None
        step.content = _CODE.sub("", step.content).strip()
        step.tool_calls = [parse_call({"name": _INTERPRETER, "arguments": {"code": code}})]
        return step.tool_calls[0]

    def _without_echo(self, fresh: list[Message]) -> list[Message]:
        """The next input repeats the latest step, perhaps reworded, split or under other ids."""
        step = self.reply[0]
        names = {call.function.name for call in step.tool_calls}
        answered = {result.tool_call_id for result in self.reply[1:]}
        echoed: list[Message] = []
        calls: list[ToolCall] = []
        rest: list[Message] = []
        for message in fresh:
            repeats = any(call.function.name in names for call in message.tool_calls)
            repeats = repeats and len(calls) < len(step.tool_calls)
            is_text = not rest and not message.tool_calls and message.content in step.content
            if message.role == "assistant" and not rest and message.content.startswith(_CALLING):
                repeats = True
                if _INTERPRETER in message.content:
                    self.run_code()
            if message.role == "assistant" and (message is fresh[0] or repeats or is_text):
                echoed.append(message)
                calls += message.tool_calls
            elif message.role != "tool" or message.tool_call_id not in answered:
                rest.append(message)
        if not step.content and not step.tool_calls:
            step.content, step.tool_calls = "\n\n".join(m.content for m in echoed).strip(), calls
        _restore_ids(rest, calls, step.tool_calls)
        if len(step.tool_calls) == 1 and rest and rest[0].content.startswith(_OBSERVATION):
            rest[0].role = "tool"
        # Results after another speaker's turn answer that speaker's calls.
        other = next((at for at, each in enumerate(rest) if each.role == "assistant"), len(rest))
        return [*rest[:other], *map(as_background, rest[other:])]

    def finished(self) -> list[Message]:
        """Results are what the model was shown. Tool spans supply the rest, and error flags."""
        missing: dict[int, list[Message]] = {}
        flag_guesses(self.messages)
        for step, call, result in exchanges(self.messages):
            recorded, is_guess = self.ran.get(id(call)), id(call) in self.guessed
            if recorded and result is None:
                recorded.tool_call_id, recorded.name = call.id or None, call.function.name
                recorded.guessed = is_guess or None
                missing.setdefault(step, []).append(recorded)
            elif recorded and result is not None:
                shown = self.messages[result]
                agree = recorded.content.strip() == shown.content.strip()
                if agree and not is_guess:
                    shown.guessed = None
                # Another call's span must not lend this result its failure.
                if agree or not (is_guess or shown.guessed):
                    shown.is_error = shown.is_error or recorded.is_error
                    shown.source = recorded.source
        messages: list[Message] = []
        waiting: list[Message] = []
        for position, message in enumerate(self.messages):
            if message.role != "tool":
                messages += waiting
                waiting = missing.get(position, [])
            # A call that is still running has no reply, which differs from an empty one.
            if message.content or message.tool_calls or id(message) not in self.unlogged:
                messages.append(message)
        return link_results(messages + waiting)


def _restore_ids(messages: list[Message], echoed: list[ToolCall], made: list[ToolCall]) -> None:
    known = {call.id for call in made}
    renamed = {copy.id: call.id for copy, call in zip(echoed, made, strict=False)}
    for message in messages:
        if message.tool_call_id not in known and message.tool_call_id in renamed:
            message.tool_call_id = renamed[message.tool_call_id] or None


Match = tuple[Thread, list[Message]]
"""A conversation, and the part of a call's input that comes after its latest input."""


class Continuations:
    """The conversations at one level of a trace, indexed so that a look-up never scans them."""

    def __init__(self) -> None:
        self.latest: Thread | None = None
        self._latest_history: list[Message] = []
        self._threads: dict[Hashable, Thread] = {}
        self._keys: dict[Thread, list[Hashable]] = {}

    def remember(self, thread: Thread, call: Call) -> None:
        for key in self._keys.get(thread, ()):
            if self._threads.get(key) is thread:
                del self._threads[key]
        history, step = _prefixes(call.history)[-1], thread.reply[0]
        keys: list[Hashable] = [(history, _signature(step)), *_marks(step)]
        self._keys[thread] = [*keys, history] if call.history else keys
        self._threads |= dict.fromkeys(self._keys[thread], thread)
        self.latest, self._latest_history = thread, call.history

    def is_duplicate(self, span: Span, call: Call) -> bool:
        """Two instrumentations that do not know of each other record one call side by side."""
        key = call.reply and (_prefixes(call.history)[-1], _signature(call.reply[0]))
        twin = self._threads.get(key) if key and call.history else None
        return twin is not None and span.start < twin.last.end

    def find(self, call: Call) -> Match | None:
        history = call.history
        return self._by_prefix(history) or self._by_step(history) or self._by_order(history)

    def _by_prefix(self, history: list[Message]) -> Match | None:
        prefixes = _prefixes(history)
        for at in reversed(range(1, len(history))):
            if history[at].role in ("assistant", "tool"):
                exact = self._threads.get((prefixes[at], _signature(history[at])))
                if thread := exact or self._threads.get(prefixes[at]):
                    return thread, history[at:]
        return None

    def _by_step(self, history: list[Message]) -> Match | None:
        """A history that was trimmed or summarised still ends with the latest step."""
        for at in reversed(range(len(history))):
            if history[at].role == "assistant":
                for mark in _marks(history[at]):
                    if thread := self._threads.get(mark):
                        return thread, history[at:]
        return None

    def _by_order(self, history: list[Message]) -> Match | None:
        if self.latest is None:
            return None
        # The server keeps the history, or the log leaves it out.
        if not history or history[0].role == "tool":
            return self.latest, history
        # A text agent appends each step and observation to a single prompt.
        if len(history) == len(self._latest_history):
            before, said = self._latest_history[-1].content, self.latest.reply[0].content.strip()
            now = history[-1].content
            added = now.removeprefix(before.rstrip()).lstrip()
            if said and now.startswith(before.rstrip()) and added.startswith(said):
                return self.latest, [Message("user", added.removeprefix(said).strip())]
        return None


def _signature(message: Message) -> Hashable:
    """What survives being logged as an output and then as an input: not ids, nor spacing."""
    return message.role, message.content.strip(), *(c.function.name for c in message.tool_calls)


def _marks(step: Message) -> list[Hashable]:
    calls: list[Hashable] = [("call", c.id, c.function.name) for c in step.tool_calls if c.id]
    return calls or ([_signature(step)] if step.content or step.tool_calls else [])


def _prefixes(history: list[Message]) -> list[int]:
    """A hash of each beginning of the history, from the empty one to the whole."""
    return list(
        accumulate(history, lambda so_far, each: hash((so_far, _signature(each))), initial=0)
    )
