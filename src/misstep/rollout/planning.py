"""From what was asked for to the models, and the rollouts to make."""

from pathlib import Path

from msgspec.structs import replace

from misstep.core.errors import MisstepError
from misstep.judges.base import JudgeOptions
from misstep.models.chat import ChatSettings
from misstep.models.meter import Meter
from misstep.rollout.environment import Environment
from misstep.rollout.episode import Job, Setup
from misstep.rollout.policy import Policy, load_policy
from misstep.rollout.search import StepJudge
from misstep.rollout.tasks import chosen_tasks, read_tasks


def plan(
    environment: Environment,
    *,
    models: list[str],
    samples: int,
    tasks_file: Path | None,
    task_ids: list[str],
    max_steps: int,
    user: str | None,
    user_base_url: str | None,
    judge: str,
    judge_base_url: str | None,
    guarded: bool,
    rules: Path | None,
    candidates: int,
    options: JudgeOptions,
    meter: Meter,
) -> tuple[Setup, list[Job]]:
    """The agents, the user and the judge share one meter, and so one cost limit."""
    setup = Setup(environment, max_steps, guarded=guarded, candidates=candidates)
    if user:
        setup.user = _policy(user, _for_others(options, user_base_url), meter)
    if guarded or candidates > 1:
        setup.judge = StepJudge(judge, _for_others(options, judge_base_url), meter, rules)
    tasks = chosen_tasks(read_tasks(tasks_file) if tasks_file else environment.tasks(), task_ids)
    agents = [_policy(spec, options, meter) for spec in dict.fromkeys(models)]
    if not user and (silent := [task.id for task in tasks if not task.prompt]):
        raise MisstepError(f"the task {silent[0]!r} has no `prompt`, so it needs a --user to speak")
    if user and not any(task.user_script for task in tasks):
        raise MisstepError("--user has no part to play: give the tasks a `user_script`")
    jobs = [Job(task, agent, n) for task in tasks for agent in agents for n in range(samples)]
    return setup, jobs


def _policy(spec: str, options: JudgeOptions, meter: Meter) -> Policy:
    given = {name: getattr(options, name) for name in ChatSettings.__struct_fields__}
    return load_policy(spec, ChatSettings(**given), meter)


def _for_others(options: JudgeOptions, base_url: str | None) -> JudgeOptions:
    """Sampling settings are the agent's alone, and a price or a window is its service's."""
    options = replace(options, temperature=None, reasoning_effort=None, max_tokens=None)
    if base_url:
        return replace(options, base_url=base_url, price=None, context_window=None)
    return options
