"""`misstep export`: from labelled runs to a folder of splits, with a dataset card."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.core.labels import Neutral
from misstep.core.trajectory import Trajectory
from misstep.labelling.records import Maker
from misstep.masking import Masker
from misstep.rollout.record import ROLLOUT
from misstep.training.export.forms import (
    FORMS,
    IDS_SUFFIX,
    SHARED_COLUMNS,
    Columns,
    Write,
    check_form,
)
from misstep.training.export.pairs import preference_pairs, search_of
from misstep.training.export.rows import Example, Group, LeftOut, Row, chat, rewards, stepwise
from misstep.training.sources import Sources, ids_alone
from misstep.training.splits import is_held_out, split_tasks

_ROW_FORMAT = 1

SPLIT_FILES = [
    split + suffix for split in ("train", "test") for suffix in (".jsonl", ".parquet", IDS_SUFFIX)
]

_CARD = "README.md"
_MARK = "Written by `misstep export`"


class Kind(NamedTuple):
    rows: Callable[[Group, Neutral, LeftOut], Iterator[Row]]
    neutral: Neutral
    """The default."""
    is_two_way: bool
    columns: Columns


_KINDS = {
    "stepwise": Kind(
        stepwise,
        Neutral.GOOD,
        is_two_way=True,
        columns={
            "prompt": "string",
            "completions": ["string"],
            "labels": ["bool"],
            "steps": ["int64"],
            "step_labels": ["int64"],
        },
    ),
    "chat": Kind(
        chat, Neutral.SKIP, is_two_way=True, columns={"messages": ["json"], "tools": "string"}
    ),
    "pairs": Kind(
        preference_pairs,
        Neutral.SKIP,
        is_two_way=False,
        columns={
            "prompt": ["json"],
            "chosen": ["json"],
            "rejected": ["json"],
            "tools": "string",
            "step": "int64",
            "chosen_label": "int64",
            "rejected_label": "int64",
            "rejected_record_id": "string",
        },
    ),
    "rewards": Kind(
        rewards,
        Neutral.KEEP,
        is_two_way=False,
        columns={
            "messages": ["json"],
            "tools": "string",
            "steps": ["int64"],
            "rewards": ["float64"],
            "advantages": ["float64"],
            "rollouts": "int64",
            "final_label": "int64",
        },
    ),
}


class Split(Struct):
    file: str
    rows: int = 0
    tasks: int = 0


class Summary(Struct, kw_only=True):
    kind: str
    neutral: str
    test_share: float
    seed: int
    masked: bool
    runs: int = 0
    splits: dict[str, Split] = {}
    labelled_by: dict[str, int] = {}
    """Rows, by who made their labels."""
    left_out: LeftOut
    notes: list[str] = []


class Plan(NamedTuple):
    kind: str
    form: str
    neutral: Neutral | None
    test_share: float
    seed: int
    masker: Masker
    by: Maker | None
    """Who made the labels that do not say."""


def export_rows(sources: Sources, plan: Plan, out: Path) -> Summary:
    kind = _KINDS[plan.kind]
    neutral = plan.neutral or kind.neutral
    _check(plan, out)
    summary = Summary(
        kind=plan.kind,
        neutral=neutral.value,
        test_share=plan.test_share,
        seed=plan.seed,
        masked=plan.masker.is_on,
        left_out=LeftOut(),
    )
    with TemporaryFile() as spool:
        groups, tasks = _gather(sources, plan, spool, summary)
        _write(_rows(groups, tasks, plan, summary), plan, out, summary)
    summary.notes = [*summary.left_out.notes(), *sources.notes]
    if not summary.splits:
        advice = _advice(summary, sources)
        raise MisstepError(" ".join(["no row to export.", *summary.notes, advice]))
    with replacing(out / _CARD) as file:
        file.write(_card(summary, None if plan.form == "openai" else kind.columns | SHARED_COLUMNS))
    _remove_stale(out, plan, summary)
    summary.notes += _warnings(summary)
    return summary


def _check(plan: Plan, out: Path) -> None:
    check_form(plan.form, plan.kind)
    if plan.neutral is Neutral.KEEP and _KINDS[plan.kind].is_two_way:
        raise MisstepError(f"{plan.kind} rows are two-way: give --neutral good, bad or skip")
    if out.exists() and not out.is_dir():
        raise MisstepError(f"{out} is a file: --out names a folder for the splits")
    theirs = [name for name in (_CARD, *SPLIT_FILES) if (out / name).exists()]
    if theirs and not _is_export(out):
        raise MisstepError(f"{out / theirs[0]} is not an export's: name another folder with --out")


def _gather(
    sources: Sources, plan: Plan, spool: IO[bytes], summary: Summary
) -> tuple[Iterable[Group], dict[str, str]]:
    """The usable runs by task, and the task that decides each run's split."""
    groups: dict[str, Group] = {}
    seen: dict[str, Trajectory] = {}
    left_out = summary.left_out
    for run, labels in sources:
        if run.record_id in seen:
            left_out.repeated_runs += 1
            continue
        seen[run.record_id] = ids_alone(run)
        searched = plan.kind == "pairs" and search_of(run)
        if labels.unscored:
            left_out.unscored_runs += 1
        elif not labels.steps and not searched:
            left_out.unlabelled_runs += 1
        elif not labels.fit(run):
            left_out.mismatched_runs += 1
        else:
            summary.runs += 1
            labels.by = labels.by or plan.by
            # Masked while whole, since a hidden part may show a value to be a secret.
            run = plan.masker.run(run)
            meta = {ROLLOUT: run.meta[ROLLOUT]} if searched else {}
            seen_by_agent = replace(run.for_judge(), meta=meta)
            groups.setdefault(run.task_id, Group(spool)).add(Example(seen_by_agent, labels))
    return groups.values(), split_tasks([*sources.relatives, *seen.values()])


def _rows(
    groups: Iterable[Group], tasks: dict[str, str], plan: Plan, summary: Summary
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row, with the name of its split."""
    make, neutral = _KINDS[plan.kind].rows, Neutral(summary.neutral)
    for group in groups:
        for run, labels, columns in make(group, neutral, summary.left_out):
            task = tasks[run.record_id]
            row = columns | {
                "format": _ROW_FORMAT,
                "kind": plan.kind,
                "record_id": run.record_id,
                "task_id": run.task_id,
                "split_task": task,
                "labelled_by": labels.by or "unstated",
                "judge": labels.judge,
            }
            yield "test" if is_held_out(task, plan.test_share, plan.seed) else "train", row


def _write(
    rows: Iterable[tuple[str, dict[str, Any]]], plan: Plan, out: Path, summary: Summary
) -> None:
    """A split with no rows gets no file, since `datasets` refuses an empty one."""
    form, columns = FORMS[plan.form], _KINDS[plan.kind].columns | SHARED_COLUMNS
    writers: dict[str, Write] = {}
    tasks: set[str] = set()
    with ExitStack() as files:
        for name, row in rows:
            split = summary.splits.setdefault(name, Split(name + form.suffix))
            if name not in writers:
                _mark_unfinished(out)
                writers[name] = files.enter_context(form.open(out / split.file, columns))
            writers[name](row)
            split.rows += 1
            split.tasks += row["split_task"] not in tasks
            tasks.add(row["split_task"])
            by = row["labelled_by"]
            summary.labelled_by[by] = summary.labelled_by.get(by, 0) + 1
    summary.splits = dict(sorted(summary.splits.items(), reverse=True))


def _remove_stale(out: Path, plan: Plan, summary: Summary) -> None:
    """An earlier export's test split could hold this one's training tasks."""
    written = {split.file for split in summary.splits.values()}
    written |= {name + IDS_SUFFIX for name in summary.splits if plan.form == "openai"}
    for name in set(SPLIT_FILES) - written:
        (out / name).unlink(missing_ok=True)


def _advice(summary: Summary, sources: Sources) -> str:
    joined = sources.judge.verdicts if sources.judge else sources.truth and sources.truth.runs
    if joined and not summary.runs:
        return f"Labels are joined by `record_id`, and these have ids like {next(iter(joined))!r}."
    if not summary.runs:
        return "Name a run folder or a review folder, or give logs with --verdicts or --labels."
    if summary.kind == "pairs":
        return (
            "A pair needs two different steps with different labels after the very same messages: "
            "sample some with `misstep rollout --candidates K`, or try --neutral keep."
        )
    return "Try another --neutral."


def _warnings(summary: Summary) -> Iterator[str]:
    if "unstated" in summary.labelled_by:
        yield "Some labels do not say who made them: give --by person or --by model."
    if summary.test_share and "test" not in summary.splits:
        yield "No task fell in the test split: raise --test-share, or change --seed."
    if summary.test_share < 1 and "train" not in summary.splits:
        yield "No task fell in the training split: lower --test-share, or change --seed."
    if summary.kind == "chat":
        yield "TRL ignores `weight`, and would learn the bad steps too: see docs/export.md."


def _is_export(folder: Path) -> bool:
    return (folder / _CARD).is_file() and _MARK.encode() in (folder / _CARD).read_bytes()


def _mark_unfinished(folder: Path) -> None:
    """Marks the folder first, so that a stopped export's splits are not taken for the user's."""
    if not _is_export(folder):
        with replacing(folder / _CARD) as file:
            file.write(f"{_MARK}, which has not finished: run it again.\n".encode())


def _card(summary: Summary, columns: Columns | None) -> bytes:
    """README.md. It states the columns' types, which `datasets` would guess from the first rows."""
    facts = {name: getattr(summary, name) for name in summary.__struct_fields__ if name != "notes"}
    lines = [
        *(_header(summary, columns) if columns else ()),
        f"{_MARK}, which replaces this file and the splits when it is run again.",
        "",
        "```json",
        jsonio.pretty(facts).decode() + "```\n",
    ]
    return "\n".join(lines).encode()


def _header(summary: Summary, columns: Columns) -> Iterator[str]:
    yield "---\nconfigs:\n- config_name: default\n  data_files:"
    for name, split in summary.splits.items():
        yield f"  - split: {name}\n    path: {split.file}"
    yield "dataset_info:\n  features:"
    for name, kind in columns.items():
        typed = f"list: {kind[0]}" if isinstance(kind, list) else f"dtype: {kind}"
        yield f"  - name: {name}\n    {typed}"
    yield "---\n"
