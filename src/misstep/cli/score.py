import typer

from misstep.cli import flags
from misstep.cli.output import Exit, spare_inputs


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
    from misstep.cli.reading import read_labelled
    from misstep.cli.scorecard import show_scorecard
    from misstep.evaluation.scoring import ScoreOptions, score_against

    spare_inputs([*verdicts, *labels], outputs)
    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    judges, truth, skipped = read_labelled(verdicts, labels, random_only)
    show_scorecard(score_against(judges, truth, options), outputs, masking, told=truth.notes())
    raise typer.Exit(Exit.INCOMPLETE if skipped else Exit.DONE)
