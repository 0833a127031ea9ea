"""Tables in CSV, with any usual encoding and delimiter, under any title rows.

Logs and labels are streamed as a record for each row, and their cells keep their spacing, since
one may hold a whole run. A `Sheet` of scores is read whole.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.skips import REST_LEFT
from misstep.readers import limits
from misstep.readers.records import Record
from misstep.readers.shapes import Json, python_literal
from misstep.readers.streams import as_utf8

_RUN_COLUMNS = {"messages", "conversations"}
_ID_COLUMNS = {"record_id", "id", "data_source"}
_LABEL_COLUMNS = {"step_labels", "step_scores", "prediction", "label", "step_label", "final_label"}
_OTHER_COLUMNS = {"task_id", "dataset", "query_index", "sample_index", "step", "step_index"}
_COLUMNS = _RUN_COLUMNS | _ID_COLUMNS | _LABEL_COLUMNS | _OTHER_COLUMNS | {"tools", "reward"}

STEP_COLUMN = re.compile(r"(?:step[ _-]?)?(\d{1,6})", re.I)
"""In a table with a column for each step."""

_STEP_NAME = re.compile(
    r"(?:agent|assistant|#|n|no|nr|num|number)?(?:(step)|(message|msg)|(turn|action|round))"
    r"(?:#|n|no|nr|num|number|id|idx|ix|index|pos|position)?"
)

_TITLE_LINES = 50
_LONGEST_HEADER = 2**16
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,15})?")
_SUMMARIES = {"total", "totals", "grand total"}
_WORDS = {"": None, "nan": None, "null": None, "true": True, "false": False}

# A null here is a judge's failure or a missing label, which must not pass unseen.
_NULL_MATTERS = {"step_labels", "step_scores", "prediction", "label", "step_label"}
_LONGEST_LITERAL = 4 * 2**20

_DELIMITERS = "\t;,|"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[ \t]*(?=[\r\n])')
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\0\x1a]")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    name: str
    delimiter: str
    header: list[str]
    rows: list[Row]
    """Each as wide as the header, with its cells stripped. Empty rows and columns are gone."""


def find_header(head: bytes, *, surely_a_table: bool) -> Header | None:
    """The first line that names columns that we know or, failing that, the first widest one."""
    lines = takewhile(_is_above_the_rows, head[:_LONGEST_HEADER].splitlines()[:_TITLE_LINES])
    # Prose has commas too.
    signs = () if surely_a_table else (b", ", b"  ")
    headers = [
        Header(number, delimiter, _column_names(line, delimiter))
        for number, line in enumerate(lines, 1)
        if not any(sign in line for sign in signs)
        for delimiter in _DELIMITERS
    ]
    known = [header for header in headers if _is_known(header.names)]
    if not known and not surely_a_table:
        return None
    return max(known or headers, key=_likeness_to_a_header, default=None)


def _likeness_to_a_header(header: Header) -> tuple[int, bool, bool]:
    """A title is narrower, a row holds numbers, and one column has no delimiter to show."""
    names = set(header.names) - {""}
    return len(names), not any(map(str.isdecimal, names)), header.delimiter == ","


def _is_above_the_rows(line: bytes) -> bool:
    """JSON, or a cell that runs on to the next line, may hold any words."""
    return b"{" not in line and line.count(b'"') % 2 == 0


def _column_names(line: bytes, delimiter: str) -> list[str]:
    return [_column(cell) for cell in next(_csv_rows([_decoded(line)], delimiter), [])]


def _column(cell: str) -> str:
    name = _INVISIBLE.sub("", cell).strip()
    plain = re.sub(r"[\s-]+", "_", name.lower())
    return plain if plain in _COLUMNS else name


@lru_cache(maxsize=1024)
def step_name_rank(name: str) -> int:
    """How surely a column such as `Step No.` or `turn` gives the step: 1 is surest, 0 is not."""
    found = _STEP_NAME.fullmatch(re.sub(r"\(.*\)|[^a-z#]", "", name[:80].lower()))
    return (found.lastindex or 0) if found and not STEP_COLUMN.fullmatch(name) else 0


def _is_known(names: list[str]) -> bool:
    labelled = _LABEL_COLUMNS.intersection(names) or any(map(STEP_COLUMN.fullmatch, names))
    return bool(_RUN_COLUMNS.intersection(names) or (_ID_COLUMNS.intersection(names) and labelled))


def table_records(blocks: Iterable[bytes], header: Header) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    lines = (_decoded(line) for block in blocks for line in block.splitlines(keepends=True))
    rows = _csv_rows(islice(lines, header.line, None), header.delimiter)
    end = header.line
    try:
        for cells in rows:
            start, end = end + 1, header.line + rows.line_num
            if cells and _INVISIBLE.sub("", "".join(cells)[:1000]).strip():
                yield from _row(cells, header, start)
    except csv.Error as error:
        cause = f"not readable as CSV from line {end + 1} ({error})"
        raise RecordError(f"{cause}, so {REST_LEFT}") from None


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
    text = _INVISIBLE.sub("", cell).strip() if len(cell) < 200 else cell
    # Where the comma is the decimal mark, a spreadsheet writes the id 7 as 7,0.
    text = text.removesuffix(",0") if text[:1].isdecimal() else text
    if _NUMBER.fullmatch(text) and str(number := jsonio.loads(text)) == text:
        return number
    return _WORDS.get(text.lower(), cell) if len(text) < 6 else cell


def row_record(row: Json) -> Json:
    """Tables give every row every field, so a null stands for a field that was not there."""
    record = {
        name: _structure(cell) if isinstance(cell, str) and name != "content" else _plain(cell)
        for name, cell in row.items()
    }
    # Without its empty step, a step's row would pass for a first error's.
    by_step = not record.keys().isdisjoint(("label", "step_label"))
    return {
        name: cell
        for name, cell in record.items()
        if cell is not None or name in _NULL_MATTERS or (by_step and step_name_rank(name))
    }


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


def read_sheet(path: Path) -> Sheet:
    """Its columns may have any names, so the widths of its rows show delimiter and header."""
    text = _sheet_text(path)
    if declared := _DECLARED_DELIMITER.match(text):
        text = text[declared.end() :]
    delimiters = declared[1] if declared else _DELIMITERS
    readings = {delimiter: _sheet_rows(text, delimiter, path) for delimiter in delimiters}
    delimiter = max(readings, key=lambda each: _regularity(readings[each]))
    rows = readings[delimiter]
    if not _regularity(rows):
        raise MisstepError(f"{path}: expected a header and rows, with at least two columns")
    header, *body = rows[_header_place(rows) :]
    # Joined exports repeat their header.
    body = [row for row in body if row.cells != header.cells]
    for row in body:
        if _width(row) > len(header.cells):
            raise MisstepError(
                f"{path}:{row.line}: it has more cells than the header on line {header.line}; "
                f"put quotes round any cell that holds {delimiter!r}"
            )
    table = [row.cells + [""] * len(header.cells) for row in (header, *body)]
    used = [at for at in range(len(header.cells)) if any(cells[at] for cells in table)]
    names, *kept = ([cells[at] for at in used] for cells in table)
    return Sheet(
        str(path), delimiter, names, [Row(r.line, c) for r, c in zip(body, kept, strict=True)]
    )


def _sheet_text(path: Path) -> str:
    data = path.read_bytes()
    if data.startswith(_WORKBOOKS):
        raise MisstepError(f"{path} is a workbook: save its sheet as CSV")
    try:
        return _INVISIBLE.sub("", _decoded(b"".join(as_utf8(iter([data]))), "strict"))
    except (RecordError, UnicodeError):
        raise MisstepError(f"{path}: its encoding is unknown; save it as CSV in UTF-8") from None


def _sheet_rows(text: str, delimiter: str, path: Path) -> list[Row]:
    reader = _csv_rows(io.StringIO(text, newline=""), delimiter)
    try:
        rows = [Row(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise MisstepError(f"{path}:{reader.line_num}: not readable as CSV ({error})") from None
    return [row for row in rows if any(row.cells)]


def _regularity(rows: list[Row]) -> int:
    """How many rows agree on a width, if more than one does."""
    widths = Counter(len(row.cells) for row in rows if _filled(row) > 1)
    return max(widths.values()) if widths.total() > 1 else 0


def _header_place(rows: list[Row]) -> int:
    """Titles and notes are narrower than the table. A header may lack its first name."""
    widths = Counter(_width(row) for row in rows if _filled(row) > 1)
    usual = max(widths, key=lambda width: (widths[width], width))
    wide = [at for at, row in enumerate(rows) if _width(row) >= usual]
    narrow = rows[wide[0] - 1] if wide[0] else None
    # With decimal commas unquoted, it is the header that looks narrow.
    if narrow and _filled(narrow) > 1 and any(map(str.isdecimal, rows[wide[0]].cells[-1:])):
        return wide[0] - 1
    return wide[0]


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _width(row: Row) -> int:
    return max(at for at, cell in enumerate(row.cells, 1) if cell)


def _csv_rows(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _decoded(data: bytes, errors: str = "replace") -> str:
    """Excel saves Windows-1252 with no mark. Encoding detectors misread short tables."""
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeError:
        return data.decode("cp1252", errors)
