"""An edit that is made again after it failed and was undone."""

from itertools import takewhile

from misstep.coding.account import Account, Action
from misstep.coding.edits import Edit
from misstep.core.verdict import Remark
from misstep.core.words import brief


def circles(action: Action, account: Account) -> Remark | None:
    if len(account.edits) < 2:
        return None
    # With any other change in between, the same edit may now work.
    first, undoing = account.edits[-2:]
    again = next((edit for edit in action.edits if _undoes(edit, undoing)), None)
    if not again or not _undoes(undoing, first):
        return None
    with_it, without = (
        _failure(account, first.step, undoing.step),
        _failure(account, undoing.step, action.step),
    )
    # A fix is often taken out for a moment, to see the test fail, or fail the same, without it.
    is_dilemma = with_it and without and not _is_baseline(with_it, without)
    is_habit = len(account.edits) > 3 and _undoes(first, account.edits[-3]) and with_it
    if not with_it or not (is_dilemma or is_habit or not _ran(account, undoing.step, action.step)):
        return None
    reason = (
        f"Makes again the edit to `{brief(again.path)}` from step {first.step}, "
        f"which failed at step {with_it.step} and was undone at step {undoing.step}."
    )
    change = (again.added or again.removed)[0]
    return Remark(
        "loop", reason, [action.quoted(change), *(run.quoted() for run in with_it.verifications)]
    )


def _undoes(later: Edit, edit: Edit) -> bool:
    if later.path != edit.path or edit.is_tracing or not (edit.added or edit.removed):
        return False
    return (later.removed, later.added) == (edit.added, edit.removed)


def _ran(account: Account, start: int, end: int) -> list[Action]:
    between = takewhile(lambda action: action.step >= start, reversed(account.actions))
    return [
        one
        for one in between
        if one.step < end and not one.only_reads and (one.verifications or not one.edits)
    ]


def _failure(account: Account, start: int, end: int) -> Action | None:
    return next((action for action in _ran(account, start, end) if action.failed), None)


def _is_baseline(with_it: Action, without: Action) -> bool:
    """The same tests fail either way, so the edit is not to blame."""
    names, others = (
        {name for run in action.verifications for name in run.failed_tests}
        for action in (with_it, without)
    )
    return bool(names & others)
