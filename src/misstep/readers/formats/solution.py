"""A worked solution: a problem, then steps that call no tools."""

import re

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.records import PROSE
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_list, as_text

_BLANK_LINES = re.compile(r"\n\s*\n")
_SOLUTION_HEADING = re.compile(r"^(?:#+ *solution *:?$|[*]*solution[*]* *(?::[*]*|$))", re.I | re.M)
_PROBLEM_FIELDS = ("problem", "question")
_STEP_FIELDS = ("steps", "solution")


def _first(record: Json, names: tuple[str, ...]) -> str:
    return next((name for name in names if record.get(name) is not None), "")


def _recognises(record: Json) -> bool:
    return PROSE in record or bool(_first(record, _PROBLEM_FIELDS) and _first(record, _STEP_FIELDS))


def parse(record: Json) -> Trajectory:
    """The problem is message 0, so the solution's first step has index 1."""
    rest = _split_prose(record[PROSE]) if PROSE in record else dict(record)
    problem = as_text(rest.pop(_first(rest, _PROBLEM_FIELDS), None))
    field = _first(rest, _STEP_FIELDS)
    given = rest.pop(field, None)
    is_text = field == "solution" and isinstance(given, str)
    steps = _paragraphs(given) if is_text else as_list(given, f"`{field}`")
    if not steps:
        raise RecordError("a worked solution needs a problem, then steps parted by blank lines")
    if "answer" in rest:
        rest.setdefault("reference", rest.pop("answer"))
    messages = [{"role": "user", "content": problem}]
    messages += ({"role": "assistant", "content": as_text(step)} for step in steps)
    return chat.parse(rest | {"messages": messages})


def _split_prose(text: str) -> Json:
    """The problem is all before a "Solution" heading, or else the first paragraph."""
    text = _with_plain_newlines(text).strip()
    parts = _SOLUTION_HEADING.split(text, maxsplit=1)
    problem, *solution = parts if len(parts) == 2 else _BLANK_LINES.split(text, maxsplit=1)
    return {"problem": problem.strip(), "solution": "".join(solution)}


def _paragraphs(text: str) -> list[str]:
    parts = _BLANK_LINES.split(_with_plain_newlines(text))
    return [part.strip() for part in parts if part.strip()]


def _with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


FORMAT = Format(_recognises, parse)
