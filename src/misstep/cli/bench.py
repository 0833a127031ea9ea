from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, spare_inputs, tell, tell_skip
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions


@flags.with_flags(outputs=flags.SCORE_OUTPUTS, options=flags.JUDGE_OPTIONS, executor=flags.BATCH)
def bench(
    context: typer.Context,
    name: Annotated[str, Argument(metavar="NAME", help="agentprocessbench or processbench.")],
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
        bool, Option("--blind", help="Hide AgentProcessBench's question and task_description.")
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
    from misstep.cli.evaluation import show_scorecard
    from misstep.cli.grade import Terminal, exit_unless_judged
    from misstep.core.concurrency import run_blocking
    from misstep.evaluation.bench import SCORES, Bench
    from misstep.evaluation.cases import load_cases
    from misstep.evaluation.suites import suite_named
    from misstep.grading.folder import REPORT
    from misstep.grading.job import Job, grade
    from misstep.grading.outputs import check_outputs
    from misstep.grading.settings import SETTINGS, VERDICTS

    if dry_run and outputs.json:
        raise MisstepError("--dry-run makes no scores, so it has no --json: give one of the two")
    suite = suite_named(name)
    out = out or Path(f"misstep-run-{suite.name}")
    cases = load_cases(suite, data, subsets=subset or (), limit=limit, seed=seed, tell=tell)
    for skipped in cases.skipped:
        tell_skip(skipped)
    bench = Bench(suite, cases, judge, options, blind=blind, tune_on=tune_on, seed=seed)
    spare_inputs(context, *bench.prediction_names(), folder="predictions")
    own = [out / name for name in (VERDICTS, SETTINGS, SCORES)]
    check_outputs((each for each in outputs if isinstance(each, Path)), cases.inputs, own=own)
    job = Job(
        judge=judge,
        options=bench.options,
        out=out,
        reference=bench.reference,
        concurrency=concurrency,
        max_cost=max_cost,
        fresh=fresh,
        dry_run=dry_run,
        report=report,
        stale=[out / SCORES],
        **executor,
    )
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
