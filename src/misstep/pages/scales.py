"""Where a value falls along an axis, and where the axis has its ticks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_ROUND_NUMBERS = (1, 2, 5, 10)
_MOST_TICKS = 7
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


class Scale(NamedTuple):
    low: float
    high: float
    log: bool
    ticks: Mapping[float, str]

    def place(self, value: float) -> float:
        """In per cent of the axis, so that a plot stretches while its text keeps its size."""
        along = math.log10(value) if self.log else value
        return round(100 * (along - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Axis:
    title: str
    percent: bool = False
    """The values are fractions, and are shown times 100."""
    log: bool = False
    ticks: Mapping[float, str] | None = None
    """In place of round numbers. `evenly` makes them for categories."""
    span: Sequence[float] = ()
    """Values to keep in view, such as 0 and 1."""
    rule: float | None = None
    """A value to keep in view and draw a line at, such as zero or chance."""

    def text(self, value: float) -> str:
        if self.ticks and value in self.ticks:
            return self.ticks[value]
        shown = (100 * value if self.percent else value) + 0.0
        size, unit = next((each for each in _UNITS if abs(shown) >= each[0]), (1, ""))
        return f"{shown / size:.4g}{unit}".replace("-", "\N{MINUS SIGN}")

    def can_show(self, value: float | None) -> bool:
        return value is not None and math.isfinite(value) and (value > 0 or not self.log)

    def fit(self, values: Iterable[float]) -> Scale:
        shown = list(filter(self.can_show, [*values, *self.span, *(self.ticks or ())]))
        shown += [] if self.rule is None else [self.rule]
        along = [math.log10(value) if self.log else value for value in shown] or [0, 1]
        low, high = min(along), max(along)
        if self.ticks:
            margin = (high - low) / len(self.ticks) / 2 or 1
            return Scale(low - margin, high + margin, self.log, self.ticks)
        if math.isclose(low, high):
            reach = 0.5 if self.log else abs(low) / 20 or 0.05
            top = max(high, 1) if self.percent and not self.log else math.inf
            low, high = low - reach * (low != 0), min(high + reach, top)
        marks = _round_marks(low, high, finest=1 if self.log else 0)
        ticks = {at: self.text(at) for at in (10.0**mark if self.log else mark for mark in marks)}
        return Scale(marks[0], marks[-1], self.log, ticks)


def evenly(names: Iterable[str]) -> dict[float, str]:
    """Ticks for categories, which stand at 0, 1, 2 and so on."""
    return dict(enumerate(names))


def _round_marks(low: float, high: float, finest: float) -> list[float]:
    """Evenly spaced round numbers that span the range."""
    least = max((high - low) / (_MOST_TICKS - 1), finest)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(number * power for number in _ROUND_NUMBERS if number * power >= least * 0.999)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [count * step for count in range(first, last + 1)]
