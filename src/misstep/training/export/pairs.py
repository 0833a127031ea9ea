"""Preference pairs: a better and a worse step that were taken from the very same point."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError, check_format
from misstep.core.labels import Label, Neutral
from misstep.core.trajectory import Message, Trajectory, exchanges
from misstep.rollout.record import ROLLOUT, ROLLOUT_FORMAT, SearchRecord, message_digest
from misstep.training.export.rows import (
    Example,
    Group,
    LeftOut,
    Row,
    chat_messages,
    count_left_out,
    tools_text,
)
from misstep.training.sources import Labels


class _Step(NamedTuple):
    """A labelled step, and where in its group to find it."""

    label: Label
    position: int
    step: int
    searched: bool = False
    candidate: int | None = None
    """Which of a search's rejected steps it is."""


def preference_pairs(group: Group, neutral: Neutral, left_out: LeftOut) -> Iterator[Row]:
    points: dict[str, dict[str, list[_Step]]] = defaultdict(lambda: defaultdict(list))
    for position, example in enumerate(group):
        prefixes = _prefixes(example.run)
        for taken, message in _labelled_steps(example, position, neutral, left_out):
            # A trainer cannot render an empty prompt.
            if taken.step > 0 and neutral.applied(taken.label) is not None:
                points[prefixes[taken.step]][message_digest(message)].append(taken)
    for steps in (steps for steps in points.values() if len(steps) > 1):
        ranked = []
        for copies in steps.values():
            ranks = {neutral.applied(taken.label) or 0 for taken in copies}
            if len(ranks) == 1:
                ranked.append((ranks.pop(), copies[0]))
            else:
                left_out.contested_steps += 1
        for (high, better), (low, worse) in permutations(ranked, 2):
            if high > low:
                yield _row(group, better, worse)


def search_of(run: Trajectory) -> SearchRecord | None:
    """The candidates of a step-level search, as `misstep rollout` records them."""
    record = run.meta.get(ROLLOUT)
    if not isinstance(record, dict) or not record.get("search"):
        return None
    what = f"`{ROLLOUT}` of {run.record_id!r}"
    check_format(what, record.get("format"), ROLLOUT_FORMAT)
    try:
        search = msgspec.convert(record["search"], SearchRecord, str_keys=True)
        if strays := search.steps.keys() - set(run.steps):
            raise ValueError(f"message {min(strays)} is not a step")
    except ValueError as error:
        raise MisstepError(f"{what} is damaged ({error}): remove it, or roll out again") from None
    return search


def _labelled_steps(
    example: Example, position: int, neutral: Neutral, left_out: LeftOut
) -> Iterator[tuple[_Step, Message]]:
    run, labels = example
    search = search_of(run)
    for step in run.steps:
        choice = search.steps.get(step) if search else None
        label = labels.steps.get(step)
        # The run's own labels overrule the search's, and so does a dispute over them.
        if label is None and choice and step not in labels.disputed:
            left_out.neutral_steps += neutral.applied(choice.label) is None
            yield _Step(choice.label, position, step, searched=True), run.messages[step]
        elif label is not None and neutral.applied(label) is not None:
            yield _Step(label, position, step), run.messages[step]
        else:
            count_left_out(step, labels, left_out)
        for number, other in enumerate(choice.rejected if choice else ()):
            yield _Step(other.label, position, step, True, number), other.message


def _prefixes(run: Trajectory) -> list[str]:
    """For each message, a fingerprint of all that came before it."""
    answers = {result: number for number, (_, _, result) in enumerate(exchanges(run.messages))}
    prefixes = [jsonio.digest(run.tools)]
    for index, message in enumerate(run.messages):
        prefixes.append(jsonio.digest([prefixes[-1], message_digest(message), answers.get(index)]))
    return prefixes


def _row(group: Group, better: _Step, worse: _Step) -> Row:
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


def _up_to(group: Group, taken: _Step) -> Example:
    """The run as it stood with that step just taken, and whose label the step has."""
    run, labels = group[taken.position]
    message = run.messages[taken.step]
    if taken.searched and (search := search_of(run)):
        labels = Labels(by="model", judge=search.judge)
        if taken.candidate is not None:
            message = search.steps[taken.step].rejected[taken.candidate].message
    return Example(replace(run, messages=[*run.messages[: taken.step], message]), labels)
