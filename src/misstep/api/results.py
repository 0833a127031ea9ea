"""What the functions return: plain lists and dicts, which also make frames and show in Jupyter."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self
from zlib import crc32

from msgspec.structs import replace

from misstep.api import frames
from misstep.api.notebook import Mark, RunView, tables_html, verdict_view
from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory, with_plain_data
from misstep.core.verdict import Verdict
from misstep.grading.gates import GateResult
from misstep.grading.job import Estimate
from misstep.grading.report.wording import headline, origin_cells, warnings
from misstep.grading.settings import is_run_folder
from misstep.labelling.sources import packed_runs
from misstep.masking import Masker, Masking
from misstep.metrics.pass_rates import PassRateSummary
from misstep.metrics.summary import Summary
from misstep.pages.pass_rates import pass_rate_line
from misstep.pages.rules import rule_tables
from misstep.pages.tables import Table
from misstep.pages.wording import caveat

if TYPE_CHECKING:
    import pandas
    import polars

    from misstep.diagnosis.records import Diagnosis, DiagnosisSummary, StoredPatterns

TableName = Literal["runs", "steps", "findings", "patterns"]

_Table = tuple[frames.Columns, Iterator[frames.Row]]
_Tables = Mapping[str, _Table]

_ROWS_SHOWN = 10


class _InFolder(NamedTuple):
    """A folder's runs stay on disk until they are asked for, and it may be graded again by then."""

    path: Path
    checksums: dict[str, int]

    @classmethod
    def at(cls, path: Path) -> "_InFolder":
        return cls(path.resolve(), {id: crc32(body) for id, body, _ in packed_runs(path)})

    def read(self, verdicts: Sequence[Verdict]) -> dict[str, Trajectory]:
        wanted = {each.record_id for each in verdicts} & self.checksums.keys()
        stored = packed_runs(self.path) if wanted and is_run_folder(self.path) else ()
        runs = {
            id: jsonio.decode(body, Trajectory)
            for id, body, _ in stored
            if id in wanted and crc32(body) == self.checksums[id]
        }
        if len(runs) < len(wanted):
            raise MisstepError(
                f"{self.path} no longer holds these runs: give each version an `out` of its own"
            )
        return runs


class _Framed:
    estimate: Estimate | None = None
    """With `dry_run`: `runs`, `calls`, `cached_calls`, `input_tokens`, `output_tokens`, `cost`."""
    waiting: int = 0
    """How many runs have no answer only until a batch's replies are in."""

    def to_pandas(self, table: TableName = "runs") -> "pandas.DataFrame":
        """The table of "runs", "steps", "findings" or "patterns", with `meta` as columns."""
        frame: pandas.DataFrame = frames.to_frame("pandas", *self._table(table))
        return frame

    def to_polars(self, table: TableName = "runs") -> "polars.DataFrame":
        """As `to_pandas`."""
        frame: polars.DataFrame = frames.to_frame("polars", *self._table(table))
        return frame

    def _table(self, name: str) -> _Table:
        raise NotImplementedError

    def _unfinished(self) -> str | None:
        if self.estimate:
            return tables_html([f"A dry run: {self.estimate}"], [])
        return (
            tables_html([f"Replies still to come: {self.waiting:,}"], []) if self.waiting else None
        )


class GradeResult(_Framed, list[Verdict]):
    """What `grade` returns: a verdict for each run, in order. A dry run has none."""

    gates: Sequence[GateResult] = ()
    """For each gate in `fail_on`, its `name`, whether it `passed`, and the `reason`."""
    outcomes: PassRateSummary | None = None
    """The runs' own `pass_rate`, with its `interval`, `pass_hat_k`, `flaky_tasks`, `breakdowns`."""

    _runs: "Mapping[str, Trajectory] | _InFolder" = {}  # noqa: RUF012 - replaced, never changed
    _mask: Masking = True
    _counted: Summary | None = None

    @classmethod
    def _made(
        cls,
        verdicts: list[Verdict],
        totals: Summary | None,
        runs: "Mapping[str, Trajectory] | _InFolder | Path",
        mask: Masking,
    ) -> Self:
        result = cls(verdicts)
        result._runs = _InFolder.at(runs) if isinstance(runs, Path) else runs
        result._counted, result._mask = totals, mask
        return result

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return (
            self._made(found, None, self._runs, self._mask) if isinstance(index, slice) else found
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no secret, and nothing that cannot be pickled."""
        if isinstance(self._runs, _InFolder):
            return vars(self)
        masked = map(Masker(self._mask).run, map(with_plain_data, self._runs.values()))
        return vars(self) | {"_runs": {run.record_id: run for run in masked}}

    @property
    def _totals(self) -> Summary:
        """Counted again if the list has been cut."""
        if not self._counted or self._counted.runs != len(self):
            totals = Summary()
            for run, verdict in self._masked(self):
                totals.add(verdict, run)
            self._counted = totals
        return self._counted

    @property
    def summary(self) -> dict[str, Any]:
        """Counts of runs, and under `pass_rates` the runs' own outcomes."""
        names = ("runs", "clean", "with_errors", "with_irreversible_errors", "worth_a_look")
        counts = {n: getattr(self._totals, n) for n in (*names, "partly_labelled", "unscored")}
        more = {"pass_rates": self._totals.outcomes, "rules": self._totals.rules}
        return dict(jsonio.plain(counts | more))

    def show(self, run: int | str) -> RunView:
        """One run, by position or `record_id`. Jupyter colours it, and `print` gives plain text."""
        verdict = self[_position(run, [each.record_id for each in self])]
        [pair] = self._masked([verdict])
        return verdict_view(*pair)

    def _pairs(
        self, verdicts: Sequence[Verdict] | None = None
    ) -> Iterator[tuple[Trajectory, Verdict]]:
        """Unmasked, and in the list's order, since a user may have sorted or cut it."""
        verdicts = self if verdicts is None else verdicts
        runs = self._runs.read(verdicts) if isinstance(self._runs, _InFolder) else self._runs
        for verdict in verdicts:
            if verdict.record_id not in runs:
                raise MisstepError(f"the run {verdict.record_id!r} is not among those graded here")
            yield runs[verdict.record_id], verdict

    def _masked(self, verdicts: Sequence[Verdict]) -> Iterator[tuple[Trajectory, Verdict]]:
        masker = Masker(self._mask)
        for run, verdict in self._pairs(verdicts):
            yield masker.pair(with_plain_data(run), verdict)

    def _table(self, name: str) -> _Table:
        tables: _Tables = {
            "runs": (frames.RUNS, frames.run_rows(self._masked(self))),
            "steps": (frames.STEPS, frames.step_rows(self._masked(self))),
            "findings": (frames.FINDINGS, frames.finding_rows(self._masked(self))),
            "patterns": (frames.ORIGINS, frames.origin_rows(self._totals)),
        }
        return _named(tables, name)

    def _repr_html_(self) -> str:
        totals = self._totals
        lead = [pass_rate_line(totals.outcomes)] if totals.outcomes.known else []
        origins = origin_cells(totals, _ROWS_SHOWN)
        first = [[name, error.reason, str(error.step)] for name, error, _ in totals.to_look_at]
        looks = [[name, reason, str(step)] for name, step, reason in totals.first_looks]
        states = {
            "Clean": totals.clean,
            "With errors": totals.with_errors,
            "Unscored": totals.unscored,
        }
        tables = [
            Table("Runs", list(states), [[f"{runs:,}" for runs in states.values()]], 0),
            Table("Commonest origins", ["Origin", "Runs", "Later steps"], origins),
            Table("Look first at", ["Run", "Reason", "Step"], first, 2),
            Table("Worth a look", ["Run", "Reason", "Step"], looks, 2),
            *rule_tables(totals.rules.values()),
        ]
        notes = [*warnings(totals), *filter(None, (caveat(each.judge) for each in self[:1]))]
        return self._unfinished() or tables_html([*lead, headline(totals)], tables, notes)


class DiagnoseResult(_Framed, list["Diagnosis"]):
    """What `diagnose` returns: a diagnosis for each failed run, in order."""

    _stored: "StoredPatterns | None" = None
    _runs: Mapping[str, Trajectory] = {}
    """The failed ones, masked. A diagnosis's folder holds none."""

    @property
    def summary(self) -> dict[str, Any]:
        """What `misstep diagnose --json` prints."""
        return dict(jsonio.plain(self._totals()))

    def show(self, run: int | str) -> RunView:
        """A failed run, by position or `record_id`, with its decisive step marked."""
        found = self[_position(run, [each.record_id for each in self], "failed run")]
        if found.record_id not in self._runs:
            raise MisstepError("a diagnosis's folder holds no runs: call `diagnose` on the logs")
        if found.step is None:
            return RunView(self._runs[found.record_id], {}, f"is {found.status}. {found.reason}")
        notes = [found.reason, *([f"Suggested fix: {found.fix}"] if found.fix else [])]
        return RunView(self._runs[found.record_id], {found.step: Mark(-1, notes)})

    def _patterns(self) -> "StoredPatterns":
        if not self._stored:
            raise MisstepError("this was a dry run, or its replies are still to come")
        return self._stored

    def _totals(self) -> "DiagnosisSummary":
        stored = self._patterns()
        if not stored.totals:
            raise MisstepError("this diagnosis was stored without its totals: run it again")
        return replace(stored.totals, patterns=stored.patterns)

    def _table(self, name: str) -> _Table:
        patterns = self._patterns().patterns
        tables: _Tables = {
            "runs": (frames.DIAGNOSES, frames.diagnosis_rows(self, self._runs, patterns)),
            "patterns": (frames.PATTERNS, frames.pattern_rows(patterns)),
        }
        return _named(tables, name)

    def _repr_html_(self) -> str:
        from misstep.diagnosis.summaries import lead

        if unfinished := self._unfinished():
            return unfinished
        totals = self._totals()
        rows = [
            [each.title, each.fix, each.examples[0], f"{each.count:,}", f"{len(each.tasks):,}"]
            for each in totals.patterns[:_ROWS_SHOWN]
        ]
        more = len(totals.patterns) - len(rows)
        header = ["Pattern", "Suggested fix", "Example", "Runs", "Tasks"]
        table = Table("Why runs fail", header, rows, 3, f"And {more:,} smaller." * bool(more))
        return tables_html(lead(totals), [table])


class Figures(dict[str, Any]):
    """What a command prints with `--json`. Jupyter shows the command's tables."""

    _tables: Sequence[Table] = ()
    _notes: Sequence[str] = ()

    @classmethod
    def of(cls, record: object, tables: Sequence[Table], notes: Sequence[str]) -> Self:
        figures = cls(jsonio.plain(record))
        figures._tables, figures._notes = tables, notes
        return figures

    def _repr_html_(self) -> str:
        return tables_html([], self._tables, self._notes)


def _position(run: int | str, ids: list[str], what: str = "run") -> int:
    if isinstance(run, str) and run not in ids:
        like = f": their ids look like {ids[0]!r}" if ids else ""
        raise MisstepError(f"no {what} here has the `record_id` {run!r}{like}")
    return ids.index(run) if isinstance(run, str) else run


def _named(tables: _Tables, name: str) -> _Table:
    if name not in tables:
        raise MisstepError(f"there is no table {name!r} here: give one of {', '.join(tables)}")
    return tables[name]
