"""Which stored verdict a run may keep.

A verdict's key is its judge's `key` for the run, then a digest of the run's ids. So a changed
request finds nothing, and a run that was only renamed finds the verdict on its old name.
"""

from collections.abc import Iterable

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.settings import JobSettings
from misstep.grading.store import Store
from misstep.judges.base import Judge
from misstep.judges.released import as_released, mask_digest, released_mask


class Reuse:
    """Use it inside one of the store's transactions."""

    def __init__(self, store: Store, judge: Judge, settings: JobSettings) -> None:
        self._store, self._judge, self._reference = store, judge, settings.reference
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
        return key

    def migrate(self, runs: Iterable[Trajectory]) -> None:
        """Format 1's keys are of the runs as they were read then, which only the store has."""
        for run in runs:
            self._settle(run)

    def _settle(self, run: Trajectory) -> tuple[str, bool]:
        seen, store = run.for_judge(reference=self._reference), self._store
        request = self._judge.key(seen)
        key = f"{request}-{jsonio.digest(_ids(run))[:16]}"
        if not self._has_results:
            return key, False
        if store.finished(key):
            return key, True
        if self._released and store.rename(_released_key(self._released, run, seen), key):
            return key, True
        if result := store.finished(request):
            verdict = store.decode(result, Verdict).about(run, self._judge.name)
            store.set_results([(key, True, jsonio.dumps(verdict))])
        return key, bool(result)


def _ids(run: Trajectory) -> dict[str, object]:
    names = ("record_id", "task_id", "dataset", "query_index", "sample_index")
    return {name: getattr(run, name) for name in names}


def _released_judge(judge: Judge, settings: JobSettings) -> tuple[str, str] | None:
    """The judge's name, and its part of a key in format 1. That format kept no requests, so its
    `run.json` has to show that the model, the settings and the rubric are today's."""
    if not (then := settings.migrated_from):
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
