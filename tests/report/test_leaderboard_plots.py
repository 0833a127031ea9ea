"""The plots that the leaderboard and other pages are drawn with."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, evenly, write_page
from misstep.pages.tables import Table
from tests.report.scenes import NASTY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("axis", "values", "ticks"),
    [
        (Axis("", percent=True), [0.35, 0.84], "30 40 50 60 70 80 90"),
        (Axis("", percent=True), [1.0], "95 96 97 98 99 100"),
        (Axis("", percent=True, span=(0, 1)), [0.4], "0 20 40 60 80 100"),
        (Axis("", rule=0), [-9, -7], "-10 -8 -6 -4 -2 0"),
        (Axis("", log=True), [0, 0.02, 3], "0.01 0.1 1 10"),
        (Axis(""), [1e9, 2.4e9, math.nan], "1B 1.5B 2B 2.5B"),
        (Axis("", ticks=evenly(["easy", "hard"])), [0], "easy hard"),
    ],
)
def test_ticks(axis, values, ticks):
    assert " ".join(axis.fit(values).ticks.values()) == ticks.replace("-", "\N{MINUS SIGN}")


@given(st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 1000)), st.booleans(), st.booleans())
def test_every_value_falls_on_its_axis(values, log, percent):
    axis = Axis("", log=log, percent=percent)
    scale = axis.fit(values)
    assert all(0 <= scale.place(value) <= 100 for value in values if value > 0 or not log)


def test_labels_take_different_sides_and_points_without_a_value_are_left_out():
    points = [Point(5, 5, label="one"), Point(5, 5, label="two"), Point(5, None), Point(0, 0)]
    [marks] = Plot("", Axis("", span=[10]), Axis("", span=[10]), [Series("", points)]).marks()
    assert [(mark.x, mark.y) for mark in marks] == [(50, 50), (50, 50), (0, 100)]
    assert marks[0].label_offset[0] > 0 > marks[1].label_offset[0]


def test_a_page_of_plots_and_tables_shows_names_as_text_and_series_by_shape(page, tmp_path):
    curves = [
        Series(NASTY, [Point(1, n, y_interval=(n - 1, n + 1), label=NASTY), Point(8, n)], line=True)
        for n in range(3)
    ]
    plots = [
        Plot(NASTY, Axis(NASTY, log=True, ticks={1: NASTY, 8: "8"}), Axis(NASTY), curves, NASTY),
        IntervalPlot(NASTY, Axis(NASTY), [(NASTY, [Figure(1, (0, 2), NASTY)])], warning=NASTY),
        Plot("Nothing to show", Axis("x"), Axis("y"), []),
    ]
    tables = [Table(NASTY, [NASTY], [[NASTY]], note=NASTY)]
    write_page(tmp_path / "page.html", NASTY, tables=tables, plots=plots, notes=[NASTY])
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("td")).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".canvas .line")).to_have_count(3)
    expect(page.locator(".canvas .interval")).to_have_count(3)
    assert len({marker.get_attribute("d") for marker in page.locator(".point path").all()}) == 3
