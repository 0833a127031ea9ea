"""From what was asked for to the models, and the rollouts to make."""

from msgspec.structs import replace

from misstep.core.errors import MisstepError
from misstep.judges.base import JudgeOptions
from misstep.models.chat import ChatSettings
from misstep.models.meter import Meter
from misstep.rollout.episode import Job, Setup
from misstep.rollout.policy import Policy, load_policy
from misstep.rollout.step_judge import StepJudge
from misstep.rollout.tasks import Task


class Cast:
    """The agents, the user and the judge, who share one meter and so one cost limit."""

    def __init__(self, options: JudgeOptions, meter: Meter) -> None:
        self._options, self._meter = options, meter

    def agents(self, specs: list[str]) -> list[Policy]:
        return [self._policy(spec, self._options) for spec in dict.fromkeys(specs)]

    def user(self, spec: str, base_url: str | None) -> Policy:
        return self._policy(spec, self._supporting(base_url))

    def judge(self, spec: str, base_url: str | None) -> StepJudge:
        return StepJudge(spec, self._supporting(base_url), self._meter)

    def _policy(self, spec: str, options: JudgeOptions) -> Policy:
        given = {name: getattr(options, name) for name in ChatSettings.__struct_fields__}
        return load_policy(spec, ChatSettings(**given), self._meter)

    def _supporting(self, base_url: str | None) -> JudgeOptions:
        """Sampling settings are the agent's alone, and a price or a window is its service's."""
        options = replace(self._options, temperature=None, reasoning_effort=None, max_tokens=None)
        if base_url:
            return replace(options, base_url=base_url, price=None, context_window=None)
        return options


def planned_jobs(tasks: list[Task], agents: list[Policy], samples: int, setup: Setup) -> list[Job]:
    if not setup.user and (silent := [task.id for task in tasks if not task.prompt]):
        raise MisstepError(f"the task {silent[0]!r} has no `prompt`, so it needs a --user to speak")
    if setup.user and not any(task.user_script for task in tasks):
        raise MisstepError("--user has no part to play: give the tasks a `user_script`")
    return [Job(task, agent, n) for task in tasks for agent in agents for n in range(samples)]
