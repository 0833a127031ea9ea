"""The account that a coding session opens with in the report. `static/account.js` draws it."""

import logging
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from misstep.coding.account import Account, account_of
from misstep.coding.claims import claims_in
from misstep.coding.edits import Edit
from misstep.coding.files import is_scratch, is_source, is_within
from misstep.coding.runners import Verification
from misstep.core.trajectory import Trajectory
from misstep.core.words import spoken
from misstep.pages.wording import one_line

# The step itself holds all of an edit, so its diff may be cut.
_DIFF_LINES = 60
_LINE_LENGTH = 300
_LONGEST_COMPARED = 100_000
_CLAIMS = 4
_CLOSING_LENGTH = 300

# A call with none of these words names no command and no file, and needs no parsing.
_MAY_BE_CODING = re.compile(r"command|cmd|keystrokes|[pP]ath|[fF]ile|input|patch|diff")
_log = logging.getLogger(__name__)

_FILE_ORDER = ("changed", "deleted", "created", "restored", "temporary")


class _Edit(Struct, omit_defaults=True):
    step: int
    kind: str
    diff: str = ""
    cut: int = 0
    """The lines of the diff that are left out."""


class _File(Struct):
    path: str
    state: str
    """One of `_FILE_ORDER`."""
    edits: list[_Edit]


class _Check(Struct, omit_defaults=True):
    """The last run of one command."""

    kind: str
    command: str
    step: int
    passed: bool | None
    counts: dict[str, int]
    times: int
    outdated: bool
    """Source code was changed after it."""


class _Closing(Struct):
    step: int
    claims: list[str]
    words: str


class ShownAccount(Struct):
    requests: list[int]
    """Positions of messages, whose text the page has."""
    files: list[_File]
    checks: list[_Check]
    """The latest first."""
    closing: _Closing | None


def shown_account(run: Trajectory) -> ShownAccount | None:
    """None if it is not a coding run."""
    calls = (call.function for message in run.messages for call in message.tool_calls)
    if not any(_MAY_BE_CODING.search(call.arguments) for call in calls):
        return None
    try:
        account = account_of(run.messages)
    except Exception as error:  # noqa: BLE001 - one odd session must not stop a job
        _log.warning("no account of %r, which is a bug to report: %.200r", run.record_id, error)
        return None
    if not account.is_coding:
        return None
    files = sorted(_files(account), key=lambda file: _FILE_ORDER.index(file.state))
    code = (file for file in files if file.state != "temporary" and is_source(file.path))
    last_edit = max((file.edits[-1].step for file in code), default=-1)
    return ShownAccount(
        requests=[request.message for request in account.requests],
        files=files,
        checks=_checks(account.verifications, last_edit),
        closing=_closing(run),
    )


def _files(account: Account) -> Iterator[_File]:
    by_path: dict[str, list[Edit]] = {}
    for edit in account.edits:
        # One file may be named by an absolute path and by a relative one.
        known = account.files.get(edit.path)
        by_path.setdefault(known.path if known else edit.path, []).append(edit)
    deletions = [edits[-1] for edits in by_path.values() if edits[-1].kind == "deleted"]
    # The project itself may lie in a temporary folder.
    works_elsewhere = not all(map(is_scratch, by_path))
    for path, edits in by_path.items():
        state = "temporary" if _held_only_own(edits[0], account) else _state(edits, deletions)
        if state == "temporary" or (works_elsewhere and is_scratch(path) and state != "changed"):
            yield _File(one_line(path), "temporary", [_Edit(one.step, one.kind) for one in edits])
        else:
            yield _File(one_line(path), state, list(map(_edit, edits)))


def _held_only_own(edit: Edit, account: Account) -> bool:
    """A deleted folder that `mkdir -p` made on the way to the run's own files."""
    earlier = account.edits if edit.kind == "deleted" and not is_source(edit.path) else ()
    inside = [
        one.path for one in earlier if one.step < edit.step and is_within(one.path, edit.path)
    ]
    return bool(inside) and all(map(account.files.is_own, inside))


def _state(edits: list[Edit], deletions: list[Edit]) -> str:
    first, last = edits[0], edits[-1]
    is_gone = last.kind == "deleted" or any(
        is_within(last.path, one.path) or ("*" in one.path and fnmatchcase(last.path, one.path))
        for one in deletions
        if one.step > last.step
    )
    if first.kind == "created":
        return "temporary" if is_gone else "created"
    return "deleted" if is_gone else "restored" if last.kind == "restored" else "changed"


def _edit(edit: Edit) -> _Edit:
    # Comparing two long texts can take quadratic time.
    is_long = edit.old and len(edit.old) + len(edit.new) > _LONGEST_COMPARED
    lines = [] if is_long or edit.kind == "deleted" else edit.diff.splitlines()
    shown = (
        line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…"
        for line in lines[:_DIFF_LINES]
    )
    return _Edit(edit.step, edit.kind, "\n".join(shown), max(len(lines) - _DIFF_LINES, 0))


def _checks(runs: list[Verification], last_edit: int) -> list[_Check]:
    latest: dict[str, _Check] = {}
    for run in reversed(runs):
        if check := latest.get(run.command):
            check.times += 1
        else:
            latest[run.command] = _Check(
                kind=run.kind,
                command=one_line(run.command),
                step=run.step,
                passed=run.passed,
                counts=run.counts,
                times=1,
                outdated=run.step < last_edit,
            )
    return list(latest.values())


def _closing(run: Trajectory) -> _Closing | None:
    for step in reversed(run.steps):
        if said := spoken(run.messages[step].content):
            claims = list(dict.fromkeys(one_line(claim.text) for claim in claims_in(said)))
            return _Closing(step, claims[:_CLAIMS], one_line(said, _CLOSING_LENGTH))
    return None
