"""Line, scatter and interval plots, and a page to show them on.

This module says where things go, and `templates/plots.html` draws them as SVG.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from misstep.core.files import replacing
from misstep.metrics.bootstrap import Interval
from misstep.pages.page import render_page
from misstep.pages.scales import Axis, Scale
from misstep.pages.tables import Table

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
        "figures.html",
        styles=("theme.css", "plots.css"),
        script="shell.js",
        title=title,
        tables=tables,
        plots=plots,
        notes=notes,
    )
    with replacing(path) as file:
        file.write(page)


def _with_label(mark: Mark, taken: list[_Box]) -> Mark:
    """Gives the label the first free side of its point, and adds that room to `taken`."""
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
