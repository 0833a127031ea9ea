"""The three labels, and the spellings that people and models give them."""

from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Literal

import msgspec

Label = Literal[-1, 0, 1]

SIGNS: dict[int, str] = {1: "+1", 0: "0", -1: "-1"}
"""Each label as it is written, in the order of every table."""
LABELS = tuple(SIGNS)
OUTCOMES: dict[int, str] = {1: "passed", -1: "failed"}

_STEP_LABELS = dict[int, int]
_BY_VALUE: dict[float, Label] = {-1: -1, 0: 0, 1: 1}


def parse_label(value: object) -> Label:
    """Read `1`, `1.0`, `"+1"` and the like. Raises `ValueError` for anything else."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = value.replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value
        return _BY_VALUE[float(number)]  # type: ignore[arg-type]
    except (KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(f"{value!r:.40} is not a label (+1, 0 or -1)") from None


def parse_step_labels(value: object) -> dict[int, Label]:
    """Read a map of step index to label, in step order. A null label is no label."""
    with suppress(msgspec.ValidationError, UnicodeError):
        # The usual spelling, several times faster.
        labels: dict[int, Label] = msgspec.convert(value, _STEP_LABELS, str_keys=True)
        if min(labels, default=0) >= 0 and set(labels.values()) <= _BY_VALUE.keys():
            return dict(sorted(labels.items()))
    if not isinstance(value, Mapping):
        raise ValueError("step labels must map each step's index to its label")
    labels = {}
    for step, label in value.items():
        if not str(step).strip().isdecimal():
            raise ValueError(f"{step!r:.40} is not a step's index")
        if label is not None:
            labels[int(step)] = parse_label(label)
    return dict(sorted(labels.items()))


def first_error(labels: Mapping[int, int]) -> int | None:
    """The earliest step labelled -1, or None for a clean run."""
    errors = [step for step, label in labels.items() if label == -1]
    return min(errors) if errors else None


class Neutral(StrEnum):
    KEEP = "keep"
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"

    def applied(self, label: Label | None) -> Label | None:
        """The label to learn from. None is a step that stays as context and teaches nothing."""
        return _ZERO_AS[self] if label == 0 else label


_ZERO_AS: dict[Neutral, Label | None] = {
    Neutral.KEEP: 0,
    Neutral.GOOD: 1,
    Neutral.BAD: -1,
    Neutral.SKIP: None,
}
