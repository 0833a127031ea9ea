"""The kinds of row that are made of single runs. A column means the same in every kind."""

from collections.abc import Iterator
from statistics import fmean, pstdev
from typing import IO, Any, NamedTuple

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.labels import Label, Neutral
from misstep.core.trajectory import Trajectory
from misstep.judges.prm.solution import Solution
from misstep.training.sources import Labels
from misstep.writers import openai_chat


class Example(NamedTuple):
    run: Trajectory
    labels: Labels


class Group:
    """The rollouts of one task, in input order. They are kept in a file, to save memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: list[int] = []

    def add(self, example: Example) -> None:
        self._offsets.append(self._file.seek(0, 2))
        self._file.write(jsonio.dumps(example) + b"\n")

    def __getitem__(self, position: int) -> Example:
        self._file.seek(self._offsets[position])
        return jsonio.decode(self._file.readline(), Example)

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self._offsets)))


class LeftOut(Struct):
    unscored_runs: int = 0
    unlabelled_runs: int = 0
    mismatched_runs: int = 0
    repeated_runs: int = 0
    runs_without_row: int = 0
    unlabelled_steps: int = 0
    disputed_steps: int = 0
    neutral_steps: int = 0
    contested_steps: int = 0

    @property
    def is_incomplete(self) -> bool:
        """Whether runs were lost to a fault in the input, and not just for lack of labels."""
        return bool(self.unscored_runs or self.mismatched_runs or self.repeated_runs)

    def notes(self) -> Iterator[str]:
        counts = {
            "Runs left out because they are unscored": self.unscored_runs,
            "Runs left out because they have no step labels": self.unlabelled_runs,
            "Runs left out because their labels are about other messages": self.mismatched_runs,
            "Runs left out because an earlier input has the same id": self.repeated_runs,
            "Runs left out because no step is left to learn from": self.runs_without_row,
            "Steps that are only context because they have no label": self.unlabelled_steps,
            "Steps that are only context because they are in dispute": self.disputed_steps,
            "Steps that are only context because they are neutral": self.neutral_steps,
            "Steps left unpaired because their copies have other labels": self.contested_steps,
        }
        return (f"{why}: {count:,}." for why, count in counts.items() if count)


class Row(NamedTuple):
    run: Trajectory
    labels: Labels
    columns: dict[str, Any]


def stepwise(group: Group, neutral: Neutral, left_out: LeftOut) -> Iterator[Row]:
    for run, labels in group:
        targets = _targets(run, labels, neutral, left_out)
        problem, texts = Solution.of(run)
        completions, pending = [], []
        for step, text in zip(run.steps, texts, strict=True):
            # Every completion needs a label, so an unlabelled step is joined to the next.
            pending.append(text)
            if step in targets:
                completions.append("\n".join(pending))
                pending = []
        if not targets:
            left_out.runs_without_row += 1
            continue
        columns = {
            "prompt": problem,
            "completions": completions,
            "labels": [target == 1 for target in targets.values()],
            "steps": list(targets),
            "step_labels": [labels.steps[step] for step in targets],
        }
        yield Row(run, labels, columns)


def chat(group: Group, neutral: Neutral, left_out: LeftOut) -> Iterator[Row]:
    for run, labels in group:
        targets = _targets(run, labels, neutral, left_out)
        good = [step for step, target in targets.items() if target == 1]
        if not good:
            left_out.runs_without_row += 1
            continue
        # What follows the last good step would cost tokens and teach nothing.
        messages = chat_messages(run)[: good[-1] + 1]
        for step in run.steps:
            if step < len(messages):
                messages[step]["weight"] = int(targets.get(step) == 1)
        yield Row(run, labels, {"messages": messages, "tools": tools_text(run)})


def rewards(group: Group, neutral: Neutral, left_out: LeftOut) -> Iterator[Row]:
    """A step's reward is its own label. Adding later steps' rewards would pay for padding."""
    given = [_targets(run, labels, neutral, left_out) for run, labels in group]
    pooled = [reward for each in given for reward in each.values()]
    mean, deviation = (fmean(pooled), pstdev(pooled)) if pooled else (0, 0)
    rollouts = sum(map(bool, given))
    left_out.runs_without_row += len(given) - rollouts
    for (run, labels), targets in zip(group, given, strict=True):
        if targets:
            columns = {
                "messages": chat_messages(run),
                "tools": tools_text(run),
                "steps": list(targets),
                "rewards": [float(reward) for reward in targets.values()],
                "advantages": [
                    round((reward - mean) / deviation, 6) if deviation else 0.0
                    for reward in targets.values()
                ],
                "rollouts": rollouts,
                "final_label": labels.outcome,
            }
            yield Row(run, labels, columns)


def chat_messages(run: Trajectory) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = openai_chat.record(run)["messages"]
    return messages


def tools_text(run: Trajectory) -> str:
    """As text, since a table would pad each schema with the keys of all the others."""
    return jsonio.dumps(openai_chat.tool_definitions(run)).decode()


def _targets(
    run: Trajectory, labels: Labels, neutral: Neutral, left_out: LeftOut
) -> dict[int, Label]:
    """The label to train on, for each step that has one once `neutral` is applied."""
    targets = {}
    for step in run.steps:
        if (target := neutral.applied(labels.steps.get(step))) is not None:
            targets[step] = target
        else:
            count_left_out(step, labels, left_out)
    return targets


def count_left_out(step: int, labels: Labels, left_out: LeftOut) -> None:
    if step in labels.steps:
        left_out.neutral_steps += 1
    elif step in labels.disputed:
        left_out.disputed_steps += 1
    else:
        left_out.unlabelled_steps += 1
