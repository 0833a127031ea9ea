"""What the members said about one run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from misstep.core.labels import Label
from misstep.core.verdict import Finding, Verdict, with_sound_causes


class Ballot(NamedTuple):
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
