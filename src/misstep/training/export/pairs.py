"""Preference pairs: two steps that were taken from the very same point, one the better."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.labels import Label, Neutral
from misstep.core.trajectory import Message, Trajectory, exchanges
from misstep.rollout.substance import substance
from misstep.training.export.counts import LeftOut
from misstep.training.export.rows import Row, chat_messages, count_untaught, tools_text
from misstep.training.export.search import search_of
from misstep.training.export.spool import Example, Group
from misstep.training.sources import Labels


class _Move(NamedTuple):
    """A labelled step, and where in its group to find it."""

    label: Label
    position: int
    step: int
    searched: bool = False
    candidate: int | None = None
    """Which of a search's rejected steps it is."""


def pairs(group: Group, neutral: Neutral, left_out: LeftOut) -> Iterator[Row]:
    points: dict[str, dict[str, list[_Move]]] = defaultdict(lambda: defaultdict(list))
    for position, example in enumerate(group):
        prefixes = _prefixes(example.run)
        for move, message in _moves(example, position, neutral, left_out):
            # A trainer cannot render an empty prompt.
            if move.step > 0 and neutral.applied(move.label) is not None:
                points[prefixes[move.step]][substance(message)].append(move)
    for steps in (steps for steps in points.values() if len(steps) > 1):
        ranked = []
        for copies in steps.values():
            ranks = {neutral.applied(move.label) or 0 for move in copies}
            if len(ranks) == 1:
                ranked.append((ranks.pop(), copies[0]))
            else:
                left_out.contested_steps += 1
        for (high, better), (low, worse) in permutations(ranked, 2):
            if high > low:
                yield _row(group, better, worse)


def _moves(
    example: Example, position: int, neutral: Neutral, left_out: LeftOut
) -> Iterator[tuple[_Move, Message]]:
    run, labels = example
    search = search_of(run)
    for step in run.steps:
        choice = search.steps.get(step) if search else None
        label = labels.steps.get(step)
        # The run's own labels overrule the search's, and so does a dispute over them.
        if label is None and choice and step not in labels.disputed:
            left_out.neutral_steps += neutral.applied(choice.label) is None
            yield _Move(choice.label, position, step, searched=True), run.messages[step]
        elif label is not None and neutral.applied(label) is not None:
            yield _Move(label, position, step), run.messages[step]
        else:
            count_untaught(step, labels, left_out)
        for number, other in enumerate(choice.rejected if choice else ()):
            yield _Move(other.label, position, step, True, number), other.message


def _prefixes(run: Trajectory) -> list[str]:
    """For each message, a fingerprint of all that came before it."""
    answers = {result: number for number, (_, _, result) in enumerate(exchanges(run.messages))}
    prefixes = [jsonio.digest(run.tools)]
    for index, message in enumerate(run.messages):
        prefixes.append(jsonio.digest([prefixes[-1], substance(message), answers.get(index)]))
    return prefixes


def _row(group: Group, better: _Move, worse: _Move) -> Row:
    (run, labels), (other, other_labels) = _up_to(group, better), _up_to(group, worse)
    *prompt, chosen = chat_messages(run)
    makers = {labels.by, other_labels.by}
    by = "model" if "model" in makers else None if None in makers else labels.by
    judges = ", ".join(sorted({labels.judge, other_labels.judge} - {""}))
    columns = {
        "prompt": prompt,
        "chosen": [chosen],
        "rejected": chat_messages(other)[-1:],
        "tools": tools_text(run),
        "step": better.step,
        "chosen_label": better.label,
        "rejected_label": worse.label,
        "rejected_record_id": other.record_id,
    }
    return Row(run, Labels(by=by, judge=judges), columns)


def _up_to(group: Group, move: _Move) -> Example:
    """The run as it stood with that step just taken, and whose label the step has."""
    run, labels = group[move.position]
    message = run.messages[move.step]
    if move.searched and (search := search_of(run)):
        labels = Labels(by="model", judge=search.judge)
        if move.candidate is not None:
            message = search.steps[move.step].rejected[move.candidate].message
    return Example(replace(run, messages=[*run.messages[: move.step], message]), labels)
