"""`score`, `compare`, `estimate` and `select`: the commands that measure recorded verdicts."""

from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, tell
from misstep.core import jsonio
from misstep.core.errors import MisstepError

if TYPE_CHECKING:
    from misstep.evaluation.scoring import Scored
    from misstep.masking import Masking


@flags.with_flags(outputs=flags.SCORE_OUTPUTS, masking=flags.MASKING)
def score(
    verdicts: flags.Verdicts,
    *,
    labels: flags.Labels,
    random_only: flags.RandomOnly = None,
    only_predicted: flags.OnlyPredicted = False,
    threshold: flags.Threshold = None,
    tune_on: flags.TuneOn = None,
    seed: flags.Seed = 0,
    outputs: flags.ScoreOutputs,
    masking: bool | tuple[str, ...],
) -> None:
    """Measure judges against labels."""
    from misstep.cli.reading import open_recorded
    from misstep.evaluation import scoring
    from misstep.evaluation.inputs import ScoreOptions

    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    inputs = open_recorded(verdicts, labels, random_only)
    show_scorecard(scoring.score(inputs, options), outputs, masking, told=inputs.warnings)
    raise typer.Exit(Exit.INCOMPLETE if inputs.skipped else Exit.DONE)


def show_scorecard(
    scored: "Scored", outputs: flags.ScoreOutputs, mask: "Masking", told: Container[str] = ()
) -> None:
    """`told` are the notes that the terminal has shown already, as warnings."""
    from misstep.evaluation.score_tables import csv_rows, error_tables, leaderboard_tables
    from misstep.pages.tables import print_tables, to_csv, to_latex, to_markdown

    card = scored.card
    tables = leaderboard_tables(card) + (error_tables(card) if outputs.diagnose else [])
    if outputs.json:
        print_json(card)
    else:
        print_tables(tables, (note for note in card.notes if note not in told))
    if outputs.csv:
        save(outputs.csv, to_csv(csv_rows(card)))
    if outputs.markdown:
        save(outputs.markdown, to_markdown(tables, card.notes))
    if outputs.latex:
        save(outputs.latex, to_latex(tables, card.notes))
    if outputs.html:
        from misstep.evaluation.leaderboard import write_leaderboard

        write_leaderboard(scored, outputs.html, mask=mask)
        tell(f"Wrote {outputs.html}")


def compare(
    first: Annotated[
        str,
        Argument(metavar="A", help="The run folder, verdicts, logs, diagnosis or probe folder."),
    ],
    second: Annotated[str, Argument(metavar="B", help="The new ones.")],
    *,
    labels: flags.OptionalLabels = None,
    random_only: flags.RandomOnly = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit 1 if B is clearly worse than A.")
    ] = False,
    only_predicted: flags.OnlyPredicted = False,
    threshold: flags.Threshold = None,
    tune_on: flags.TuneOn = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
    markdown: flags.Markdown = None,
) -> None:
    """Compare two versions of an agent, two probed models or, with --labels, two judges."""
    from misstep.api.measuring import compared
    from misstep.cli.reading import open_recorded
    from misstep.evaluation.inputs import ScoreOptions
    from misstep.pages.tables import print_tables, to_markdown

    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    inputs = open_recorded([first, second], labels, random_only)
    result, tables = compared(first, second, inputs, options)
    if json:
        print_json(result)
    else:
        print_tables(tables, result.notes)
    if markdown:
        save(markdown, to_markdown(tables, result.notes))
    if fail_on_regression and result.regression:
        tell(f"gate failed: {result.second} has regressed from {result.first}")
        raise typer.Exit(Exit.GATE_FAILED)
    # Against labels, the protocol says what an unscored run counts for. Without them, nothing does.
    left_out = inputs.skipped or (not labels and any(result.unscored))
    raise typer.Exit(Exit.INCOMPLETE if left_out else Exit.DONE)


def estimate(
    verdicts: flags.OneJudge,
    *,
    labels: flags.Labels,
    random_only: flags.RandomOnly = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
) -> None:
    """Give an agent's error rate, corrected for the judge's bias.

    The labelled runs must be a random sample of the graded ones. Of a review's runs, only the
    random ones are used, unless you give --no-random-only.
    """
    from misstep.cli.reading import open_recorded
    from misstep.evaluation.error_rate import error_rate, error_rate_table
    from misstep.pages.tables import print_tables

    inputs = open_recorded([verdicts], labels, random_only)
    result = error_rate(inputs, seed)
    if json:
        print_json(result)
    else:
        print_tables([error_rate_table(result)])
    raise typer.Exit(Exit.INCOMPLETE if inputs.skipped else Exit.DONE)


def select(
    verdicts: flags.OneJudge,
    *,
    strategy: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="outcome, positive-count, positive-ratio, two-stage, min-probability, "
            "product-probability, success-probability, random or oracle.  "
            "[default: success-probability for a panel, else two-stage]",
        ),
    ] = None,
    labels: flags.OptionalLabels = None,
    random_only: flags.RandomOnly = None,
    runs: Annotated[
        list[str] | None, Option(metavar="INPUT", help="The logs that were graded. Repeatable.")
    ] = None,
    format: flags.InputFormat = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the chosen runs, from --runs, here.")
    ] = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
    html: flags.Html = None,
) -> None:
    """Pick the best rollout of each task."""
    from misstep.cli.reading import announced, open_inputs, open_recorded
    from misstep.evaluation import best_of_n
    from misstep.pages.plots import write_page
    from misstep.pages.tables import print_tables

    if bool(runs) != bool(out):
        raise MisstepError("to write the chosen runs, give both --runs INPUT and --out FILE")
    inputs = open_recorded([verdicts], labels, random_only)
    result, lost = best_of_n.select(inputs, strategy, seed), None
    tables, notes = best_of_n.selection_tables(result), best_of_n.selection_notes(result)
    if runs and out:
        graded = announced(open_inputs(runs, format))
        chosen, lost = best_of_n.chosen_runs(result, graded, ", ".join(runs))
        if lost:
            tell(lost)
        save(out, b"".join(jsonio.dumps(run.to_dict()) + b"\n" for run in chosen))
    if json:
        print_json(result)
    else:
        print_tables(tables, notes)
    if html:
        plots = best_of_n.selection_plots(result)
        write_page(html, "Best of N", tables=tables, plots=plots, notes=notes)
        tell(f"Wrote {html}")
    raise typer.Exit(Exit.INCOMPLETE if inputs.skipped or lost else Exit.DONE)
