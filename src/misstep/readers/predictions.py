"""Judges' recorded predictions, read as verdicts and sorted by judge."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from misstep.core.errors import MisstepError, RecordError, check_format
from misstep.core.files import RUN_STORE, RUN_VERDICTS
from misstep.core.labels import parse_label, parse_step_labels
from misstep.core.step_scores import DEFAULT_THRESHOLD, scored_verdict
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.core.verdict import VERDICT_FORMAT, Finding, Verdict
from misstep.readers.files import InputFile, StrPath, find_files, unfinished_run, unpacked_name
from misstep.readers.formats import agentprocessbench, chat, processbench
from misstep.readers.labels import row_formats
from misstep.readers.scan import Format, Formats, OnSkip, Scan
from misstep.readers.shapes import (
    Json,
    as_id,
    as_index,
    as_list,
    as_object,
    as_text,
    as_time,
    fields,
)

K = TypeVar("K")


@dataclass
class Recorded:
    """One judge's verdicts."""

    name: str
    verdicts: dict[str, Verdict]
    """By `record_id`."""
    path: Path | None = None
    repeats: int = 0
    """Predictions that a later one for the same run replaced."""

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], name: str | None = None) -> "Recorded":
        return cls(name or verdicts[0].judge, {each.record_id: each for each in verdicts})


class _Prediction(NamedTuple):
    verdict: Verdict
    updated_at: float


def read_judges(
    paths: Iterable[StrPath],
    labels: Mapping[str, Trajectory] | None = None,
    on_skip: OnSkip | None = None,
) -> list[Recorded]:
    """A path is one judge: a file, a run folder, or a folder of its prediction files.

    It is named after its file or folder, unless it is written as NAME=PATH. Several judges behind
    one NAME become NAME/THEIRS.

    A folder that cannot be one judge stands for all that are in it: one that holds only folders,
    or undated files that predict the same runs.
    """
    judges: list[Recorded] = []
    for given in paths:
        scan = Scan(_formats(labels or {}), on_skip)
        name, path = name_and_path(os.fspath(given))
        found = list(_judges_in(path, scan))
        for judge in found if name else ():
            judge.name = name if len(found) == 1 else f"{name}/{judge.name}"
        if not found:
            raise MisstepError(f"no readable verdicts in {os.fspath(given)}{scan.first_cause()}")
        judges += found
    tell_apart(judges)
    return judges


def name_and_path(given: str) -> tuple[str, Path]:
    name, equals, path = given.partition("=")
    return (name, Path(path)) if equals and not Path(given).exists() else ("", Path(given))


def _judges_in(path: Path, scan: Scan[_Prediction]) -> Iterator[Recorded]:
    if not path.is_dir():
        by_file = _read(find_files([path]), scan)
    elif (path / RUN_VERDICTS).exists():
        by_file = _read([InputFile(path / RUN_VERDICTS, f"{path.name}/{RUN_VERDICTS}")], scan)
    elif (path / "probe.json").exists():
        raise MisstepError(f"{path} holds a probe's answers, not verdicts: see `misstep compare`")
    elif (path / RUN_STORE).exists():
        raise unfinished_run(path)
    else:
        children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
        files = [
            InputFile(child, f"{path.name}/{child.name}", named=False)
            for child in children
            if child.is_file()
        ]
        by_file = _read(files, scan)
        if not by_file:
            for folder in filter(Path.is_dir, children):
                yield from _judges_in(folder, scan)
    if _are_separate_judges(by_file):
        yield from (_latest(file or path, found) for file, found in by_file.items())
    elif by_file:
        yield _latest(path, [each for found in by_file.values() for each in found])


def _read(files: list[InputFile], scan: Scan[_Prediction]) -> dict[Path | None, list[_Prediction]]:
    by_file = {file.path: [each for _, each in scan.read([file])] for file in files}
    return {path: found for path, found in by_file.items() if found}


def _are_separate_judges(by_file: dict[Path | None, list[_Prediction]]) -> bool:
    undated = [
        {each.verdict.record_id for each in found if not each.updated_at}
        for found in by_file.values()
    ]
    uses = Counter(record_id for ids in undated for record_id in ids)
    return 2 * sum(count > 1 for count in uses.values()) > len(uses)


def _latest(path: Path, found: list[_Prediction]) -> Recorded:
    """Of a run's predictions the newest counts, or else the last."""
    kept: dict[str, _Prediction] = {}
    for each in found:
        record_id = each.verdict.record_id
        if record_id not in kept or each.updated_at >= kept[record_id].updated_at:
            kept[record_id] = each
    verdicts = {record_id: each.verdict for record_id, each in kept.items()}
    return Recorded(title_of(path), verdicts, path, len(found) - len(kept))


def title_of(path: Path) -> str:
    whole = Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps the name that the user gave
    return (whole.name if path.is_dir() else Path(unpacked_name(whole.name)).stem).strip()


def tell_apart(judges: list[Recorded]) -> None:
    """Judges that share a name, as two `verdicts.jsonl` do, are named by their paths."""
    names = Counter(judge.name for judge in judges)
    seen: Counter[str] = Counter()
    for judge in judges:
        name = str(judge.path) if names[judge.name] > 1 else judge.name
        seen[name] += 1
        judge.name = name if seen[name] == 1 else f"{name}#{seen[name]}"


def _formats(labels: Mapping[str, Trajectory]) -> Formats[_Prediction]:
    """`labels` say where each run's steps are, which a bare list of scores does not."""
    parsers = {
        "step_labels": _from_labels,
        "step_scores": partial(_from_scores, labels=labels),
        "prediction": partial(_from_first_error, labels=labels),
    }

    def format_of(field: str) -> Format[_Prediction]:
        def parse(record: Json) -> _Prediction:
            ids = _ids(record)
            try:
                verdict = parsers[field](record, ids.record_id)  # type: ignore[operator]
            except ValueError as error:
                raise RecordError(str(error)) from None
            judge = as_text(record.get("judge") or record.get("annotator"))
            return _Prediction(verdict.about(ids, judge), as_time(record.get("updated_at")))

        return Format(lambda record: field in record, parse)

    expected = "expected an id with `step_labels`, `step_scores` or `prediction`"
    rows = row_formats(format_of("step_labels").parse)
    return Formats((*map(format_of, parsers), *rows), expected)


def _ids(record: Json) -> Trajectory:
    run = Trajectory(
        record_id=as_id(record.get("record_id")) or as_id(record.get("id")),
        task_id=as_id(record.get("task_id")),
        dataset=as_id(record.get("dataset")) or None,
        query_index=as_index(record.get("query_index"), "`query_index`"),
        sample_index=as_index(record.get("sample_index"), "`sample_index`"),
        messages=[],
        meta=record,
    )
    agentprocessbench.identified(run)
    if not run.record_id:
        raise chat.no_id()
    run.task_id = run.task_id or run.record_id
    return run


def _from_labels(record: Json, record_id: str) -> Verdict:
    """Our own verdicts, and the AgentProcessBench predictions that they extend."""
    version = as_index(record.get("format"), "`format`")
    check_format("the verdict", version, VERDICT_FORMAT, RecordError)
    comment = as_text(record.get("comment")).strip()
    labels = parse_step_labels(record["step_labels"] or {})
    unscored = as_text(record.get("status")).strip().lower() == "unscored"
    if unscored or comment.startswith("llm_annotate_failed:") or not labels:
        return Verdict.unscored(as_text(record.get("error")) or comment or "it has no labels")
    explanations = fields(record.get("explanations"))
    if isinstance(record.get("steps"), dict):
        findings = msgspec.convert(record["steps"], dict[int, Finding], strict=False, str_keys=True)
    else:
        reasons = as_object(explanations.get("steps"), "`explanations.steps`")
        findings = {
            step: Finding(reason=as_text(reason))
            for step in labels
            if (reason := reasons.get(str(step)))
        }
    outcome = record.get("final_label")
    return Verdict(
        step_labels=labels,
        final_label=None if outcome is None else parse_label(outcome),
        final_reason=as_text(record.get("final_reason") or explanations.get("final")) or None,
        steps=findings,
        first_error_probabilities=_probabilities(record.get("first_error_probabilities"), str),
        final_probabilities=_probabilities(record.get("final_probabilities"), int),
        members=msgspec.convert(record.get("members"), list[str] | None),
    )


def _probabilities(value: object, key: type[K]) -> dict[K, float] | None:
    kind = dict[key, float]  # type: ignore[valid-type]
    return msgspec.convert(value, kind, strict=False, str_keys=True) if value else None


def _from_scores(record: Json, record_id: str, labels: Mapping[str, Trajectory]) -> Verdict:
    given = as_list(record["step_scores"], "`step_scores`")
    try:
        scores = [float("nan" if score is None else score) for score in given]
    except (OverflowError, TypeError, ValueError):
        raise RecordError("`step_scores` should be a list of numbers") from None
    steps = _known_steps(labels.get(record_id)) or range(1, len(scores) + 1)
    if len(scores) > len(steps):
        return Verdict.unscored(f"it has {len(scores)} scores for {len(steps)} steps")
    return scored_verdict(dict(zip(steps, scores, strict=False)), DEFAULT_THRESHOLD)


def _from_first_error(record: Json, record_id: str, labels: Mapping[str, Trajectory]) -> Verdict:
    """A line of ProcessBench's result files. A critic's answer may be missing, or out of range."""
    try:
        error = processbench.wrong_step(record["prediction"], "`prediction`")
    except RecordError as fault:
        return Verdict.unscored(str(fault))
    steps = len(as_list(record.get("steps"), "`steps`") or _known_steps(labels.get(record_id)))
    if error and steps and error > steps:
        return Verdict.unscored(f"it names step {error - 1}, but there are only {steps} steps")
    return Verdict(step_labels=processbench.labels_until(error, steps))


def _known_steps(run: Trajectory | None) -> list[int]:
    if run is None or (not run.messages and run.meta.get(FIRST_ERROR_ONLY)):
        return []
    return run.steps or list(run.step_labels or ())


def only_one(judges: list[Recorded]) -> Recorded:
    if len(judges) > 1:
        raise MisstepError(f"name one judge's verdicts, not {', '.join(j.name for j in judges)}")
    return judges[0]
