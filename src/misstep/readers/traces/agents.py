"""A trace's model calls and tool runs, sorted into a run for each agent."""

from collections import defaultdict
from collections.abc import Hashable

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.core.trajectory import FunctionCall, Message, ToolCall
from misstep.readers.shapes import Json, as_text
from misstep.readers.traces import payloads
from misstep.readers.traces.payloads import Call
from misstep.readers.traces.span import Span, Trace, Tree, decoded, fields
from misstep.readers.traces.thread import Continuations, Thread

# Bounds the search for the tool that started a sub-agent.
_MOST_PARALLEL_TOOLS = 64


def trace_runs(trace: Trace) -> list[Json]:
    """The fields of each run, the main one first. No run if no model took part."""
    tree = Tree.of(trace.spans)
    activity = tree.activity()
    calls = [span for span in activity if span.kind == "model"]
    failure = next((s.error for s in tree.spans if s.kind == "model" and s.error), None)
    if failure and not calls:
        raise RecordError(f"every model call failed, so there is no step to judge: {failure:.200}")
    if not calls:
        thread = _without_model_spans(tree, activity, trace.capture_help)
        return _linked(trace, [thread]) if thread else []
    agents = _Agents(tree, has_tool_spans=len(calls) < len(activity))
    wanted = set(activity)
    for span in tree.spans:
        if span in wanted or span.kind == "other":
            agents.add(span)
    if not agents.saw_reply:
        raise _capture_off(trace.capture_help)
    return _linked(trace, agents.threads)


def _capture_off(advice: str) -> RecordError:
    return RecordError(f"content capture was off, so the model's replies are missing; {advice}")


class _Agents:
    """Takes spans in order of time."""

    def __init__(self, tree: Tree, has_tool_spans: bool) -> None:
        self.threads: list[Thread] = []
        self.saw_reply = False
        self._places = tree.places
        self._has_tool_spans = has_tool_spans
        self._levels: dict[Span | None, Continuations] = defaultdict(Continuations)
        self._open_calls: dict[Hashable, list[tuple[Thread, ToolCall]]] = defaultdict(list)
        self._callers: dict[Span, Thread] = {}
        self._running: list[Span] = []
        self._tool_ran = False

    def add(self, span: Span) -> None:
        if span.kind == "model":
            self._add_call(span, payloads.read_call(span))
        elif span.kind == "tool" or self._stands_for_a_tool(span):
            self._add_tool_run(span)

    def _stands_for_a_tool(self, span: Span) -> bool:
        return not self._has_tool_spans and bool(self._open_calls.get(("name", span.name)))

    def _add_call(self, span: Span, call: Call) -> None:
        place = self._places[span]
        level = self._levels[place.tool]
        if call.reply and not self.saw_reply:
            asked = any(map(_has_content, call.history))
            self.saw_reply = _has_content(call.reply[0]) or bool(asked and call.reply[0].tool_calls)
        if level.is_duplicate(span, call):
            return
        agent = place.agent.name if place.agent else ""
        if match := level.find(call):
            thread, fresh = match
        else:
            thread, fresh = Thread(span, span, agent, self._parent(span, call)), call.history
            self.threads.append(thread)
        if self._is_block(thread, span, call):
            thread.extend(span, call.reply[0])
        else:
            thread.add(span, call, fresh)
        thread.speakers[span.source] = agent
        level.remember(thread, call)
        self._tool_ran = False
        if place.action and not call.tools and (code := thread.run_code()):
            thread.ran[id(code)] = payloads.tool_result(place.action)
        for made in reversed(call.reply[0].tool_calls if call.reply else []):
            for key in _keys(made.id, made.function.name, made.function.arguments):
                self._open_calls[key].append((thread, made))

    def _is_block(self, thread: Thread, span: Span, call: Call) -> bool:
        """The Claude Agent SDK logs each block of a response as a call with no input."""
        if call.history or not call.reply or not thread.reply or self._tool_ran:
            return False
        step = thread.reply[0]
        only_thought = step.reasoning and not step.content and not step.tool_calls
        more_calls = call.reply[0].tool_calls and self._has_tool_spans
        return bool(only_thought or more_calls) and span.parent_id == thread.last.parent_id

    def _add_tool_run(self, span: Span) -> None:
        self._tool_ran = True
        result = payloads.tool_result(span)
        found = self._open_call(span, result.tool_call_id) or self._unlogged_call(span)
        if found := found or self._calling_code(span):
            thread, call = found
            recorded = span.output is not None or span.error is not None
            thread.ran[id(call)] = result if recorded else None
            self._callers[span] = thread
            self._running = [*self._running[-_MOST_PARALLEL_TOOLS:], span]

    def _open_call(self, span: Span, call_id: str | None) -> tuple[Thread, ToolCall] | None:
        for key in _keys(call_id, span.name, span.input):
            waiting = self._open_calls[key]
            while waiting:
                thread, call = waiting.pop()
                if id(call) in thread.ran:
                    continue
                if key == ("name", span.name):
                    _note_guess(thread, call, waiting[-_MOST_PARALLEL_TOOLS:])
                return thread, call
        return None

    def _calling_code(self, span: Span) -> tuple[Thread, ToolCall] | None:
        """A tool that the latest step's code calls shows that the code ran."""
        thread = self._levels[self._places[span].tool].latest
        if thread and span.name and f"{span.name}(" in thread.reply[0].content:
            return (thread, call) if (call := thread.run_code()) else None
        return None

    def _unlogged_call(self, span: Span) -> tuple[Thread, ToolCall] | None:
        """A call id shows that a model asked for the run. Without one, code may have."""
        thread = self._levels[self._places[span].tool].latest
        if not thread or not span.call_id:
            return None
        step = thread.reply[0]
        if step.tool_calls and id(step.tool_calls[0]) not in thread.unlogged:
            return None
        step.tool_calls.append(call := _call_of(span))
        thread.unlogged.add(id(call))
        return thread, call

    def _parent(self, span: Span, call: Call) -> Thread | None:
        """A sub-agent's spans are not always children of the tool's, but run while it does."""
        if tool := self._places[span].tool:
            return self._callers.get(tool) or self._levels[self._places[tool].tool].latest
        around = [tool for tool in self._running if span.start < tool.end and span.end <= tool.end]
        task = call.history[-1].content[:200] if call.history else ""
        asked = [tool for tool in around if task in map(as_text, fields(tool.input).values())]
        return self._callers[(asked or around)[-1]] if around else None


def _note_guess(thread: Thread, call: ToolCall, others: list[tuple[Thread, ToolCall]]) -> None:
    """Where a span fits several open calls by name alone, none of their results is certain."""
    for owner, rival in others:
        is_open = id(rival) not in owner.ran and any(rival is c for c in owner.reply[0].tool_calls)
        if is_open and rival.function != call.function:
            thread.guessed.add(id(call))
            owner.guessed.add(id(rival))


def _has_content(step: Message) -> bool:
    """With capture off, some instrumentation still names the tools that were called."""
    given = any(call.function.arguments != "{}" for call in step.tool_calls)
    return given or step.content not in ("", "__REDACTED__")


def _keys(call_id: str | None, name: str, arguments: object) -> list[Hashable]:
    """Ways to tell which call a tool span ran, the surest first."""
    given = decoded(arguments)
    if "sanitize_inputs_outputs" in fields(given):
        given = given.get("kwargs")
    if fields(given).keys() == {"input"}:
        given = decoded(given["input"])
    by_id: list[Hashable] = [("id", call_id, name), ("id", call_id)] if call_id else []
    return [*by_id, ("arguments", name, jsonio.dumps(given, order="sorted")), ("name", name)]


def _call_of(span: Span) -> ToolCall:
    return ToolCall(span.call_id, FunctionCall(span.name, as_text(span.input) or "{}"))


def _without_model_spans(tree: Tree, tools: list[Span], advice: str) -> Thread | None:
    """An agent whose model was not traced leaves its messages, or its tool runs and answer."""
    outer = (s for s in tree.spans if s.kind == "agent" or (s.kind == "other" and s.output))
    top = max(outer, key=lambda span: (bool(span.output), span.end - span.start), default=None)
    if top is None:
        return None
    said = payloads.conversation(top.output)
    if len(said) > 1 and any(message.role == "assistant" for message in said):
        for message in said:
            message.source = top.source
        return Thread(top, top, messages=said)
    if not tools and top.kind != "agent":
        return None
    if not said and not any(tool.input or tool.output for tool in tools):
        raise _capture_off(advice)
    thread = Thread(top, top, top.name)
    history = payloads.request(top.input)
    for tool in tools:
        step = Message("assistant", "", [_call_of(tool)])
        thread.add(tool, Call("", [], [step, payloads.tool_result(tool)], []), history)
        history = []
    if said and said[0].role == "assistant":
        thread.add(top, Call("", [], said, []), history)
    return thread


def _linked(trace: Trace, threads: list[Thread]) -> list[Json]:
    """The longest conversation is the main one: a planner or a guardrail may speak first."""
    main = max(
        (thread for thread in threads if thread.parent is None),
        key=lambda thread: (thread.steps > 1, thread.last.end - thread.first.start),
    )
    ids = {thread: f"{trace.id}:{thread.first.id}" for thread in threads} | {main: trace.id}
    runs = []
    for thread in sorted(threads, key=lambda thread: thread is not main):
        meta = {
            "trace_id": trace.id,
            "agent": thread.agent,
            "model": thread.first.model,
            "started_at": thread.first.started_at,
            "environment": trace.meta.get("environment"),
        }
        meta |= trace.meta if thread is main else {}
        runs.append(
            {
                "record_id": ids[thread],
                "parent_id": None if thread is main else ids[thread.parent or main],
                "messages": thread.finished(),
                "speakers": thread.speakers,
                "tools": list(thread.tools.values()),
                "meta": {name: value for name, value in meta.items() if value},
            }
        )
    return runs
