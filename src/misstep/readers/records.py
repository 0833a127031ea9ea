"""From lines to JSON records, however the file is laid out and whatever it is called."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.readers import limits
from misstep.readers.shapes import Json, as_list, as_object
from misstep.readers.streams import joined, lines_of

PROSE = "(plain text)"

# Maths has lines in braces and brackets too.
_JSON_START = re.compile(rb'[\[\s]*(?:\{\s*"|[{\[]$|\{\s*$)')
# Zeros are what a crash leaves, and a byte-order mark lands mid-file when files are joined.
_PADDING = b" \t\r\n\0\x1a"
_GAP = re.compile(r"[\s,\0\x1a\ufeff]*")
# Not every bracket opens an array of records: a log's own lines may start "[INFO]".
_OPENING = re.compile(r"\[\s*(?:[{\]]|\[\s*\{|$)")
_PREAMBLE_LINES = 10_000
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


class Record(NamedTuple):
    """A top-level JSON value, or one item of a top-level array."""

    value: Any
    line: int
    item: int | None = None
    """Its position, if it is in an array."""
    fault: str | None = None
    """Why there is no value."""

    @property
    def place(self) -> str:
        """As a message's `source` names it."""
        return f"line {self.line}" if self.item is None else f"item {self.item}"

    def failed(self, cause: object) -> "Record":
        return self._replace(value=None, fault=str(cause))

    def split(self, runs_in: Callable[[Any], Iterable[Any]]) -> list["Record"]:
        """A record for each run in this one, or one that says why it cannot be split."""
        try:
            return [self._replace(value=run) for run in runs_in(self.value)]
        except RecordError as error:
            return [self.failed(error)]

    def where(self, file_name: str) -> str:
        return f"{file_name}:{self.line}" + ("" if self.item is None else f"[{self.item}]")


def starts_as_json(data: bytes) -> bool:
    return bool(_JSON_START.match(data[:1000].lstrip().partition(b"\n")[0].rstrip(_PADDING)))


def read_records(blocks: Iterable[bytes], *, prose: bool = False) -> Iterator[Record]:
    """JSON lines are streamed. Any other layout is read whole. Blocks hold whole lines.

    With `prose`, text that is not JSON at all is one record, under the field `PROSE`.
    """
    rest = iter(blocks)
    head: list[bytes] = []

    def kept(block: bytes) -> bytes:
        head.append(block)
        if len(head) > 1 and sum(map(len, head)) > limits.RECORD_BYTES:
            raise RecordError(limits.too_large("a document that is not JSON lines"))
        return block

    # The first line may be damaged, or a log's preamble, so the first line of JSON decides.
    for line in islice(lines_of(map(kept, rest)), _PREAMBLE_LINES):
        text = line.rstrip(_PADDING)
        ends = text[:1] + text[-1:]
        if prose and not _JSON_START.match(text):
            continue
        if ends in (b"{}", b"[]"):
            return _line_records(chain(head, rest))
        if text in (b"{", b"[") or ends == b"[,":
            prose = False
            break
    whole = joined(chain(head, rest))
    if prose and (whole := whole.lstrip()) and not _JSON_START.match(whole):
        return iter([_prose_record(whole)])
    return _document_records(whole, first_line=1)


def _prose_record(data: bytes) -> Record:
    try:
        return Record({PROSE: data.decode("utf-8", "surrogatepass")}, 1)
    except UnicodeDecodeError as error:
        return Record(None, 1, fault=_describe(error))


def _filled_lines(blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    number = 0
    for block in blocks:
        if block.isspace():
            number += block.count(b"\n")
            continue
        for line in lines_of([block]):
            number += 1
            if not line.isspace():
                yield number, line


def _line_records(blocks: Iterable[bytes]) -> Iterator[Record]:
    for number, line in _filled_lines(blocks):
        try:
            value = jsonio.loads(line)
        except ValueError:
            # The line may still hold whole records: several in a row, or some before the damage.
            yield from _document_records(line, first_line=number)
            continue
        if isinstance(value, list):
            yield from (Record(item, number, position) for position, item in enumerate(value))
        else:
            yield Record(value, number)


def _document_records(data: bytes, first_line: int) -> Iterator[Record]:
    """Read arrays and indented objects one value at a time, so that damage costs only one."""
    try:
        text = data.rstrip().decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        yield Record(None, first_line + data.count(b"\n", 0, error.start), fault=_describe(error))
        return
    del data
    if (zeros := text.find("\0\0")) >= 0:
        line = first_line + text.count("\n", 0, zeros)
        yield Record(None, line, fault="zero bytes, as a crash leaves them")
    position, counted, line, faults = 0, 0, first_line, 0
    item: int | None = None
    while (start := _skip_gap(text, position)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if _OPENING.match(text, start) if item is None else text[start] == "]":
            item, position = (0 if item is None else None), start + 1
            continue
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at = first_line + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else line
            if (faults := faults + 1) > limits.FAULTS_IN_A_DOCUMENT:
                cause = limits.too_many_faults(limits.FAULTS_IN_A_DOCUMENT, "in one document")
                yield Record(None, at, item, cause)
                return
            sibling = _next_sibling(text, start)
            lost = "; any later items of the array are not read" if item is not None else ""
            yield Record(None, at, item, _describe(error) + (lost if sibling is None else ""))
            if sibling is None:
                return
            position = sibling
        else:
            yield Record(value, line, item)
        item = None if item is None else item + 1
    if item is not None:
        yield Record(None, line, item, "the array is never closed, so it was cut off")


def _skip_gap(text: str, position: int) -> int:
    return _GAP.match(text, position).end()  # type: ignore[union-attr]


def _next_sibling(text: str, start: int) -> int | None:
    """Where the next value with the same indentation begins."""
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    found = None if indent.strip() else re.compile(f"\n{indent}[{{[]").search(text, start)
    return found and found.start()


def _describe(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    if isinstance(error, UnicodeError):
        if "unexpected end of data" in str(error):
            return "cut off in the middle of a character"
        return "not UTF-8 or UTF-16 text; save the file as UTF-8"
    return limits.TOO_DEEP if isinstance(error, RecursionError) else f"not readable: {error}"


def located(items: object, field: str) -> list[Json]:
    """The objects in a record's list, each with its position there as its `source`."""
    return [
        as_object(item, f"{field}[{position}]") | {"source": f"{field}[{position}]"}
        for position, item in enumerate(as_list(items, f"`{field}`"))
    ]


def placed(message: Any, record: Record) -> Any:
    """The message with the record's place in its file as its `source`, unless it has one."""
    return {"source": record.place} | message if isinstance(message, dict) else message
