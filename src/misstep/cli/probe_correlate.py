from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell


def correlate(
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="Run folders or JSON of probe run, or folders of them."),
    ],
    *,
    scores: Annotated[
        Path, Option(metavar="FILE", help="A CSV file of model names and their agent scores.")
    ],
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The agent score. Other columns are rival predictors."),
    ] = None,
    html: flags.Html = None,
    json: flags.Json = False,
) -> None:
    """Correlate several models' probe scores with how they later did as agents.

    Exit status: 0 done, 2 unusable input, 3 some results had no score or some cells no number.
    """
    from misstep.cli.reading import Skips
    from misstep.pages.tables import print_tables
    from misstep.probes import correlation_tables as report
    from misstep.probes.correlate import correlate_results
    from misstep.probes.outcomes import read_outcomes
    from misstep.probes.saved import read_results

    spare_inputs([*results, scores], [html])
    skips = Skips()
    found = correlate_results(read_results(results, skips), read_outcomes(scores, target, skips))
    if json:
        print_json(found)
    else:
        print_tables(report.correlation_tables(found))
    for note in report.correlation_notes(found):
        tell(f"warning: {note}")
    if html:
        report.write_correlation_page(html, found)
        tell(f"Wrote {html}")
    elif not json:
        tell("For scatter plots, add --html FILE.")
    raise typer.Exit(Exit.INCOMPLETE if skips.count or found.unmatched_results else Exit.DONE)
