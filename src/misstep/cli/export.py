from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell


class Kind(StrEnum):
    STEPWISE = "stepwise"
    CHAT = "chat"
    PAIRS = "pairs"
    REWARDS = "rewards"


class Form(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"
    OPENAI = "openai"


@flags.with_flags(masking=flags.MASKING)
def export(
    context: typer.Context,
    kind: Annotated[Kind, Argument(metavar="KIND", help="stepwise, chat, pairs or rewards.")],
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT", help="Run folders, review folders, logs, or - for standard input."
        ),
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the splits.")],
    to: Annotated[Form, Option(help="openai is chat rows for its fine-tuning.")] = Form.JSONL,
    verdicts: flags.VerdictsAsLabels = None,
    labels: flags.OptionalLabels = None,
    by: flags.By = None,
    neutral: flags.NeutralSteps = None,
    test_share: flags.TestShare = 0.2,
    seed: flags.Seed = 0,
    format: flags.InputFormat = None,
    json: flags.Json = False,
    masking: bool | tuple[str, ...],
) -> None:
    """Write labelled runs as data for training.

    \b
    KIND      Rows                                    Default --neutral
    stepwise  for a process reward model              good
    chat      with bad steps masked from the loss     skip
    pairs     of a better and a worse next step       skip
    rewards   with each step's reward and advantage   keep
    """
    from misstep.cli.reading import Skips, open_sources
    from misstep.masking import Masker
    from misstep.training.export import SPLIT_FILES, Plan, export_rows

    spare_inputs(context, *SPLIT_FILES)
    skips, masker = Skips(), Masker(masking)
    sources = open_sources(inputs, format, verdicts, labels, masker, skips)
    plan = Plan(kind.value, to.value, neutral, test_share, seed, masker, by.value if by else None)
    summary = export_rows(sources, plan, out)
    if json:
        print_json(summary)
    else:
        for split in summary.splits.values():
            print(f"{out / split.file}  rows: {split.rows:,}  tasks: {split.tasks:,}")
        makers = ", ".join(f"{maker} {rows:,}" for maker, rows in summary.labelled_by.items())
        print(f"Runs used: {summary.runs:,}. Neutral steps: {summary.neutral}. Rows by: {makers}.")
    for note in summary.notes:
        tell(f"note: {note}")
    is_partial = skips.count or summary.left_out.is_incomplete
    raise typer.Exit(Exit.INCOMPLETE if is_partial else Exit.DONE)
