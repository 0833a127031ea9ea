from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, save, spare_inputs, tell
from misstep.core import jsonio
from misstep.core.errors import MisstepError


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
    from misstep.evaluation.selection_tables import (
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
