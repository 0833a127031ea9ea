"""`misstep grade` and `misstep report`."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, tell
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.grading.job import Job, Outcome
    from misstep.judges.rules.rulebook import Rulebook
    from misstep.metrics.summary import Summary
    from misstep.models.meter import Meter
    from misstep.readers.selection import Selection


@flags.with_flags(
    selection=flags.SELECTION,
    rulebook=flags.RULES,
    options=flags.JUDGE_OPTIONS,
    executor=flags.EXECUTOR,
)
def grade(
    inputs: flags.Inputs,
    *,
    judge: flags.JudgeSpec = "builtin",
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("misstep-run"),
    format: flags.InputFormat = None,
    reference: Annotated[
        bool, Option("--reference", help="Let the judge see reference answers and hidden scripts.")
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="GATE",
            help="Exit 1 on: error, irreversible (an error that was found cannot be undone), "
            "rule=ID, error-rate=LIMIT (more runs have errors), or pass-rate=LIMIT (fewer runs "
            "passed). Repeatable.",
        ),
    ] = None,
    by: flags.BreakDown = None,
    report: flags.Report = True,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    fresh: flags.Fresh = False,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    selection: "Selection",
    rulebook: "Rulebook | None",
    options: JudgeOptions,
    executor: dict[str, Any],
) -> None:
    """Label every step of every run, and write a report.

    Verdicts are stored as they arrive, so the same command finishes a stopped run.
    Exit status: 0 done, 1 a gate failed, 2 unusable input or service, 3 some records were skipped
    or left unscored, or are waiting for a batch.
    """
    from misstep.cli.reading import announced, open_inputs
    from misstep.core.concurrency import run_blocking
    from misstep.grading.job import Input, Job, grade
    from misstep.grading.settings import VERDICTS

    reading = open_inputs(inputs, format)
    runs = announced(reading)
    source = Input(runs, inputs, format, reading.skipped, reading.is_on_disk, reading)
    job = Job(
        judge=judge,
        options=options,
        selection=selection,
        rulebook=rulebook,
        out=out,
        reference=reference,
        concurrency=concurrency,
        max_cost=max_cost,
        fresh=fresh,
        dry_run=dry_run,
        fail_on=fail_on or (),
        by=by or (),
        report=report,
        junit=junit,
        markdown=markdown,
        **executor,
    )
    outcome = run_blocking(grade(source, job, Terminal(), collect=False))
    runs.close()
    skipped = len(reading.skipped)
    exit_unless_judged(outcome, job, skipped)
    _print(out, outcome.summary, outcome.judge.name, {"Verdicts": out / VERDICTS} | outcome.written)
    if skipped:
        tell(f"records skipped as unreadable: {skipped:,}")
    failed = [gate for gate in dict.fromkeys(outcome.gates) if not gate.passed]
    for gate in failed:
        tell(f"gate {gate.name} failed: {gate.reason}")
    if failed:
        raise typer.Exit(Exit.GATE_FAILED)
    is_partial = skipped or outcome.summary.unscored or outcome.not_redone
    raise typer.Exit(Exit.INCOMPLETE if is_partial else Exit.DONE)


@flags.with_flags(masking=flags.MASKING)
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    *,
    by: flags.BreakDown = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    masking: bool | tuple[str, ...],
) -> None:
    """Write a run folder's report again, from what it stores. No judge is called."""
    from misstep.grading.folder import PROBE_SETTINGS
    from misstep.grading.job import report_again

    if (folder / PROBE_SETTINGS).exists() and not (junit or markdown):
        from misstep.probes.folder import report_again as probe_report_again

        print(f"Report: {probe_report_again(folder)}")
    else:
        _print(folder, *report_again(folder, masking, junit, markdown, by or ()))


class Terminal:
    """A job's `Listener`, on standard error."""

    def note(self, text: str) -> None:
        tell(text)

    def warn(self, text: str) -> None:
        tell(f"note: {text}")

    @contextmanager
    def judging(self, graded: Any, meter: "Meter") -> Iterator[Callable[[bool], None]]:
        from misstep.cli.progress import watched

        with watched(graded, meter, "verdicts", lambda: graded.is_loaded) as advance:
            yield advance


def exit_unless_judged(outcome: "Outcome", job: "Job", skipped: int, as_json: bool = False) -> None:
    """Ends a command that only estimated, or whose replies are still to come."""
    from misstep.cli.progress import usage_text

    if estimate := outcome.estimate:
        traits, runs = outcome.judge.traits, f"{estimate.runs:,} runs"
        if traits.calls_service or traits.holds_weights:
            print(f"Estimate for {runs}: {usage_text(estimate)}.")
            print("A model's thinking, and any reply that must be asked for again, cost more.")
        elif traits.costs_money is None:
            print(f"{runs}. The cost of your own judge is unknown.")
        else:
            name = outcome.judge.name
            print(f"{runs}. The judge {name} calls no model service, so it costs nothing.")
        raise typer.Exit(Exit.INCOMPLETE if skipped else Exit.DONE)
    if waiting := outcome.waiting:
        exit_waiting(f"{waiting:,} of {outcome.summary.runs:,} runs", waiting, job, as_json)


def exit_waiting(what: str, count: int, job: "Job", as_json: bool) -> NoReturn:
    how = "Run the same command later" if job.batch else "Give --read-replies FILE"
    if as_json:
        print_json({"waiting": count})
    else:
        print(f"Waiting: {what}. {how} to go on.")
    has_only_written = job.write_requests and not job.read_replies
    raise typer.Exit(Exit.DONE if has_only_written else Exit.INCOMPLETE)


def _print(folder: Path, summary: "Summary", judge: str, written: dict[str, Path]) -> None:
    from rich.console import Console

    from misstep.grading.report.summaries import print_summary
    from misstep.pages.pass_rates import pass_rate_notes

    print_summary(summary, judge, Console())
    print("", *(f"{title}: {path}" for title, path in written.items()), sep="\n")
    if summary.explains_little:
        print(f"\nTo see why runs failed: misstep diagnose {shlex.quote(str(folder))}")
    for note in pass_rate_notes(summary.outcomes):
        tell(f"note: {note}")
