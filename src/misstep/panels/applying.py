"""Applying a panel to its members' recorded verdicts."""

from collections.abc import Iterator, Sequence
from itertools import islice

from misstep.core.errors import MisstepError
from misstep.core.verdict import Verdict
from misstep.panels.ballot import Ballot
from misstep.panels.file import Panel
from misstep.readers.predictions import Recorded

_RUNS_AT_ONCE = 2000


def apply_panel(panel: Panel, name: str, judges: Sequence[Recorded]) -> list[Verdict]:
    """A verdict for each run that any member has a record of."""
    wanted, given = [member.name for member in panel.members], [judge.name for judge in judges]
    faults = [f"{each!r} is not a member" for each in given if each not in wanted]
    faults += (f"{each!r} is missing" for each in wanted if each not in given)
    if faults:
        raise MisstepError(
            f"{'; '.join(faults)}. The panel was fitted on {', '.join(wanted)}. If a member's "
            "verdicts are under another name, pass them as NAME=PATH"
        )
    runs: dict[str, Verdict] = {}
    for judge in judges:
        for record_id, verdict in judge.verdicts.items():
            runs.setdefault(record_id, verdict)
    return list(_decided(panel, name, judges, iter(runs.values())))


def seen_in_training(panel: Panel, verdicts: Sequence[Verdict]) -> int:
    tasks = set(panel.training.task_ids) if panel.training else set()
    return sum(verdict.task_id in tasks for verdict in verdicts)


def _decided(
    panel: Panel, name: str, judges: Sequence[Recorded], runs: Iterator[Verdict]
) -> Iterator[Verdict]:
    while batch := list(islice(runs, _RUNS_AT_ONCE)):
        ballots = [
            Ballot.of({j.name: j.verdicts.get(run.record_id) for j in judges}) for run in batch
        ]
        for run, verdict in zip(batch, panel.decide(ballots), strict=True):
            yield verdict.about(run, name)
