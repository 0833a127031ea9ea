"""`panel fit`, `panel apply` and `panel eval`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, spare_inputs, tell
from misstep.core import jsonio
from misstep.core.errors import MisstepError

app = typer.Typer(no_args_is_help=True, help="Combine judges into a better, calibrated one.")


class Objective(StrEnum):
    accuracy = "accuracy"
    macro_f1 = "macro-f1"


Goal = Annotated[
    Objective, Option(help="macro-f1 finds more neutral steps, at some cost in accuracy.")
]
Cheap = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Make a cascade that asks this member first. Repeatable."),
]
DearShare = Annotated[
    float, Option(min=0, max=1, metavar="SHARE", help="How often a cascade asks the others.")
]


@app.command()
def fit(
    verdicts: flags.Verdicts,
    *,
    labels: flags.OptionalLabels = None,
    random_only: flags.RandomOnly = None,
    out: Annotated[Path, Option(metavar="FILE", help="The panel file to write.")],
    member: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=SPEC", help="How to call a member that has no run folder. Repeatable."
        ),
    ] = None,
    objective: Goal = Objective.accuracy,
    cheap: Cheap = None,
    dear_share: DearShare = 0.25,
    seed: flags.Seed = 0,
) -> None:
    """Learn a panel from labelled runs. With no labels, it takes the mean vote."""
    from misstep.cli.reading import open_recorded
    from misstep.panels.fitting import PanelOptions, fit_panel

    options = PanelOptions(
        objective=objective.value, cheap=cheap or (), dear_share=dear_share, seed=seed
    )
    specs = dict(map(_name_and_spec, member or ()))
    inputs = open_recorded(verdicts, labels, random_only)
    panel = fit_panel(inputs, specs, options)
    save(out, jsonio.dumps(panel) + b"\n")
    print(*panel.notes, sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if inputs.skipped else Exit.DONE)


@app.command()
def apply(
    context: typer.Context,
    file: Annotated[Path, Argument(metavar="FILE", help="A panel file.")],
    verdicts: flags.Verdicts,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write verdicts.jsonl.")],
) -> None:
    """Combine the recorded verdicts of a panel's members."""
    from misstep.cli.reading import Skips
    from misstep.grading.folder import write_loose_verdicts
    from misstep.grading.settings import VERDICTS
    from misstep.panels.panel import Panel, apply_panel, seen_in_training
    from misstep.readers.predictions import read_judges

    spare_inputs(context, VERDICTS)
    panel = Panel.load(file)
    skips = Skips()
    decided = apply_panel(panel, f"panel:{file}", read_judges(verdicts, None, skips))
    written = write_loose_verdicts(out, decided)
    unscored = sum(verdict.status == "unscored" for verdict in decided)
    print(f"{len(decided):,} verdicts, {unscored:,} of them unscored: {written}")
    if seen := seen_in_training(panel, decided):
        tell(
            f"note: {seen:,} of these runs are of tasks that the panel was fitted on, so scoring "
            "them would flatter it. `misstep panel eval` tests it fairly."
        )
    raise typer.Exit(Exit.INCOMPLETE if skips.count or unscored else Exit.DONE)


@app.command("eval")
def evaluate(
    context: typer.Context,
    verdicts: flags.Verdicts,
    *,
    labels: flags.Labels,
    random_only: flags.RandomOnly = None,
    objective: Goal = Objective.accuracy,
    cheap: Cheap = None,
    learning_curve: Annotated[
        bool, Option("--learning-curve", help="Also fit on 25, 50, 100 and 200 labelled runs.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the out-of-fold verdicts.jsonl here.")
    ] = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
    html: flags.Html = None,
) -> None:
    """Measure a panel on tasks that it was not fitted on."""
    from misstep.cli.reading import open_recorded
    from misstep.grading.folder import write_loose_verdicts
    from misstep.grading.settings import VERDICTS
    from misstep.pages.plots import write_page
    from misstep.pages.tables import print_tables
    from misstep.panels.evaluation import Evaluator, evaluation_plots, evaluation_tables
    from misstep.panels.fitting import PanelOptions

    spare_inputs(context, VERDICTS)
    options = PanelOptions(objective=objective.value, cheap=cheap or (), seed=seed)
    inputs = open_recorded(verdicts, labels, random_only)
    evaluator = Evaluator(inputs, options)
    result = evaluator.evaluate(learning_curve=learning_curve)
    tables = evaluation_tables(result)
    if json:
        print_json(result)
    else:
        print_tables(tables, result.notes)
    if out:
        tell(f"Wrote {write_loose_verdicts(out, evaluator.verdicts)}")
    if html:
        write_page(html, "Panel", tables=tables, plots=evaluation_plots(result), notes=result.notes)
        tell(f"Wrote {html}")
    raise typer.Exit(Exit.INCOMPLETE if inputs.skipped else Exit.DONE)


def _name_and_spec(text: str) -> tuple[str, str]:
    name, _, spec = text.partition("=")
    if not name or not spec:
        raise MisstepError(f"--member {text!r}: write NAME=SPEC, as in cheap=openai:MODEL")
    return name, spec
