from typing import Annotated

import typer
from typer import Argument

from misstep.cli import flags
from misstep.cli.output import Exit, print_json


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
    from misstep.labelling.agreement import measure_agreement
    from misstep.labelling.agreement_tables import agreement_tables
    from misstep.labelling.raters import read_raters
    from misstep.pages.tables import print_tables

    skips = Skips()
    result = measure_agreement(read_raters(sources, skips), seed)
    if json:
        print_json(result)
    else:
        print_tables(agreement_tables(result), result.notes)
    raise typer.Exit(Exit.INCOMPLETE if skips.count else Exit.DONE)
