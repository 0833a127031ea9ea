"""Whether labels that came without their runs name each step by its message's index."""

from collections.abc import Collection, Iterable, Mapping

from misstep.core.errors import MisstepError
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory

_RULE = "a step is named by its index in `messages`, from 0, as the report shows it"


def check_numbering(
    labelled: Iterable[Trajectory], steps: Mapping[str, Collection[int]]
) -> str | None:
    """Refuse labels that count steps 1, 2, 3, and describe any others that miss a step.

    All are refused together: in some runs a count is also an index, but of another step.
    """
    runs = [
        (run, set(run.step_labels), set(steps[run.record_id]))
        for run in labelled
        if run.step_labels and steps.get(run.record_id)
        if not run.messages and not run.meta.get(FIRST_ERROR_ONLY)
    ]
    # A judge may stop early or leave gaps, so only a label in place of a known step is astray.
    astray = [
        (run, min(given - known), sorted(known))
        for run, given, known in runs
        if known - given and min(given - known, default=max(known)) < max(known)
    ]
    if not astray:
        return None
    run, stray, known = astray[0]
    listed = ", ".join(map(str, known[:6])) + (", …" if known[6:] else "")
    fault = f"{run.source}: {run.record_id!r} has a label for {stray}, but its steps are {listed}"
    counted = [max(given) <= len(known) for _, given, known in runs]
    if 2 * sum(counted) > len(counted):
        raise MisstepError(f"{fault}. These labels seem to count steps 1, 2, 3, but {_RULE}")
    return f"Runs with a label that is on no step: {len(astray):,}. {fault}; {_RULE}."
