"""What to do next, and in what order."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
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
        messages = moment.rollout.run.messages
        if not (moment.call and moment.step) or messages[moment.step - 1].role != "user":
            continue
        calls = [call for call in _until_user(moment) if not call.failed]
        stages = [name for name, _ in groupby(map(label, calls))]
        sound = all(c.step in moment.rollout.askable and moment.is_needed(c) for c in calls)
        if len(stages) > 1 and sound:
            yield _plan(moment, _THEN.join(stages[:_LONGEST_PLAN]))


class _LookUps:
    """A first read of something that the run has named is never wrong, even if no run made it."""

    def __init__(self, rollouts: Sequence[Rollout]) -> None:
        self._firsts = cache(_firsts)
        self._needs = {
            (label(call), frozenset(shape(each.value) for each in call.identifiers))
            for rollout in rollouts
            for call in rollout.calls
            if call.reads and call.worked and (call.identifiers or call.is_command)
        }

    def open_at(self, moment: Moment) -> set[str]:
        named, used = self._firsts(moment.rollout)
        now = moment.step
        return {
            name
            for name, shapes in self._needs
            if used.get(name, now) >= now and all(named.get(each, now) < now for each in shapes)
        }


def _firsts(rollout: Rollout) -> tuple[dict[str, int], dict[str, int]]:
    """Where each shape of identifier is first named, and where each tool first works."""
    worked = (call for call in rollout.calls[::-1] if call.worked and not call.is_command)
    named = {shape(each): position for position, each in rollout.identifiers}
    return named, {label(call): call.step for call in worked}


def _next_steps(at: Iterable[Moment], look_ups: _LookUps, ask: str) -> Iterator[Draft]:
    tried = cache(_tried_in_failures)
    for moment in at:
        if (call := moment.call) and moment.is_needed(call):
            valid = look_ups.open_at(moment) | moment.rollout.successful.labels(moment.valid)
            yield _next_step(moment, call, ask, valid, tried(moment.rollout))


def _tried_in_failures(rollout: Rollout) -> frozenset[str]:
    return frozenset(label(each) for run in rollout.failures for each in run.calls)


def _next_step(
    moment: Moment, call: Call, ask: str, valid: set[str], tried: frozenset[str]
) -> Draft:
    return Draft(
        moment=moment,
        ask=ask,
        right=label(call),
        is_wrong=lambda option: option not in valid,
        preferred=tried,
        to_degrade=written(call.name, call.arguments or {}),
    )


def _plan(moment: Moment, plan: str) -> Draft:
    useful = moment.rollout.successful.labels(moment.valid | moment.outstanding)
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
    return moment.rollout.calls[slice(*map(moment.rollout.calls_before, (moment.step, end)))]
