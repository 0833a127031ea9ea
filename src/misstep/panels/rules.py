"""The ways in which a panel turns ballots into verdicts."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from misstep.core.labels import Label
from misstep.core.verdict import NO_ERROR, Verdict
from misstep.panels.ballot import Ballot
from misstep.panels.chain import ChainModel, Forecast
from misstep.panels.features import LABELS, Floats, gather

NO_MEMBER = "no member of the panel has a verdict"


class Rule(Struct, kw_only=True, tag_field="rule"):
    members: list[str]
    """The most trusted first."""

    def decide(self, ballots: Sequence[Ballot]) -> list[Verdict]:
        usable = [ballot for ballot in ballots if ballot.among(self.members)]
        decided = iter(self._decide(usable) if usable else ())
        return [
            next(decided) if ballot.among(self.members) else Verdict.unscored(NO_MEMBER)
            for ballot in ballots
        ]

    def _decide(self, ballots: Sequence[Ballot]) -> Iterable[Verdict]:
        raise NotImplementedError


class Learned(Rule, tag="learned"):
    columns: list[str]
    """The members, in the order of the model's weights."""
    model: ChainModel
    first_error_worth: float
    """How many right steps a right first error is worth."""
    neutral_weight: float = 1

    def _decide(self, ballots: Sequence[Ballot]) -> Iterable[Verdict]:
        return map(self.verdict, ballots, self.model.forecast(gather(ballots, self.columns)))

    def verdict(self, ballot: Ballot, forecast: Forecast) -> Verdict:
        labels = forecast.labels(self.first_error_worth, self.neutral_weight)
        outcome = (
            _mean_vote(each.final_label for each in ballot.among(self.members).values())
            if forecast.outcome is None
            else LABELS[forecast.outcome.argmax()]
        )
        verdict = ballot.explained(
            self.members, dict(zip(ballot.steps, labels, strict=True)), outcome
        )
        for step, chances in zip(ballot.steps, forecast.steps, strict=True):
            verdict.steps[step].probabilities = _by_label(chances)
        places = [*map(str, ballot.steps), NO_ERROR]
        chances = forecast.first_error.round(8).tolist()
        verdict.first_error_probabilities = dict(zip(places, chances, strict=True))
        verdict.final_probabilities = (
            None if forecast.outcome is None else _by_label(forecast.outcome)
        )
        return verdict


class BestMember(Rule, tag="best-member"):
    """The first member that has a verdict speaks for all."""

    def _decide(self, ballots: Sequence[Ballot]) -> Iterable[Verdict]:
        for ballot in ballots:
            name, verdict = next(iter(ballot.among(self.members).items()))
            yield replace(verdict, members=[name])


class MeanVote(Rule, tag="mean-vote"):
    """It needs no labels."""

    def _decide(self, ballots: Sequence[Ballot]) -> Iterable[Verdict]:
        for ballot in ballots:
            voters = ballot.among(self.members).values()
            votes = {
                step: self.count([each.step_labels.get(step) for each in voters])
                for step in ballot.steps
            }
            labels = {step: label for step, label in votes.items() if label is not None}
            outcome = self.count([each.final_label for each in voters])
            yield ballot.explained(self.members, labels, outcome)

    def count(self, votes: Sequence[Label | None]) -> Label | None:
        return _mean_vote(votes)


def _mean_vote(votes: Iterable[Label | None]) -> Label | None:
    """Judges lean to +1 and call real errors 0, so a step passes only on a mean above zero."""
    given = [vote for vote in votes if vote is not None]
    if not given:
        return None
    return 1 if sum(given) > 0 else -1 if any(given) else 0


def _by_label(chances: Floats) -> dict[int, float]:
    return dict(zip(LABELS, chances.round(8).tolist(), strict=True))
