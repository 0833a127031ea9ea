"""A fitted panel: the rules that turn ballots into verdicts, and the JSON file that stores one."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.verdict import NO_ERROR, Verdict
from misstep.panels.chain import ChainModel, Forecast
from misstep.panels.features import COLUMN_LABELS, Ballot, Floats, gather
from misstep.readers.predictions import Recorded

NO_MEMBER = "no member of the panel has a verdict"

PANEL_FORMAT = 1

_RUNS_AT_ONCE = 2000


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
            else COLUMN_LABELS[forecast.outcome.argmax()]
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
    """It copies the verdict of the first member that has one."""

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


class Member(Struct):
    name: str
    spec: str | None = None
    """How to call it live, where that is known."""
    options: dict[str, Any] = {}
    reference: bool = False
    rubric_version: int = 1
    """Which built-in rubric it was fitted on, if it is an LLM judge with none of its own."""


class TrainingData(Struct):
    labels: list[str]
    runs: int
    tasks: int
    steps: int
    digest: str
    """Of the labels that were used."""
    task_ids: list[str]


class Screen(Struct):
    """A cascade's first stage: cheap members, whose verdict stands unless it is in doubt."""

    rule: Learned
    most_doubt: float

    def accepts(self, verdict: Verdict) -> bool:
        doubt = verdict.doubt()
        return doubt is not None and doubt <= self.most_doubt


class Panel(Struct, kw_only=True):
    format: int = PANEL_FORMAT
    members: list[Member]
    training: TrainingData | None
    notes: list[str]
    screen: Screen | None = None
    rule: Learned | BestMember | MeanVote

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            panel = jsonio.decode_stored(path.read_bytes(), cls, path, PANEL_FORMAT)
            panel._check_shapes()
        except OSError as error:
            raise MisstepError(f"cannot read the panel {path}: {error.strerror}") from None
        except ValueError as error:
            raise MisstepError(
                f"{path} is not a panel that `misstep panel fit` wrote, or is damaged: {error}"
            ) from None
        return panel

    def decide(self, ballots: Sequence[Ballot]) -> list[Verdict]:
        """A cascade uses its other members only where the cheap ones are unsure."""
        verdicts = self.rule.decide(ballots)
        if self.screen is None:
            return verdicts
        screen, cheap = self.screen, set(self.screen.rule.members)
        screened = screen.rule.decide(ballots)
        return [
            first if screen.accepts(first) or ballot.verdicts.keys() <= cheap else last
            for ballot, first, last in zip(ballots, screened, verdicts, strict=True)
        ]

    def _check_shapes(self) -> None:
        """Weights of the wrong shape must fail here, and not as every record's verdict."""
        vote = Verdict(step_labels={1: 1})
        (verdict,) = self.decide([Ballot.of({member.name: vote for member in self.members})])
        if verdict.status != "done":
            raise ValueError("its rule names none of its members")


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
    decided: list[Verdict] = []
    remaining = iter(runs.values())
    while batch := list(islice(remaining, _RUNS_AT_ONCE)):
        ballots = [
            Ballot.of({j.name: j.verdicts.get(run.record_id) for j in judges}) for run in batch
        ]
        verdicts = panel.decide(ballots)
        decided += (each.about(run, name) for each, run in zip(verdicts, batch, strict=True))
    return decided


def seen_in_training(panel: Panel, verdicts: Sequence[Verdict]) -> int:
    tasks = set(panel.training.task_ids) if panel.training else set()
    return sum(verdict.task_id in tasks for verdict in verdicts)


def _mean_vote(votes: Iterable[Label | None]) -> Label | None:
    """Judges lean to +1 and call real errors 0, so a step passes only on a mean above zero."""
    given = [vote for vote in votes if vote is not None]
    if not given:
        return None
    return 1 if sum(given) > 0 else -1 if any(given) else 0


def _by_label(chances: Floats) -> dict[int, float]:
    return dict(zip(COLUMN_LABELS, chances.round(8).tolist(), strict=True))
