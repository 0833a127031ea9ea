"""Numbers in a sheet, as people write them: 41,5 and 1,234.5 and 62% and 7B."""

import re
import unicodedata
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.readers.tables import Sheet

_BLANK = re.compile(r"|[-?\u2013\u2014]+|n/?a|n\.a\.|nan|null|none|tbd|#[a-z/0]+[!?]?", re.I)
_NUMBER = re.compile(r"([+-]?[.,]?\d[\d.,]*(?:e[+-]?\d{1,2})?)(%|[kmbt]|bn)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_DECORATION = re.compile(r"[$€£]|(?<=\d)[ '\u2019](?=\d{3}(?!\d))|^'| (?=\D)|(?<=\D) ")
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9, "t": 1e12}


class _Written(NamedTuple):
    digits: str
    unit: str


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell))


def is_number(cell: str) -> bool:
    return _written(cell) is not None


def column_numbers(sheet: Sheet, column: int) -> list[float | None]:
    """A value for each row, or None where there is no number. "62%" is 62.

    Raises `MisstepError` where a number could be read in two ways.
    """
    cells = [_written(row.cells[column]) for row in sheet.rows]
    everywhere = [_written(cell) for row in sheet.rows for cell in row.cells]
    mark = _decimal_mark(cells) or _decimal_mark(everywhere)
    units = {cell.unit for cell in cells if cell}
    values: list[float | None] = []
    for row, cell in zip(sheet.rows, cells, strict=True):
        try:
            values.append(cell and _scaled(_value(cell, mark, sheet.delimiter), cell.unit, units))
        except ValueError as error:
            where = f"{sheet.name}:{row.line}: {row.cells[column]!r} in {sheet.header[column]!r}"
            raise MisstepError(f"{where} {error}") from None
    return values


def _written(cell: str) -> _Written | None:
    plain = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-")
    found = _NUMBER.fullmatch(_DECORATION.sub("", plain))
    digits = found[1] if found else ""
    whole = re.fullmatch(r"(.*?)(?:[.,]\d*)?(?:e.*)?", digits)
    # A date or a version has several points too.
    sound = whole and (not re.search("[.,]", whole[1]) or _GROUPED.fullmatch(whole[1]))
    return _Written(digits, found[2] or "") if found and sound else None


def _own_mark(digits: str) -> str | None:
    """The decimal mark that a number shows by itself, which "1,234" does not."""
    marks = re.findall("[.,]", digits)
    if not _GROUPED.fullmatch(digits):
        return marks[-1] if marks else None
    return {".": ",", ",": "."}[marks[0]] if len(marks) > 1 else None


def _decimal_mark(cells: list[_Written | None]) -> str | None:
    marks = {_own_mark(cell.digits) for cell in cells if cell} - {None}
    return marks.pop() if len(marks) == 1 else None


def _value(cell: _Written, mark: str | None, delimiter: str) -> float:
    mark = _own_mark(cell.digits) or mark
    if mark is None and ("," in cell.digits or ("." in cell.digits and delimiter == ";")):
        raise ValueError("may hold a decimal mark or a thousands mark: add or drop a decimal place")
    grouping = "." if mark == "," else ","
    return float(cell.digits.replace(grouping, "").replace(",", "."))


def _scaled(value: float, unit: str, units: set[str]) -> float:
    if unit:
        return value * _SCALES.get(unit, 1)
    if "%" in units and 0 < abs(value) <= 1:
        raise ValueError("may be a fraction or a percentage: write it with % like the others")
    if units - {"", "%", "k"} and 0 < abs(value) < 10_000:
        raise ValueError("has no unit, unlike the others in its column: add one, as in 7B")
    return value
