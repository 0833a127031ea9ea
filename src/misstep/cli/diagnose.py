from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell
from misstep.core.errors import DeferredError, MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.diagnosis.job import Diagnosed
    from misstep.diagnosis.records import Naming
    from misstep.grading.job import Job
    from misstep.judges.rules.rulebook import Rulebook
    from misstep.readers.selection import Selection


@flags.with_flags(
    selection=flags.SELECTION,
    rulebook=flags.RULES,
    options=flags.DIAGNOSIS_OPTIONS,
    executor=flags.EXECUTOR,
)
def diagnose(
    context: typer.Context,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Logs, run folders, or - for standard input.")
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("misstep-diagnosis"),
    judge: Annotated[
        str | None, Option(metavar="SPEC", help="A chat model, for the failures that are left.")
    ] = None,
    judge_all: Annotated[
        bool, Option("--judge-all", help="Ask the model about every failure.")
    ] = False,
    patterns: Annotated[
        Path | None, Option(metavar="DIR", help="Use the patterns that an earlier diagnosis named.")
    ] = None,
    format: flags.InputFormat = None,
    by: flags.BreakDown = None,
    report: flags.Report = True,
    markdown: flags.Markdown = None,
    json: flags.Json = False,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    fresh: flags.Fresh = False,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    executor: dict[str, Any],
    selection: "Selection",
    rulebook: "Rulebook | None",
    options: JudgeOptions,
) -> None:
    """Say why the failed runs failed, and group them into patterns.

    It calls no model unless you give --judge.
    Exit status: 0 done, 2 unusable input or service, 3 some records were skipped, or the model's
    answers are missing or still to come.
    """
    from rich.console import Console

    from misstep.cli.config import is_from_file
    from misstep.cli.reading import Skips
    from misstep.diagnosis.folder import (
        DIAGNOSES,
        MARKDOWN,
        PATTERNS,
        page_in,
        read_cases,
        read_patterns,
        write_folder,
    )
    from misstep.diagnosis.job import Options, diagnosed
    from misstep.diagnosis.model import as_diagnosing
    from misstep.diagnosis.summaries import print_diagnosis
    from misstep.grading.job import Job
    from misstep.masking import Masker
    from misstep.models.meter import Meter
    from misstep.pages.pass_rates import pass_rate_notes

    def note(text: str) -> None:
        tell(f"note: {text}")

    spare_inputs(context, own=(DIAGNOSES, MARKDOWN, PATTERNS, page_in(out).name))
    for name in ("judge_all", "patterns", "dry_run", "batch", "write_requests", "read_replies"):
        if not judge and context.params[name] and not is_from_file(context, name):
            raise MisstepError(f"--{name.replace('_', '-')} needs a model: give --judge SPEC")
    reuse = read_patterns(patterns).naming if judge and patterns else None
    if judge and patterns and not (reuse and reuse.named):
        raise MisstepError(f"no model named patterns in {patterns}: diagnose it with --judge first")
    job = Job(
        judge=judge,
        options=options,
        out=out,
        concurrency=concurrency,
        max_cost=max_cost,
        meter=Meter(max_cost),
        fresh=fresh,
        dry_run=dry_run,
        **executor,
    )
    job, skips = as_diagnosing(job) if judge else job, Skips()
    cases = read_cases(inputs, format, selection, Masker(options.mask), skips, note)
    with diagnosed(cases, Options(options, by or (), note, rulebook)) as found:
        is_whole = not judge or _ask_model(found, job, judge_all, reuse, as_json=json)
        written = write_folder(found, out, report=report, markdown=markdown)
        for text in pass_rate_notes(found.summary.pass_rates):
            note(text)
        if json:
            print_json(found.summary)
        else:
            print_diagnosis(found, Console())
            print(*(f"{title}: {path}" for title, path in written.items()), sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if skips.count or not is_whole else Exit.DONE)


def _ask_model(
    found: "Diagnosed", job: "Job", every_failure: bool, reuse: "Naming | None", *, as_json: bool
) -> bool:
    """Returns whether it answered all. The command ends here if replies are still to come."""
    from misstep.cli.grade import Terminal, exit_unless_judged, exit_waiting
    from misstep.cli.progress import usage_text
    from misstep.core.concurrency import run_blocking
    from misstep.diagnosis.model import explain, name_patterns

    outcome = run_blocking(explain(found, job, Terminal(), every_failure=every_failure))
    exit_unless_judged(outcome, job, 0, as_json)
    calls = job.meter.calls if job.meter else 0
    try:
        is_named = run_blocking(name_patterns(found, job, Terminal(), reuse))
    except DeferredError:
        exit_waiting("the patterns", 1, job, as_json)
    if job.meter and job.meter.calls > calls:
        tell(f"With the patterns, used {usage_text(job.meter)}.")
    return is_named and not outcome.summary.unscored
