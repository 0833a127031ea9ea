"""`score`, `compare`, `estimate` and `select`: the commands that measure recorded verdicts."""

from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, spare_inputs, tell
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
    from misstep.cli.evaluation import show_scorecard
    from misstep.cli.reading import read_labelled
    from misstep.evaluation.inputs import ScoreOptions
    from misstep.evaluation.scoring import score_against

    spare_inputs([*verdicts, *labels], outputs)
    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    judges, truth, skipped = read_labelled(verdicts, labels, random_only)
    show_scorecard(score_against(judges, truth, options), outputs, masking, told=truth.notes())
    raise typer.Exit(Exit.INCOMPLETE if skipped else Exit.DONE)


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
    first: Annotated[str, Argument(metavar="A", help="The verdicts to compare with.")],
    second: Annotated[str, Argument(metavar="B", help="The new verdicts.")],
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
    """Compare two versions of an agent or, with --labels, two judges."""
    from misstep.cli.reading import read_recorded
    from misstep.evaluation.comparison import compare_recorded, comparison_tables
    from misstep.evaluation.inputs import ScoreOptions
    from misstep.pages.tables import print_tables, to_markdown

    spare_inputs([first, second, *(labels or ())], [markdown])
    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    sides, truth, skipped = read_recorded([first, second], labels, random_only)
    result = compare_recorded(sides, truth, options)
    tables = comparison_tables(result)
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
    left_out = skipped or (truth is None and any(result.unscored))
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
    from misstep.cli.reading import only_one, read_recorded
    from misstep.evaluation.error_rate import error_rate
    from misstep.evaluation.inputs import AnswerKey
    from misstep.pages.tables import Table, print_tables, with_interval

    judges, truth, skipped = read_recorded([verdicts], labels, random_only, "any_error")
    result = error_rate(only_one(judges), AnswerKey((truth or {}).values()), seed)
    rates = {
        "Corrected": result.corrected,
        f"The {result.labelled:,} labelled runs alone": result.labels_alone,
        "The judge alone, with its bias": result.judge_alone,
    }
    rows = [[name, with_interval(rate.value, rate.interval)] for name, rate in rates.items()]
    note = (
        f"Of {result.runs:,} runs, {result.unscored:,} unscored, with 95% intervals. The "
        "correction holds only if the labelled runs were chosen at random."
    )
    if json:
        print_json(result)
    else:
        print_tables([Table("Runs with an error", ["", "Per cent"], rows, note=note)])
    raise typer.Exit(Exit.INCOMPLETE if skipped else Exit.DONE)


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
    from misstep.cli.reading import only_one, read_recorded
    from misstep.evaluation import best_of_n
    from misstep.evaluation.best_of_n import (
        selection_notes,
        selection_plots,
        selection_tables,
    )
    from misstep.pages.plots import write_page
    from misstep.pages.tables import print_tables

    if bool(runs) != bool(out):
        raise MisstepError("to write the chosen runs, give both --runs INPUT and --out FILE")
    spare_inputs([verdicts, *(labels or ()), *(runs or ())], [out, html])
    judges, truth, skipped = read_recorded([verdicts], labels, random_only, "outcome")
    result = best_of_n.select(only_one(judges), strategy, truth, seed)
    tables, notes = selection_tables(result), selection_notes(result)
    lost = _write_chosen(runs, format, set(result.picks.values()), out) if runs and out else 0
    if json:
        print_json(result)
    else:
        print_tables(tables, notes)
    if html:
        write_page(html, "Best of N", tables=tables, plots=selection_plots(result), notes=notes)
        tell(f"Wrote {html}")
    raise typer.Exit(Exit.INCOMPLETE if skipped or lost else Exit.DONE)


def _write_chosen(inputs: list[str], format: str | None, chosen: set[str], out: Path) -> int:
    """Returns how many of them the inputs lack."""
    from misstep.cli.reading import announced, open_inputs

    runs = announced(open_inputs(inputs, format))
    found = {run.record_id: run for run in runs if run.record_id in chosen}
    if lost := sorted(chosen - found.keys()):
        message = f"{len(lost):,} chosen runs, such as {lost[0]!r}, are not in {', '.join(inputs)}"
        if not found:
            raise MisstepError(message)
        tell(message)
    save(out, b"".join(jsonio.dumps(run.to_dict()) + b"\n" for run in found.values()))
    return len(lost)
