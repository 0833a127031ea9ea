"""`misstep guard`: judging steps before they run."""

import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import msgspec
import typer
from typer import Option
from typer.core import TyperCommand

from misstep.cli import flags
from misstep.cli.flags import FlagGroup
from misstep.cli.output import Exit, print_json, tell
from misstep.core.errors import CostLimitError, MisstepError
from misstep.core.trajectory import Trajectory
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

app = typer.Typer(no_args_is_help=True, help="Judge steps before they run.")

# The flags that set a guard's policy. Their names are its keywords.
_FLAGS = {
    "irreversible_judge": Annotated[
        str | None, Option(metavar="SPEC", help="A second judge, for irreversible steps only.")
    ],
    "block": Annotated[
        list[str] | None,
        Option(
            metavar="EFFECT",
            help="Where a clear fault is blocked: reply, read, write, irreversible or unknown. "
            "Repeatable.  [default: the last three]",
        ),
    ],
    "confidence": Annotated[
        float | None,
        Option(metavar="P", help="The probability from which a fault is clear.  [default: 0.8]"),
    ],
    "timeout": Annotated[
        float | None, Option(metavar="SECONDS", help="For a judge on one step.  [default: 60]")
    ],
}
_SETTINGS = FlagGroup(_FLAGS, dict)


@app.command()
@flags.with_flags(given=_SETTINGS, options=flags.JUDGE_OPTIONS)
def replay(
    inputs: flags.Inputs,
    *,
    labels: flags.OptionalLabels = None,
    judge: flags.JudgeSpec = "builtin",
    format: flags.InputFormat = None,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    max_cost: flags.MaxCost = None,
    json: flags.Json = False,
    given: dict[str, Any],
    options: JudgeOptions,
) -> None:
    """Show what a guard would have done on old logs: its false blocks, and the faults it caught.

    Without --labels, the logs' own step labels and outcomes are used.
    """
    import asyncio

    from misstep.cli.progress import usage_text
    from misstep.cli.reading import Skips, announced, open_inputs
    from misstep.guard.judging import Judging, Settings
    from misstep.guard.replay import Replay, relabelled, replay_tables
    from misstep.labelling.truth import read_truth
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables

    reading, label_skips, meter = open_inputs(inputs, format), Skips(), Meter(max_cost)
    runs: Iterable[Trajectory] = announced(reading)
    if labels:
        runs = relabelled(
            runs, read_truth(labels, label_skips), lambda text: tell(f"warning: {text}")
        )
    settings = Settings(judge=judge, **given)
    replayed, stopped = Replay(Judging(settings, options, meter)), False
    if idle := options.idle_with(given.get("irreversible_judge", judge)):
        tell(idle)
    try:
        asyncio.run(replayed.through(runs, concurrency))
    except CostLimitError as error:
        tell(f"warning: {error} Only the runs that were finished are counted.")
        stopped = True
    summary = replayed.summary()
    if meter.calls or meter.cached_calls:
        tell(f"Used {usage_text(meter)}.")
    if summary.labels_off_steps:
        tell(f"warning: labels that point at no assistant step: {summary.labels_off_steps:,}")
    if unscored := summary.all_runs.unscored:
        tell(f"warning: steps with no verdict, counted as neither blocked nor warned: {unscored:,}")
    if json:
        print_json(summary)
    else:
        print_tables(replay_tables(summary))
    incomplete = stopped or unscored or reading.skipped or label_skips.count
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)


class _HookCommand(TyperCommand):
    """To Claude Code, status 2 denies the call and 1 allows it. A bad flag must do neither."""

    def parse_args(self, ctx: Any, args: list[str]) -> Any:
        return _answering(super().parse_args, ctx, args)

    def invoke(self, ctx: Any) -> Any:
        return _answering(super().invoke, ctx)


def _answering(stage: Callable[..., Any], *arguments: object) -> Any:
    try:
        return stage(*arguments)
    except typer.Exit:
        raise
    except Exception as error:
        if sys.stdin.isatty():
            raise
        from misstep.adapters._claude_code import serve_unchecked

        usage = getattr(error, "format_message", None)
        serve_unchecked(sys.stdin.buffer.read(), MisstepError(usage()) if usage else error)
        raise typer.Exit(Exit.DONE) from None


@app.command(cls=_HookCommand)
@flags.with_flags(settings=_SETTINGS, options=flags.JUDGE_OPTIONS)
def hook(
    *,
    judge: flags.JudgeSpec = "builtin",
    ask_irreversible: Annotated[
        bool, typer.Option("--ask-irreversible", help="Ask the user before each irreversible call.")
    ] = False,
    settings: dict[str, Any],
    options: JudgeOptions,
) -> None:
    """Judge a tool call for Claude Code, as its PreToolUse hook.

    It reads the event on standard input. It may deny the call or ask the user, but never approves.
    """
    from misstep.adapters._claude_code import serve

    if sys.stdin.isatty():
        raise MisstepError("Claude Code runs this command: add it as a PreToolUse hook")
    serve(
        sys.stdin.buffer.read(),
        judge=judge,
        approve=(lambda run, decision: None) if ask_irreversible else None,
        **settings,
        **msgspec.structs.asdict(options),
    )
