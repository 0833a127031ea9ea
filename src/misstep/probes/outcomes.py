"""The user's table of how each model did as an agent, and which row is which model."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.readers.numbers import column_numbers, is_blank, is_number
from misstep.readers.scan import OnSkip, Skipped
from misstep.readers.tables import Sheet, read_sheet

_NAMES = re.compile(r"model|name|checkpoint", re.IGNORECASE)
_AGENT_SCORES = re.compile(r"agent|\bswe|\btau|τ|terminal|resolved|downstream", re.IGNORECASE)
_USUAL_RIVALS = re.compile(r"size|param|token|step|flop|loss|mmlu|gsm|eval", re.IGNORECASE)
_ROW_NUMBERS = re.compile(r"|#|no\.?|id|index|rank|unnamed: ?0", re.IGNORECASE)

_TUNING = re.compile(r"[\W_](?:base|pt|instruct|it|chat)$")


class Outcomes(NamedTuple):
    names: list[str]
    target: str
    columns: dict[str, list[float | None]]
    """Every column of numbers, the target included."""


def read_outcomes(path: Path, target: str | None, on_skip: OnSkip) -> Outcomes:
    sheet = read_sheet(path)
    numeric = [at for at in range(len(sheet.header)) if _holds_numbers(sheet, at)]
    worded = [at for at in range(len(sheet.header)) if at not in numeric]
    numeric = [at for at in numeric if not _ROW_NUMBERS.fullmatch(sheet.header[at])]
    headers = [sheet.header[at] for at in numeric]
    if not worded or not numeric or all(map(is_number, headers)):
        raise MisstepError(
            f"{path}: expected a header, a column of model names and a column of scores; "
            f"the header found is: {', '.join(sheet.header)}"
        )
    if twice := [name for name in headers if headers.count(name) > 1]:
        raise MisstepError(f"{path}: two columns are named {twice[0]!r}; rename one")
    named = next((at for at in worded if _NAMES.search(sheet.header[at])), worded[0])
    # A footnote under the table has a first cell and nothing else.
    rows = [r for r in sheet.rows if r.cells[named] and any(r.cells[at] for at in numeric)]
    sheet = sheet._replace(rows=rows)
    for row in rows:
        for at in numeric:
            if not is_number(cell := row.cells[at]) and not is_blank(cell):
                cause = f"{cell!r} in {sheet.header[at]!r} is not a number"
                on_skip(Skipped(f"{path}:{row.line}", cause))
    columns = {sheet.header[at]: column_numbers(sheet, at) for at in numeric}
    return Outcomes([row.cells[named] for row in rows], _target(headers, target, path), columns)


def _holds_numbers(sheet: Sheet, column: int) -> bool:
    cells = [row.cells[column] for row in sheet.rows if not is_blank(row.cells[column])]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _target(headers: list[str], wanted: str | None, path: Path) -> str:
    if wanted is None:
        return min(
            headers,
            key=lambda name: (not _AGENT_SCORES.search(name), bool(_USUAL_RIVALS.search(name))),
        )
    for header in headers:
        if header.casefold() == wanted.casefold():
            return header
    raise MisstepError(f"{path}: no column of numbers is named {wanted!r}: {', '.join(headers)}")


def match_names(models: Sequence[Sequence[str]], names: Sequence[str]) -> dict[int, int]:
    """The place in `names` of each model that has one. Each model is given as its aliases.

    Looser spellings are tried in turn, and a match counts only if it is the only one both ways.
    """
    matched: dict[int, int] = {}
    for looseness in range(3):
        rows = {
            row: _spelling(name, looseness)
            for row, name in enumerate(names)
            if row not in matched.values()
        }
        pairs = [
            (model, row)
            for model, aliases in enumerate(models)
            if model not in matched
            for row, spelling in rows.items()
            if spelling in {_spelling(alias, looseness) for alias in aliases}
        ]
        matched |= {
            model: row for model, row in pairs if sum(m == model or r == row for m, r in pairs) == 1
        }
    return dict(sorted(matched.items()))


def _spelling(name: str, looseness: int) -> str:
    name = re.sub("^(?:hf|openai):", "", name.casefold()).rstrip("/")
    if looseness > 0:
        name = name.rpartition("/")[2]
    if looseness > 1:
        name = _TUNING.sub("", name)
    # Points stay, or 1.7B would be 17B.
    return re.sub(r"[^\w./]|_", "", name)
