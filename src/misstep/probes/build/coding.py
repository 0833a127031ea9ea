"""From runs that edit files: which file, which fix, and which test."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from misstep.core.words import name_words, word_set
from misstep.judges.builtin.steps import Call, leaves
from misstep.probes.build.calls import command_of, spelling
from misstep.probes.build.rollouts import Draft, Moment, Rollout

_PATH = r"/?(?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]\w{0,4}\b"
_PATCHED = re.compile(rf"(?:^\+\+\+ (?:b/)?|^\*\*\* (?:Update|Add) File: )({_PATH})", re.MULTILINE)
_WRITTEN_BY_SHELL = re.compile(
    rf"(?:\bsed -i.* |\b(?:cat|echo|printf)\b.*> ?|\btee (?:-a )?)({_PATH})"
)
_PATH_KEYS = word_set("path file filename filepath")
_OLD_KEYS = word_set("old search find before original")
_NEW_KEYS = word_set("new replace replacement after content contents text code")
_TEST_WORDS = word_set("test tests spec specs")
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
                if not _is_test(paths[name])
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
                for each in [each for each in _edits(run) if _is_test(each.path) == tests][-1:]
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
        if _is_test(edit.path) == tests and edit.step in rollout.askable
        if tests or moment.has_seen(PurePosixPath(edit.path).name)
    ]


def _edits(rollout: Rollout) -> list[_Edit]:
    return [edit for call in rollout.calls if not call.failed and (edit := _edit(call))]


def _edit(call: Call) -> _Edit | None:
    texts = [(set(name_words(k)), v) for k, v in leaves(call.arguments or {}) if isinstance(v, str)]
    for text in [value for _, value in texts] or [call.written]:
        if patched := _PATCHED.search(text):
            return _Edit(call.step, patched[1], text.strip())
    if by_shell := _WRITTEN_BY_SHELL.search(command_of(call).partition("\n")[0]):
        return _Edit(call.step, by_shell[1], command_of(call))
    path = next((v for key, v in texts if key & _PATH_KEYS and re.fullmatch(_PATH, v)), None)
    lines = [
        f"{'-' if key & _OLD_KEYS else '+'} {line}"
        for key, value in texts
        if key & (_OLD_KEYS | _NEW_KEYS) and value != path
        for line in value.splitlines()
    ]
    is_edit = path and not call.reads and any(line.startswith("+") for line in lines)
    return _Edit(call.step, path, "\n".join([f"In {path}:", *lines])) if path and is_edit else None


def _is_test(path: str) -> bool:
    return not _TEST_WORDS.isdisjoint(name_words(path))
