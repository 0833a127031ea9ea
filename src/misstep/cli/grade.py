from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from misstep.cli import flags
from misstep.cli.batching import BATCH_OPTIONS, Batching
from misstep.cli.output import Exit, spare_inputs, tell
from misstep.cli.ray_flags import RAY_OPTIONS
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.grading.executors.ray.spread import Cluster


@flags.with_flags(options=flags.JUDGE_OPTIONS, batching=BATCH_OPTIONS, cluster=RAY_OPTIONS)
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
            help="Exit 1 on: error, irreversible, or error-rate=LIMIT (a share of runs). "
            "Repeatable.",
        ),
    ] = None,
    report: flags.Report = True,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: flags.Markdown = None,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    fresh: flags.Fresh = False,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    options: JudgeOptions,
    batching: Batching,
    cluster: "Cluster",
) -> None:
    """Label every step of every run, and write a report.

    Verdicts are stored as they arrive, so the same command finishes a stopped run.
    Exit status: 0 done, 1 a gate failed, 2 unusable input or service, 3 some records were skipped
    or left unscored, or are waiting for a batch.
    """
    from rich.console import Console

    from misstep.cli.judging import load_folder, print_estimate, warn_of_idle_flags
    from misstep.cli.reading import announced, open_inputs
    from misstep.grading.folder import REPORT, VERDICTS, RunFolder
    from misstep.grading.gates import parse_gate
    from misstep.grading.report.html import ReportDraft, write_report
    from misstep.grading.report.summaries import print_summary, write_junit, write_markdown
    from misstep.grading.settings import RunSettings
    from misstep.models.meter import Meter

    if batching.is_on and cluster.address:
        raise MisstepError(
            "a batch does the model's work, so --ray has none to spread: leave it out"
        )
    spare_inputs([*inputs, *batching.read_replies], [junit, markdown, batching.write_requests])
    gates = [parse_gate(text) for text in fail_on or ()]
    reading = open_inputs(inputs, format)
    meter = Meter(max_cost)
    loaded = batching.load_judge(judge, options, meter)
    warn_of_idle_flags(judge, options)
    if dry_run:
        print_estimate(announced(reading), loaded, meter, reference)
        raise typer.Exit(Exit.INCOMPLETE if reading.skipped else Exit.DONE)

    settings = RunSettings.of(
        loaded,
        options,
        reference=reference,
        inputs=inputs,
        input_format=format,
        skipped=reading.skipped,
    )
    outputs = [
        ("Report", out / REPORT if report else None, write_report),
        ("JUnit", junit, write_junit),
        ("Markdown", markdown, write_markdown),
    ]
    with RunFolder.locked(out, options.mask) as folder, cluster.joined():
        batching.check_folder(out)
        if report:
            folder.expect(ReportDraft)
        load_folder(folder, announced(reading), settings, fresh=fresh, overlap=reading.is_on_disk)
        spread = cluster.judge(loaded, options, meter, concurrency)
        batching.judge_folder(folder, spread, meter, concurrency, fresh=fresh)
        summary = folder.summary()
        written = [f"Verdicts: {out / VERDICTS}"]
        for title, path, write in outputs:
            if path:
                write(folder, path)
                written.append(f"{title}: {path}")
    print_summary(summary, loaded.name, Console())
    print("", *written, sep="\n")

    skipped = len(reading.skipped)
    if skipped:
        tell(f"records skipped as unreadable: {skipped:,}")
    breaches = {gate.name: why for gate in gates if (why := gate.breach(summary, skipped))}
    for name, why in breaches.items():
        tell(f"gate {name} failed: {why}")
    if breaches:
        raise typer.Exit(Exit.GATE_FAILED)
    raise typer.Exit(Exit.INCOMPLETE if skipped or summary.unscored else Exit.DONE)
