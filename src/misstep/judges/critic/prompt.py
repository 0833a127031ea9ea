"""What a critic is shown. Its steps are numbered from 0, whatever their places in the run."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.trajectory import Message, Trajectory
from misstep.judges.llm.rubric import Case, Template, read_template
from misstep.judges.llm.transcript import Entry, fold_repeats
from misstep.models.chat import ChatRequest, Turn

BUILT_IN = Path(__file__).with_name("critic.jinja")

# ProcessBench's own template is written for `str.format`.
_FORMAT_STYLE = re.compile(r"(?<!\{)\{tagged_response\}")
_FORMAT_PART = re.compile(r"\{(problem|tagged_response)\}|\{\{|\}\}")
_PARAGRAPH_TAG = re.compile(r"<(?=/?paragraph_)")


class Prompt:
    def __init__(self, path: str | Path | None = None) -> None:
        self._path = Path(path or BUILT_IN)
        self.text = read_template(self._path)
        is_jinja = not _FORMAT_STYLE.search(self.text)
        self._jinja = Template(self._path, self.text, BUILT_IN) if is_jinja else None
        self._try_out()

    def request(self, run: Trajectory) -> ChatRequest:
        variables = _variables(run)
        if self._jinja:
            return self._jinja.request(variables)
        # Braces that `str.format` would refuse, as in a bare \boxed{}, stay as they are.
        text = _FORMAT_PART.sub(
            lambda part: variables[part[1]] if part[1] else part[0][0], self.text.strip()
        )
        return ChatRequest("", (Turn("user", text),))

    def _try_out(self) -> None:
        """Find a template's faults before any request is paid for."""
        if not self._jinja:
            return
        step = "the-only-step"
        run = Trajectory(messages=[Message("user", "Hello"), Message("assistant", step)])
        self._jinja.check_variables(_variables(run).keys())
        try:
            text = self.request(run).text
        except UnscoredError as error:
            raise MisstepError(str(error)) from None
        if step not in text:
            raise MisstepError(
                f"the rubric {self._path} never shows the steps: add {{{{ transcript }}}} to it, "
                "or {tagged_response} as in ProcessBench's template"
            )


def _variables(run: Trajectory) -> dict[str, Any]:
    case = Case(run)
    numbers = {position: number for number, position in enumerate(case.steps)}
    opening, rest = case.entries[: case.steps[0]], case.entries[case.steps[0] :]
    is_solution = len(opening) == 1 and not any(
        entry.position not in numbers or entry.message.tool_calls for entry in rest
    )
    return {
        "is_solution": is_solution,
        "transcript": _transcript(case.entries, numbers, is_solution),
        "tool_list": case.variables["tool_list"],
        "reference_text": case.variables["reference_text"],
        "last": len(numbers) - 1,
        "problem": "\n\n".join(_untagged(entry.body) for entry in opening),
        "tagged_response": "\n\n".join(_tagged(e, numbers.get(e.position)) for e in rest),
    }


def _transcript(entries: Sequence[Entry], numbers: dict[int, int], is_solution: bool) -> str:
    bodies = [entry.body or "[§empty]" for entry in entries]
    marks = [_mark(entry, numbers.get(entry.position)) for entry in entries]
    if is_solution:
        marks[0] = "[§problem]"
    else:
        bodies = fold_repeats(bodies)
    return "\n".join(f"{mark}\n{body}" for mark, body in zip(marks, bodies, strict=True))


def _mark(entry: Entry, number: int | None) -> str:
    """Only steps have numbers, so that no other can be mistaken for the answer."""
    if number is None:
        return entry.header.replace(f"{entry.position} ", "", 1)
    return f"[§step {number}]"


def _tagged(entry: Entry, number: int | None) -> str:
    if number is None:
        return f"{_mark(entry, None)}\n{_untagged(entry.body)}"
    return f"<paragraph_{number}>\n{_untagged(entry.body)}\n</paragraph_{number}>"


def _untagged(text: str) -> str:
    return _PARAGRAPH_TAG.sub(r"\\u003c", text)
