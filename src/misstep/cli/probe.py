from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.models.meter import Meter
    from misstep.probes.folder import ProbeFolder


app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Measure a base model's promise as an agent."
)

AcceptedOnly = Annotated[
    bool, Option("--accepted-only", help="Use only questions accepted or corrected in review.")
]

_GRADING_ONLY = ("rubric", "votes", "critic", "threshold", "prm_family", "batch_size")
_MODEL_AND_TOOL_OPTIONS = flags.JUDGE_OPTIONS._replace(
    flags={
        name: flag for name, flag in flags.JUDGE_OPTIONS.flags.items() if name not in _GRADING_ONLY
    }
)


class Mode(StrEnum):
    generate = "generate"
    likelihood = "likelihood"


@app.command()
@flags.with_flags(options=flags.BASE_MODEL_OPTIONS, ray=flags.RAY)
def run(
    context: typer.Context,
    *,
    model: Annotated[
        list[str],
        Option(metavar="SPEC", help="hf:NAME_OR_PATH or openai:MODEL. Repeat it for checkpoints."),
    ],
    data: flags.ProbeData = None,
    task: flags.ProbeTasks = None,
    accepted_only: AcceptedOnly = False,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Ask a fixed sample of N from each task.")
    ] = None,
    mode: Annotated[
        Mode, Option(help="likelihood weighs the options of a choice, in every rotation.")
    ] = Mode.generate,
    long_context: Annotated[bool, Option(help="Ask APTBench's 6 long-context tasks.")] = True,
    step: Annotated[
        list[int] | None,
        Option(min=0, metavar="N", help="Each model's training step, if its name does not say."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The run folder.")] = Path("misstep-run-probe"),
    report: flags.Report = True,
    json: flags.Json = False,
    concurrency: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Questions asked at once.  [default: to suit the model]"),
    ] = None,
    fresh: flags.Fresh = False,
    max_cost: flags.MaxCost = None,
    options: dict[str, Any],
    ray: dict[str, Any],
) -> None:
    """Ask a base model APTBench's questions, or those of a built set.

    The same command finishes a stopped run. A larger --limit, or another --model, extends it.
    Exit status: 0 done, 2 unusable input or service, 3 some questions failed or were skipped.
    """
    from misstep.cli.reading import Skips
    from misstep.grading.executors.ray.cluster import Cluster
    from misstep.grading.folder import REPORT
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables
    from misstep.probes.completion import load_completer
    from misstep.probes.completion.on_ray import RayCompleter
    from misstep.probes.folder import OUTPUTS, ProbeFolder, in_training_order
    from misstep.probes.loading import load_questions
    from misstep.probes.report import probe_notes, probe_tables
    from misstep.probes.results import as_document
    from misstep.probes.scoring import Suite

    spare_inputs(context, own=OUTPUTS)
    meter = Meter(max_cost)
    checkpoints = in_training_order(model, step or ())
    models = [load_completer(each.spec, meter, **options) for each in checkpoints]
    questions = load_questions(
        data, task or (), on_skip=Skips(), long_context=long_context, accepted_only=accepted_only
    )
    suite = Suite(questions, mode.value, limit)
    cluster = Cluster.named(**ray)
    joined = cluster.joined() if cluster else nullcontext()
    with ProbeFolder.locked(out, suite, checkpoints, options) as folder, joined:
        for checkpoint, asked in zip(checkpoints, models, strict=True):
            if cluster:
                asked = RayCompleter(asked, checkpoint.spec, options, meter, cluster, concurrency)
            progress = _progress(folder, checkpoint.spec, meter)
            folder.probe(
                checkpoint, asked, progress, concurrency=concurrency, fresh=fresh, report=report
            )
    if json:
        print_json(as_document(folder.results))
    else:
        print_tables(probe_tables(folder.results))
    for note in probe_notes(folder.results):
        tell(f"note: {note}")
    tell(f"Wrote {', '.join(name for name in OUTPUTS if report or name != REPORT)} in {out}")
    raise typer.Exit(Exit.DONE if all(r.complete for r in folder.results) else Exit.INCOMPLETE)


@contextmanager
def _progress(folder: "ProbeFolder", name: str, meter: "Meter") -> Iterator[Callable[[bool], None]]:
    from misstep.cli.progress import watched

    total, done, _ = folder.counts()
    tell(f"{name}: {total:,} questions" + f", {done:,} already answered" * bool(done))
    with watched(folder, meter, "answers") as advance:
        yield advance


@app.command()
def audit(
    *,
    data: flags.ProbeData = None,
    task: flags.ProbeTasks = None,
    accepted_only: AcceptedOnly = False,
    json: flags.Json = False,
) -> None:
    """See how far a guesser gets that never reads the questions."""
    from misstep.cli.reading import Skips
    from misstep.pages.tables import print_tables
    from misstep.probes.audit import audit_set, audit_tables
    from misstep.probes.loading import load_questions

    questions = load_questions(data, task or (), on_skip=Skips(), accepted_only=accepted_only)
    for note in questions.review.notes():
        tell(f"note: {note}.")
    result = audit_set(questions.tasks, pool=not questions.official)
    if json:
        print_json({"tasks": result.tasks, "pooled": result.pooled, "review": questions.review})
    else:
        print_tables(audit_tables(result))
    raise typer.Exit(Exit.INCOMPLETE if questions.skipped else Exit.DONE)


@app.command()
@flags.with_flags(options=_MODEL_AND_TOOL_OPTIONS)
def build(
    context: typer.Context,
    inputs: flags.Inputs,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for questions.jsonl.")],
    format: flags.InputFormat = None,
    verdicts: Annotated[
        str | None,
        Option("--verdicts", metavar="VERDICTS", help="Ask only about steps that these label +1."),
    ] = None,
    assume_success: Annotated[
        bool, Option("--assume-success", help="Use runs whose success is unknown.")
    ] = False,
    writer: Annotated[
        str | None,
        Option(
            "--writer",
            "--judge",
            metavar="SPEC",
            help="A chat model to write distractors and check the questions: openai:MODEL, "
            "anthropic:MODEL or hf:NAME_OR_PATH.",
        ),
    ] = None,
    seed: flags.Seed = 0,
    limit: Annotated[
        int, Option(min=1, metavar="N", help="The most questions of each task.")
    ] = 500,
    prompt_tokens: Annotated[
        int, Option(min=1024, metavar="TOKENS", help="The window that prompts should fit.")
    ] = 8192,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    max_cost: flags.MaxCost = None,
    options: JudgeOptions,
) -> None:
    """Make few-shot questions from successful runs.

    `misstep review DIR` checks them. A rebuild keeps the decisions about unchanged questions.
    """
    from misstep.cli.progress import usage_text
    from misstep.cli.reading import Skips, announced, open_inputs
    from misstep.masking import Masker
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables
    from misstep.probes import build as building
    from misstep.probes.build.rollouts import sort_runs
    from misstep.probes.reviews import Reviews
    from misstep.probes.stored import QUESTIONS_FILE
    from misstep.readers.predictions import only_one, read_judges

    spare_inputs(context, QUESTIONS_FILE)
    meter = Meter(max_cost)
    degrader = building.load_degrader(writer, options, meter, concurrency) if writer else None
    # A broken review must stop the build before it costs anything.
    reviews = Reviews(out / QUESTIONS_FILE)
    skips = Skips()
    judges = read_judges([verdicts] if verdicts else [], None, skips)
    reading = open_inputs(inputs, format)
    labelled = only_one(judges).verdicts if judges else None
    masked = map(Masker(options.mask).run, announced(reading))
    runs = sort_runs(masked, labelled, options, accept_unknown=assume_success)
    tell("\n".join(building.run_notes(runs, accepted_unknown=assume_success)))
    tasks = building.Builder(seed, prompt_tokens, limit, degrader).build(runs.successes)
    if degrader:
        tell(f"Used {usage_text(meter)}.")
    for note in building.dropped_notes(tasks, degrader):
        tell(note)
    building.save_questions(out / QUESTIONS_FILE, tasks)
    print_tables([building.build_table(tasks)])
    print(f"Questions: {out / QUESTIONS_FILE}")
    for note in building.review_notes(reviews, tasks):
        tell(note)
    unfinished = degrader and degrader.first_failure is not None
    raise typer.Exit(Exit.INCOMPLETE if skips.count or reading.skipped or unfinished else Exit.DONE)


@app.command()
def correlate(
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="Run folders or JSON of probe run, or folders of them."),
    ],
    *,
    scores: Annotated[
        Path, Option(metavar="FILE", help="A CSV file of model names and their agent scores.")
    ],
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The agent score. Other columns are rival predictors."),
    ] = None,
    html: flags.Html = None,
    json: flags.Json = False,
) -> None:
    """Correlate several models' probe scores with how they later did as agents.

    Exit status: 0 done, 2 unusable input, 3 some results had no score or some cells no number.
    """
    from misstep.cli.reading import Skips
    from misstep.pages.tables import print_tables
    from misstep.probes.correlate import (
        correlate_results,
        correlation_notes,
        correlation_tables,
        write_correlation_page,
    )
    from misstep.probes.outcomes import read_outcomes
    from misstep.probes.results import read_results

    skips = Skips()
    found = correlate_results(read_results(results, skips), read_outcomes(scores, target, skips))
    if json:
        print_json(found)
    else:
        print_tables(correlation_tables(found))
    for note in correlation_notes(found):
        tell(f"warning: {note}")
    if html:
        write_correlation_page(html, found)
        tell(f"Wrote {html}")
    elif not json:
        tell("For scatter plots, add --html FILE.")
    raise typer.Exit(Exit.INCOMPLETE if skips.count or found.unmatched_results else Exit.DONE)
