"""All the calls of a task's successful rollouts, indexed once for every step that asks of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from misstep.judges.builtin.steps import Call
from misstep.probes.build.calls import identity, label

Choice = NDArray[np.bool_]
"""For each of `SuccessfulCalls.calls`, whether it is chosen."""

_State = tuple[int, int]


class SuccessfulCalls:
    def __init__(self, rollouts: Sequence[Sequence[Call]]) -> None:
        self.calls = [call for calls in rollouts for call in calls]
        self.by_identity = Counter(key for calls in rollouts for key in set(map(identity, calls)))
        """How many rollouts make each call."""
        self.by_action = Counter(key for calls in rollouts for key in {c.action for c in calls})
        self._codes = {key: code for code, key in enumerate(self.by_identity)}
        self._identities = np.array([self._codes[identity(call)] for call in self.calls], int)
        self._names, self._labels = np.unique(
            np.array(list(map(label, self.calls)), object), return_inverse=True
        )
        self._writes = np.array([call.writes for call in self.calls], bool)
        self._first_places = np.full((len(rollouts), len(self._codes)), np.inf)
        self._repeats: list[tuple[object, int]] = []
        by_state: dict[_State, list[int]] = defaultdict(list)
        for first_places, calls in zip(self._first_places, rollouts, strict=True):
            made: Counter[object] = Counter()
            passed: dict[int, set[_State]] = defaultdict(set)
            for place, (call, state) in enumerate(zip(calls, states(calls), strict=False)):
                passed[call.step].add(state)
                for each in passed[call.step]:
                    by_state[each].append(len(self._repeats))
                if not made[key := identity(call)]:
                    first_places[self._codes[key]] = place
                self._repeats.append((key, made[key]))
                made[key] += 1
        self._by_state = {state: np.array(places) for state, places in by_state.items()}

    def steps_in(self, own: Sequence[Call]) -> NDArray[np.float64]:
        """The step at which one rollout makes each call, repeats counted. Infinite for never."""
        steps = defaultdict(list)
        for call in own:
            steps[identity(call)].append(call.step)
        return np.array(
            [steps[key][n] if n < len(steps[key]) else np.inf for key, n in self._repeats]
        )

    def made_from(self, state: _State) -> Choice:
        """The calls made in this state, and the rest of their steps."""
        chosen = np.zeros(len(self.calls), bool)
        chosen[self._by_state.get(state, [])] = True
        return chosen

    def writes_only_after(self, read: Call) -> Choice:
        """The writes that no rollout makes before this read."""
        places = self._first_places
        in_time = np.isfinite(places) & (places <= places[:, [self._codes[identity(read)]]])
        return np.asarray(self._writes & ~in_time.any(axis=0)[self._identities])

    def labels(self, chosen: Choice) -> set[str]:
        return set(self._names[np.flatnonzero(np.bincount(self._labels[chosen]))])

    def has_rival(self, call: Call, chosen: Choice) -> bool:
        """Whether a chosen call does what this one does, with other values."""
        alike = chosen & (self._labels == np.searchsorted(self._names, label(call)))
        return bool((self._identities[alike] != self._codes[identity(call)]).any())


def states(calls: Sequence[Call]) -> Iterator[_State]:
    """Before each call and after the last, the size and hash of the set of calls that worked.

    Users word things differently in each rollout, so that is all that a state is.
    """
    made: set[object] = set()
    total = 0
    for call in calls:
        yield len(made), total
        if not call.failed and (key := identity(call)) not in made:
            made.add(key)
            total += hash(repr(key))
    yield len(made), total
