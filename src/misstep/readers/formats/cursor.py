"""Cursor's agent transcripts. They hold the calls, but no results and no ids."""

import re
from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import is_bookkeeping, note, sessions_in
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_text, fields, type_of
from misstep.readers.unknown import check_event

_QUERY_TAG = re.compile(r"<user_query>\n?|\n?</user_query>")


def _is_message(record: Json) -> bool:
    return (
        "role" in record and "content" not in record and "content" in fields(record.get("message"))
    )


def _continues(record: Json) -> bool:
    return ("role" in record and "content" not in record) or is_bookkeeping(record)


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for lines in sessions_in(records, lambda record, _: record.item == 0):
        yield lines[0]._replace(value={"lines": lines})


def _messages(record: Record) -> Iterator[Json]:
    line = record.value
    if _is_message(line):
        message = {key: value for key, value in line.items() if key != "message"} | line["message"]
        yield message | {"source": record.place}
    elif "role" in line:
        yield line
    elif type_of(line) != "turn_ended":
        check_event(line, record.place)
    elif line.get("status") != "success":
        cause = as_text(line.get("error") or line.get("status"))
        yield note(f"[The turn failed: {cause}]", record.place)


def _parse(transcript: Json) -> Trajectory:
    messages = [message for line in transcript["lines"] for message in _messages(line)]
    run = chat.parse({"messages": messages})
    for message in run.messages:
        if message.role == "user":
            message.content = _QUERY_TAG.sub("", message.content)
    return run


FORMAT = Format(_is_message, _parse, _runs, _continues)
