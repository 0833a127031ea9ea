"""From runs that edit files: which file, which fix, and which test."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from misstep.coding.account import Account
from misstep.coding.files import is_test
from misstep.judges.builtin.steps import Call
from misstep.probes.build.calls import spelling
from misstep.probes.build.rollouts import Draft, Moment, Rollout

_PATH = r"/?(?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]\w{0,4}\b"
_LONGEST_PATCH = 1500


class _Edit(NamedTuple):
    step: int
    path: str
    patch: str


def file_choices(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    for rollout in rollouts:
        edited = [edit.path for each in rollout.successes for edit in _edits(each)]
        for moment, edit in _asked(rollout, tests=False)[:1]:
            right = PurePosixPath(edit.path)
            seen = re.findall(_PATH, "\n".join(message.content for message in moment.before))
            # Options are spelt as the prompt spells them, so that a full path is no hint.
            longest_last = sorted(set(seen), key=lambda path: (len(path), path))
            paths = {PurePosixPath(path).name: path for path in longest_last}
            taken = {PurePosixPath(path).name for path in edited}
            tried = {PurePosixPath(e.path).name for run in rollout.failures for e in _edits(run)}
            distractors = [
                paths[name]
                for name in sorted(paths, key=lambda name: name not in tried)
                if name not in taken and name.endswith(right.suffix)
                if not is_test(paths[name])
            ]
            if distractors and right.name in paths:
                path = paths[right.name]
                yield Draft(
                    moment=moment,
                    ask="Which file should the agent change?",
                    right=path,
                    distractors=distractors,
                    value=path,
                )


def fixes(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    return _patches(rollouts, "Which change solves the problem?", tests=False)


def test_patches(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    return _patches(rollouts, "Which change to the tests checks the problem?", tests=True)


def _patches(rollouts: Sequence[Rollout], ask: str, *, tests: bool) -> Iterator[Draft]:
    """The last edit is asked, since an earlier one may have been a false start."""
    for rollout in rollouts:
        for moment, edit in _asked(rollout, tests=tests)[-1:]:
            also_right = [each.patch for run in rollout.successes for each in _edits(run)]
            good = set(map(spelling, also_right))
            failed = {
                spelling(each.patch): each.patch
                for run in rollout.failures
                for each in [each for each in _edits(run) if is_test(each.path) == tests][-1:]
                if len(each.patch) <= _LONGEST_PATCH
            }
            distractors = [patch for spelt, patch in failed.items() if spelt not in good]
            if len(edit.patch) <= _LONGEST_PATCH:
                yield Draft(
                    moment=moment,
                    ask=ask,
                    right=edit.patch,
                    distractors=distractors,
                    also_right=also_right,
                    to_degrade=edit.patch,
                )


def _asked(rollout: Rollout, *, tests: bool) -> list[tuple[Moment, _Edit]]:
    """A file that the run never saw before is a scratch script, unless it is a test."""
    edits = [(Moment(rollout, each.step), each) for each in _edits(rollout)]
    return [
        (moment, edit)
        for moment, edit in edits
        if is_test(edit.path) == tests and edit.step in rollout.askable
        if tests or moment.has_seen(PurePosixPath(edit.path).name)
    ]


def _edits(rollout: Rollout) -> list[_Edit]:
    return [edit for call in rollout.calls if not call.failed and (edit := _edit(call))]


def _edit(call: Call) -> _Edit | None:
    action = Account().action(call.step, call.name, call.arguments or {})
    edits = [edit for edit in action.edits if edit.new and edit.kind != "deleted"]
    if not edits or not re.fullmatch(_PATH, path := edits[0].path):
        return None
    return _Edit(call.step, path, action.line or f"In {path}:\n{edits[0].diff}")
