"""What sets each benchmark apart: its records, what its judges see, and its result files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.datasets import DataSet, dataset
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR, Pair, Protocol
from misstep.readers.formats import agentprocessbench, processbench
from misstep.readers.scan import Format

Files = dict[str, list[dict[str, Any]]]
"""Lines, by the name of their file."""

_NO_VERDICT = "there is no verdict"


@dataclass(frozen=True, kw_only=True)
class Suite:
    title: str
    protocol: Protocol
    format: Format[Trajectory]
    fields: str
    """The fields of a record, for the error message when none is found."""
    homes: tuple[str, ...]
    """Subfolders to look in first, for a path such as a clone of its repository."""
    official_reference: tuple[str, ...] = ()
    """What its judges see beyond the messages and tools."""
    prediction_files: Callable[[Sequence[Pair], str], Files]

    @property
    def name(self) -> str:
        return self.protocol.name

    @property
    def data(self) -> DataSet:
        return dataset(self.name)

    @property
    def first_error_only(self) -> bool:
        return self.protocol is FIRST_ERROR


def suite_named(name: str) -> Suite:
    if name.lower() not in SUITES:
        names = f"{', '.join(SUITES)}, who-and-when or agentrx"
        raise MisstepError(f"unknown benchmark {name!r}: choose {names}")
    return SUITES[name.lower()]


def _agentprocessbench_files(pairs: Sequence[Pair], judge: str) -> Files:
    files: Files = {}
    for pair in pairs:
        name = f"{_file_safe(pair.subset)}__{_file_safe(judge)}.jsonl"
        files.setdefault(name, []).append(_annotation(pair, judge))
    return files


def _processbench_files(pairs: Sequence[Pair], judge: str) -> Files:
    files: Files = {
        f"{_file_safe(pair.subset)}_{kind}.jsonl": []
        for pair in pairs
        for kind in ("error", "correct")
    }
    for pair in pairs:
        kind = "correct" if pair.true_error is None else "error"
        files[f"{_file_safe(pair.subset)}_{kind}.jsonl"].append(_result(pair))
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


def _file_safe(name: str) -> str:
    """Safe in a file's name, and short enough for one."""
    return re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[-100:].strip("-.")


_ALL = (
    Suite(
        title="AgentProcessBench",
        protocol=EVERY_STEP,
        format=agentprocessbench.FORMAT,
        fields="`messages`, `data_source`, `query_index`, `sample_index` and `step_labels`",
        homes=("data/AgentProcessBench", "trajectories"),
        official_reference=("question", "task_description"),
        prediction_files=_agentprocessbench_files,
    ),
    Suite(
        title="ProcessBench",
        protocol=FIRST_ERROR,
        format=processbench.FORMAT,
        fields="`problem`, `steps` and `label`",
        homes=("dataset", "cases"),
        prediction_files=_processbench_files,
    ),
)
SUITES = {each.name: each for each in _ALL}
