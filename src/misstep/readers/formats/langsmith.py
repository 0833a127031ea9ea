"""LangSmith runs: exported one by one or as a tree, or as the operations that a client sends."""

import re
from collections.abc import Iterator
from functools import partial

from misstep.readers import traces
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, as_time
from misstep.readers.traces.span import Kind, Span, Trace, fields, first_of

_KINDS: dict[str, Kind] = {"llm": "model", "chat_model": "model", "tool": "tool"}
_BATCHES = ("post", "patch", "runs")
_CAPTURE_HELP = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS, and export both fields"
_ROLES = {"System": "system", "Human": "user", "AI": "assistant", "Tool": "tool"}
_SPEAKER = re.compile(rf"(?:^|\n)({'|'.join(_ROLES)}): ")


def _is_run(record: object) -> bool:
    if not isinstance(record, dict) or "messages" in record:
        return False
    typed = "run_type" in record and bool(record.keys() & {"inputs", "outputs", "trace_id"})
    return typed or "dotted_order" in record or (_is_patch(record) and "trace_id" in record)


def _is_patch(record: Json) -> bool:
    return record.get("operation") == "patch" and "id" in record


def _batched(record: Json) -> list[Json]:
    lists = (record[name] for name in _BATCHES if isinstance(record.get(name), list))
    return [run for listed in lists for run in listed if _is_run(run)]


def _split(record: Json) -> Iterator[tuple[str, Json]]:
    pending = [(run, "") for run in reversed(_batched(record) or [record])]
    while pending:
        run, inherited = pending.pop()
        # The order names the root first, after its time and a Z.
        root = as_text(run.get("dotted_order")).partition(".")[0].partition("Z")[2]
        trace_id = as_id(run.get("trace_id")) or root or inherited or _id(run)
        yield trace_id, run | {"child_runs": None}
        children = reversed(as_list(run.get("child_runs"), "`child_runs`"))
        link = {"parent_run_id": _id(run)}
        pending += ((link | as_object(child, "a run"), trace_id) for child in children)


def _id(run: Json) -> str:
    return as_id(first_of(run, "id", "run_id"))


def _join(trace_id: str, pieces: list[Json]) -> Trace:
    runs: dict[str, Json] = {}
    for position, piece in enumerate(sorted(pieces, key=_is_patch)):
        run = runs.setdefault(_id(piece) or f"#{position}", {})
        run |= {name: value for name, value in piece.items() if value not in (None, {})}
    ordered = sorted(runs.items(), key=lambda pair: as_text(pair[1].get("dotted_order")))
    root = runs.get(trace_id, {})
    meta = {name: root.get(name) for name in ("feedback_stats", "error", "tags")}
    meta["session_id"] = first_of(_metadata(root), "thread_id", "session_id", "conversation_id")
    return Trace(trace_id, [_span(*pair) for pair in ordered], meta, _CAPTURE_HELP)


def _metadata(run: Json) -> Json:
    return fields(fields(run.get("extra")).get("metadata") or run.get("metadata"))


def _is_empty(outputs: object) -> bool:
    """A run that failed still has the fields of its output, with nothing in them."""
    if not isinstance(outputs, dict):
        return False
    if "generations" in outputs:
        return outputs["generations"] in (None, [], [[]])
    return all(value is None for value in outputs.values())


def _inputs(run: Json) -> object:
    """LangChain's local tracers, unlike LangSmith's, flatten a chat into one prompt."""
    inputs = run.get("inputs")
    prompts = inputs.get("prompts") if isinstance(inputs, dict) else None
    if not isinstance(prompts, list) or len(prompts) != 1:
        return inputs
    before, *turns = _SPEAKER.split(as_text(prompts[0]))
    if before or "ChatGeneration" not in as_text(run.get("outputs")):
        return inputs
    said = zip(turns[::2], turns[1::2], strict=True)
    return [{"role": _ROLES[speaker], "content": text} for speaker, text in said]


def _span(run_id: str, run: Json) -> Span:
    extra = fields(run.get("extra"))
    settings = fields(extra.get("invocation_params"))
    return Span(
        run_id,
        as_id(run.get("parent_run_id")),
        _KINDS.get(as_text(run.get("run_type")).lower(), "other"),
        as_text(run.get("name")),
        start=as_time(run.get("start_time")),
        end=as_time(run.get("end_time")),
        input=_inputs(run),
        output=None if _is_empty(run.get("outputs")) else run.get("outputs"),
        tools=first_of(settings, "tools", "functions"),
        model=as_text(_metadata(run).get("ls_model_name") or settings.get("model")),
        call_id=as_id(extra.get("tool_call_id")),
        error=as_text(run.get("error") or None) or None,
    )


FORMAT = Format(
    lambda record: _is_run(record) or bool(_batched(record)),
    traces.parse,
    partial(traces.runs, split=_split, join=_join),
)
