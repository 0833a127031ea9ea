from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, tell
from misstep.cli.ray_flags import RAY_OPTIONS

if TYPE_CHECKING:
    from misstep.grading.executors.ray.spread import Cluster
    from misstep.models.meter import Meter
    from misstep.probes.completion import Completer
    from misstep.probes.folder import ProbeFolder


AcceptedOnly = Annotated[
    bool, Option("--accepted-only", help="Use only questions accepted or corrected in review.")
]


class Mode(StrEnum):
    generate = "generate"
    likelihood = "likelihood"


@flags.with_flags(options=flags.BASE_MODEL_OPTIONS, cluster=RAY_OPTIONS)
def run(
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
    cluster: "Cluster",
) -> None:
    """Ask a base model APTBench's questions, or those of a built set.

    The same command finishes a stopped run. A larger --limit, or another --model, extends it.
    Exit status: 0 done, 2 unusable input or service, 3 some questions failed or were skipped.
    """
    from misstep.cli.reading import Skips
    from misstep.grading.folder import REPORT
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables
    from misstep.probes.checkpoints import in_training_order
    from misstep.probes.completion import load_completer
    from misstep.probes.folder import OUTPUTS, ProbeFolder
    from misstep.probes.loading import load_questions
    from misstep.probes.page import write_probe_page
    from misstep.probes.results import as_document
    from misstep.probes.scoring import Exam
    from misstep.probes.tables import probe_notes, probe_tables

    meter = Meter(max_cost)
    checkpoints = in_training_order(model, step or ())
    models = [load_completer(each.spec, meter, **options) for each in checkpoints]
    questions = load_questions(
        data, task or (), on_skip=Skips(), long_context=long_context, accepted_only=accepted_only
    )
    exam = Exam(questions, mode.value, limit)
    with ProbeFolder.locked(out, exam, checkpoints, options) as folder, cluster.joined():
        for checkpoint, completer in zip(checkpoints, models, strict=True):
            asked = cluster.completer(completer, checkpoint.spec, options, meter, concurrency)
            folder.begin(asked, fresh=fresh)
            _ask(folder, checkpoint.spec, asked, meter, concurrency)
            folder.score(checkpoint)
            if report:
                write_probe_page(out / REPORT, folder.results)
    if json:
        print_json(as_document(folder.results))
    else:
        print_tables(probe_tables(folder.results))
    for note in probe_notes(folder.results):
        tell(f"note: {note}")
    tell(f"Wrote {', '.join(name for name in OUTPUTS if report or name != REPORT)} in {out}")
    raise typer.Exit(Exit.DONE if all(r.complete for r in folder.results) else Exit.INCOMPLETE)


def _ask(
    folder: "ProbeFolder", name: str, model: "Completer", meter: "Meter", concurrency: int | None
) -> None:
    import asyncio

    from misstep.cli.progress import watched

    total, done = folder.counts()
    tell(f"{name}: {total:,} questions" + f", {done:,} already answered" * bool(done))
    with watched(folder, meter, "answers") as advance:
        asyncio.run(folder.ask_the_rest(model, concurrency, advance))
