"""Which later steps would rest on a step, were it wrong: for a person's review, and a breach.

A step depends on an earlier one when it repeats its call, uses a value that it brought into the
run, or is the reply that sums up the same turn. This sees the text, and not what it means.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from misstep.core.trajectory import Trajectory, exchanges
from misstep.core.words import FILLER, spoken, tokens
from misstep.judges.builtin.claims import retracts
from misstep.judges.builtin.outcomes import Outcome, outcome_of

_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+)+")
# More of a message than this is a listing or a file, and only costs time.
_LONGEST_TEXT = 20_000


class _Step(NamedTuple):
    position: int
    rests_on: set[int]
    """Directly."""
    retracts: bool


def dependents(run: Trajectory) -> dict[int, list[int]]:
    """For each step that has any, the steps that depend on it, however indirectly.

    The chain ends at a correction: a step in it that takes something back, or a retry that works.
    """
    retried = _retries(run)
    found: defaultdict[int, list[int]] = defaultdict(list)
    live: dict[int, set[int]] = {}
    corrected: set[int] = set()
    for step in _read_steps(run):
        corrected.update(retried.get(step.position, ()))
        behind = set[int]().union(*(live[earlier] for earlier in step.rests_on)) - corrected
        if step.retracts:
            corrected |= behind
            behind = set()
        for origin in behind:
            found[origin].append(step.position)
        live[step.position] = behind | {step.position}
    return dict(sorted(found.items()))


def _retries(run: Trajectory) -> dict[int, list[int]]:
    """For a step whose call works, the earlier steps in which that tool failed."""
    failed: defaultdict[str, list[int]] = defaultdict(list)
    retried: defaultdict[int, list[int]] = defaultdict(list)
    for step, call, result in exchanges(run.messages):
        if result is None:
            continue
        outcome = outcome_of(run.messages[result], reads=False, runs_tests=False)
        if outcome in (Outcome.FAILED, Outcome.DECLINED):
            failed[call.function.name].append(step)
        else:
            retried[step] += (each for each in failed.pop(call.function.name, ()) if each < step)
    return retried


def _read_steps(run: Trajectory) -> Iterator[_Step]:
    asked_by = {each.result: each.step for each in exchanges(run.messages)}
    brought_by: dict[str, int | None] = {}
    turn: set[int] = set()
    for index, message in enumerate(run.messages):
        if message.role != "assistant":
            if message.role == "user":
                turn = set()
            for value in _values(message.content):
                brought_by.setdefault(value, asked_by.get(index))
            continue
        said = spoken(message.content)
        used = _values(said)
        for call in message.tool_calls:
            used |= _values(call.function.arguments)
            used.add(f"{call.function.name}({''.join(call.function.arguments.split())})")
        earlier = {brought_by.setdefault(value, index) for value in used}
        rests_on = {each for each in earlier if each is not None and each != index}
        if not message.tool_calls:
            rests_on, turn = rests_on | turn, set()
        yield _Step(index, rests_on, retracts(said[:_LONGEST_TEXT]))
        turn.add(index)


def _values(text: str) -> set[str]:
    """Ids, amounts and proper names: what is unlikely to turn up twice by chance."""
    text = text[:_LONGEST_TEXT]
    codes = {word for word in set(tokens(text)) if len(word) > 2 and not word.isalpha()}
    names = (set(name.lower().split()) - FILLER for name in set(_NAME.findall(text)))
    return codes | {" ".join(sorted(words)) for words in names if len(words) > 1}
