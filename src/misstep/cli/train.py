from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, tell


@flags.with_flags(masking=flags.MASKING)
def train(
    inputs: flags.Inputs,
    *,
    model: Annotated[
        str, Option(metavar="NAME_OR_PATH", help="The Hugging Face model to start from.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The new model's folder. The same command resumes.")
    ],
    verdicts: flags.VerdictsAsLabels = None,
    labels: flags.OptionalLabels = None,
    by: flags.By = None,
    format: flags.InputFormat = None,
    neutral: flags.NeutralSteps = None,
    test_share: flags.TestShare = 0.2,
    context_window: Annotated[
        int | None,
        Option(
            min=1,
            metavar="TOKENS",
            help="For a step and its past.  [default: the model's, up to 1024]",
        ),
    ] = None,
    epochs: Annotated[int, Option(min=1, metavar="N", help="Passes over the data.")] = 2,
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="At its peak.  [default: 3e-5; with LoRA 2e-4]")
    ] = None,
    batch_size: Annotated[
        int, Option(min=1, metavar="N", help="The most texts that a local model reads at once.")
    ] = 8,
    accumulate: Annotated[int, Option(min=1, metavar="N", help="Batches in one update.")] = 1,
    lora: Annotated[
        int | None, Option(min=1, metavar="RANK", help="Train only adapters, and merge them.")
    ] = None,
    balance: Annotated[
        bool, Option("--balance", help="Give each label the same weight, however rare.")
    ] = False,
    seed: flags.Seed = 0,
    save_every: Annotated[
        int, Option(min=0, metavar="SECONDS", help="The time between checkpoints.")
    ] = 300,
    device: flags.Device = None,
    trust_remote_code: flags.TrustRemoteCode = False,
    fresh: flags.Fresh = False,
    json: flags.Json = False,
    masking: bool | tuple[str, ...],
) -> None:
    """Fine-tune a reward model on labelled steps.

    By default --neutral is keep for agents' runs, and good for maths.
    """
    from misstep.cli.reading import Skips, open_sources
    from misstep.masking import Masker
    from misstep.models.local import Checkpoint
    from misstep.pages.tables import print_tables
    from misstep.training.reward import Job, train_model
    from misstep.training.reward.examples import labelled_runs
    from misstep.training.reward.report import training_notes, training_tables

    job = Job(
        inputs=[Path(given).name for given in (*inputs, *(labels or ()), verdicts) if given],
        checkpoint=Checkpoint(model, trust_remote_code=bool(trust_remote_code), device=device),
        out=out,
        masker=Masker(masking),
        fresh=fresh,
        save_every=save_every,
        tell=tell,
    )
    skips = Skips()
    sources = open_sources(inputs, format, verdicts, labels, job.masker, skips)
    runs = labelled_runs(sources, by.value if by else None, skips)
    for note in sources.notes:
        tell(f"note: {note}")
    try:
        record = train_model(
            runs,
            job,
            neutral=neutral,
            context_window=context_window,
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            accumulate=accumulate,
            lora=lora,
            balance=balance,
            test_share=test_share,
            seed=seed,
        )
    except KeyboardInterrupt:
        tell("Interrupted. The same command goes on from the last checkpoint.")
        raise typer.Exit(Exit.INTERRUPTED) from None
    if json:
        print_json(record)
    else:
        print_tables(training_tables(record), training_notes(record))
    tell(f"Use it with --judge prm:{out}")
    raise typer.Exit(Exit.INCOMPLETE if skips.count else Exit.DONE)
