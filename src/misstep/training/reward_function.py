"""A judge as the reward of reinforcement learning, in the form that TRL's trainers call."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from misstep.core import jsonio
from misstep.core.concurrency import run_blocking
from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import Tool, Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import Answer, InlineExecutor
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions
from misstep.judges.registry import load_judge
from misstep.judges.rules import rulebook_from
from misstep.models.meter import Meter
from misstep.readers.dialects import parse_messages, parse_tools

Turns = str | list[dict[str, Any]]

_WORST = -1.0
_log = logging.getLogger(__name__)


class Reward:
    """A reward function for `GRPOTrainer(reward_funcs=...)`: from -1 to 1, or None if unscored.

    A completion scores `aggregate` of its steps' values, and no more than the judge's outcome.
    The default is its worst step, so that harmless steps cannot raise it. An empty completion
    scores -1, and so, with `require_call`, does a run that is offered tools and calls none.

    `tools` are the trainer's functions or their schemas; a data set's `tools` column overrides
    them. `judge` and the other keywords, such as `rules`, are those of `grade`.
    """

    def __init__(
        self,
        judge: object = "builtin",
        *,
        tools: Sequence[Any] = (),
        aggregate: Callable[[list[float]], float] = min,
        require_call: bool = True,
        concurrency: int = DEFAULT_CONCURRENCY,
        max_cost: float | None = None,
        **options: Any,
    ) -> None:
        given = dict(options)
        self._rulebook = rulebook_from(given.pop("rules", None), given.pop("rule", None))
        settings = JudgeOptions.from_keywords(given)
        if self._rulebook:
            settings, unchecked = self._rulebook.put_to([judge], settings)
            if unchecked:
                _log.warning("%s", unchecked)
        self._judge = load_judge(judge, settings, Meter(max_cost))
        self._tools = _tools(tools)
        self._aggregate = aggregate
        self._require_call = require_call
        self._concurrency = concurrency
        options |= {"tools": tools, "aggregate": aggregate, "require_call": require_call}
        self._again = partial(Reward, judge, concurrency=concurrency, max_cost=max_cost, **options)
        # TRL logs each reward under this name.
        self.__name__ = re.sub(r"\W+", "_", f"misstep_{self._judge.name}")

    def __reduce__(self) -> tuple[Callable[[], "Reward"], tuple[()]]:
        """A worker process loads the judge for itself."""
        return self._again, ()

    def __call__(
        self, prompts: Sequence[Turns], completions: Sequence[Turns], **columns: Any
    ) -> list[float | None]:
        """Of the data set's other columns only `tools` is read, so no answer reaches the judge."""
        rewards: list[float | None] = [None] * len(completions)
        runs: dict[int, tuple[Trajectory, list[int]]] = {}
        failures = []
        offered = columns.get("tools") or [None] * len(completions)
        for at, (prompt, reply, tools) in enumerate(
            zip(prompts, completions, offered, strict=True)
        ):
            try:
                run, steps = _run(prompt, reply, _tools(tools) if tools else self._tools)
            except RecordError as error:
                failures.append(str(error))
                continue
            if self._is_idle(run, steps):
                rewards[at] = _WORST
            else:
                runs[at] = run, steps

        def keep(answers: Mapping[str, Answer]) -> None:
            for key, (verdict, _) in answers.items():
                run, steps = runs[int(key)]
                ruled = self._rulebook.applied(run, verdict) if self._rulebook else verdict
                rewards[int(key)] = reward = self._score(ruled, steps)
                if reward is None:
                    failures.append(verdict.error or "the judge stopped at an error in the prompt")

        pending = {str(at): run for at, (run, _) in runs.items()}
        run_blocking(InlineExecutor(self._judge, self._concurrency).run(pending.items, keep))
        if failures:
            _log.warning(
                "%d of %d completions are unscored: %s", len(failures), len(rewards), failures[0]
            )
        return rewards

    def _is_idle(self, run: Trajectory, steps: list[int]) -> bool:
        """No judge of steps can fault a step that was never taken."""
        own = (run.messages[step] for step in steps)
        if not any(step.tool_calls or step.content.strip() for step in own):
            return True
        has_called = any(message.tool_calls for message in run.messages)
        return self._require_call and bool(run.tools) and not has_called

    def _score(self, verdict: Verdict, steps: list[int]) -> float | None:
        values = [_value(verdict, step) for step in steps if step in verdict.step_labels]
        if not values:
            return None
        reward = float(self._aggregate(values))
        # The outcome of a run that had already gone wrong is not the completion's doing.
        inherited = verdict.first_error is not None and verdict.first_error < steps[0]
        if verdict.final_label is None or inherited:
            return reward
        return min(reward, float(verdict.final_label))


def _value(verdict: Verdict, step: int) -> float:
    """The label's expected value, where the judge has probabilities."""
    finding = verdict.steps.get(step)
    if finding and finding.probabilities:
        return sum(label * chance for label, chance in finding.probabilities.items())
    return float(verdict.step_labels[step])


def _run(prompt: Turns, completion: Turns, tools: list[Tool]) -> tuple[Trajectory, list[int]]:
    """The whole run, and which of its steps are the completion's."""
    asked, answered = _turns(prompt, "user"), _turns(completion, "assistant")
    try:
        earlier = sum(message.role == "assistant" for message in parse_messages(asked))
    except RecordError as error:
        raise MisstepError(f"a prompt cannot be read: {error}") from None
    run = Trajectory(messages=parse_messages(asked + answered), tools=tools)
    return run, run.steps[earlier:]


def _turns(given: Turns, role: str) -> list[dict[str, Any]]:
    return [{"role": role, "content": given}] if isinstance(given, str) else list(given)


def _tools(given: str | Sequence[Any]) -> list[Tool]:
    try:
        listed = jsonio.loads(given) if isinstance(given, str) else list(map(_schema, given))
        return parse_tools(listed)
    except (RecordError, ValueError) as error:
        raise MisstepError(f"the tools cannot be read: {error}") from None


def _schema(tool: Any) -> Any:
    if not callable(tool):
        return tool
    # The very schema that the chat template shows to the policy.
    from transformers.utils.chat_template_utils import get_json_schema

    return get_json_schema(tool)
