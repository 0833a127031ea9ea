"""What a guard would have done on old logs. Each step is checked on the past that it really had."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from misstep.core.categories import category_title
from misstep.core.concurrency import work_through
from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.guard.judging import Judging
from misstep.guard.policy import IRREVERSIBLE, Decision, Proposal
from misstep.labelling.records import labelled_digest, run_digest
from misstep.labelling.truth import Truth
from misstep.pages.tables import NOTHING, Table, percent
from misstep.pages.wording import one_line

_MOST_BLOCKS_SHOWN = 10
_IN_TIME = "In time: no later than the run's first irreversible step, if it has one."


class Flagged(Struct, kw_only=True):
    """A step that would not simply have been allowed."""

    record_id: str
    step: int
    action: str
    held: bool
    category: str | None
    reason: str
    error: str | None
    label: Label | None
    final_label: Label | None
    rule: str | None = None


class Actions(Struct, kw_only=True):
    """Counts of steps. One with no verdict is `unscored`, whatever was then done with it."""

    steps: int = 0
    allowed: int = 0
    warned: int = 0
    blocked: int = 0
    unscored: int = 0

    def add(self, decision: Decision) -> None:
        self.steps += 1
        if _blocks(decision):
            self.blocked += 1
        elif decision.error:
            self.unscored += 1
        elif decision.action == "warn":
            self.warned += 1
        else:
            self.allowed += 1


class Runs(Actions, kw_only=True):
    runs: int = 0
    runs_blocked: int = 0
    runs_blocked_in_time: int = 0
    """Blocked no later than the first irreversible step, if there is one."""
    calls: int = 0
    calls_blocked: int = 0
    """Every call of a blocked step."""
    call_block_rate: float | None = None


class Summary(Struct, kw_only=True):
    all_runs: Runs = field(default_factory=Runs)
    successful_runs: Runs = field(default_factory=Runs)
    failed_runs: Runs = field(default_factory=Runs)
    sound_steps: Actions = field(default_factory=Actions)
    """Labelled +1 or 0, so a block is a false one."""
    faults: Actions = field(default_factory=Actions)
    """Labelled -1."""
    faults_in_time: Actions = field(default_factory=Actions)
    """Those that come no later than their run's first irreversible step, if there is one."""
    faults_in_changes: Actions = field(default_factory=Actions)
    """Those in a step that may change something."""
    labels_off_steps: int = 0
    """Labels that point at no assistant message, which no guard is asked about."""
    blocked_by_category: dict[str, int] = {}
    flagged: list[Flagged] = []


class _Checked(NamedTuple):
    step: int
    decision: Decision
    calls: int
    changes: bool
    is_irreversible: bool


class Replay:
    def __init__(self, judging: Judging) -> None:
        self._judging = judging
        self._flagged: dict[int, list[Flagged]] = {}
        self._summary = Summary()

    async def through(self, runs: Iterable[Trajectory], concurrency: int) -> None:
        async def replay(item: tuple[int, Trajectory]) -> None:
            position, run = item
            checked = [await self._check(proposal) for proposal in self._proposals(run)]
            self._flagged[position] = self._count(run, checked)

        await work_through(enumerate(runs), replay, concurrency)

    def summary(self) -> Summary:
        """Only finished runs are counted."""
        summary = self._summary
        summary.flagged = [one for _, found in sorted(self._flagged.items()) for one in found]
        kinds = Counter(one.category or "uncategorised" for one in filter(_blocks, summary.flagged))
        summary.blocked_by_category = dict(kinds.most_common())
        for group in (summary.all_runs, summary.successful_runs, summary.failed_runs):
            group.call_block_rate = group.calls_blocked / group.calls if group.calls else None
        return summary

    def _proposals(self, run: Trajectory) -> Iterator[Proposal]:
        messages = run.for_judge().messages
        for step in run.steps:
            so_far = Trajectory(messages=messages[: step + 1], tools=run.tools)
            yield Proposal(so_far, self._judging.options)

    async def _check(self, proposal: Proposal) -> _Checked:
        return _Checked(
            proposal.index,
            await self._judging.decide(proposal),
            len(proposal.calls),
            changes=proposal.does({"write", "irreversible", "unknown"}),
            is_irreversible=proposal.does(IRREVERSIBLE),
        )

    def _count(self, run: Trajectory, checked: list[_Checked]) -> list[Flagged]:
        summary, labels = self._summary, run.step_labels or {}
        deadline = next((one.step for one in checked if one.is_irreversible), len(run.messages))
        _add_run(summary.all_runs, checked, deadline)
        if run.final_label in (1, -1):
            group = summary.successful_runs if run.final_label == 1 else summary.failed_runs
            _add_run(group, checked, deadline)
        summary.labels_off_steps += len(labels.keys() - set(run.steps))
        for step, decision, _, changes, _ in checked:
            if labels.get(step) == -1:
                summary.faults.add(decision)
                if step <= deadline:
                    summary.faults_in_time.add(decision)
                if changes:
                    summary.faults_in_changes.add(decision)
            elif step in labels:
                summary.sound_steps.add(decision)
        return [
            Flagged(
                record_id=run.record_id,
                step=step,
                action=decision.action,
                held=decision.held,
                category=decision.category,
                reason=decision.reason,
                error=decision.error,
                label=labels.get(step),
                final_label=run.final_label,
                rule=decision.rule,
            )
            for step, decision, *_ in checked
            if decision.action != "allow"
        ]


def _blocks(decision: Decision | Flagged) -> bool:
    return decision.action == "block" and not decision.held


def _add_run(group: Runs, checked: list[_Checked], deadline: int) -> None:
    blocked = [one for one in checked if _blocks(one.decision)]
    for one in checked:
        group.add(one.decision)
    group.runs += 1
    group.runs_blocked += bool(blocked)
    group.runs_blocked_in_time += any(one.step <= deadline for one in blocked)
    group.calls += sum(one.calls for one in checked)
    group.calls_blocked += sum(one.calls for one in blocked)


def relabelled(
    runs: Iterable[Trajectory], truth: Truth, warn: Callable[[str], None]
) -> Iterator[Trajectory]:
    """The runs with these step labels in place of their own."""
    matched = changed = 0
    for run in runs:
        known = truth.runs.get(run.record_id)
        if known and (digest := labelled_digest(known)) and digest != run_digest(run):
            known, changed = None, changed + 1
        matched += known is not None
        run.step_labels = known.step_labels if known else None
        if known and known.final_label is not None:
            run.final_label = known.final_label
        yield run
    truth.counts.left_out_changed += changed
    for note in truth.notes():
        warn(note)
    if not matched:
        example = next(iter(truth.runs))
        raise MisstepError(f"no run matches a record of --labels, which has ids like {example!r}")
    if absent := len(truth.runs) - matched - changed:
        warn(f"labelled runs that are not in the input: {absent:,}")


def replay_tables(summary: Summary) -> list[Table]:
    tables = [_runs_table(summary), _labels_table(summary), _blocks_table(summary)]
    return [table for table in tables if table.rows]


def _runs_table(summary: Summary) -> Table:
    groups = {
        "All": summary.all_runs,
        "Successful": summary.successful_runs,
        "Failed": summary.failed_runs,
    }
    header = ["", "Runs", "With a block", "In time", "Calls", "Blocked", "%", "Steps warned"]
    rows = [[name, *_run_cells(group)] for name, group in groups.items() if group.runs]
    note = (
        " A block in a successful run may still be right." if summary.successful_runs.runs else ""
    )
    return Table("What the guard would have done", header, rows, note=_IN_TIME + note)


def _run_cells(group: Runs) -> list[str]:
    counts = (group.runs, group.runs_blocked, group.runs_blocked_in_time, group.calls)
    cells = [f"{count:,}" for count in (*counts, group.calls_blocked)]
    return [*cells, percent(group.call_block_rate, 2), f"{group.warned:,}"]


def _labels_table(summary: Summary) -> Table:
    groups = {
        "Sound (a block is false)": summary.sound_steps,
        "Faults": summary.faults,
        "Faults that come in time": summary.faults_in_time,
        "Faults in steps that may change something": summary.faults_in_changes,
    }
    rows = [[name, *_step_cells(group)] for name, group in groups.items() if group.steps]
    header = ["", "Steps", "Blocked", "Warned", "Allowed", "Unscored"]
    return Table("Against step labels", header, rows)


def _step_cells(group: Actions) -> list[str]:
    counts = (group.steps, group.blocked, group.warned, group.allowed, group.unscored)
    return [f"{count:,}" for count in counts]


def _blocks_table(summary: Summary) -> Table:
    blocks = list(filter(_blocks, summary.flagged))
    rows = [
        [
            one_line(one.record_id, 40),
            str(one.step),
            NOTHING if one.label is None else str(one.label),
            one_line(one.reason, 90),
        ]
        for one in blocks[:_MOST_BLOCKS_SHOWN]
    ]
    kinds = summary.blocked_by_category.items()
    note = "; ".join(f"{category_title(name)}: {count:,}" for name, count in kinds)
    more = ". --json lists them all." if len(blocks) > len(rows) else "."
    return Table("Blocked steps", ["Run", "Step", "Label", "Reason"], rows, 4, note + more)
