"""A user's own judge: a function, or an object with a `judge` method, plain or async."""

import asyncio
import inspect
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from threading import Thread
from typing import Any

import msgspec

from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.labels import parse_label, parse_step_labels
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.judges.base import Judge, JudgeOptions, Traits
from misstep.judges.user_code import import_object
from misstep.models.meter import Meter


class CustomJudge(Judge):
    role = "custom"
    traits = Traits(
        costs_money=None, variables=("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "HF_TOKEN")
    )

    def __init__(self, target: object, name: str | None = None, code: str | None = None) -> None:
        own_name = getattr(target, "name", None) or getattr(target, "__name__", None)
        self.name = name or str(own_name or type(target).__name__)
        try:
            self._target = target() if inspect.isclass(target) else target
        except Exception as error:
            raise MisstepError(f"the judge {self.name} could not be made: {error!r}") from error
        call = getattr(self._target, "judge", self._target)
        if not callable(call):
            raise MisstepError(
                f"{self.name} is not a judge: give a function of one trajectory, "
                "or an object with a `judge` method"
            )
        self._call: Callable[[Trajectory], Any] = call
        stated = getattr(self._target, "fingerprint", None)
        # With nothing to tell one version from the next, no stored verdict is safe to reuse.
        unknown = code is None and stated is None
        self._fingerprint = {"code": uuid.uuid4().hex if unknown else code, "stated": stated}

    @classmethod
    def load(cls, spec: str, options: JudgeOptions, meter: Meter) -> Judge:
        target, code = import_object(spec, "judge")
        return cls(target, spec, code)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._fingerprint

    async def judge(self, trajectory: Trajectory) -> Verdict:
        try:
            if inspect.iscoroutinefunction(self._call):
                answer = self._call(trajectory)
            else:
                answer = await _on_a_thread(self._call, trajectory)
            return _as_verdict(await answer if inspect.isawaitable(answer) else answer)
        except SystemExit as error:
            # It would stop the event loop, and with it every other verdict.
            raise UnscoredError(f"the judge failed with {error!r}") from error


async def _on_a_thread(call: Callable[[Trajectory], Any], run: Trajectory) -> Any:
    """A daemon, unlike a pool's threads, so that a judge that hangs lets the program end."""
    outcome: Future[Any] = Future()

    def settle() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(call(run))
        except StopIteration as error:
            # asyncio cannot pass this one on, and would wait for ever.
            outcome.set_exception(UnscoredError(f"the judge failed with {error!r}"))
        except BaseException as error:  # noqa: BLE001 - whoever waits must hear of it
            outcome.set_exception(error)

    Thread(target=settle, name="judge", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _as_verdict(answer: object) -> Verdict:
    """Constructors check nothing, so a user's answer is checked here as JSON would be."""
    if not isinstance(answer, Verdict | Mapping):
        raise UnscoredError(
            f"the judge returned {type(answer).__name__}, not a Verdict or a dict of step labels"
        )
    try:
        if isinstance(answer, Verdict):
            fields = msgspec.structs.asdict(answer)
        else:
            fields = dict(answer) if "step_labels" in answer else {"step_labels": answer}
        fields["step_labels"] = parse_step_labels(fields["step_labels"])
        if fields.get("final_label") is not None:
            fields["final_label"] = parse_label(fields["final_label"])
        return msgspec.convert(msgspec.to_builtins(fields, str_keys=True), Verdict, str_keys=True)
    except (TypeError, ValueError) as error:
        raise UnscoredError(f"the judge's answer is not valid: {error}") from None
