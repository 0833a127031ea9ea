from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.batching import BATCH_SERVICE, Batching
from misstep.cli.output import Exit, spare_inputs, tell
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions


@flags.with_flags(outputs=flags.SCORE_OUTPUTS, options=flags.JUDGE_OPTIONS, batching=BATCH_SERVICE)
def bench(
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
    batching: Batching,
) -> None:
    """Measure a judge on a public benchmark: get the data, judge and score.

    The same command finishes a stopped run, and a larger --limit extends it.
    Exit status: 0 done, 2 unusable input or service, 3 some records were skipped or left unscored.
    """
    from misstep.cli.evaluation import show_scorecard
    from misstep.cli.judging import load_folder, print_estimate, warn_of_idle_flags
    from misstep.evaluation.bench import (
        SCORES,
        check_scoring,
        score_bench,
        with_defaults,
        write_predictions,
        write_scores,
    )
    from misstep.evaluation.cases import load_cases
    from misstep.evaluation.inputs import ScoreOptions
    from misstep.evaluation.setting import describe
    from misstep.evaluation.suites import suite_named
    from misstep.grading.folder import REPORT, VERDICTS, RunFolder
    from misstep.grading.report.html import ReportDraft, write_report
    from misstep.grading.settings import RunSettings
    from misstep.models.meter import Meter

    if dry_run and outputs.json:
        raise MisstepError("--dry-run makes no scores, so it has no --json: give one of the two")
    suite = suite_named(name)
    options = with_defaults(options, suite, judge)
    scoring = ScoreOptions(threshold=options.threshold, tune_on=tune_on, seed=seed)
    meter = Meter(max_cost)
    loaded = batching.load_judge(judge, options, meter)
    warn_of_idle_flags(judge, options)
    cases = load_cases(suite, data, subsets=subset or (), limit=limit, seed=seed, tell=tell)
    for skipped in cases.skipped:
        tell(f"skipped {skipped}")
    spare_inputs(cases.inputs, outputs)
    check_scoring(cases, scoring)
    reference = bool(suite.official_reference) and not blind
    if dry_run:
        print_estimate(cases.runs, loaded, meter, reference)
        raise typer.Exit(Exit.INCOMPLETE if cases.skipped else Exit.DONE)

    out = out or Path(f"misstep-run-{suite.name}")
    inputs = list(map(str, cases.inputs))
    settings = RunSettings.of(
        loaded, options, reference=reference, inputs=inputs, skipped=cases.skipped
    )
    setting = describe(suite, cases, judge, options, blind=blind, tune_on=tune_on)
    with RunFolder.locked(out, options.mask) as folder:
        batching.check_folder(out)
        if report:
            folder.expect(ReportDraft)
        load_folder(folder, cases.runs, settings, fresh=fresh)
        (out / SCORES).unlink(missing_ok=True)
        batching.judge_folder(folder, loaded, meter, concurrency, fresh=fresh, as_json=outputs.json)
        if report:
            write_report(folder, out / REPORT)
        scored = score_bench(cases, folder.verdicts(), setting, scoring)
        write_scores(scored, out)
        total, done = folder.counts()
    show_scorecard(scored, outputs, options.mask)
    tell(f"Wrote {', '.join([VERDICTS, SCORES, *[REPORT] * report])} in {out}")
    if predictions:
        write_predictions(scored, suite, predictions)
        tell(f"Wrote the predictions in {predictions}")
    if done < total:
        tell(f"unscored: {total - done:,} of {total:,} records; {out / VERDICTS} says why")
    raise typer.Exit(Exit.INCOMPLETE if cases.skipped or done < total else Exit.DONE)
