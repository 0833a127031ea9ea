import sys
from typing import Annotated

import typer

from misstep.cli.flags import InputFormat, Inputs
from misstep.cli.output import Exit, is_stdout_read

OutputFormat = Annotated[str, typer.Option(metavar="NAME", help="canonical, atif or openai-chat.")]


def convert(inputs: Inputs, format: InputFormat = None, to: OutputFormat = "canonical") -> None:
    """Print the runs in some logs as JSON lines."""
    from misstep.cli.reading import announced, open_inputs
    from misstep.core import jsonio
    from misstep.writers import writer

    write = writer(to)
    reading = open_inputs(inputs, format)
    for run in announced(reading):
        sys.stdout.buffer.write(jsonio.dumps(write(run)) + b"\n")
        if not is_stdout_read():
            break
    sys.stdout.flush()
    raise typer.Exit(Exit.INCOMPLETE if reading.skipped else Exit.DONE)
