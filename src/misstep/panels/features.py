"""What a learned panel sees: a run's shape, its members' votes, and the words of their reasons.

Ids, subsets and the agent's name never get here. Stored weights depend on every column, so a
change to the columns, here or in `chain.py`, needs a new panel format.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from misstep.core.labels import Label
from misstep.core.verdict import Finding, Verdict, with_sound_causes

_WORD = re.compile(r"[^\W\d_]{2,}")
# A term that under a fifth of the members use is noise, and would double the time to fit.
_LEAST_SHARE_OF_MEMBERS = 0.2

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

COLUMN_LABELS: tuple[Label, ...] = (-1, 0, 1)
"""The order of every column of labels."""

SHAPE_COLUMNS = 13
VOTE_COLUMNS = 20
"""For each member. The last is its vote on the outcome."""


class Ballot(NamedTuple):
    """What the members said about one run."""

    steps: list[int]
    verdicts: dict[str, Verdict]
    """By member. One that failed or was not asked is absent."""

    @classmethod
    def of(cls, verdicts: Mapping[str, Verdict | None], steps: Iterable[int] = ()) -> Self:
        """Where the run is not at hand, its steps are those that any member labelled."""
        given = {name: each for name, each in verdicts.items() if each and each.step_labels}
        labelled = {step for verdict in given.values() for step in verdict.step_labels}
        return cls(sorted(set(steps) or labelled), given)

    def among(self, members: Sequence[str]) -> dict[str, Verdict]:
        return {name: self.verdicts[name] for name in members if name in self.verdicts}

    def explained(
        self, members: Sequence[str], labels: dict[int, Label], outcome: Label | None
    ) -> Verdict:
        """A verdict whose reasons are those of the first member that chose the same label."""
        voters = self.among(members)
        findings = {}
        for step, label in labels.items():
            said = [(v.step_labels.get(step), v.steps.get(step)) for v in voters.values()]
            agreeing = (each for given, each in said if given == label and each and each.reason)
            irreversible = any(each.irreversible for _, each in said if each)
            findings[step] = replace(
                next(agreeing, Finding()), irreversible=irreversible, probabilities=None
            )
        reasons = (each.final_reason for each in voters.values() if each.final_label == outcome)
        return with_sound_causes(
            Verdict(
                step_labels=labels,
                steps=findings,
                final_label=outcome,
                final_reason=next(filter(None, reasons), None),
                members=list(voters),
            )
        )


@dataclass(frozen=True)
class Words:
    """The words of the members' reasons, counted."""

    counts: sparse.csr_array
    """A row for each thing that was explained: how many members used each term for it."""
    terms: Sequence[str]
    """Words, and pairs of words."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        """Each row holds every member's reason for one thing."""
        columns: dict[str, int] = {}
        cells: list[int] = []
        counts: list[int] = []
        row_ends = [0]
        for reasons in rows:
            used: Counter[str] = Counter()
            for reason in filter(None, reasons):
                words = _WORD.findall(reason.lower())
                used.update({*words, *map(" ".join, pairwise(words))})
            fewest = _LEAST_SHARE_OF_MEMBERS * len(reasons)
            kept = [term for term, count in used.items() if count >= fewest]
            cells += [columns.setdefault(term, len(columns)) for term in kept]
            counts += map(used.__getitem__, kept)
            row_ends.append(len(cells))
        matrix = (np.array(counts, dtype=float), np.array(cells, dtype=np.int64), row_ends)
        return cls(sparse.csr_array(matrix, shape=(len(row_ends) - 1, len(columns))), list(columns))

    def take(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.counts[rows], self.terms)

    def blank(self) -> Self:
        return type(self)(self.counts[:, :0], ())

    def among(self, vocabulary: Sequence[str]) -> sparse.csr_array:
        """The columns for these terms, each row scaled to length 1."""
        wanted = {term: column for column, term in enumerate(vocabulary)}
        found = [(own, wanted[term]) for own, term in enumerate(self.terms) if term in wanted]
        picks = tuple(np.array(found, dtype=np.int64).reshape(-1, 2).T)
        shape = (len(self.terms), len(vocabulary))
        chosen = self.counts @ sparse.csr_array((np.ones(len(found)), picks), shape=shape)
        # Sums must not depend on the order in which a set gave its terms.
        chosen.sort_indices()
        norms = np.sqrt(chosen.power(2).sum(axis=1))
        return sparse.csr_array(sparse.diags_array(1 / np.maximum(norms, 1e-9)) @ chosen)


@dataclass(frozen=True)
class Evidence:
    """A row for each step of some runs, one run after another."""

    lengths: Ints
    common: Floats
    """The run's shape, then the members' votes on average."""
    individual: Floats
    """How each member departs from that average."""
    step_words: Words
    outcome_words: Words
    """A row for each run."""

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def run_of_step(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def take(self, runs: NDArray[np.bool_]) -> Self:
        rows = runs[self.run_of_step]
        return type(self)(
            self.lengths[runs],
            self.common[rows],
            self.individual[rows],
            self.step_words.take(rows),
            self.outcome_words.take(runs),
        )

    def shape_only(self) -> Self:
        columns = (self.common[:, :SHAPE_COLUMNS], self.individual[:, :0])
        return type(self)(
            self.lengths, *columns, self.step_words.blank(), self.outcome_words.blank()
        )


def gather(ballots: Sequence[Ballot], members: Sequence[str]) -> Evidence:
    """Every ballot must have a verdict from one of the members at least."""
    common, individual, step_reasons, outcome_reasons = [], [], [], []
    for ballot in ballots:
        voters = ballot.among(members)
        verdicts = list(voters.values())
        votes = _votes(verdicts, ballot.steps)
        mean = votes.mean(axis=0)
        # An absent member is taken to say what the others do.
        departures = np.zeros((len(members), *mean.shape))
        departures[[name in voters for name in members]] = votes - mean
        common.append(np.hstack([_shape(ballot.steps), mean]))
        individual.append(np.hstack(list(departures)) if len(members) > 1 else mean[:, :0])
        step_reasons += [
            [each.steps[step].reason if step in each.steps else "" for each in verdicts]
            for step in ballot.steps
        ]
        outcome_reasons.append([each.final_reason or "" for each in verdicts])
    return Evidence(
        np.array([len(ballot.steps) for ballot in ballots]),
        np.vstack(common),
        np.vstack(individual),
        Words.of(step_reasons),
        Words.of(outcome_reasons),
    )


def _shape(steps: list[int]) -> Floats:
    count, order = len(steps), np.arange(len(steps))
    # More than one message between two steps means several results, or a new turn.
    busy = np.diff(steps) > 2
    columns = (
        np.log1p(order),
        np.log(count - order),
        (order + 0.5) / count,
        order == 0,
        order == 1,
        order == count - 2,
        order == count - 1,
        np.append(busy, False),
        np.append(False, busy),
        np.log(count),
        busy.sum() / count,
        steps[0] == 1,
        steps[0] > 2,
    )
    return _side_by_side(columns, count)


def _votes(verdicts: Sequence[Verdict], steps: list[int]) -> Floats:
    """By member, step and column."""
    shares = np.array([[_shares(verdict, step) for step in steps] for verdict in verdicts])
    error, neutral, good = np.moveaxis(shares, 2, 0)
    order = np.arange(len(steps))
    errors_before = error.cumsum(axis=1) - error
    errors_after = error.sum(axis=1, keepdims=True) - errors_before - error
    neutrals_before = neutral.cumsum(axis=1) - neutral
    columns = (
        error,
        neutral,
        good,
        error * (errors_before < 0.5),
        neutral * (errors_before + neutrals_before < 0.5),
        *(_shifted(error, by) for by in (-2, -1, 1, 2)),
        *(_shifted(neutral, by) for by in (-1, 1)),
        errors_before >= 0.5,
        errors_after >= 0.5,
        errors_before / np.maximum(order, 1),
        errors_after / np.maximum(order[::-1], 1),
        neutrals_before / np.maximum(order, 1),
        error.mean(axis=1, keepdims=True),
        neutral.mean(axis=1, keepdims=True),
        error[:, -1:],
        np.array([[verdict.final_label == -1] for verdict in verdicts]),
    )
    return _side_by_side(columns, *error.shape)


def _side_by_side(columns: Sequence[ArrayLike], *shape: int) -> Floats:
    table = np.empty((*shape, len(columns)))
    for place, column in enumerate(columns):
        table[..., place] = column
    return table


def _shares(verdict: Verdict, step: int) -> tuple[float, ...]:
    """A member's own probabilities where it has them, and all zero where it gave no label."""
    if (finding := verdict.steps.get(step)) and finding.probabilities:
        return tuple(finding.probabilities.get(label, 0.0) for label in COLUMN_LABELS)
    given = verdict.step_labels.get(step)
    return (given == -1, given == 0, given == 1)


def _shifted(votes: Floats, by: int) -> Floats:
    """Each step's neighbour's vote, or zero past the ends of the run."""
    padded = np.zeros((len(votes), votes.shape[1] + 4))
    padded[:, 2:-2] = votes
    return padded[:, 2 + by : 2 + by + votes.shape[1]]
