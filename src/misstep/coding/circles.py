"""Going round in circles: an edit made, undone and made again, or one failure over and over."""

import re
from itertools import takewhile

from misstep.coding.account import Account, Action
from misstep.coding.edits import Edit
from misstep.coding.files import is_source
from misstep.core.categories import WORTH_A_LOOK
from misstep.core.verdict import Quote, Remark
from misstep.core.words import brief, quote

_ERROR = re.compile(r"error|fail|not found", re.IGNORECASE)
_NUMBER = re.compile(r"0x\w+|[\d.=]+")
_RECENT = 30
_COMPARED = 2000


def same_failure(action: Action, account: Account) -> Remark | None:
    """Only worth a look: a second run may be meant to show the output again."""
    if not action.failed or action.edits:
        return None
    turn = account.requests[-1].message if account.requests else 0
    alike = []
    for earlier in reversed(account.actions[-_RECENT:]):
        if earlier.step < turn or _may_matter(earlier, action, account):
            break
        if earlier.failed and _gist(earlier) == _gist(action) != []:
            alike.append(earlier)
    # A run straight after the last is how a flaky test is told from a broken one.
    repeats = any(one.line == action.line and one is not account.actions[-1] for one in alike)
    # One remark is enough for a streak.
    if (
        not action.line
        or (action.only_reads and not repeats)
        or len(alike) != (1 if repeats else 2)
    ):
        return None
    reason = f"Fails just as step {alike[0].step} did, with no change in between that bears on it."
    return Remark(WORTH_A_LOOK, reason, [action.quoted(action.line), *_shown(action)])


def _may_matter(earlier: Action, action: Action, account: Account) -> bool:
    """Whether it could change how the action ends. Scratch scripts do not change the tests."""
    if earlier.only_reads or (earlier.failed and not earlier.edits):
        return False
    if not action.verifications or any(map(account.files.is_own, action.line.split())):
        return True
    own = account.files.is_own
    is_scratch = (
        one.reads or one.outputs or any(map(own, one.operands)) for one in earlier.commands
    )
    return not all(is_scratch) or not all(
        own(edit.path) and "/" not in edit.path for edit in earlier.edits
    )


def refused_again(account: Account, step: int, answer: str) -> Remark | None:
    """A harness answers a reply that it cannot run in the user's place, in the same words."""
    earlier = account.requests[-2:]
    if len(earlier) < 2 or not account.actions or account.actions[-1].step > earlier[0].message:
        return None
    if any(_NUMBER.sub("", one.text) != _NUMBER.sub("", answer.strip()) for one in earlier):
        return None
    reason = "The harness rejects at least three replies in a row, in the same words."
    return Remark(WORTH_A_LOOK, reason, [quote(step + 1, answer)])


def same_edit(action: Action, account: Account) -> Remark | None:
    for edit in action.edits:
        recent = account.edits[-_RECENT:] if edit.kind == "changed" and edit.added else []
        # To start again from a clean file is a way out of trouble.
        since = takewhile(lambda one: one.kind != "restored", reversed(recent))
        earlier = [one for one in since if (one.path, one.new) == (edit.path, edit.new)][::-1]
        steps = list(dict.fromkeys(one.step for one in earlier))
        if len(steps) == 2 and (failure := _failure(account, steps[-1], action.step)):
            name = brief(edit.path)
            reason = f"Makes the same edit to `{name}` as at steps {steps[-2]} and {steps[-1]}."
            return Remark(WORTH_A_LOOK, reason, [action.quoted(edit.added[0]), *_shown(failure)])
    return None


def redone_edit(action: Action, account: Account) -> Remark | None:
    if len(account.edits) < 2:
        return None
    # With any other change in between, the same edit may now work.
    first, undoing = account.edits[-2:]
    again = next((edit for edit in action.edits if _undoes(edit, undoing)), None)
    if not again or not (_undoes(undoing, first) or _is_rewritten(first, again)):
        return None
    with_it, without = (
        _failure(account, first.step, undoing.step),
        _failure(account, undoing.step, action.step),
    )
    # A fix is often taken out for a moment, to see the test fail, or fail the same, without it.
    is_baseline = (
        _is_baseline(with_it, without)
        if with_it and without
        else _ran(account, undoing.step, action.step)
    )
    if not with_it or is_baseline:
        return None
    reason = (
        f"Makes again the edit to `{brief(again.path)}` from step {first.step}, "
        f"which failed at step {with_it.step} and was undone at step {undoing.step}."
    )
    change = (again.added or again.removed)[0]
    return Remark("loop", reason, [action.quoted(change), *_shown(with_it)])


def _is_rewritten(first: Edit, again: Edit) -> bool:
    """A whole file is written as it was before. A scratch script is often rewritten to no harm."""
    return (
        first.is_whole
        and first.new == again.new
        and not (is_source(first.path) and "/" not in first.path)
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


def _gist(failure: Action) -> list[str]:
    """Without its times, addresses and line numbers."""
    return _NUMBER.sub("", failure.output[-_COMPARED:]).split()


def _shown(failure: Action) -> list[Quote]:
    return [run.quoted() for run in failure.verifications] or failure.quoted_output(_ERROR)


def _is_baseline(with_it: Action, without: Action) -> bool:
    """The same tests fail either way, so the edit is not to blame."""
    names, others = (
        {name for run in action.verifications for name in run.failed_tests}
        for action in (with_it, without)
    )
    return bool(names & others) and (
        with_it.line != without.line or _gist(with_it) == _gist(without)
    )
