import typer

from misstep.cli import flags
from misstep.cli.output import Exit, print_json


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
    from misstep.evaluation.answer_key import AnswerKey
    from misstep.evaluation.error_rate import error_rate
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
