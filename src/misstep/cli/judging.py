"""The part of a command that puts runs before a judge, and tells the user how it goes."""

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext

from misstep.cli.output import tell
from misstep.cli.progress import usage_text, watched
from misstep.core.trajectory import Trajectory
from misstep.grading.executors.forks import forked
from misstep.grading.folder import RunFolder
from misstep.grading.grading import finish_folder
from misstep.grading.settings import RunSettings
from misstep.judges.base import Estimating, Judge, JudgeOptions
from misstep.judges.custom import CustomJudge
from misstep.judges.masked import MaskedJudge
from misstep.models.meter import Meter

_FOR_A_MODEL = ("base_url", "rubric", "votes", "critic", "temperature", "reasoning_effort")


def warn_of_idle_flags(spec: str, options: JudgeOptions) -> None:
    """Who forgets --judge would otherwise take the rules' verdicts for a model's."""
    unset = JudgeOptions()
    given = [name for name in _FOR_A_MODEL if getattr(options, name) != getattr(unset, name)]
    if given and spec == "builtin":
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        tell(f"warning: the built-in judge ignores {flags}. To use a model, give --judge.")


def print_estimate(runs: Iterable[Trajectory], judge: Judge, meter: Meter, reference: bool) -> None:
    count = 0
    for run in runs:
        count += 1
        if isinstance(judge, Estimating):
            judge.estimate(run.for_judge(reference=reference))
    kind = judge.inner if isinstance(judge, MaskedJudge) else judge
    if isinstance(kind, Estimating):
        print(f"Estimate for {count:,} runs: {usage_text(meter)}.")
        print("A model's thinking, and any reply that must be asked for again, cost more.")
    elif isinstance(kind, CustomJudge):
        print(f"{count:,} runs. The cost of your own judge is unknown.")
    else:
        print(
            f"{count:,} runs. The judge {judge.name} calls no model service, so it costs nothing."
        )


def load_folder(
    folder: RunFolder,
    runs: Iterable[Trajectory],
    settings: RunSettings,
    *,
    fresh: bool,
    overlap: bool = False,
) -> None:
    before = folder.settings
    folder.load(runs, settings, fresh=fresh, overlap=overlap)
    total, done = folder.counts()
    if before.judge and (before.judge, before.fingerprint) != (
        settings.judge,
        settings.fingerprint,
    ):
        tell(
            f"note: {folder.path} was last graded by {before.judge} with other settings or code. "
            "Those verdicts are set aside, and come back if that judge is used again."
        )
    if done:
        tell(f"{done:,} of {total:,} runs already have a verdict in {folder.path}.")


def judge_folder(folder: RunFolder, judge: Judge, meter: Meter, concurrency: int) -> None:
    """Returns when all is judged or the cost limit is reached. Any other stop ends the command."""
    # A stand-in for Ray's workers has a served judge's name too, but makes no estimate.
    is_served = judge.name.startswith(("openai:", "anthropic:")) and isinstance(judge, Estimating)
    with (
        forked(judge, meter, concurrency) if is_served else nullcontext(judge) as judge,
        watched(folder, meter, "verdicts", lambda: folder.is_loaded) as advance,
    ):
        asyncio.run(
            finish_folder(
                folder, judge, concurrency, lambda verdict: advance(verdict.status != "done")
            )
        )
