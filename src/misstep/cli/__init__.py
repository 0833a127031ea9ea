"""The command line. A command's file imports its heavy parts only when it runs."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from misstep.cli import (
    bench,
    convert,
    data,
    diagnose,
    evaluation,
    export,
    grade,
    guard,
    labels,
    panel,
    probe,
    publish,
    review,
    rollout,
    rules,
    train,
)
from misstep.cli.config import configure
from misstep.cli.output import (
    Exit,
    check_stdout,
    explain,
    log_warnings,
    outlive_readers,
    tell,
    tell_skip,
)
from misstep.core.errors import MisstepError

BY_JOB = {
    "Find and explain failures": ("diagnose", "grade", "compare", "report", "convert"),
    "Prevent them": ("rules", "guard"),
    "Label runs and measure judges": (
        *("review", "labels", "agree", "score", "estimate", "panel", "bench", "data"),
    ),
    "Use the labels": ("rollout", "select", "export", "train", "publish"),
    "Test a base model": ("probe",),
}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(100)) for n in names]
                )


app = typer.Typer(
    cls=_Grouped,
    no_args_is_help=True,
    # Rich's help would double the time to start, and its tracebacks can show a key.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(grade.grade)
app.command()(diagnose.diagnose)
app.command()(grade.report)
app.command()(convert.convert)
app.add_typer(rules.app, name="rules")
app.command()(review.review)
app.command()(labels.agree)
app.add_typer(labels.app, name="labels")
app.command()(evaluation.score)
app.command()(evaluation.compare)
app.add_typer(panel.app, name="panel")
app.command()(rollout.rollout)
app.command()(evaluation.select)
app.command()(export.export)
app.command()(train.train)
app.command()(publish.publish)
app.command()(evaluation.estimate)
app.command()(bench.bench)
app.add_typer(guard.app, name="guard")
app.add_typer(probe.app, name="probe")
app.add_typer(data.app, name="data")
configure(app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"misstep {version('misstep')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Defaults for flags.  [default: misstep.toml or pyproject.toml]"
        ),
    ] = None,
    no_config: Annotated[bool, typer.Option("--no-config", help="Read no such file.")] = False,
) -> None:
    """Find the step where an AI agent went wrong."""
    log_warnings()


def main() -> None:
    outlive_readers()
    # Commands build many records and few cycles, so frequent collection only costs time.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        _run()
    except MisstepError as error:
        tell(f"error: {error}")
        sys.exit(Exit.UNUSABLE)
    except OSError as error:
        tell(f"error: {explain(error)}")
        sys.exit(Exit.UNUSABLE)


def _run() -> None:
    try:
        app(prog_name="misstep")
    except SystemExit as exit:
        if exit.code == Exit.UNUSABLE and guard.answered_as_hook(sys.argv[1:]):
            return
        check_stdout()
        raise
    finally:
        tell_skip.finish()
