"""Results as data frames. Each function gives one table's rows, from masked runs."""

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.labels import OUTCOMES
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.wording import origin_title
from misstep.metrics.origins import find_origins, list_findings, worth_a_look
from misstep.metrics.summary import Summary, state_of

if TYPE_CHECKING:
    from misstep.diagnosis.records import Diagnosis, Pattern

Row = dict[str, Any]
Columns = Mapping[str, type]

_RUN = dict.fromkeys(("record_id", "task_id", "dataset", "outcome"), str)
_WHY = dict.fromkeys(("category", "rule", "reason", "fix"), str)
RUNS = (
    _RUN
    | {"state": str, "steps": int, "errors": int, "first_error": int}
    | _WHY
    | {"irreversible": bool, "worth_a_look": int, "judged_outcome": str, "error": str}
)
STEPS = (
    _RUN
    | {"step": int, "label": int, "agent": str, "tools": str, "text": str}
    | _WHY
    | {"cause": int, "irreversible": bool}
)
FINDINGS = (
    _RUN
    | {"step": int, "label": int}
    | dict.fromkeys(("category", "rule", "reason", "source"), str)
)
ORIGINS = dict.fromkeys(("title", "category", "tool", "rule"), str) | dict.fromkeys(
    ("count", "later_steps", "irreversible_runs"), int
)
DIAGNOSES = (
    _RUN
    | {"status": str, "step": int}
    | dict.fromkeys(("pattern", "title", "blame", "agent", "basis", "kind", "tool", "rule"), str)
    | {"reason": str, "fix": str}
)
PATTERNS = {"pattern": str, "title": str, "count": int, "tasks": int} | dict.fromkeys(
    ("kind", "tool", "argument", "description", "fix"), str
)


def run_rows(pairs: Iterable[tuple[Trajectory, Verdict]]) -> Iterator[Row]:
    for run, verdict in pairs:
        is_scored, origins = verdict.status == "done", find_origins(verdict)
        first = verdict.steps.get(origins[0].step) if origins else None
        # An unscored run has no counts, where 0 would pass for a clean one.
        counts = {
            "errors": sum(label == -1 for label in verdict.step_labels.values()),
            "irreversible": any(origin.irreversible for origin in origins),
            "worth_a_look": len(worth_a_look(verdict)),
        }
        yield {
            **_about(run, RUNS),
            **_fields(first, _WHY),
            **(counts if is_scored else {}),
            "state": state_of(run, verdict),
            "steps": len(run.steps),
            "first_error": verdict.first_error,
            "judged_outcome": OUTCOMES.get(verdict.final_label or 0),
            "error": verdict.error,
        }


def step_rows(pairs: Iterable[tuple[Trajectory, Verdict]]) -> Iterator[Row]:
    for run, verdict in pairs:
        about = _about(run, STEPS)
        for step in run.steps:
            message, label = run.messages[step], verdict.step_labels.get(step)
            finding = None if label is None else verdict.steps.get(step, Finding())
            yield {
                **about,
                **_fields(finding, [*_WHY, "cause", "irreversible"]),
                "step": step,
                "label": label,
                "agent": message.name,
                "tools": ", ".join(call.function.name for call in message.tool_calls) or None,
                "text": message.content,
            }


def finding_rows(pairs: Iterable[tuple[Trajectory, Verdict]]) -> Iterator[Row]:
    for run, verdict in pairs:
        for each in list_findings(verdict):
            yield _about(run, FINDINGS) | each._asdict() | {"source": run.source}


def origin_rows(summary: Summary) -> Iterator[Row]:
    for kind, damage in summary.ranked_origins():
        yield {
            **kind._asdict(),
            **_fields(damage, ("later_steps", "irreversible_runs")),
            "title": origin_title(kind),
            "count": damage.runs,
        }


def diagnosis_rows(
    diagnoses: Iterable["Diagnosis"], runs: Mapping[str, Trajectory], patterns: Iterable["Pattern"]
) -> Iterator[Row]:
    titles: dict[str | None, str] = {each.id: each.title for each in patterns}
    for each in diagnoses:
        run = runs.get(each.record_id)
        about = _about(run, DIAGNOSES) if run else {}
        # A title for these too, since grouping by it would drop a missing one.
        title = titles.get(each.pattern, each.status.capitalize())
        yield _fields(each, DIAGNOSES) | about | {"title": title}


def pattern_rows(patterns: Iterable["Pattern"]) -> Iterator[Row]:
    for each in patterns:
        yield _fields(each, PATTERNS) | {"pattern": each.id, "tasks": len(each.tasks)}


def _flat(meta: Mapping[str, Any], prefix: str = "") -> Row:
    """Nested objects become dotted names, and lists become text."""
    row: Row = {}
    for key, value in meta.items():
        if isinstance(value, Mapping):
            row |= _flat(value, f"{prefix}{key}.")
        else:
            row[f"{prefix}{key}"] = _as_text(value) if isinstance(value, list) else value
    return row


def to_frame(library: str, columns: Columns, rows: Iterable[Row]) -> Any:
    """`columns` come first, with their types even if no row fills them. `meta`'s follow."""
    try:
        backend = importlib.import_module(library)
    except ImportError:
        raise MisstepError(f"this needs {library}: pip install {library}") from None
    listed = list(rows)
    names = dict.fromkeys([*columns, *(name for row in listed for name in row)])
    data = {name: [row.get(name) for row in listed] for name in names}
    kinds = {name: columns.get(name) or _kind_of(values) for name, values in data.items()}
    for name in (name for name, kind in kinds.items() if kind is str):
        data[name] = [None if each is None else _as_text(each) for each in data[name]]
    if library == "pandas":
        # Its default types would turn a step's index into a float wherever one is missing.
        nullable = {str: "string", int: "Int64", float: "Float64", bool: "boolean"}
        return backend.DataFrame({n: backend.array(data[n], nullable[kinds[n]]) for n in names})
    return backend.DataFrame(data, schema=kinds)


def _kind_of(values: Sequence[Any]) -> type:
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {bool}:
        return bool
    if not kinds or not kinds <= {int, float} or any(abs(each) >= 2**63 for each in given):
        return str
    return float if float in kinds else int


def _as_text(value: Any) -> str:
    return jsonio.printable(value if isinstance(value, str) else jsonio.dumps(value).decode())


def _about(run: Trajectory, columns: Columns) -> Row:
    meta = {
        f"meta.{key}" if key in columns else key: value for key, value in _flat(run.meta).items()
    }
    return meta | _fields(run, _RUN) | {"outcome": OUTCOMES.get(run.final_label or 0)}


def _fields(record: object, names: Iterable[str]) -> Row:
    return {name: getattr(record, name, None) for name in names}
