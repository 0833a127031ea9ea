"""Fitting a whole panel: its rule, its cascade, and what is needed to call its members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.evaluation.inputs import AnswerKey, Inputs
from misstep.grading.settings import read_settings
from misstep.judges.released import FIRST_RUBRIC
from misstep.panels.learning import Examples, Fitted, Objective, fit_rule
from misstep.panels.panel import MeanVote, Member, Panel, Screen, TrainingData
from misstep.readers.predictions import Recorded


@dataclass(frozen=True, kw_only=True)
class PanelOptions:
    objective: Objective = "accuracy"
    cheap: Sequence[str] = ()
    """The members that a cascade asks first."""
    dear_share: float = 0.25
    """The share of runs on which a cascade should ask the others too."""
    seed: int = 0

    def check(self, judges: Sequence[Recorded]) -> None:
        _check_names("--cheap", self.cheap, judges)
        if set(self.cheap) == {judge.name for judge in judges}:
            raise MisstepError(
                "--cheap names every member, which leaves a cascade none to ask next"
            )


def fit_panel(inputs: Inputs, specs: Mapping[str, str], options: PanelOptions) -> Panel:
    """`specs` say how to call members, by name. With no labels, the panel takes the mean vote."""
    judges, labelled = inputs.read()
    if labelled is None:
        return _unlabelled_panel(judges, specs, options)
    key = AnswerKey(labelled.values())
    options.check(judges)
    members = _members(judges, specs)
    examples = Examples.of(judges, key)
    fitted = fit_rule(examples, options.seed)
    notes, screen = [fitted.note], None
    if options.cheap:
        first = fit_rule(examples.with_members(options.cheap), options.seed, fall_back=False)
        screen = screen_of(first, options.objective, options.dear_share)
        notes.append(
            f"It asks {', '.join(options.cheap)} first, and the rest on about "
            f"{options.dear_share:.0%} of runs."
            if screen
            else "There are too few labels to tell when the cheap members are unsure: no cascade."
        )
    tasks = sorted({run.task_id for run in examples.truths})
    labels = {
        run.record_id: (list((run.step_labels or {}).items()), run.final_label)
        for run in examples.truths
    }
    training = TrainingData(
        labels=list(map(str, inputs.labels)) if isinstance(inputs.labels, Sequence) else [],
        runs=len(examples),
        tasks=len(tasks),
        steps=sum(len(run.step_labels or ()) for run in examples.truths),
        digest=jsonio.digest(labels),
        task_ids=tasks,
    )
    rule = fitted.rule(options.objective)
    return Panel(members=members, training=training, notes=notes, screen=screen, rule=rule)


def _unlabelled_panel(
    judges: Sequence[Recorded], specs: Mapping[str, str], options: PanelOptions
) -> Panel:
    if options.cheap or options.objective != "accuracy":
        raise MisstepError("--cheap and --objective need --labels to learn from")
    return Panel(
        members=_members(judges, specs),
        training=None,
        notes=["With no labels, the panel takes the mean vote and gives no probabilities."],
        rule=MeanVote(members=[judge.name for judge in judges]),
    )


def screen_of(cheap: Fitted, objective: Objective, dear_share: float) -> Screen | None:
    if not cheap.learned:
        return None
    return Screen(cheap.learned[objective], float(np.quantile(cheap.doubts, 1 - dear_share)))


def _members(judges: Sequence[Recorded], specs: Mapping[str, str]) -> list[Member]:
    _check_names("--member", list(specs), judges)
    members = []
    for judge in judges:
        settings = read_settings(judge.path) if judge.path else None
        member = Member(judge.name)
        if settings:
            member = Member(judge.name, settings.judge, settings.options, settings.reference)
        is_first = settings and settings.fingerprint.get("rubric") == FIRST_RUBRIC
        member.rubric_version = 1 if is_first else 2
        member.spec = specs.get(judge.name, member.spec)
        members.append(member)
    return members


def _check_names(flag: str, names: Sequence[str], judges: Sequence[Recorded]) -> None:
    known = [judge.name for judge in judges]
    if unknown := [name for name in names if name not in known]:
        raise MisstepError(f"{flag} {unknown[0]!r} is not a member; they are: {', '.join(known)}")
