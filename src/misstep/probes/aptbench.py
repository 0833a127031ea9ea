"""APTBench: its 17 tasks, the scores in its paper, and the files of a copy of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misstep.core.errors import MisstepError, RecordError
from misstep.core.text import read_text
from misstep.probes.question import Kind, Question, Span, find_options
from misstep.readers.shapes import kind_of

SKILLS = ("planning", "action", "atomic")
SOFTWARE, RESEARCH = "software engineering", "deep research"


_CHOICES = {"CHOICES": "choices"}
_ERROR = {"SETUP": "setup_instruct", "ISSUE_TITLE": "issue_title", "ISSUE_BODY": "issue_body"}
_ISSUE = {"ISSUE": "issue_statement", **_CHOICES}
_SEARCH = {"QUERY": "query", "TRAJ": "trajectory"}
_CITATION = {"ARTICLE": "article", "WEB_PAGE": "url_content", **_CHOICES}


@dataclass(frozen=True)
class Task:
    name: str
    skill: str
    fields: dict[str, str]
    """The row's field for each placeholder of the prompt file."""
    kind: Kind = "choice"
    max_tokens: int = 10
    answer_field: str = "answer"
    shots: int = 3
    long_context: bool = False
    rouge_column: bool = False
    """Whether its ROUGE-1 counts in the scenario's average, beside its exact match."""
    former_name: str | None = None

    @property
    def scenario(self) -> str:
        return RESEARCH if self.name.startswith("deepresearch/") else SOFTWARE

    def data_file(self, name: str | None = None) -> str:
        return f"data/{name or self.name}/input_data.jsonl"

    def prompt_file(self, name: str | None = None) -> str:
        return f"code/prompts/{(name or self.name).replace('/', '_')}_{self.shots}shot.txt"

    def find(self, root: Path, file: Callable[[str | None], str]) -> Path | None:
        """Its `data_file` or `prompt_file` in a copy of APTBench, which may use the former name."""
        paths = (root / file(name) for name in (self.name, self.former_name))
        return next((path for path in paths if path.is_file()), None)


def _bilingual(name: str, skill: str, fields: dict[str, str], **traits: Any) -> list[Task]:
    return [
        Task(f"deepresearch/{name}_{language}", skill, fields, **traits)
        for language in ("en", "zh")
    ]


_TASKS = [
    Task("env_setup/plan", "planning", {"REPO_INFO": "repo_info", **_CHOICES}),
    Task(
        "env_setup/action",
        "action",
        {"EXE_PLAN": "execution_plan", "EXE_CMDS": "executed_cmds"},
        kind="command",
        max_tokens=30,
        answer_field="target_cmd",
    ),
    Task("env_setup/error", "atomic", _ERROR | _CHOICES),
    Task("issue_fix/locate", "atomic", _ISSUE),
    Task("issue_fix/fix_patch", "atomic", _ISSUE),
    Task("issue_fix/plan", "planning", {"TRAJ": "trajs", **_CHOICES}, long_context=True),
    Task(
        "issue_fix/action",
        "action",
        {"TRAJ": "trajs"},
        kind="command",
        long_context=True,
        former_name="issue_fix/tool_call",
    ),
    Task("issue_fix/test_patch", "atomic", {"PROBLEM": "problem_statement", **_CHOICES}),
    *_bilingual("plan", "planning", _SEARCH | _CHOICES),
    *_bilingual("summ_ans", "action", _SEARCH, kind="text", max_tokens=30, rouge_column=True),
    Task("deepresearch/openend_plan_en", "planning", {"QUERY": "question", **_CHOICES}),
    *_bilingual("openend_citation", "atomic", _CITATION, kind="citation", long_context=True),
    *_bilingual(
        "openend_quality", "action", {"QUERY": "query", **_CHOICES}, shots=2, long_context=True
    ),
]
TASKS = {task.name: task for task in _TASKS}
SCENARIOS = {
    scenario: [name for name, task in TASKS.items() if task.scenario == scenario]
    for scenario in (SOFTWARE, RESEARCH)
}

# Four base models in tables 2 and 3 of the paper, arXiv 2510.24397.
MODELS = ("Qwen3-1.7B", "Qwen3-8B", "DeepSeek-V3.1", "Kimi K2")
_ROUGE_1 = {
    "deepresearch/summ_ans_en": (46.03, 48.41, 65.51, 63.98),
    "deepresearch/summ_ans_zh": (42.26, 54.66, 64.47, 69.15),
}

_SCORES = {
    "env_setup/plan": (35.47, 76.43, 90.16, 83.98),
    "env_setup/action": (19.93, 35.61, 42.07, 40.68),
    "env_setup/error": (17.01, 61.22, 82.31, 85.71),
    "issue_fix/locate": (26.15, 25.09, 30.04, 33.57),
    "issue_fix/fix_patch": (25.43, 25.43, 43.97, 65.95),
    "issue_fix/plan": (27.16, 52.67, 58.02, 52.26),
    "issue_fix/action": (17.84, 27.80, 28.63, 30.29),
    "issue_fix/test_patch": (25.19, 28.68, 24.91, 28.02),
    "deepresearch/plan_en": (53.09, 73.94, 84.04, 86.64),
    "deepresearch/plan_zh": (36.45, 72.90, 76.74, 79.38),
    "deepresearch/summ_ans_en": (30.66, 31.60, 45.28, 43.87),
    "deepresearch/summ_ans_zh": (26.09, 36.96, 42.75, 43.48),
    "deepresearch/openend_plan_en": (20.13, 55.03, 88.26, 79.19),
    "deepresearch/openend_citation_en": (9.83, 15.61, 54.34, 15.03),
    "deepresearch/openend_citation_zh": (0.53, 8.47, 25.40, 12.17),
    "deepresearch/openend_quality_en": (27.27, 39.09, 94.55, 40.91),
    "deepresearch/openend_quality_zh": (21.36, 29.13, 89.32, 50.49),
}

# How many questions each task has. Where we lack the data, it is the least number of which all
# four scores are whole shares.
SIZES = dict(
    zip(
        _SCORES,
        (437, 1084, 147, 283, 232, 243, 241, 1060, 307, 417, 212, 138, 298, 173, 189, 110, 103),
        strict=True,
    )
)


def published(task: str, *, rouge: bool = False) -> dict[str, float]:
    figures = (_ROUGE_1 if rouge else _SCORES)[task]
    return {model: round(figure / 100, 4) for model, figure in zip(MODELS, figures, strict=True)}


class Template:
    """A task's prompt file, which turns its rows into questions."""

    def __init__(self, root: Path, task: Task) -> None:
        path = task.find(root, task.prompt_file) or root / task.prompt_file()
        try:
            text = read_text(path)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
            raise MisstepError(f"{path}: {cause}; {task.name} needs its prompt file") from None
        self._task = task
        # Split once, so that a "$NAME$" inside a row's own text is never filled.
        self._prefix, *pieces = re.split(rf"\$({'|'.join(task.fields)})\$", text)
        self._slots = list(zip(pieces[::2], pieces[1::2], strict=True))
        if missing := task.fields.keys() - pieces[::2]:
            raise MisstepError(f"{path}: it has no ${min(missing)}$; fetch the file again")

    def fill(self, row: dict[str, Any]) -> Question:
        task, text = self._task, self._prefix
        spans: tuple[Span, ...] = ()
        for placeholder, following in self._slots:
            value = _text(row, task.fields[placeholder]).strip()
            if placeholder == "CHOICES":
                spans = find_options(value, len(text))
            text += value + following
        answer = _cited(row) if task.kind == "citation" else _text(row, task.answer_field)
        return Question(
            id=str(row.get("uuid") or ""),
            task=task.name,
            kind=task.kind,
            text=text,
            shared=len(self._prefix),
            answer=answer,
            spans=spans,
            skill=task.skill,
            max_tokens=task.max_tokens,
            # A prompt opens with the query, issue or repository that its row was made from.
            group=_text(row, task.fields[self._slots[0][0]]),
        )


def _text(row: dict[str, Any], field: str) -> str:
    if field not in row:
        raise RecordError(f"it has no `{field}`")
    if not isinstance(value := row[field], str):
        raise RecordError(f"`{field}` should be text, but is {kind_of(value)}")
    return value


def _cited(row: dict[str, Any]) -> str:
    letters = row["answer"] if isinstance(row.get("answer"), list) else _text(row, "answer")
    return ",".join(sorted(set(re.findall("[A-Z]", str(letters)))))
