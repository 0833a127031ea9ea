"""Line, scatter and interval plots, and a page to show them on.

This module says where things go, and `templates/plots.html` draws them as SVG.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from misstep.core.files import replacing
from misstep.metrics.bootstrap import Interval
from misstep.pages.page import SHARED, render_page
from misstep.pages.tables import Table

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


# In pixels. Labels are placed for a narrow plot, so that they stay apart in a wider one.
_WIDTH, _HEIGHT = 360, 240
_LETTER, _LINE, _MARKER = 6.5, 11, 5
_DODGE = 1.2
"""How far apart, in per cent of the width, the series stand at one tick."""

_Box = tuple[float, float, float, float]


class Point(NamedTuple):
    x: float | None
    y: float | None
    x_interval: Interval | None = None
    y_interval: Interval | None = None
    label: str = ""
    """Written beside the point, where there is room."""
    name: str = ""
    """Shown on hover, with the figures. The label stands in for it."""
    href: str | None = None


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    line: bool = False


class Mark(NamedTuple):
    """A point in per cent of the plot, from its top left."""

    point: Point
    x: float
    y: float
    x_ends: tuple[float, ...]
    y_ends: tuple[float, ...]
    label_offset: tuple[float, float] | None = None
    """Pixels from the point to the middle of its label."""


@dataclass(frozen=True)
class Plot:
    """Lines or a scatter. A point that its axes cannot show, such as None, is left out."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""
    warning: str = ""

    @cached_property
    def scales(self) -> tuple[Scale, Scale]:
        shown = [each for series in self.series for each in self._shown(series)]
        return (
            self.x.fit(at for point, x, _ in shown for at in (x, *(point.x_interval or ()))),
            self.y.fit(at for point, _, y in shown for at in (y, *(point.y_interval or ()))),
        )

    def marks(self) -> list[list[Mark]]:
        """For each series."""
        marks = [list(self._marks(place)) for place in range(len(self.series))]
        taken = [_box(mark, (0, 0), _MARKER, _MARKER) for own in marks for mark in own]
        return [[_with_label(mark, taken) for mark in own] for own in marks]

    def _shown(self, series: Series) -> Iterator[tuple[Point, float, float]]:
        for point in series.points:
            x, y = point.x, point.y
            if x is not None and y is not None and self.x.can_show(x) and self.y.can_show(y):
                yield point, x, y

    def _marks(self, place: int) -> Iterator[Mark]:
        across, up = self.scales
        dodge = _DODGE * (place - (len(self.series) - 1) / 2) if self.x.ticks else 0
        for point, x, y in self._shown(self.series[place]):
            yield Mark(
                point,
                round(across.place(x) + dodge * bool(point.y_interval), 2),
                round(100 - up.place(y), 2),
                tuple(
                    across.place(end) if self.x.can_show(end) else 0
                    for end in point.x_interval or ()
                ),
                tuple(
                    round(100 - up.place(end), 2) if self.y.can_show(end) else 100
                    for end in point.y_interval or ()
                ),
            )


class Figure(NamedTuple):
    value: float | None
    interval: Interval | None
    text: str


@dataclass(frozen=True)
class IntervalPlot:
    """A row for each name, with a dot and its interval for each figure."""

    title: str
    x: Axis
    rows: Sequence[tuple[str, Sequence[Figure]]]
    legend: Sequence[str] = ()
    """What each figure in a row is, where a row has several."""
    note: str = ""
    warning: str = ""

    @property
    def scale(self) -> Scale:
        return scale_for(self.x, [figure for _, figures in self.rows for figure in figures])


def scale_for(axis: Axis, figures: Sequence[Figure]) -> Scale:
    ends = (end for figure in figures for end in (figure.value, *(figure.interval or ())))
    return axis.fit(end for end in ends if end is not None)


def write_page(
    path: Path,
    title: str,
    *,
    tables: Sequence[Table] = (),
    plots: Sequence[Plot | IntervalPlot] = (),
    notes: Sequence[str] = (),
) -> None:
    """One offline file, for a command that has only tables and plots to show."""
    page = render_page(
        SHARED,
        "figures.html",
        styles=("theme.css", "plots.css"),
        title=title,
        tables=tables,
        plots=plots,
        notes=notes,
    )
    with replacing(path) as file:
        file.write(page)


def _with_label(mark: Mark, taken: list[_Box]) -> Mark:
    """Gives the label the first free side of its point, and adds its box to `taken`."""
    if not mark.point.label:
        return mark
    half = _LETTER * len(mark.point.label) / 2
    beside, above = half + _MARKER + 3, _LINE / 2 + _MARKER + 2
    for offset in ((beside, 0), (-beside, 0), (0, -above), (0, above)):
        box = _box(mark, offset, half, _LINE / 2)
        if box[0] >= 0 and box[2] <= _WIDTH + 12 and not any(_overlap(box, b) for b in taken):
            taken.append(box)
            return mark._replace(label_offset=offset)
    return mark


def _box(mark: Mark, offset: tuple[float, float], half_width: float, half_height: float) -> _Box:
    x, y = mark.x * _WIDTH / 100 + offset[0], mark.y * _HEIGHT / 100 + offset[1]
    return x - half_width, y - half_height, x + half_width, y + half_height


def _overlap(one: _Box, other: _Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
