"""OpenHands' events, loose or inside a record such as an evaluation's output.

V1 tags an event by `kind`. V0 has actions and observations, told apart by their fields.
"""

from collections.abc import Callable, Iterable, Iterator

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects.content import content_text, said_text, thinking_text
from misstep.readers.formats import chat
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, fields, joined_id
from misstep.readers.unknown import check_event, check_no_calls

_EVENT_FIELDS = ("history", "events", "trajectory", "items")

# V0's actions that are the harness's own doing.
_BOOKKEEPING = ("null", "change_agent_state", "recall", "condensation", "condensation_request")
_V1_BOOKKEEPING = ("ConversationStateUpdateEvent", "LLMCompletionLogEvent", "HookExecutionEvent")
_V1_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")


def _events_field(record: Json) -> str | None:
    for name in _EVENT_FIELDS:
        if isinstance(events := record.get(name), list) and events:
            # The oldest evaluations pair each action with its observation.
            first = events[0][0] if isinstance(events[0], list) and events[0] else events[0]
            if _is_event(first):
                return name
    return None


def _recognises(record: Json) -> bool:
    return _is_event(record) or _events_field(record) is not None


def _continues(record: Json) -> bool:
    return record.keys() >= {"id", "timestamp", "source"}


def _starts_a_run(record: Record) -> bool:
    event = record.value
    return record.item == 0 or event.get("id") == 0 or event.get("kind") == "SystemPromptEvent"


def _sessions(records: Iterable[Record]) -> Iterator[Record]:
    loose: Record | None = None
    has_steps = False
    for record in records:
        field = _events_field(record.value)
        if loose and (field or (has_steps and _starts_a_run(record))):
            yield loose
            loose, has_steps = None, False
        if field:
            yield record._replace(value=record.value | {"events": record.value[field]})
        else:
            loose = loose or Record({"events": []}, record.line)
            loose.value["events"].append(record.value)
            has_steps = has_steps or record.value.get("source") == "agent"
    if loose:
        yield loose


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    return (run for session in _sessions(records) for run in session.split(_with_delegates))


def _with_delegates(session: Json) -> list[Json]:
    """A delegate's events stand between the action that starts it and its observation."""
    main: Json = _about(session) | {"events": []}
    runs, running = [main], [main]
    for item in session["events"]:
        for listed in item if isinstance(item, list) else [item]:
            event = as_object(listed, "an event")
            if event.get("observation") == "delegate" and len(running) > 1:
                running.pop()
            running[-1]["events"].append(event)
            if event.get("action") == "delegate":
                # A run with no id is named after its content, too late for a delegate to refer to.
                main["record_id"] = main["record_id"] or _made_id(main["events"])
                running.append(_delegate(event, f"{main['record_id']}/{len(runs)}", running[-1]))
                runs.append(running[-1])
    return [main, *(run for run in runs[1:] if len(run["events"]) > 1)]


def _made_id(events: list[Json]) -> str:
    return f"run-{jsonio.digest(events)[:12]}"


def _delegate(action: Json, record_id: str, parent: Json) -> Json:
    given = as_object(action.get("args"), "`args`")
    task = {"source": "user", "action": "message", "args": {"content": given.get("inputs")}}
    ids = {"record_id": record_id, "parent_id": parent["record_id"]}
    return ids | {"agent": given.get("agent"), "events": [task]}


def _about(session: Json) -> Json:
    task = as_id(session.get("instance_id"))
    settings = as_object(session.get("metadata"), "`metadata`")
    llm = settings.get("llm_config") or settings.get("llm")
    model = as_text(fields(llm).get("model"))
    report = session.get("report")
    known = {
        "model": model or None,
        "reward": report.get("resolved") if isinstance(report, dict) else session.get("resolved"),
        "test_result": session.get("test_result"),
        "error": session.get("error"),
        "reference": session.get("instance"),
    }
    ids = {"record_id": joined_id(task, model) if task else "", "task_id": task}
    return ids | {name: value for name, value in known.items() if value is not None}


def _parse(record: Json) -> Trajectory:
    rest = dict(record)
    conversation = _as_chat(rest.pop("events"))
    return chat.parse(rest | conversation)


def _is_event(value: object) -> bool:
    if not isinstance(value, dict) or value.get("source") not in ("user", "agent", "environment"):
        return False
    if isinstance(kind := value.get("kind"), str):
        return kind.endswith(("Event", "Observation", "Condensation"))
    return value.keys() >= {"action", "args"} or value.keys() >= {"observation", "content"}


def _as_chat(events: list[Json]) -> Json:
    """A chat record's `messages` and `tools`."""
    conversation = _Conversation()
    for position, event in enumerate(events):
        source = f"event {as_id(event['id'])}" if "id" in event else f"events[{position}]"
        if "kind" in event:
            conversation.read_v1(event, source)
        elif "action" in event:
            conversation.read_action(event, source)
        else:
            conversation.read_observation(event, source)
    return {"messages": conversation.messages, "tools": conversation.tools}


class _Conversation:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.tools: list[object] = []
        self._step: Json = {}
        self._response_id = ""
        self._step_call_ids: set[str] = set()
        self._open_calls: dict[str, str] = {}
        """By a V0 action's id, the id of its call."""

    def read_v1(self, event: Json, source: str) -> None:
        kind = event["kind"]
        if kind == "SystemPromptEvent":
            prompt = (event.get(name) for name in ("system_prompt", "dynamic_context"))
            self._say("system", "\n\n".join(filter(None, map(content_text, prompt))), source)
            self.tools = [_v1_tool(tool) for tool in as_list(event.get("tools"), "`tools`")]
        elif kind == "MessageEvent":
            said = as_object(event.get("llm_message"), "`llm_message`")
            check_no_calls(said, read=("content", "thinking_blocks", "responses_reasoning_item"))
            contents = (said.get("content"), event.get("extended_content"))
            texts = (_v1_text(content, said_text) for content in contents)
            self._say(said.get("role"), "\n".join(filter(None, texts)), source, _reasoning(said))
        elif kind == "ActionEvent":
            named = {"name": event.get("tool_name"), "arguments": event.get("action")}
            call = as_object(event.get("tool_call"), "`tool_call`") or named
            step = {"content": _v1_text(event.get("thought")), "reasoning": _reasoning(event)}
            call = {"id": event.get("tool_call_id")} | call
            self._call(call, as_id(event.get("llm_response_id")), step | {"source": source})
        elif kind in _V1_RESULTS:
            seen = as_object(event.get("observation"), "`observation`")
            given = seen.get("content", seen.get("output", seen or None))
            text = _v1_text(event.get("error") or event.get("rejection_reason") or given)
            failed = kind != "ObservationEvent" or seen.get("is_error") or seen.get("error")
            self._answer(event.get("tool_call_id"), text, seen, bool(failed), source)
        elif kind not in _V1_BOOKKEEPING:
            check_event(event, source)

    def read_action(self, event: Json, source: str) -> None:
        action, given = event["action"], as_object(event.get("args"), "`args`")
        metadata = as_object(event.get("tool_call_metadata"), "`tool_call_metadata`")
        by_agent = event.get("source") == "agent"
        if action == "system":
            self._say("system", given.get("content"), source)
            self.tools = as_list(given.get("tools"), "`tools`")
        elif action == "message" and not metadata:
            words = {"type": "text", "text": given.get("content", event.get("message"))}
            text = content_text([words, *_images(given)])
            self._say("assistant" if by_agent else "user", text, source)
        elif metadata or (by_agent and action not in _BOOKKEEPING):
            response = as_object(metadata.get("model_response"), "`model_response`")
            reply = _reply(response)
            call = _v0_call(event, metadata, reply)
            self._open_calls[as_id(event.get("id"))] = as_id(call["id"])
            step = {
                "content": reply.get("content") if reply else given.get("thought"),
                "reasoning": _reasoning(reply),
                "source": source,
            }
            self._call(call, as_id(response.get("id")), step)

    def read_observation(self, event: Json, source: str) -> None:
        kind, extras = event.get("observation"), as_object(event.get("extras"), "`extras`")
        if kind in ("null", "agent_state_changed"):
            return
        metadata = as_object(event.get("tool_call_metadata"), "`tool_call_metadata`")
        caused = self._open_calls.pop(as_id(event.get("cause")), None)
        call_id = metadata.get("tool_call_id") or caused
        # An edit's `content` can be a diff for people, while the model was shown this.
        text = as_text(extras.get("formatted_output_and_error") or event.get("content"))
        if call_id:
            failed = kind in ("error", "user_rejected") or extras.get("error") is True
            self._answer(call_id, text, extras, failed, source)
        elif kind == "error":
            self._say("user", text, source)
        elif kind == "recall" and (recalled := _recalled(extras)):
            self._say("system", recalled, source)
        elif kind is None:
            check_event(event, source)

    def _say(self, role: object, text: object, source: str, reasoning: str = "") -> None:
        self._response_id = ""
        self.messages.append(
            {"role": role, "content": text, "reasoning": reasoning, "source": source}
        )

    def _call(self, call: Json, response_id: str, step: Json) -> None:
        """The calls of one response are events of their own, but one step."""
        call_id = as_id(call.get("id"))
        if not response_id or response_id != self._response_id or call_id in self._step_call_ids:
            self._step = step | {"role": "assistant", "tool_calls": []}
            self._response_id, self._step_call_ids = response_id, set()
            self.messages.append(self._step)
        self._step["tool_calls"].append(call)
        self._step_call_ids.add(call_id)

    def _answer(self, call_id: object, text: str, details: Json, failed: bool, source: str) -> None:
        shell = fields(details.get("metadata"))
        code = details.get("exit_code", shell.get("exit_code"))
        # The code -1 means that the command is still running.
        failed = failed or (isinstance(code, int) and code > 0)
        self.messages.append(
            {
                "role": "tool",
                "tool_call_id": call_id,
                "content": f"{as_text(shell.get('prefix'))}{text}{as_text(shell.get('suffix'))}",
                "is_error": failed or None,
                "source": source,
            }
        )


def _reply(response: Json) -> Json:
    choices = as_list(response.get("choices"), "`choices`")
    return as_object(as_object(choices[0], "a choice").get("message"), "a reply") if choices else {}


def _v0_call(event: Json, metadata: Json, reply: Json) -> Json:
    """The call as the model wrote it: an action has other names for the tool and its arguments."""
    call_id = metadata.get("tool_call_id") or f"action_{as_id(event.get('id'))}"
    for call in as_list(reply.get("tool_calls"), "`tool_calls`"):
        if isinstance(call, dict) and call.get("id") == call_id:
            return call
    given = as_object(event.get("args"), "`args`")
    return {
        "id": call_id,
        "name": metadata.get("function_name") or event["action"],
        "arguments": {name: value for name, value in given.items() if name != "thought"},
    }


def _recalled(extras: Json) -> str:
    """What the harness added to the prompt: the repository's instructions, and microagents."""
    knowledge = as_list(extras.get("microagent_knowledge"), "`microagent_knowledge`")
    texts = [extras.get(name) for name in ("repo_directory", "repo_instructions")]
    texts += [as_object(each, "a microagent").get("content") for each in knowledge]
    return "\n\n".join(filter(None, map(as_text, texts)))


def _reasoning(said: Json) -> str:
    return as_text(said.get("reasoning_content")) or thinking_text(said.get("thinking_blocks"))


def _images(holder: Json) -> list[Json]:
    addresses = as_list(holder.get("image_urls"), "`image_urls`")
    return [{"type": "image_url", "image_url": address} for address in addresses]


def _v1_text(content: object, read: Callable[[object], str] = content_text) -> str:
    if not isinstance(content, list):
        return read(content)
    parts = (_images(part) or [part] if isinstance(part, dict) else [part] for part in content)
    return read([part for group in parts for part in group])


def _v1_tool(tool: object) -> object:
    """Newer events hold a tool's class, with its name only as a title and with no schema."""
    if not isinstance(tool, dict) or "kind" not in tool:
        return tool
    if isinstance(served := tool.get("mcp_tool"), dict):
        return served
    annotations = as_object(tool.get("annotations"), "`annotations`")
    name = tool.get("name") or tool.get("title") or annotations.get("title") or tool["kind"]
    return {"name": name, "description": tool.get("description"), "annotations": annotations}


FORMAT = Format(_recognises, _parse, _runs, _continues)
