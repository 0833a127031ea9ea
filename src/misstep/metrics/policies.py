"""What the labels say about the agents that made the runs."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from misstep.core.labels import first_error
from misstep.core.trajectory import Trajectory
from misstep.metrics.error_analysis import share
from misstep.metrics.protocols import NO_SUBSET

_POLICY_FIELDS = ("policy_model", "model", "generator")
# A gap smaller than these, or one on fewer runs, is too slight to warn about.
_FEWEST_RUNS = 10
_LESS_SUCCESS = 0.05
_SHORTER = 0.9


class Policy(Struct, kw_only=True):
    name: str
    subset: str | None
    """None for all runs together."""
    runs: int
    success: float | None
    mean_steps: float
    good_steps: float | None
    flattered_beside: str | None = None
    """A policy that succeeds more often and works longer, yet shows fewer good steps."""


class RightAnswers(Struct):
    """Runs that end well, and how many of them hold a wrong step all the same."""

    right_answers: int
    with_flawed_steps: int
    share: float


def policies(runs: Sequence[Trajectory]) -> list[Policy]:
    """Each policy on all runs, then on each subset. Empty unless there are two to compare."""
    groups: dict[str | None, dict[str, list[Trajectory]]] = {None: {}}
    several_subsets = len({run.dataset for run in runs}) > 1
    for run in runs:
        if name := _policy_name(run):
            for subset in (None, run.dataset or NO_SUBSET) if several_subsets else (None,):
                groups.setdefault(subset, {}).setdefault(name, []).append(run)
    found: list[Policy] = []
    for subset, by_name in groups.items():
        rivals = [_policy(name, subset, own) for name, own in sorted(by_name.items())]
        for policy in rivals:
            policy.flattered_beside = _flattered_beside(policy, rivals)
        found += rivals if len(rivals) > 1 else []
    return found


def right_answers(runs: Iterable[Trajectory]) -> dict[str, RightAnswers]:
    flawed: dict[str, list[bool]] = {}
    for run in runs:
        if run.final_label == 1:
            has_error = first_error(run.step_labels or {}) is not None
            flawed.setdefault(run.dataset or NO_SUBSET, []).append(has_error)
    return {
        subset: RightAnswers(len(each), sum(each), sum(each) / len(each))
        for subset, each in flawed.items()
    }


def _policy_name(run: Trajectory) -> str | None:
    named = next((run.meta[field] for field in _POLICY_FIELDS if run.meta.get(field)), None)
    if named:
        return str(named)
    # In AgentProcessBench each sample index is one policy model.
    return None if run.sample_index is None else f"sample {run.sample_index}"


def _policy(name: str, subset: str | None, runs: list[Trajectory]) -> Policy:
    labels = [label for run in runs for label in (run.step_labels or {}).values()]
    outcomes = [run.final_label for run in runs if run.final_label is not None]
    return Policy(
        name=name,
        subset=subset,
        runs=len(runs),
        success=share(outcomes.count(1), len(outcomes)),
        mean_steps=len(labels) / len(runs),
        good_steps=share(labels.count(1), len(labels)),
    )


def _flattered_beside(policy: Policy, rivals: list[Policy]) -> str | None:
    if policy.success is None or policy.good_steps is None:
        return None
    outdone_by = [
        (rival.success, rival.name)
        for rival in rivals
        if min(policy.runs, rival.runs) >= _FEWEST_RUNS
        and rival.success is not None
        and rival.success >= policy.success + _LESS_SUCCESS
        and policy.mean_steps <= _SHORTER * rival.mean_steps
        and policy.good_steps > (rival.good_steps or 0)
    ]
    return max(outdone_by)[1] if outdone_by else None
