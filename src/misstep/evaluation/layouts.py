"""Predictions as each benchmark's own runner writes them, so that its own scorer reads them."""

import re
from collections.abc import Sequence
from typing import Any

from misstep.metrics.pairs import Pair

Files = dict[str, list[dict[str, Any]]]
"""Lines, by the name of their file."""

_NO_VERDICT = "there is no verdict"


def agentprocessbench_files(pairs: Sequence[Pair], judge: str) -> Files:
    files: Files = {}
    for pair in pairs:
        name = f"{_plain(pair.subset)}__{_plain(judge)}.jsonl"
        files.setdefault(name, []).append(_annotation(pair, judge))
    return files


def processbench_files(pairs: Sequence[Pair], judge: str) -> Files:
    files: Files = {
        f"{_plain(pair.subset)}_{kind}.jsonl": [] for pair in pairs for kind in ("error", "correct")
    }
    for pair in pairs:
        kind = "correct" if pair.true_error is None else "error"
        files[f"{_plain(pair.subset)}_{kind}.jsonl"].append(_result(pair))
    return files


def _annotation(pair: Pair, judge: str) -> dict[str, Any]:
    run, verdict = pair.truth, pair.verdict
    line = {
        "total_index": run.meta.get("total_index"),
        "dataset": run.dataset,
        "record_id": run.record_id,
        "annotator": judge,
        "data_source": run.meta.get("data_source"),
        "query_index": run.query_index,
        "sample_index": run.sample_index,
        "status": "done",
    }
    if verdict is None or pair.failed:
        return line | {
            "step_labels": dict.fromkeys(map(str, run.steps)),
            "final_label": None,
            "comment": f"llm_annotate_failed: {verdict.error if verdict else _NO_VERDICT}",
        }
    reasons = {str(step): finding.reason for step, finding in verdict.steps.items()}
    return line | {
        "step_labels": {str(step): verdict.step_labels.get(step) for step in run.steps},
        "final_label": verdict.final_label,
        "comment": "",
        "explanations": {"steps": reasons, "final": verdict.final_reason or ""},
    }


def _result(pair: Pair) -> dict[str, Any]:
    run = pair.truth
    problem, *steps = (message.content for message in run.messages)
    label = _index(pair.true_error)
    prediction = None if pair.missing or pair.failed else _index(pair.given_error)
    return {
        "id": run.record_id,
        "generator": run.meta.get("generator"),
        "problem": problem,
        "steps": steps,
        "final_answer_correct": run.meta.get("final_answer_correct"),
        "label": label,
        "prediction": prediction,
        "match": prediction == label,
    }


def _index(error: int | None) -> int:
    """ProcessBench counts steps from 0, with -1 for none. Our message 0 is the problem."""
    return -1 if error is None else error - 1


def _plain(name: str) -> str:
    """Safe in a file's name, and short enough for one."""
    return re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[-100:].strip("-.")
