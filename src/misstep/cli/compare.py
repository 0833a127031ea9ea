from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, spare_inputs, tell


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
    from misstep.evaluation.comparison import compare_recorded
    from misstep.evaluation.comparison_tables import comparison_tables
    from misstep.evaluation.scoring import ScoreOptions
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
