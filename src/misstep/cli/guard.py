"""`misstep guard`: judging steps before they run."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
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
_SETTINGS = FlagGroup(_FLAGS | flags.RULES.flags, dict)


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
    from misstep.pages.rules import rule_notes
    from misstep.pages.tables import print_tables

    reading, label_skips, meter = open_inputs(inputs, format), Skips(), Meter(max_cost)
    runs: Iterable[Trajectory] = announced(reading)
    if labels:
        runs = relabelled(
            runs, read_truth(labels, label_skips), lambda text: tell(f"warning: {text}")
        )
    settings = Settings(judge=judge, **given)
    judging = Judging(settings, options, meter)
    replayed, stopped = Replay(judging), False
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
    for text in rule_notes(judging.rule_counts):
        tell(f"warning: {text}")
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
    """Status 2 denies a call or sends the agent back, and 1 allows. A bad flag must do neither."""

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
        from misstep.adapters.hooks import serve_unchecked

        usage = getattr(error, "format_message", None)
        serve_unchecked(sys.stdin.buffer.read(), MisstepError(usage()) if usage else error)
        raise typer.Exit(Exit.DONE) from None


def answered_as_hook(args: list[str]) -> bool:
    """For a wrong flag before the word `hook`, where the parser never reaches that command."""
    names = [arg for arg in args if arg in ("guard", "hook", "replay", "install")]
    if names != ["guard", "hook"] or not args[0].startswith(("guard", "-")) or sys.stdin.isatty():
        return False
    from misstep.adapters.hooks import serve_unchecked

    serve_unchecked(sys.stdin.buffer.read(), MisstepError("flags go after `misstep guard hook`"))
    return True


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
    """Serve as Claude Code's PreToolUse hook, and as the Stop hook of Claude Code and Codex.

    It reads the event on standard input. It may deny a call or ask the user, but never approves.
    It sends the agent back, once, when the log contradicts its closing message.
    """
    from misstep.adapters.hooks import serve

    if sys.stdin.isatty():
        raise MisstepError("Claude Code and Codex run this command: see `misstep guard install`")
    serve(
        sys.stdin.buffer.read(),
        judge=judge,
        approve=(lambda run, decision: None) if ask_irreversible else None,
        **settings,
        **msgspec.structs.asdict(options),
    )


@app.command()
def install(
    project: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The project's folder.")
    ] = Path(),
    *,
    only: Annotated[
        str | None, Option("--for", metavar="NAME", help="claude-code or codex.  [default: both]")
    ] = None,
    local: Annotated[
        bool, Option("--local", help="Use Claude Code's settings.local.json, which is not shared.")
    ] = False,
) -> None:
    """Add the hooks to a project's settings for Claude Code and Codex, and keep what is there."""
    from misstep.adapters.hooks import install as hooks

    for agent, path, added in hooks.install(project, only, local=local):
        tell(f"{path}: added {' and '.join(added)}." if added else f"{path}: already set up.")
        if agent == "codex":
            tell("Codex skips a new hook until you trust it: open this project and type /hooks.")
