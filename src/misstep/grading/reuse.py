"""Which stored verdict a run may keep.

A verdict is stored under a quick key: the judge's name and fingerprint, and the run. Where a model
answered, a pointer to it is stored under the digest of the request, which takes longer to work
out. Any upgrade changes such a judge's quick keys, and the pointers then find each verdict whose
request is still the same.

With rules, the verdict that is shown is stored beside the judge's own, and is worked out from it
again in every job. So no change to an expression asks the judge anything.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory, is_stand_in
from misstep.core.verdict import Verdict
from misstep.grading.executors import Answer
from misstep.grading.settings import JobSettings
from misstep.grading.store import Store
from misstep.judges.base import Judge
from misstep.judges.released import as_released, mask_digest, released_mask
from misstep.readers.ids import task_of

WITH_RULES = "+rules"

Ruled = Callable[[Trajectory, Verdict], Verdict]
"""Lays the user's rules over a judge's verdict."""


class Reuse:
    """Use it inside one of the store's transactions."""

    def __init__(
        self, store: Store, judge: Judge, settings: JobSettings, ruled: Ruled | None = None
    ) -> None:
        self._ruled = ruled
        self._store, self._judge, self._reference = store, judge, settings.reference
        build = _build() if judge.traits.keyed_on_request else None
        self._settings = jsonio.digest([judge.name, dict(judge.fingerprint), settings.mask, build])
        self._has_results = store.has_results()
        self._released = _released_judge(judge, settings)
        results = (result for _, result in store.rows(every_item=False) if result)
        verdicts = (store.decode(result, Verdict) for result in results)
        self._was_scored = {each.record_id for each in verdicts if each.status == "done"}
        self.outdated = 0
        """How many runs had a verdict in the folder's last job, and cannot keep it."""

    def key(self, run: Trajectory) -> str:
        """The run's key. A verdict that it may keep is now stored under that."""
        key, is_kept = self._settle(run)
        self.outdated += not is_kept and run.record_id in self._was_scored
        if not self._ruled:
            return key
        if is_kept and (judged := self._store.finished(key)):
            ruled = self._ruled(run, self._store.decode(judged, Verdict))
            store_answers(self._store, {key + WITH_RULES: Answer(ruled)})
        return key + WITH_RULES

    def migrate(self, runs: Iterable[Trajectory]) -> None:
        """Format 1's keys are of the runs as they were read then, which only the store has."""
        for run in runs:
            self._settle(run)

    def _quick_key(self, run: Trajectory, seen: Trajectory) -> str:
        return jsonio.digest([self._settings, seen, _ids(run)])

    def _settle(self, run: Trajectory) -> tuple[str, bool]:
        seen, store, judge = run.for_judge(reference=self._reference), self._store, self._judge
        key = self._quick_key(run, seen)
        if not self._has_results or store.finished(key):
            return key, self._has_results
        request = judge.request_digest(seen) if judge.traits.keyed_on_request else None
        found = self._released and store.take(_released_key(self._released, run, seen))
        if not (found or request):
            keys = (
                self._quick_key(old, replace(seen, task_id=old.task_id))
                for old in _without_task(run)
            )
            found = next(filter(None, map(store.finished, keys)), None)
        if request and not found:
            # The run's own verdict, or else that on any run which made the same request.
            targets = store.pointers(_pointer(request, run)) or store.pointers(request)
            found = next(filter(None, map(store.finished, targets)), None)
        if found:
            verdict = store.decode(found, Verdict).about(run, judge.name)
            store_answers(store, {key: Answer(verdict, request)})
        return key, bool(found)


def store_answers(store: Store, answers: Mapping[str, Answer]) -> None:
    results = []
    for key, (verdict, request) in answers.items():
        results.append((key, verdict.status == "done", jsonio.dumps(verdict)))
        if request and verdict.status == "done":
            results.append((_pointer(request, verdict), False, key.encode()))
    store.set_results(results)


def _pointer(request: str, run: Trajectory | Verdict) -> str:
    return f"{request}-{jsonio.digest(run.record_id)[:16]}"


@cache
def _build() -> str:
    """While Misstep's files stay the same, so does every request that it makes."""
    files = sorted(Path(__file__).parents[1].rglob("*"))
    return jsonio.digest([jsonio.file_digest(f) for f in files if f.suffix in (".py", ".jinja")])


def _without_task(run: Trajectory) -> Iterator[Trajectory]:
    """The run as it may have been judged, before a harness or `--outcomes` named its task."""
    if not is_stand_in(run.task_id, run.record_id):
        for task in {run.record_id.partition("#")[0], task_of(run) or run.record_id}:
            yield from (replace(run, task_id=task, dataset=name) for name in {run.dataset, None})


def _ids(run: Trajectory) -> dict[str, object]:
    names = ("record_id", "task_id", "dataset", "query_index", "sample_index")
    return {name: getattr(run, name) for name in names}


def _released_judge(judge: Judge, settings: JobSettings) -> tuple[str, str] | None:
    """The judge's name, and its part of a key in format 1. That format kept no requests, so its
    `run.json` has to show that the model, the settings and the rubric are today's."""
    then = settings.migrated_from
    if not then or judge.fingerprint.get("version", 1) != 1:
        return None
    is_same = then.mask == settings.mask
    mask = released_mask(then.fingerprint) if is_same else mask_digest(settings.mask)
    fingerprint = as_released(judge.fingerprint, mask)
    return judge.name, jsonio.digest([judge.name, fingerprint])


def _released_key(judge: tuple[str, str], run: Trajectory, seen: Trajectory) -> str:
    """Spelt out, so that a new field of a run or a verdict cannot change it."""
    name, digest = judge
    hidden = "parent_id dataset query_index sample_index source step_labels final_label"
    shown = ("record_id", "task_id", "messages", "tools", "reference")
    blind = dict.fromkeys(hidden.split()) | {field: getattr(seen, field) for field in shown}
    unset = "error first_error final_label final_reason members"
    chances = ("first_error_probabilities", "final_probabilities")
    signed = {"format": 1, "judge": name, "status": "done", "step_labels": {}, "steps": {}}
    verdict = dict.fromkeys([*unset.split(), *chances]) | signed | _ids(run)
    return jsonio.digest([digest, blind | {"meta": {}}, verdict])
