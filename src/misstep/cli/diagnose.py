from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, spare_inputs, tell
from misstep.judges.base import JudgeOptions

if TYPE_CHECKING:
    from misstep.judges.rules.rulebook import Rulebook
    from misstep.readers.selection import Selection


@flags.with_flags(selection=flags.SELECTION, rulebook=flags.RULES, options=flags.TOOLS_AND_MASKING)
def diagnose(
    context: typer.Context,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Logs, run folders, or - for standard input.")
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("misstep-diagnosis"),
    format: flags.InputFormat = None,
    by: flags.BreakDown = None,
    report: flags.Report = True,
    markdown: flags.Markdown = None,
    json: flags.Json = False,
    selection: "Selection",
    rulebook: "Rulebook | None",
    options: JudgeOptions,
) -> None:
    """Say why the failed runs failed, and group them into patterns. It calls no model.

    Exit status: 0 done, 2 unusable input, 3 some records were skipped.
    """
    from rich.console import Console

    from misstep.cli.reading import Skips
    from misstep.diagnosis.folder import DIAGNOSES, MARKDOWN, page_in, read_cases, write_folder
    from misstep.diagnosis.job import Options, diagnosed
    from misstep.diagnosis.summaries import print_diagnosis
    from misstep.masking import Masker
    from misstep.pages.pass_rates import pass_rate_notes

    def note(text: str) -> None:
        tell(f"note: {text}")

    spare_inputs(context, own=(DIAGNOSES, MARKDOWN, page_in(out).name))
    skips = Skips()
    cases = read_cases(inputs, format, selection, Masker(options.mask), skips, note)
    with diagnosed(cases, Options(options, by or (), note, rulebook)) as found:
        written = write_folder(found, out, report=report, markdown=markdown)
        for text in pass_rate_notes(found.summary.pass_rates):
            note(text)
        if json:
            print_json(found.summary)
        else:
            print_diagnosis(found, Console())
            print(*(f"{title}: {path}" for title, path in written.items()), sep="\n")
    raise typer.Exit(Exit.INCOMPLETE if skips.count else Exit.DONE)
