"""The Python API. It mirrors the commands, and calls what they call."""

from misstep.api.assertion import assert_run
from misstep.api.diagnosing import diagnose, load
from misstep.api.grading import grade, grade_async, read
from misstep.api.measuring import agree, compare, score, select
from misstep.api.results import DiagnoseResult, GradeResult

__all__ = [
    "DiagnoseResult",
    "GradeResult",
    "agree",
    "assert_run",
    "compare",
    "diagnose",
    "grade",
    "grade_async",
    "load",
    "read",
    "score",
    "select",
]
