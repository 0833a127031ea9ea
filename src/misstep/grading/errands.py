"""Work for a chat model that is no verdict on a run, with grading's cache, limits and files."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from misstep.core.errors import DeferredError, MisstepError, UnscoredError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import Answer
from misstep.grading.job import Job, Listener, executor_for
from misstep.judges.chat import ChatJudge
from misstep.judges.registry import is_chat_model
from misstep.models.chat import ChatModel
from misstep.models.meter import Meter

T = TypeVar("T")


class _Errand(ChatJudge):
    """To an executor it is a judge of one empty run."""

    work: Callable[[ChatModel], Awaitable[None]]

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._client.fingerprint

    def prompt(self, trajectory: Trajectory) -> object:
        return None

    async def judge(self, trajectory: Trajectory) -> Verdict:
        await self.work(self._client)
        return Verdict()


async def run_errand(work: Callable[[ChatModel], Awaitable[T]], job: Job, listener: Listener) -> T:
    """Raises `DeferredError` while a reply is still to come, in a file or from a batch."""
    if not is_chat_model(job.judge):
        raise MisstepError(f"this needs a chat model, not {job.judge}: give --judge openai:MODEL")
    results: list[T] = []
    answers: dict[str, Answer] = {}

    async def keep_result(model: ChatModel) -> None:
        results.append(await work(model))

    meter = job.meter or Meter(job.max_cost)
    errand = _Errand(str(job.judge), job.options, meter)
    errand.work = keep_result
    executor = executor_for(errand, job, meter, listener)
    with executor.opened(job.out):
        await executor.run(lambda: [("", Trajectory(messages=[]))], answers.update)
    if executor.waiting:
        raise DeferredError
    if not results:
        raise UnscoredError(f"{job.judge} gave no usable answer: {answers[''].verdict.error}")
    return results[-1]
