"""A list of messages: bare, in the canonical form, in a request body or in a training row."""

from collections.abc import Iterable, Iterator

from misstep.core.errors import RecordError
from misstep.core.labels import Label, parse_label, parse_step_labels
from misstep.core.trajectory import Message, Trajectory
from misstep.readers.dialects import (
    Tags,
    bedrock,
    parse_messages,
    parse_tools,
    pydantic_ai,
    responses,
    team,
)
from misstep.readers.dialects.content import content_text
from misstep.readers.formats.sessions import NO_STEP, sessions_in
from misstep.readers.records import Record, located, placed
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_id,
    as_index,
    as_list,
    as_number,
    as_object,
    as_text,
    fields,
    listed,
    objects,
)
from misstep.readers.speakers import name_by_handoffs
from misstep.readers.unknown import check_empty, seems_dialogue

_REFERENCE_FIELDS = ("ground_truth", "reference_answer", "expected", "expected_output")

_REPLY_WRAPPERS = ("body", "message", "output", "outputBodyJson")

_PLAIN_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}


def parse(record: Json, tags: Tags = "detect") -> Trajectory:
    if record.get("messages") is None:
        raise RecordError("it has no `messages`")
    rest = dict(record)
    response = rest.pop("response", None)
    newest = [{"source": "response"} | reply for reply in replies(response)]
    if not newest:
        _check_no_reply(response)
    if (
        "toolConfig" in rest
        and not rest.get("tools")
        and (tools := bedrock.tools(rest["toolConfig"]))
    ):
        del rest["toolConfig"]
        rest["tools"] = tools
    messages = parse_messages(
        as_list(rest.pop("messages"), "`messages`") + newest,
        system=content_text(bedrock.plain_blocks(rest.pop("system", None))),
        tags=tags,
    )
    return name_by_handoffs(with_steps(parse_fields(rest, messages)))


def _parse_any(record: Json) -> Trajectory:
    """With no framework's envelope to say so, the messages may be a team's."""
    items = record.get("messages")
    if isinstance(items, list) and team.recognises(items):
        record = record | {"messages": list(team.as_chat(located(items, "messages")))}
    return parse(record)


def parse_fields(record: Json, messages: list[Message]) -> Trajectory:
    """All but the messages. Fields with no place of their own are kept in `meta`."""
    rest = dict(record)
    try:
        labels, outcome = rest.pop("step_labels", None), rest.pop("final_label", None)
        step_labels = None if labels is None else parse_step_labels(labels)
        final_label = success(rest.get("reward")) if outcome is None else parse_label(outcome)
    except ValueError as error:
        raise RecordError(str(error)) from None
    return Trajectory(
        record_id=as_id(rest.pop("record_id", None)) or as_id(rest.pop("id", None)),
        task_id=as_id(rest.pop("task_id", None)),
        parent_id=as_id(rest.pop("parent_id", None)) or None,
        dataset=as_id(rest.pop("dataset", None)) or None,
        query_index=as_index(rest.pop("query_index", None), "`query_index`"),
        sample_index=as_index(rest.pop("sample_index", None), "`sample_index`"),
        source=as_text(rest.pop("source", None)) or None,
        messages=messages,
        tools=parse_tools(rest.pop("tools", None) or rest.pop("functions", None)),
        step_labels=step_labels,
        final_label=final_label,
        reference=_take_reference(rest),
        meta=as_object(rest.pop("meta", None), "`meta`") | rest,
    )


def with_steps(run: Trajectory) -> Trajectory:
    if not run.steps:
        raise RecordError(NO_STEP)
    return run


def no_id() -> RecordError:
    return RecordError("it has no `record_id` or `id` to say which run it is about")


def success(reward: object) -> Label | None:
    """A pass-or-fail reward as an outcome. Any other number is on a scale that we cannot know."""
    if (number := as_number(reward)) is None:
        return None
    return 1 if abs(number - 1) < 1e-6 else -1 if number == 0 else None


def replies(response: object) -> list[Json]:
    """The newest step, which request logs keep apart from the history."""
    if isinstance(response, list):
        return [reply for item in response for reply in replies(item)]
    if isinstance(response, str):
        return [{"role": "assistant", "content": response}] if response else []
    if not isinstance(response, dict):
        return []
    if "role" in response:
        return [response]
    if isinstance(choices := response.get("choices"), list):
        return replies(choices[:1])
    inner = next(filter(None, map(response.get, _REPLY_WRAPPERS)), None)
    return replies(inner) if isinstance(inner, dict) else []


def _check_no_reply(response: object) -> None:
    """A request that failed has no reply, but an unknown one must not be left out."""
    for given in objects(listed(response)):
        body = fields(given.get("body")) or given
        if not body.get("error"):
            check_empty(body, "the response", read=("headers",))


def _take_reference(rest: Json) -> Json | None:
    given = rest.pop("reference", None)
    reference = given if isinstance(given, dict) else {"answer": given}
    reference = reference | {name: rest.pop(name) for name in _REFERENCE_FIELDS if name in rest}
    return {name: value for name, value in reference.items() if value is not None} or None


def _is_message(record: Json) -> bool:
    return "role" in record or responses.is_item(record) or pydantic_ai.recognises(record)


def _is_plain_message(record: Json) -> bool:
    """It spares a long session's every line from being shown to all the formats."""
    return "role" in record and record.keys() <= _PLAIN_FIELDS


def _bare_runs(records: Iterable[Record]) -> Iterator[Record]:
    for run in sessions_in(records, lambda record, _: record.item == 0):
        yield Record({"messages": [placed(record.value, record) for record in run]}, run[0].line)


FORMAT = Format(lambda record: "messages" in record, _parse_any)

BARE_MESSAGES = Format(_is_message, _parse_any, _bare_runs, _is_plain_message, seems_dialogue)
"""Messages with no record around them: an array of them, or one on each line."""
