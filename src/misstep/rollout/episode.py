"""One rollout: the agent takes steps in a fresh world until it stops, or is stopped."""

from typing import NamedTuple

import msgspec

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Message, Trajectory
from misstep.guard.policy import ALLOWED, Decision
from misstep.rollout import record
from misstep.rollout.environment import Environment, World
from misstep.rollout.policy import Entry, Policy, SimulatedUser
from misstep.rollout.search import StepJudge, best_step
from misstep.rollout.tasks import Task
from misstep.rollout.tools import Result


class Setup(msgspec.Struct):
    """What all the rollouts in a folder share."""

    environment: Environment
    max_steps: int
    user: Policy | None = None
    judge: StepJudge | None = None
    guarded: bool = False
    candidates: int = 1


class Job(NamedTuple):
    task: Task
    policy: Policy
    sample: int

    @property
    def record_id(self) -> str:
        """Labellers see it, so it shows neither the model nor which rollouts share one."""
        return f"{self.task.id}:{jsonio.digest([self.task.id, self.policy.name, self.sample])[:10]}"


async def roll_out(job: Job, setup: Setup) -> Trajectory:
    """Raises `UnscoredError` if anything but the agent fails, the check aside."""
    async with setup.environment.fresh(job.task) as world:
        return await _Episode(job, setup, world).play()


class _Episode:
    def __init__(self, job: Job, setup: Setup, world: World) -> None:
        self._job, self._setup, self._world = job, setup, world
        self._tools = world.tools.definitions
        self._past = [Entry(Message("system", world.instructions))] if world.instructions else []
        self._choices: dict[int, record.Choice] = {}
        self._interventions: dict[int, record.Intervention] = {}
        task = job.task
        self._user = None
        if setup.user and task.user_script:
            self._user = SimulatedUser(setup.user, task.user_script, task.prompt)

    @property
    def _messages(self) -> list[Message]:
        return [entry.message for entry in self._past]

    async def play(self) -> Trajectory:
        job, notes = self._job, self._record(await self._converse())
        try:
            outcome = await self._world.outcome(self._messages)
        except UnscoredError as error:
            outcome, notes.check_error = None, str(error)
        return Trajectory(
            record_id=job.record_id,
            task_id=job.task.id,
            sample_index=job.sample,
            messages=self._messages,
            tools=self._tools,
            final_label=outcome,
            reference=job.task.reference,
            meta={"model": job.policy.name, record.ROLLOUT: msgspec.to_builtins(notes)},
        )

    async def _converse(self) -> record.Ending:
        prompt = self._job.task.prompt
        self._add_user_message(await self._user.opening() if self._user and not prompt else prompt)
        for left in reversed(range(self._setup.max_steps)):
            step = await self._take_step()
            if step.tool_calls:
                continue
            if self._user is None:
                return "agent"
            if (answer := await self._user.reply(step.content)) is None:
                return "user"
            if left:
                self._add_user_message(answer)
        return "step_limit"

    def _add_user_message(self, text: str) -> None:
        self._past.append(Entry(Message("user", text)))

    async def _take_step(self) -> Message:
        policy, judge, index = self._job.policy, self._setup.judge, len(self._past)
        verdict = None
        if judge and (count := self._setup.candidates) > 1:
            found = await best_step(policy, judge, self._past, self._tools, count)
            entry, verdict, self._choices[index] = found
        else:
            entry = await policy.next_step(self._past, self._tools)
        self._past.append(entry)
        decision = ALLOWED
        if judge and self._setup.guarded and entry.message.tool_calls:
            decision = await judge.decision(self._messages, self._tools, verdict)
        if decision.action != "allow":
            self._interventions[index] = record.Intervention(decision.action, decision.reason)
        await self._run_calls(entry.message, decision)
        return entry.message

    async def _run_calls(self, step: Message, decision: Decision) -> None:
        """In order, so that a rollout's state never depends on a race."""
        for call in step.tool_calls:
            if decision.action == "block":
                result = Result(decision.message, failed=True)
            else:
                result = await self._world.tools.run(call)
            if decision.action == "warn" and call.id in (decision.call_ids or [call.id]):
                result = result._replace(text=f"{result.text}\n\n{decision.message}")
            self._past.append(Entry(result.answering(call)))

    def _record(self, ending: record.Ending) -> record.RolloutRecord:
        setup = self._setup
        notes = record.RolloutRecord(
            format=record.ROLLOUT_FORMAT, environment=setup.environment.name, ended_by=ending
        )
        if setup.user and self._user:
            notes.user = setup.user.name
        if setup.judge and setup.guarded:
            notes.guard = record.GuardRecord(setup.judge.name, self._interventions)
        if setup.judge and self._choices:
            notes.search = record.SearchRecord(setup.judge.name, setup.candidates, self._choices)
        return notes
