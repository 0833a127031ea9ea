"""Diagnosing a set of runs. They wait in a temporary database, so tasks may come in any order."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory, run_name, speakers, with_plain_data
from misstep.core.verdict import Verdict
from misstep.diagnosis.actions import Action, Conduct, conduct_of, expected_actions, line_up
from misstep.diagnosis.bases import (
    Case,
    Solution,
    Variation,
    closest,
    diagnose_case,
    from_origin,
    refusals,
)
from misstep.diagnosis.patterns import Candidate, Patterns, from_named, pattern_of
from misstep.diagnosis.records import (
    Diagnosis,
    DiagnosisSummary,
    Example,
    ExpectedAction,
    Naming,
    Pattern,
)
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.judge import BuiltinJudge
from misstep.masking import Masker
from misstep.metrics.origins import find_origins
from misstep.metrics.pass_rates import PassRates
from misstep.metrics.rules import RuleCounts
from misstep.pages.rules import rule_notes

if TYPE_CHECKING:
    from misstep.judges.rules.rulebook import Rulebook

Graded = tuple[Trajectory, Verdict | None]

# Each failed run is lined up with them all, so a task that was solved in more ways keeps these.
_MOST_SOLUTIONS = 64
_SOLUTION = "conduct, runs, id, position"
_SCHEMA = """
CREATE TABLE runs (position INTEGER PRIMARY KEY, outcome INTEGER, run BLOB, verdict BLOB);
CREATE TABLE solutions (
    task BLOB, actions TEXT, conduct BLOB, runs INTEGER, id BLOB, position INTEGER, variant TEXT,
    PRIMARY KEY (task, actions));
CREATE TABLE diagnoses (position INTEGER PRIMARY KEY, body BLOB, example BLOB);
"""


@dataclass(frozen=True)
class Options:
    judge: JudgeOptions = field(default_factory=JudgeOptions)
    """For what each tool does, and for masking."""
    by: Sequence[str] = ()
    warn: Callable[[str], None] = lambda text: None
    rulebook: "Rulebook | None" = None


@contextmanager
def diagnosed(cases: Iterable[Graded], options: Options) -> Iterator["Diagnosed"]:
    # With no name, SQLite keeps the file where no other process can open it, and removes it.
    # In a notebook the model is asked from another thread, while this one waits.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.executescript(_SCHEMA)
        yield Diagnosed(database, cases, options)


class Diagnosed:
    def __init__(
        self, database: sqlite3.Connection, cases: Iterable[Graded], options: Options
    ) -> None:
        self._db, self._options = database, options
        self._builtin = BuiltinJudge(options.judge)
        self._patterns, self._rates = Patterns(), PassRates(options.by)
        self._runs, self.has_outcomes = 0, False
        self.naming: Naming | None = None
        self._assigned: Callable[[Diagnosis], str | None] = lambda diagnosis: None
        self._has_warned = False
        self._rule_counts = RuleCounts()
        self._take_in(cases)
        self._diagnose_all()
        for text in rule_notes(self._rule_counts.values()):
            options.warn(text)

    def failures(self) -> Iterator[tuple[int, Trajectory, Diagnosis]]:
        """With what is found so far. This, `revise` and `name` come before the summary."""
        for position, diagnosis, _ in self._rows():
            yield position, self._stored(position)[0], diagnosis

    def revise(self, position: int, change: Callable[[Diagnosis], Diagnosis]) -> None:
        diagnosis = _with_agent(change(self._diagnosis(position)), self._stored(position)[0])
        self._set(position, diagnosis)

    def explained_by_model(self) -> Iterator[Diagnosis]:
        return (each for _, each, _ in self._rows() if each.judge and each.basis)

    def name(self, naming: Naming, assigned: Callable[[Diagnosis], str | None]) -> None:
        self.naming, self._assigned = naming, assigned

    @cached_property
    def summary(self) -> DiagnosisSummary:
        """Asking for it puts each diagnosis in its pattern."""
        named = {each.id: each for each in (self.naming and self.naming.named) or ()}
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for position, diagnosis, example in self._rows():
            counts["dataset"][example.dataset] += 1
            for name in ("status", "basis", "blame", "agent"):
                counts[name][getattr(diagnosis, name)] += 1
            if diagnosis.status == "explained":
                if diagnosis.judge:
                    pattern = from_named(
                        named.get(self._assigned(diagnosis) or ""), diagnosis.blame
                    )
                else:
                    pattern = pattern_of(diagnosis)
                self._patterns.add(pattern, diagnosis, example)
                self._set(
                    position,
                    replace(diagnosis, pattern=pattern.id, fix=diagnosis.fix or pattern.fix),
                )

        def ranked(name: str) -> dict[str, int]:
            return {value: n for value, n in counts[name].most_common() if value}

        return DiagnosisSummary(
            runs=self._runs,
            has_outcomes=self.has_outcomes,
            failed=counts["status"].total(),
            explained=counts["status"]["explained"],
            unexplained=counts["status"]["unexplained"],
            unscored=counts["status"]["unscored"],
            failed_by_dataset=ranked("dataset"),
            by_basis=ranked("basis"),
            by_blame=ranked("blame"),
            by_agent=ranked("agent"),
            pass_rates=self._rates.result(),
            patterns=self._patterns.ranked(),
        )

    def diagnoses(self) -> Iterator[tuple[int, Diagnosis]]:
        """One for each failed run, in input order, after the run's position in the input."""
        rows = self._rows() if self.summary.failed else ()
        return ((position, diagnosis) for position, diagnosis, _ in rows)

    def examples(self) -> Iterator[Example]:
        """Each pattern's clearest, by the patterns' rank, and then the other failed runs."""
        patterns = self.summary.patterns
        first = [each.position for one in patterns for each in self._patterns.examples(one)]
        yield from map(self.example, first)
        shown = set(first)
        yield from (self.example(at) for at, _ in self.diagnoses() if at not in shown)

    def example(self, position: int) -> Example:
        diagnosis, case = self._diagnosis(position), self._case(*self._stored(position))
        example = Example(diagnosis=diagnosis, run=case.run)
        if case.expected is not None:
            example.expected = _expected_view(case.conduct.actions, case.expected)
        if case.solutions:
            solution, _ = closest(case.conduct, case.solutions)
            example.passing, _ = self._stored(solution.key)
            example.passing_step = _counterpart(diagnosis, case, solution, example.passing)
        return example

    def failed_runs(self) -> Iterator[Trajectory]:
        """Masked, in the order of the diagnoses."""
        return (self._stored(position)[0] for position, _ in self.diagnoses())

    def clearest(self, pattern: Pattern) -> Iterator[tuple[str, Diagnosis]]:
        """Each with its run's name."""
        for each in self._patterns.examples(pattern):
            yield each.name, self._diagnosis(each.position)

    def _take_in(self, cases: Iterable[Graded]) -> None:
        masker = Masker(self._options.judge.mask)
        unscored = 0
        for position, (run, verdict) in enumerate(cases):
            self._runs += 1
            unscored += bool(verdict and verdict.status != "done")
            has_outcome = run.final_label in (1, -1)
            self.has_outcomes |= has_outcome
            # Masked first, so that no reason can quote a piece of a secret.
            run, shown = masker.pair(with_plain_data(run), verdict or Verdict())
            self._rates.add(run)
            is_new_solution = run.final_label == 1 and self._add_solution(run, position)
            if is_new_solution or run.final_label == -1 or not self.has_outcomes:
                row = (
                    position,
                    run.final_label,
                    jsonio.dumps(run),
                    jsonio.dumps(verdict and shown),
                )
                self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", row)
        if unscored:
            self._options.warn(
                f"unscored runs, for which the built-in judge stands in: {unscored:,}"
            )

    def _add_solution(self, run: Trajectory, position: int) -> bool:
        """Passing runs that made the same changes are one solution. Returns whether it is new."""
        conduct, variant = conduct_of(run, self._options.judge), self._variant(run)
        made = [(each.tool, each.arguments) for each in conduct.actions]
        task, actions = jsonio.dumps(run.task_id), jsonio.digest([made, variant])
        row = (task, actions, jsonio.dumps(conduct), jsonio.dumps(run.record_id), position, variant)
        [runs] = self._one(
            """INSERT INTO solutions VALUES (?, ?, ?, 1, ?, ?, ?)
            ON CONFLICT DO UPDATE SET runs = runs + 1 RETURNING runs""",
            *row,
        )
        return bool(runs == 1)

    def _diagnose_all(self) -> None:
        rows = self._db.execute(f"SELECT task, {_SOLUTION} FROM solutions ORDER BY task")
        tasks = ([_solution(row[1:]) for row in own] for _, own in groupby(rows, itemgetter(0)))
        self._variation = Variation(
            own[:_MOST_SOLUTIONS] for own in tasks if not any(s.conduct.in_workspace for s in own)
        )
        wanted = -1 if self.has_outcomes else None
        query = "SELECT position, run, verdict FROM runs WHERE ?1 IS NULL OR outcome = ?1"
        for position, *stored in self._db.execute(query, (wanted,)):
            self._diagnose(position, *_decoded(*stored))

    def _diagnose(self, position: int, run: Trajectory, verdict: Verdict | None) -> None:
        faults, passing = 0, None
        if self.has_outcomes:
            case = self._case(run, verdict)
            case.ruled = self._ruled(run, Verdict(rules=verdict.rules if verdict else None))
            diagnosis = diagnose_case(case)
            if case.solutions:
                solution, lined = closest(case.conduct, case.solutions)
                faults, passing = lined.distance, solution.record_id
            if case.expected is not None:
                faults = line_up(case.conduct.actions, case.expected).distance
        else:
            if not verdict or verdict.status != "done":
                verdict = self._builtin.verdict(run)
            verdict = self._ruled(run, verdict) or verdict
            if not (origins := find_origins(verdict, run)):
                return
            diagnosis, faults = from_origin(origins[0], verdict), len(origins)
        diagnosis = replace(
            diagnosis, record_id=run.record_id, task_id=run.task_id, passing_run=passing
        )
        facts = (run.task_id, str(run.meta.get("model") or ""), run.dataset or "")
        example = Candidate(
            faults, not passing, len(run.messages), position, run.record_id, run_name(run), *facts
        )
        row = (position, jsonio.dumps(_with_agent(diagnosis, run)), jsonio.dumps(example))
        self._db.execute("INSERT INTO diagnoses VALUES (?, ?, ?)", row)

    def _rows(self) -> Iterator[tuple[int, Diagnosis, Candidate]]:
        for position, body, example in self._db.execute(
            "SELECT * FROM diagnoses ORDER BY position"
        ):
            yield position, jsonio.decode(body, Diagnosis), jsonio.decode(example, Candidate)

    def _set(self, position: int, diagnosis: Diagnosis) -> None:
        row = (jsonio.dumps(diagnosis), position)
        self._db.execute("UPDATE diagnoses SET body = ? WHERE position = ?", row)

    def _ruled(self, run: Trajectory, verdict: Verdict) -> Verdict | None:
        if not (rulebook := self._options.rulebook):
            return None
        ruled = rulebook.applied(run, verdict)
        self._rule_counts.add(ruled.rules, run)
        return ruled

    def _case(self, run: Trajectory, verdict: Verdict | None) -> Case:
        rows = self._db.execute(
            f"""SELECT {_SOLUTION} FROM solutions WHERE task = ?1
            AND (?2 IS NULL OR variant IS NULL OR variant = ?2)
            ORDER BY runs DESC, position LIMIT {_MOST_SOLUTIONS}""",
            (jsonio.dumps(run.task_id), self._variant(run)),
        )
        solutions = list(map(_solution, rows)) if run.task_id else []
        conduct = conduct_of(run, self._options.judge)
        expected = self._expected(run)
        return Case(run, verdict, conduct, expected, solutions, self._variation, self._builtin)

    def _expected(self, run: Trajectory) -> list[Action] | None:
        try:
            return expected_actions(run, self._options.judge)
        except RecordError as error:
            if not self._has_warned:
                self._options.warn(f"{run.source or run.record_id}: {error}. Such lists are unused")
            self._has_warned = True
            return None

    @staticmethod
    def _variant(run: Trajectory) -> str | None:
        """Two data sets may number their tasks alike, and then their scripts tell them apart."""
        script = jsonio.dig(run.reference, "instruction")
        return jsonio.digest([run.dataset, script]) if run.dataset or script else None

    def _diagnosis(self, position: int) -> Diagnosis:
        [body] = self._one("SELECT body FROM diagnoses WHERE position = ?", position)
        return jsonio.decode(body, Diagnosis)

    def _stored(self, position: int) -> Graded:
        return _decoded(*self._one("SELECT run, verdict FROM runs WHERE position = ?", position))

    def _one(self, statement: str, *values: object) -> Any:
        return self._db.execute(statement, values).fetchall()[0]


def _with_agent(diagnosis: Diagnosis, run: Trajectory) -> Diagnosis:
    if diagnosis.blame == "agent" and diagnosis.step is not None and speakers(run):
        return replace(diagnosis, agent=run.messages[diagnosis.step].name)
    return diagnosis


def _solution(row: Sequence[Any]) -> Solution:
    conduct, runs, id, position = row
    return Solution(jsonio.decode(conduct, Conduct), runs, jsonio.loads(id), position)


def _decoded(run: bytes, verdict: bytes) -> Graded:
    has_verdict = verdict != b"null"
    return jsonio.decode(run, Trajectory), jsonio.decode(verdict, Verdict) if has_verdict else None


def _expected_view(made: Sequence[Action], expected: Sequence[Action]) -> list[ExpectedAction]:
    lined = line_up(made, expected)
    met = {id(wanted): call.step for call, wanted in lined.met}
    differing = {id(each.instead_of): each.made.step for each in lined.departures}
    return [
        ExpectedAction(
            each.tool,
            each.arguments,
            (met | differing).get(id(each)),
            "met" if id(each) in met else "differs" if id(each) in differing else "missing",
            each.by_user,
        )
        for each in expected
    ]


def _counterpart(diagnosis: Diagnosis, case: Case, solution: Solution, passing: Trajectory) -> int:
    """Where the passing run made the right call, or else where it went on without the wrong one."""
    lined = line_up(case.conduct.actions, solution.conduct.actions)
    step = diagnosis.step or 0
    instead = [each.instead_of for each in lined.departures if each.made.step == step]
    before = max((theirs.step for ours, theirs in lined.met if ours.step < step), default=-1)
    later = [each for each in solution.conduct.actions if each.step > before and not each.ends_run]
    right = [
        *filter(None, instead),
        *(e for e in lined.missing if e.tool == diagnosis.tool),
        *later,
    ]
    if right:
        return right[0].step
    # It changed nothing more, so its refusal or its last word is the counterpart.
    return next((each.message for each in refusals(passing, diagnosis.tool)), passing.steps[-1])
