"""The labels that judges are measured against, and how verdicts are joined to them."""

from collections.abc import Iterable

from misstep.core.errors import MisstepError
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.evaluation.published import SUBSETS, is_benchmark
from misstep.labelling.provenance import PROVENANCE
from misstep.metrics.pairs import Pair, pair_up
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR
from misstep.readers.predictions import Recorded


class AnswerKey:
    def __init__(self, labelled: Iterable[Trajectory]) -> None:
        every = list(labelled)
        runs = [run for run in every if run.step_labels or run.meta.get(FIRST_ERROR_ONLY)]
        if not runs:
            raise MisstepError(
                f"none of the {len(every):,} runs in the labels has `step_labels`, "
                "so there is nothing to score steps against"
            )
        kinds = {bool(run.meta.get(FIRST_ERROR_ONLY)): run for run in runs}
        if len(kinds) > 1:
            raise MisstepError(
                f"the labels of {kinds[True].record_id} stop at the first error, while those of "
                f"{kinds[False].record_id} cover every step: score the two kinds apart"
            )
        self.protocol = FIRST_ERROR if True in kinds else EVERY_STEP
        # A team's own labels for a benchmark's runs are not those behind the published figures.
        reviewed = any(PROVENANCE in run.meta for run in runs)
        self.is_benchmark = is_benchmark(self.protocol, runs) and not reviewed
        if self.is_benchmark:
            order = list(SUBSETS[self.protocol.name])
            runs.sort(key=lambda run: order.index(run.dataset or ""))
        self.runs = runs
        self.left_out = len(every) - len(runs)
        """Runs that came with no step labels."""

    def pairs(self, judge: Recorded, *, only_predicted: bool = False) -> list[Pair]:
        pairs = pair_up(self.runs, judge.verdicts, only_predicted=only_predicted)
        if all(pair.missing for pair in pairs):
            raise MisstepError(
                f"no verdict of {judge.name} has a label: its ids look like "
                f"{next(iter(judge.verdicts), None)!r}, and the labels' like "
                f"{self.runs[0].record_id!r}"
            )
        return pairs
