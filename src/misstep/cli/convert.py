import sys
from typing import TYPE_CHECKING, Annotated

import typer

from misstep.cli.flags import SINCE_AND_OUTCOMES, InputFormat, Inputs, with_flags
from misstep.cli.output import Exit, is_stdout_read

if TYPE_CHECKING:
    from misstep.readers.selection import Selection

OutputFormat = Annotated[str, typer.Option(metavar="NAME", help="canonical, atif or openai-chat.")]


@with_flags(selection=SINCE_AND_OUTCOMES)
def convert(
    inputs: Inputs,
    format: InputFormat = None,
    to: OutputFormat = "canonical",
    *,
    selection: "Selection",
) -> None:
    """Print the runs in some logs as JSON lines."""
    from misstep.cli.reading import announced, open_inputs, tell_note
    from misstep.core import jsonio
    from misstep.writers import writer

    write = writer(to)
    reading = open_inputs(inputs, format)
    for run in selection.apply(announced(reading), tell_note, reading):
        sys.stdout.buffer.write(jsonio.dumps(write(run)) + b"\n")
        if not is_stdout_read():
            break
    sys.stdout.flush()
    raise typer.Exit(Exit.INCOMPLETE if reading.skipped else Exit.DONE)
