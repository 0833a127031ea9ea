"""`labels export`, `labels import` and `agree`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, tell
from misstep.core import jsonio

app = typer.Typer(no_args_is_help=True, help="Move labels out of a review, or into one.")


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A review folder.")],
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write.  [default: standard output]")
    ] = None,
    labels_only: Annotated[
        bool, Option("--labels-only", help="Leave out the messages and tools.")
    ] = False,
    labeller: Annotated[
        str | None, Option(metavar="NAME", help="This labeller's own labels, not the final ones.")
    ] = None,
    random_only: flags.RandomOnly = None,
    outdated: Annotated[
        bool, Option("--outdated", help="Only labels on messages that have changed since.")
    ] = False,
) -> None:
    """Write a review's labels in AgentProcessBench's form."""
    from misstep.labelling.exchange import exported, labels_of

    truth = labels_of(folder, labeller, outdated=outdated)
    if random_only:
        truth.keep_random()
    for note in (*truth.left_out(), *truth.remarks):
        tell(f"note: {note}")
    records = (exported(run, labels_only=labels_only) for run in truth.runs.values())
    lines = (jsonio.dumps(record) + b"\n" for record in records)
    if out:
        save(out, b"".join(lines))
    else:
        sys.stdout.buffer.writelines(lines)
    tell(f"Runs exported: {len(truth.runs):,}")


@app.command("import")
def import_(
    paths: Annotated[
        list[Path], Argument(metavar="PATH", help="Whole labelled runs, labels alone, or verdicts.")
    ],
    *,
    into: Annotated[
        Path, Option(metavar="DIR", help="A review folder, a run folder, or a new folder.")
    ],
    labeller: Annotated[str, Option(metavar="NAME", help="Whose labels they become.")],
    by: flags.By = None,
) -> None:
    """Add one labeller's labels to a review. Nothing that is there is overwritten."""
    from misstep.cli.reading import Skips
    from misstep.labelling.exchange import import_labels

    skips = Skips()
    done = import_labels(paths, into, labeller, by.value if by else None, skips)
    print(f"Runs imported into {into}, as a {done.by}'s labels: {done.added:,}")
    remarks = {
        "Of those, unfinished until every step is labelled in `misstep review`": done.unfinished,
        "Already there": done.unchanged,
        "Passed over because they have no labels": done.without_labels,
        "Skipped": skips.count,
    }
    for what, count in remarks.items():
        if count:
            print(f"{what}: {count:,}")
    raise typer.Exit(Exit.INCOMPLETE if skips.count else Exit.DONE)


def agree(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help="A review folder, in which each labeller is a rater; or one rater's labels or "
            "verdicts, as a file or a folder. NAME=PATH names one.",
        ),
    ],
    *,
    seed: flags.Seed = 0,
    json: flags.Json = False,
) -> None:
    """Measure how far labellers or judges agree."""
    from misstep.cli.reading import Skips
    from misstep.labelling import agreement
    from misstep.pages.tables import print_tables

    skips = Skips()
    result = agreement.agree(sources, seed, skips)
    if json:
        print_json(result)
    else:
        print_tables(agreement.agreement_tables(result), result.notes)
    raise typer.Exit(Exit.INCOMPLETE if skips.count else Exit.DONE)
