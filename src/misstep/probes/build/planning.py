"""What to do next, and in what order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from misstep.judges.builtin.steps import Call
from misstep.probes.build.calls import label, shape, written
from misstep.probes.build.rollouts import Draft, Moment, Rollout, moments

_THEN = ", then "
_LONGEST_PLAN = 5


def next_steps(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    at = (moment for moment in moments(rollouts) if not moment.follows_failure)
    return _next_steps(at, _LookUps(rollouts), "What should the agent call next?")


def recoveries(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    at = (moment for moment in moments(rollouts) if moment.follows_failure)
    return _next_steps(at, _LookUps(rollouts), "The last call failed. What should be called now?")


def plans(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    """A plan ends at the user's next turn, since nobody could foresee what that brings."""
    for moment in moments(rollouts):
        if not moment.call or not moment.before or moment.before[-1].role != "user":
            continue
        calls = [call for call in _until_user(moment) if not call.failed]
        stages = [name for name, _ in groupby(map(label, calls))]
        sound = all(c.step in moment.rollout.askable and moment.is_needed(c) for c in calls)
        if len(stages) > 1 and sound:
            yield _plan(moment, _THEN.join(stages[:_LONGEST_PLAN]))


class _LookUps:
    """A first read of something that the run has named is never wrong, even if no run made it."""

    def __init__(self, rollouts: Sequence[Rollout]) -> None:
        self._needs = {
            (label(call), frozenset(shape(each.value) for each in call.identifiers))
            for rollout in rollouts
            for call in rollout.calls
            if call.reads and call.worked and (call.identifiers or call.is_command)
        }

    def open_at(self, moment: Moment) -> set[str]:
        named = set(map(shape, moment.identifiers))
        used = {label(call) for call in moment.earlier if call.worked and not call.is_command}
        return {name for name, shapes in self._needs if shapes <= named} - used


def _next_steps(at: Iterable[Moment], look_ups: _LookUps, ask: str) -> Iterator[Draft]:
    for moment in at:
        if (call := moment.call) and moment.is_needed(call):
            valid = look_ups.open_at(moment) | set(map(label, moment.valid))
            yield _next_step(moment, call, ask, valid)


def _next_step(moment: Moment, call: Call, ask: str, valid: set[str]) -> Draft:
    return Draft(
        moment=moment,
        ask=ask,
        right=label(call),
        is_wrong=lambda option: option not in valid,
        preferred=frozenset(label(each) for run in moment.rollout.failures for each in run.calls),
        to_degrade=written(call.name, call.arguments or {}),
    )


def _plan(moment: Moment, plan: str) -> Draft:
    useful = set(map(label, [*moment.valid, *moment.outstanding]))
    return Draft(
        moment=moment,
        ask="Which plan should the agent follow from here? A tool may be called several times.",
        right=plan,
        is_wrong=lambda option: not useful.issuperset(option.split(_THEN)),
        to_degrade=plan,
    )


def _until_user(moment: Moment) -> list[Call]:
    messages = moment.rollout.run.messages
    turns = (n for n in range(moment.step, len(messages)) if messages[n].role == "user")
    end = next(turns, len(messages))
    return [call for call in moment.rollout.calls if moment.step <= call.step < end]
