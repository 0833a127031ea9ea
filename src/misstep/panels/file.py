"""A fitted panel, as it is stored: plain JSON."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.verdict import Verdict
from misstep.panels.ballot import Ballot
from misstep.panels.rules import BestMember, Learned, MeanVote

PANEL_FORMAT = 1


class Member(Struct):
    name: str
    spec: str | None = None
    """How to call it live, where that is known."""
    options: dict[str, Any] = {}
    reference: bool = False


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
            panel._try_out()
        except OSError as error:
            raise MisstepError(f"cannot read the panel {path}: {error.strerror}") from None
        except ValueError as error:
            raise MisstepError(
                f"{path} is not a panel that `misstep panel fit` wrote, or is damaged: {error}"
            ) from None
        return panel

    def decide(self, ballots: Sequence[Ballot]) -> list[Verdict]:
        """A cascade hears its dear members only where the cheap ones are in doubt."""
        verdicts = self.rule.decide(ballots)
        if self.screen is None:
            return verdicts
        screen = self.screen
        return [
            first if screen.accepts(first) or not self._has_dear_verdict(ballot) else last
            for ballot, first, last in zip(
                ballots, screen.rule.decide(ballots), verdicts, strict=True
            )
        ]

    def _has_dear_verdict(self, ballot: Ballot) -> bool:
        cheap = self.screen.rule.members if self.screen else ()
        return any(name not in cheap for name in ballot.verdicts)

    def _try_out(self) -> None:
        """Weights of the wrong shape must fail here, and not as every record's verdict."""
        vote = Verdict(step_labels={1: 1})
        (verdict,) = self.decide([Ballot.of({member.name: vote for member in self.members})])
        if verdict.status != "done":
            raise ValueError("its rule names none of its members")
