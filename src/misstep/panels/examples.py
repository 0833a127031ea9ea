"""Labelled runs with their members' verdicts, and how they are split for fitting and testing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.answer_key import AnswerKey
from misstep.evaluation.published import task_family
from misstep.metrics.pairs import Pair
from misstep.panels.ballot import Ballot
from misstep.panels.features import Evidence, gather
from misstep.readers.predictions import Recorded

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Examples:
    """Runs that at least one of `members` has a verdict on."""

    members: list[str]
    truths: list[Trajectory]
    ballots: list[Ballot]
    evidence: Evidence = field(repr=False)

    @classmethod
    def of(cls, judges: Sequence[Recorded], key: AnswerKey) -> Self:
        for judge in judges:
            _refuse_leak(judge, key.pairs(judge, only_predicted=True))
        truths, ballots = [], []
        for run in key.runs:
            ballot = Ballot.of({j.name: j.verdicts.get(run.record_id) for j in judges}, run.steps)
            if ballot.verdicts:
                truths.append(run)
                ballots.append(ballot)
        members = sorted(judge.name for judge in judges)
        if not ballots:
            raise MisstepError(f"every labelled run is unscored by {', '.join(members)}")
        return cls(members, truths, ballots, gather(ballots, members))

    def __len__(self) -> int:
        return len(self.truths)

    @property
    def families(self) -> list[str]:
        return [task_family(run) for run in self.truths]

    def take(self, chosen: Mask) -> Self:
        truths, ballots = (list(compress(each, chosen)) for each in (self.truths, self.ballots))
        return type(self)(self.members, truths, ballots, self.evidence.take(chosen))  # type: ignore[arg-type]

    def heard_by(self, members: Sequence[str]) -> Self:
        """The runs that these members have a verdict on, with their evidence alone."""
        heard = self.take(np.array([bool(ballot.among(members)) for ballot in self.ballots]))
        if not heard:
            raise MisstepError(f"every labelled run is unscored by {', '.join(members)}")
        members = sorted(set(members))
        return type(self)(members, heard.truths, heard.ballots, gather(heard.ballots, members))

    def folds(self, count: int, seed: int) -> Iterator[Mask]:
        """The runs held out in each fold. A task stays whole, and subsets are dealt evenly."""
        subset_of = {task_family(run): run.dataset or "" for run in self.truths}
        tasks = sorted(subset_of)
        np.random.default_rng(seed).shuffle(tasks)
        tasks.sort(key=subset_of.__getitem__)
        fold_of = {task: position % count for position, task in enumerate(tasks)}
        dealt = np.array([fold_of[task] for task in self.families])
        return (dealt == fold for fold in range(min(count, len(tasks))))

    def pairs(self, verdicts: Sequence[Verdict | None]) -> list[Pair]:
        return list(map(Pair, self.truths, verdicts))


def _refuse_leak(judge: Recorded, pairs: Sequence[Pair]) -> None:
    """Some published step scores end at the true first error, whatever the judge made of it."""
    missed = [
        pair
        for pair in pairs
        if pair.first_error_call == "missed"
        and pair.true_error != max(pair.truth.steps, default=pair.true_error)
    ]
    cut_there = sum(max(pair.given_labels, default=None) == pair.true_error for pair in missed)
    if cut_there >= 5 and 2 * cut_there > len(missed):
        raise MisstepError(
            f"the predictions of {judge.name} stop at the true first error, so their length gives "
            "the label away and a panel must not learn from them"
        )
