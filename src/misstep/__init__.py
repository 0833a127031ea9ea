"""Find the step where an AI agent went wrong.

What is named here is the public API, with `adapters.openai_agents` and `adapters.langgraph`.
Every other submodule is internal, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from misstep.api.assertion import assert_run
    from misstep.api.diagnosing import diagnose, load
    from misstep.api.grading import grade, grade_async, read
    from misstep.api.measuring import agree, compare, score, select
    from misstep.api.results import DiagnoseResult, GradeResult
    from misstep.core.errors import MisstepError
    from misstep.core.trajectory import Message, Trajectory
    from misstep.core.verdict import Finding, Quote, Verdict
    from misstep.guard import Decision, Guard
    from misstep.training.reward_function import Reward

__all__ = [
    "Decision",
    "DiagnoseResult",
    "Finding",
    "GradeResult",
    "Guard",
    "Message",
    "MisstepError",
    "Quote",
    "Reward",
    "Trajectory",
    "Verdict",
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

# Searched in order on first use, lightest first, so that the command starts quickly.
_HOMES = (
    "core.errors",
    "core.trajectory",
    "core.verdict",
    "guard",
    "api.results",
    "api.grading",
    "api.assertion",
    "api.diagnosing",
    "api.measuring",
    "training.reward_function",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"misstep.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'misstep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
