"""Inspect's logs, as one JSON document or an `.eval` archive. Each sample and epoch is a run."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.containers import ARCHIVE_MEMBER
from misstep.readers.dialects.content import content_text
from misstep.readers.formats import chat
from misstep.readers.records import Record, located
from misstep.readers.scan import Format
from misstep.readers.scores import agreed_score, score_of, score_outcome
from misstep.readers.shapes import (
    Json,
    as_date,
    as_id,
    as_list,
    as_object,
    as_text,
    fields,
    joined_id,
    role_of,
    type_of,
)

_GRADES = {"C": 1, "I": 0, "N": 0, "P": 0.5, "yes": 1, "no": 0}
_NO_SAMPLES = "this Inspect log holds no samples: is it a header alone, or from --no-log-samples?"

_SCORING = ("score", "scorer", "scorers")


class _Scope(NamedTuple):
    agent: str = ""
    """The id of the innermost agent's span."""
    aside: bool = False
    """Whether a model call here is a tool's own, not an agent's step."""
    scoring: bool = False


def _is_header(value: object) -> bool:
    return "task" in fields(fields(value).get("eval"))


def _is_sample(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= {"epoch", "input", "target", "messages"}


def _content(record: Json) -> object:
    return record.get("content") if ARCHIVE_MEMBER in record else record


def _recognises(record: Json) -> bool:
    return _is_header(_content(record)) or _is_sample(_content(record))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    spec: Json = {}
    unanswered: Record | None = None
    for record in records:
        content = _content(record.value)
        if isinstance(content, dict) and _is_header(content):
            # An archive has its header twice, under two names.
            if unanswered and ARCHIVE_MEMBER not in record.value:
                yield unanswered
            if ARCHIVE_MEMBER not in record.value or not spec:
                unanswered = record.failed(_NO_SAMPLES)
            spec, listed = content["eval"], content.get("samples")
            samples = [
                Record(sample, record.line, position)
                for position, sample in enumerate(listed if isinstance(listed, list) else [])
            ]
        elif as_text(record.value.get(ARCHIVE_MEMBER, "samples/")).startswith("samples/"):
            samples = [record._replace(value=content)]
        else:
            continue
        for sample in samples:
            unanswered = None
            yield from sample.split(partial(_sample_runs, spec=spec))
    if unanswered:
        yield unanswered


def _sample_runs(given: object, spec: Json) -> list[Json]:
    """The sample's own run, then one for each agent that it used as a tool."""
    sample = as_object(given, "a sample")
    task, model = as_text(spec.get("task")), as_text(spec.get("model"))
    task_id = joined_id(task, as_id(sample.get("id")))
    # Logs of several models are often read together, so the id names the model.
    record_id = joined_id(task_id, model, as_id(sample.get("epoch")))
    scores = {
        name: score.get("value") if isinstance(score, dict) else score
        for name, score in as_object(sample.get("scores"), "`scores`").items()
    }
    main, *agents = _Transcript(sample).conversations()
    own = {
        "record_id": record_id,
        "task_id": task_id,
        "dataset": task,
        "reference": {"target": sample.get("target") or None},
        "model": model,
        "epoch": sample.get("epoch"),
        "trial": sample.get("epoch"),
        "date": as_date(sample.get("started_at") or spec.get("created")),
        "scores": scores,
        "reward": None if sample.get("invalidation") else _reward(scores.values()),
        "ending": _ending(sample),
        "metadata": sample.get("metadata"),
        "limit": sample.get("limit"),
        "error": as_object(sample.get("error"), "`error`").get("message"),
    }
    runs = [{name: value for name, value in own.items() if value or value == 0} | main]
    for agent in agents:
        parent = "/".join(filter(None, (record_id, agent.pop("parent_span"))))
        runs.append(agent | {"record_id": f"{record_id}/{agent.pop('span')}", "parent_id": parent})
    return runs


def _reward(values: Iterable[object]) -> float | None:
    return agreed_score(
        _GRADES.get(each, each) if isinstance(each, str) else each for each in values
    )


def _ending(sample: Json) -> str | None:
    if limit := as_text(fields(sample.get("limit")).get("type")):
        return f"{limit}_limit"
    return "error" if sample.get("error") else None


def _parse(record: Json) -> Trajectory:
    if "error" in record and all(each["role"] != "assistant" for each in record["messages"]):
        raise RecordError(f"the sample failed before its first step: {record['error']!s:.200}")
    run = chat.parse(record)
    run.final_label = score_outcome(score_of(run))
    return run


class _Transcript:
    """The conversations in one sample. Tool definitions and sub-agents are only in its events."""

    def __init__(self, sample: Json) -> None:
        self._sample = sample
        self._attachments = as_object(sample.get("attachments"), "`attachments`")
        self._agents: dict[str, Json] = {}

    def conversations(self) -> list[Json]:
        """Chat records: the sample's own, then each sub-agent's, with `span` and `parent_span`."""
        try:
            return self._conversations()
        except RecursionError:
            raise RecordError("the sample is nested too deeply") from None

    def _conversations(self) -> list[Json]:
        messages = self._resolved(located(self._sample.get("messages"), "messages"))
        steps = [message for message in messages if role_of(message) == "assistant"]
        known = {mark for step in steps for mark in _marks(step)}
        calls = self._model_calls()
        # The sample's own agent, and any that it hands off to, write to the sample's messages.
        own = {
            agent
            for agent, events in calls.items()
            if not agent or any(known & _marks(reply) for reply in self._replies(events))
        }
        if calls and not steps:
            # A sample that was cut short can have its messages only in its events.
            first = next(iter(calls))
            own, messages = own | {first}, self._history(calls[first])
        tools = self._tools([event for agent in calls if agent in own for event in calls[agent]])
        records: list[Json] = [{"messages": _as_chat(messages), "tools": tools}]
        for agent, events in calls.items():
            if agent not in own:
                about = self._agents[agent]
                is_nested = about["parent_span"] in calls and about["parent_span"] not in own
                records.append(
                    (about if is_nested else about | {"parent_span": ""})
                    | {"messages": _as_chat(self._history(events)), "tools": self._tools(events)}
                )
        return records

    def _model_calls(self) -> dict[str, list[Json]]:
        """The model events that got a reply, by agent. A scorer's are left out."""
        scopes: dict[str, _Scope] = {}
        calls: dict[str, list[Json]] = {}
        for event in located(self._sample.get("events"), "events"):
            kind = event.get("event")
            if kind == "step" and event.get("type") in _SCORING:
                break
            if kind == "span_begin":
                outer = scopes.get(as_id(event.get("parent_id")), _Scope())
                scopes[as_id(event.get("id"))] = self._scope(event, outer)
            elif kind == "model" and _reply(event):
                scope = scopes.get(as_id(event.get("span_id")), _Scope())
                if not scope.aside and not scope.scoring:
                    calls.setdefault(scope.agent, []).append(event)
        return calls

    def _scope(self, span: Json, outer: _Scope) -> _Scope:
        kind, span_id = span.get("type"), as_id(span.get("id"))
        if kind == "agent":
            about = {"span": span_id, "parent_span": outer.agent, "agent": span.get("name")}
            self._agents[span_id] = about
            return _Scope(span_id, scoring=outer.scoring)
        scoring = outer.scoring or (kind or span.get("name")) in _SCORING
        return _Scope(outer.agent, outer.aside or kind == "tool", scoring)

    def _replies(self, events: list[Json]) -> list[Json]:
        return [self._resolved(_reply(event)) | {"source": event["source"]} for event in events]

    def _history(self, events: list[Json]) -> list[Json]:
        """Each call repeats the history, so the last has it all."""
        last = events[-1]
        history = list(as_list(last.get("input"), "a model event's `input`"))
        pooled = as_object(self._sample.get("events_data"), "`events_data`").get("messages")
        pool = as_list(pooled or self._sample.get("message_pool"), "the message pool")
        for bounds in as_list(last.get("input_refs"), "`input_refs`"):
            if not isinstance(bounds, list) or [type(each) for each in bounds] != [int, int]:
                raise RecordError("`input_refs` should hold pairs of whole numbers")
            history += pool[bounds[0] : bounds[1]]
            if len(history) > 100 * len(pool) + 100_000:
                raise RecordError("`input_refs` repeats the message pool too many times")
        earlier = self._resolved(located(history, f"{last['source']}.input"))
        return [*earlier, *self._replies([last])]

    def _tools(self, events: list[Json]) -> list[Json]:
        listed = (tool for event in events for tool in as_list(event.get("tools"), "`tools`"))
        by_name = {as_text(as_object(tool, "a tool").get("name")): tool for tool in listed}
        return [self._resolved(tool) for tool in by_name.values()]

    def _resolved(self, value: Any) -> Any:
        """Long text is stored once, as an attachment."""
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            return self._attachments.get(value.partition("://")[2], value)
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        if isinstance(value, dict):
            return {key: self._resolved(item) for key, item in value.items()}
        return value


def _reply(event: Json) -> Json:
    choices = as_list(as_object(event.get("output"), "`output`").get("choices"), "`choices`")
    failed = event.get("error") or event.get("pending") or not choices
    return {} if failed else as_object(as_object(choices[0], "a choice").get("message"), "a reply")


def _marks(step: Json) -> set[str]:
    """What shows that two copies are one message. Old logs have no ids, and copies can get new."""
    calls = [as_object(call, "a call") for call in as_list(step.get("tool_calls"), "`tool_calls`")]
    call_ids = {as_text([call.get("id"), call.get("function")]) for call in calls}
    return ({as_id(step.get("id"))} | (call_ids or {content_text(step.get("content"))})) - {""}


def _as_chat(messages: list[Json]) -> list[Json]:
    return [each for message in messages for each in _chat_messages(message)]


def _chat_messages(message: Json) -> Iterator[Json]:
    content = message.get("content")
    hosted = []
    if isinstance(content, list):
        hosted = [part for part in content if type_of(part) == "tool_use"]
        content = [_part(part) for part in content if type_of(part) != "tool_use"]
    plain = {"role": role_of(message), "content": content, "source": message["source"]}
    if plain["role"] == "tool":
        named = {"tool_call_id": message.get("tool_call_id"), "name": message.get("function")}
        yield plain | named | _outcome(content_text(content), message.get("error"))
        return
    calls = [as_object(call, "a call") for call in as_list(message.get("tool_calls"), "the calls")]
    yield message | plain | {"tool_calls": [_call(call) for call in hosted + calls]}
    for part in hosted:
        result = _outcome(as_text(part.get("result")), part.get("error"))
        yield plain | {"role": "tool", "tool_call_id": part.get("id")} | result


def _call(call: Json) -> Json:
    name = call.get("function") or call.get("name")
    return {"id": call.get("id"), "name": name, "arguments": call.get("arguments")}


def _outcome(text: str, error: object) -> Json:
    """The model is shown a failed call's error, which the log keeps apart from its output."""
    said = as_text(error.get("message") if isinstance(error, dict) else error)
    content = text if said in text else f"{said}\n{text}".strip()
    return {"content": content, "is_error": True if error else None}


def _part(part: Any) -> Any:
    kind = type_of(part)
    if kind == "reasoning":
        # Redacted reasoning is ciphertext.
        readable = None if part.get("redacted") else part.get("reasoning")
        return {"type": kind, "reasoning": readable or part.get("summary")}
    if kind == "video":
        return {"type": "file", "url": part.get("video")}
    if kind == "data":
        return {"type": "text", "text": ""}
    return part


FORMAT = Format(_recognises, _parse, _runs, lambda record: ARCHIVE_MEMBER in record)
