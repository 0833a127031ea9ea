import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.config import is_from_file
from misstep.cli.output import Exit, print_json, spare_inputs, tell
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

_MOST_CAUSES = 5


@flags.with_flags(options=flags.JUDGE_OPTIONS)
def rollout(
    context: typer.Context,
    environment: Annotated[
        str | None,
        Argument(metavar="[ENV]", help="library (an example), FILE.py:CLASS or module:CLASS."),
    ] = None,
    *,
    model: Annotated[
        list[str],
        Option(
            metavar="SPEC",
            help="The agent: openai:MODEL (any compatible server), anthropic:MODEL, "
            "or package.module:object. Repeatable.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder.")] = Path("misstep-rollouts"),
    samples: Annotated[
        int, Option(min=1, metavar="N", help="Rollouts of each task by each model.")
    ] = 1,
    tasks: Annotated[
        Path | None, Option(metavar="FILE", help="Tasks, in place of the environment's own.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this task. Repeatable.")
    ] = None,
    mcp: Annotated[
        str | None, Option(metavar="SERVER", help="An MCP server's command, or its URL.")
    ] = None,
    instructions: Annotated[
        Path | None, Option(metavar="FILE", help="The agent's system prompt.")
    ] = None,
    user: Annotated[
        str | None, Option(metavar="SPEC", help="A model that plays each task's `user_script`.")
    ] = None,
    max_steps: Annotated[int, Option(min=1, metavar="N", help="The agent's step limit.")] = 30,
    guard: Annotated[
        bool, Option("--guard", help="Let the judge block a step before its calls run.")
    ] = False,
    rules: Annotated[Path | None, Option(metavar="FILE", help="Rules for --guard.")] = None,
    candidates: Annotated[
        int, Option(min=1, metavar="K", help="Sample K steps, and take the judge's favourite.")
    ] = 1,
    judge: flags.JudgeSpec = "builtin",
    user_base_url: Annotated[
        str | None, Option(metavar="URL", help="In place of --base-url, for --user.")
    ] = None,
    judge_base_url: Annotated[
        str | None, Option(metavar="URL", help="In place of --base-url, for --judge.")
    ] = None,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    fresh: flags.Fresh = False,
    max_cost: flags.MaxCost = None,
    json: flags.Json = False,
    options: JudgeOptions,
) -> None:
    """Run agents on tasks, and save their trajectories.

    Each rollout is stored as it ends, so the same command finishes a stopped run.
    Exit status: 0 done, 2 unusable input or service, 3 some rollouts are unfinished or unchecked.
    """
    import asyncio

    from misstep.cli.progress import watched
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables
    from misstep.rollout.environment import Environment
    from misstep.rollout.folder import ROLLOUTS, RolloutFolder, summarise, summary_table
    from misstep.rollout.planning import plan
    from misstep.rollout.tasks import read_nonempty

    spare_inputs(context, own=[ROLLOUTS])
    is_judged = guard or candidates > 1
    if judge != "builtin" and not is_judged and not is_from_file(context, "judge"):
        raise MisstepError("--judge has nothing to do here: add --guard or --candidates K")
    if rules and not guard and not is_from_file(context, "rules"):
        raise MisstepError("--rules has nothing to do here: add --guard")
    meter = Meter(max_cost)
    # What a user's code prints must stay out of the results.
    with redirect_stdout(sys.stderr):
        place = Environment(
            environment,
            mcp,
            read_nonempty(instructions) if instructions else None,
            options.deadline,
        )
        setup, jobs = plan(
            place,
            models=model,
            samples=samples,
            tasks_file=tasks,
            task_ids=task or [],
            max_steps=max_steps,
            user=user,
            user_base_url=user_base_url,
            judge=judge,
            judge_base_url=judge_base_url,
            guarded=guard,
            rules=rules if guard else None,
            candidates=candidates,
            options=options,
            meter=meter,
        )
        if options.temperature == 0 and max(samples, candidates) > 1:
            tell("warning: at --temperature 0 the samples will be much the same.")
        with RolloutFolder.locked(out) as folder:
            if aside := folder.load(jobs, setup, fresh=fresh):
                tell(
                    f"note: {aside:,} rollouts in {out} had other tasks, settings or code. "
                    "They are set aside, and come back with the command that made them."
                )
            if done := folder.counts()[1]:
                tell(f"{done:,} of {len(jobs):,} rollouts are already in {out}.")
            with watched(folder, meter, "rollouts") as advance:
                asyncio.run(folder.finish(setup, concurrency, advance))
            summary = summarise(jobs, folder.rollouts())
    _tell_causes("unfinished", folder.failures)
    _tell_causes("without an outcome", summary.check_errors)
    if json:
        print_json(summary)
    else:
        print_tables([summary_table(summary)])
        print(f"Rollouts: {out / ROLLOUTS}")
    incomplete = summary.check_errors or any(tally.unfinished for tally in summary.models)
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)


def _tell_causes(state: str, causes: Mapping[str, int]) -> None:
    for cause, count in Counter(causes).most_common(_MOST_CAUSES):
        tell(f"{count:,} {state}: {cause}")
    if causes:
        tell(f"Rollouts {state}: {sum(causes.values()):,}. The same command makes them anew.")
