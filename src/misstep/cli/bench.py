from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, spare_inputs, tell, tell_skip
from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.evaluation.attribution import Failure
    from misstep.grading.job import Job


@flags.with_flags(outputs=flags.SCORE_OUTPUTS, options=flags.JUDGE_OPTIONS, executor=flags.BATCH)
def bench(
    context: typer.Context,
    name: Annotated[
        str,
        Argument(metavar="NAME", help="agentprocessbench, processbench, who-and-when or agentrx."),
    ],
    *,
    judge: flags.JudgeSpec = "builtin",
    data: Annotated[
        Path | None, Option(metavar="PATH", help="A file or folder to use, with no download.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Judge N records, spread over the subsets.")
    ] = None,
    subset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Judge only this subset. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder.  [default: misstep-run-NAME]")
    ] = None,
    blind: Annotated[
        bool, Option("--blind", help="Hide the task's script and expected actions.")
    ] = False,
    first_error: Annotated[
        bool, Option("--first-error", help="Take a judge's first error as the decisive step.")
    ] = False,
    predictions: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the benchmark's own result files.")
    ] = None,
    report: flags.Report = True,
    tune_on: flags.TuneOn = None,
    seed: flags.Seed = 0,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    fresh: flags.Fresh = False,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    outputs: flags.ScoreOutputs,
    options: JudgeOptions,
    executor: dict[str, Any],
) -> None:
    """Measure a judge on a public benchmark: get the data, judge and score.

    The same command finishes a stopped run, and a larger --limit extends it.
    Exit status: 0 done, 2 unusable input or service, 3 some records were skipped or left unscored.
    """
    from dataclasses import replace

    from misstep.cli.evaluation import show_scorecard
    from misstep.cli.grade import Terminal, exit_unless_judged
    from misstep.cli.reading import Skips
    from misstep.core.concurrency import run_blocking
    from misstep.evaluation import attribution
    from misstep.evaluation.bench import SCORES, Bench
    from misstep.evaluation.cases import load_cases
    from misstep.evaluation.suites import suite_named
    from misstep.grading.folder import REPORT
    from misstep.grading.job import Job, grade
    from misstep.grading.outputs import check_outputs
    from misstep.grading.settings import SETTINGS, VERDICTS

    if dry_run and outputs.json:
        raise MisstepError("--dry-run makes no scores, so it has no --json: give one of the two")
    name = name.lower()
    out = out or Path(f"misstep-run-{name}")
    job = Job(
        judge=judge,
        options=options,
        out=out,
        concurrency=concurrency,
        max_cost=max_cost,
        fresh=fresh,
        dry_run=dry_run,
        report=report,
        stale=[out / SCORES],
        **executor,
    )
    if name in attribution.BENCHMARKS:
        if predictions or tune_on or outputs.html or outputs.csv:
            raise MisstepError(f"{name} has no --predictions, --tune-on, --html or --csv")
        check_outputs([outputs.markdown, outputs.latex], [data] if data else [], own=[out / SCORES])
        skips = Skips()
        failures = attribution.load_failures(
            name, data, skips, subsets=subset or (), limit=limit, seed=seed
        )
        for each in failures if blind else ():
            each.run.reference = None
        _attribute(name, failures, job, first_error, outputs, skips.count)
    if first_error:
        raise MisstepError(f"--first-error is for {' and '.join(attribution.BENCHMARKS)}")
    suite = suite_named(name)
    cases = load_cases(suite, data, subsets=subset or (), limit=limit, seed=seed, tell=tell)
    for skipped in cases.skipped:
        tell_skip(skipped)
    bench = Bench(suite, cases, judge, options, blind=blind, tune_on=tune_on, seed=seed)
    spare_inputs(context, *bench.prediction_names(), folder="predictions")
    own = [out / name for name in (VERDICTS, SETTINGS, SCORES)]
    check_outputs((each for each in outputs if isinstance(each, Path)), cases.inputs, own=own)
    job = replace(job, options=bench.options, reference=bench.reference)
    outcome = run_blocking(grade(bench.input, job, Terminal()))
    exit_unless_judged(outcome, job, len(cases.skipped), outputs.json)
    scored = bench.score(outcome.verdicts, out)
    show_scorecard(scored, outputs, options.mask)
    tell(f"Wrote {', '.join([VERDICTS, SCORES, *[REPORT] * report])} in {out}")
    if predictions:
        bench.write_predictions(scored, predictions)
        tell(f"Wrote the predictions in {predictions}")
    if unscored := outcome.summary.unscored:
        tell(f"unscored: {unscored:,} of {len(cases.runs):,} records; {out / VERDICTS} says why")
    raise typer.Exit(
        Exit.INCOMPLETE if cases.skipped or unscored or outcome.not_redone else Exit.DONE
    )


def _attribute(
    name: str,
    failures: list["Failure"],
    job: "Job",
    first_error: bool,
    outputs: flags.ScoreOutputs,
    skipped: int,
) -> NoReturn:
    from misstep.cli.grade import Terminal, exit_unless_judged
    from misstep.core.concurrency import run_blocking
    from misstep.evaluation import attribution
    from misstep.evaluation.bench import SCORES
    from misstep.pages.tables import print_tables, to_latex, to_markdown

    card, outcome = run_blocking(attribution.measure(name, failures, job, Terminal(), first_error))
    if outcome:
        exit_unless_judged(outcome, job, skipped, outputs.json)
    tables = [attribution.attribution_table(card)]
    if outputs.json:
        print_json(card)
    else:
        print_tables(tables)
    save((job.out or Path()) / SCORES, jsonio.pretty(card))
    for path, write in ((outputs.markdown, to_markdown), (outputs.latex, to_latex)):
        if path:
            save(path, write(tables, []))
    is_partial = skipped or (outcome and outcome.summary.unscored)
    raise typer.Exit(Exit.INCOMPLETE if is_partial else Exit.DONE)
