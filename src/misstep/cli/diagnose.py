from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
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
    from misstep.cli.grade import Terminal, exit_unless_judged, exit_waiting
    from misstep.cli.progress import usage_text
    from misstep.cli.reading import Skips, tell_note
    from misstep.diagnosis import pipeline
    from misstep.diagnosis.folder import own_files, read_patterns
    from misstep.diagnosis.summaries import print_diagnosis
    from misstep.grading.job import Job
    from misstep.models.meter import Meter

    spare_inputs(context, own=[each.name for each in own_files(out)])
    for name in pipeline.NEED_A_MODEL:
        if not judge and context.params[name] and not is_from_file(context, name):
            raise MisstepError(f"--{name.replace('_', '-')} needs a model: give --judge SPEC")
    reuse = pipeline.named_in(read_patterns(patterns), patterns) if judge and patterns else None
    meter, skips = Meter(max_cost), Skips()
    job = Job(
        judge=judge,
        options=options,
        selection=selection,
        rulebook=rulebook,
        out=out,
        by=by or (),
        report=report,
        markdown=markdown,
        concurrency=concurrency,
        max_cost=max_cost,
        meter=meter,
        fresh=fresh,
        dry_run=dry_run,
        **executor,
    )
    cases = pipeline.read_cases(inputs, format, job, skips, tell_note)
    with pipeline.diagnose(cases, job, Terminal(), judge_all=judge_all, reuse=reuse) as done:
        if done.answers:
            exit_unless_judged(done.answers, job, 0, json)
        if done.naming == "waiting":
            exit_waiting("the patterns", 1, job, json)
        if done.naming_calls:
            tell(f"With the patterns, used {usage_text(meter)}.")
        if json:
            print_json(done.found.summary)
        else:
            print_diagnosis(done.found, Console())
            print(*(f"{title}: {path}" for title, path in done.written.items()), sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if skips.count or not done.is_whole else Exit.DONE)
