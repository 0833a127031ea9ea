"""A table in CSV, as one record for each row."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice, takewhile
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.readers import limits
from misstep.readers.records import Record
from misstep.readers.shapes import Json, python_literal
from misstep.readers.sheet import DELIMITERS, INVISIBLE

_RUN_COLUMNS = {"messages", "conversations"}
_ID_COLUMNS = {"record_id", "id", "data_source"}
_LABEL_COLUMNS = {"step_labels", "step_scores", "prediction", "label", "step_label", "final_label"}
_OTHER_COLUMNS = {"task_id", "dataset", "query_index", "sample_index", "step", "step_index"}
_COLUMNS = _RUN_COLUMNS | _ID_COLUMNS | _LABEL_COLUMNS | _OTHER_COLUMNS | {"tools", "reward"}

STEP_COLUMN = re.compile(r"(?:step[ _-]?)?(\d{1,6})", re.I)
"""In a table with a column for each step."""

_TITLE_LINES = 50
_LONGEST_HEADER = 2**16
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,15})?")
_SUMMARIES = {"total", "totals", "grand total"}
_WORDS = {"": None, "nan": None, "null": None, "true": True, "false": False}


# A null here is a judge's failure or a missing label, which must not pass unseen.
_NULL_MATTERS = {"step_labels", "step_scores", "prediction", "label", "step_label"}
_LONGEST_LITERAL = 4 * 2**20


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(head: bytes, *, surely_a_table: bool) -> Header | None:
    """The first line that names columns that we know or, failing that, the first widest one."""
    lines = takewhile(_is_above_the_rows, head[:_LONGEST_HEADER].splitlines()[:_TITLE_LINES])
    # Commas part prose too.
    signs = () if surely_a_table else (b", ", b"  ")
    headers = [
        Header(number, delimiter, [_column(cell) for cell in _cells(line, delimiter)])
        for number, line in enumerate(lines, 1)
        if not any(sign in line for sign in signs)
        for delimiter in DELIMITERS
    ]
    known = [header for header in headers if _is_known(header.names)]
    if not known and not surely_a_table:
        return None
    # A title may be one word that we know, and one column has no delimiter to show.
    return max(
        known or headers,
        key=lambda header: (len(set(header.names) - {""}), header.delimiter == ","),
        default=None,
    )


def _is_above_the_rows(line: bytes) -> bool:
    """JSON, or a cell that runs on to the next line, may hold any words."""
    return b"{" not in line and line.count(b'"') % 2 == 0


def _cells(line: bytes, delimiter: str) -> list[str]:
    return next(csv.reader([_decoded(line)], delimiter=delimiter, skipinitialspace=True), [])


def _column(cell: str) -> str:
    name = INVISIBLE.sub("", cell).strip()
    plain = re.sub(r"[\s-]+", "_", name.lower())
    return plain if plain in _COLUMNS else name


def _is_known(names: list[str]) -> bool:
    labelled = _LABEL_COLUMNS.intersection(names) or any(map(STEP_COLUMN.fullmatch, names))
    return bool(_RUN_COLUMNS.intersection(names) or (_ID_COLUMNS.intersection(names) and labelled))


def table_records(blocks: Iterable[bytes], header: Header) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    lines = (_decoded(line) for block in blocks for line in block.splitlines(keepends=True))
    rows = csv.reader(
        islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True
    )
    end = header.line
    try:
        for cells in rows:
            start, end = end + 1, header.line + rows.line_num
            if cells and INVISIBLE.sub("", "".join(cells)[:1000]).strip():
                yield from _row(cells, header, start)
    except csv.Error as error:
        raise RecordError(f"not readable as CSV from line {end + 1} ({error})") from None


def _row(cells: list[str], header: Header, line: int) -> Iterator[Record]:
    names = header.names
    if any(map(str.strip, cells[len(names) :])):
        fix = f"put quotes round any cell that holds {header.delimiter!r}"
        yield Record(None, line, fault=f"it has more cells than the header; {fix}")
    elif len(cells) == 1 < len(names) or cells[0].strip().lower() in _SUMMARIES:
        yield Record(None, line, fault="it is a note or a total, not a row of the table")
    # Joined exports repeat their header.
    elif [_column(cell[:200]) for cell in cells] != names:
        cells += [""] * (len(names) - len(cells))
        row = {name: _value(cell) for name, cell in zip(names, cells, strict=False) if name}
        yield Record(row_record(row), line)


def _value(cell: str) -> object:
    """A cell is a number only if that loses nothing, so that the id 1.10 stays as it is."""
    text = INVISIBLE.sub("", cell).strip() if len(cell) < 200 else cell
    # Where the comma is the decimal mark, a spreadsheet writes the id 7 as 7,0.
    text = text.removesuffix(",0") if text[:1].isdecimal() else text
    if _NUMBER.fullmatch(text) and str(number := jsonio.loads(text)) == text:
        return number
    return _WORDS.get(text.lower(), cell) if len(text) < 6 else cell


def _decoded(line: bytes) -> str:
    try:
        return line.decode("utf-8", "surrogatepass")
    except UnicodeError:
        # What Excel saves, unless it is asked for UTF-8.
        return line.decode("cp1252", "replace")


def row_record(row: Json) -> Json:
    """Tables give every row every field, so a null stands for a field that was not there."""
    record = {
        name: _structure(cell) if isinstance(cell, str) and name != "content" else _plain(cell)
        for name, cell in row.items()
    }
    return {name: v for name, v in record.items() if v is not None or name in _NULL_MATTERS}


def _structure(cell: str) -> object:
    """A list or an object that was saved as JSON or, as pandas does, as a Python literal."""
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError):
        return jsonio.loads(text)
    if len(text) <= _LONGEST_LITERAL:
        with suppress(ValueError, RecursionError):
            return _plain(python_literal(text), padded=False)
    return cell


def _plain(value: object, *, padded: bool = True) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        fields = ((str(name), _plain(each, padded=padded)) for name, each in value.items())
        return {name: each for name, each in fields if each is not None or not padded}
    if isinstance(value, list | tuple):
        return [_plain(each, padded=padded) for each in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return f"[binary data: {len(value)} bytes]"
    return str(value)
