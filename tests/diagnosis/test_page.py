"""The page of a diagnosis in a real browser. `page` fails on any script error or request."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.batches.support import command
from tests.browser import assert_accessible, watched_page
from tests.diagnosis.test_diagnose import LOOK, NOTIFY, REFUND, run, with_
from tests.report.scenes import NASTY
from tests.support import write_jsonl

pytestmark = pytest.mark.slow

LONG = 12345678901234567891
PAY = with_(REFUND, amount=LONG, items=["lamp", "teapot"])
WANTED = [NOTIFY, PAY]
SHOP = [
    run(LOOK, "Is that right?", *WANTED, passed=True, expected=WANTED),
    run(NOTIFY, with_(PAY, amount=LONG + 1, items=["lamp", "kettle"]), expected=WANTED),
    run(NOTIFY, with_(PAY, amount=5), expected=WANTED, task="u"),
    run(("cancel_order", {"order_id": "B2"}), expected=[], task="v"),
    run("Hello.", task="w"),
]


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


def show(page, runs, view=""):
    write_jsonl("runs.jsonl", [{"record_id": f"r{n}"} | each for n, each in enumerate(runs)])
    done = command("diagnose", "runs.jsonl", "--out", "out")
    assert done.returncode == 0, done.stderr
    page.goto(Path("out/report.html").resolve().as_uri() + view)


def test_one_click_lines_a_failure_up_with_a_passing_run(page):
    show(page, SHOP)
    expect(page.locator("h1")).to_contain_text("1 of 5 runs passed: 20.0% (95% interval")
    expect(page.locator(".totals")).to_contain_text("1 failed, unexplained")
    expect(page.locator(".pattern-head").first).to_contain_text("2 runs · 50% of failures")
    assert_accessible(page)

    page.locator(".example[href$='run=r1']").click()
    ours, theirs = page.locator(".failed .parting"), page.locator(".passing .parting")
    expect(ours.locator("mark")).to_have_text([f'"amount": {LONG + 1}', '"kettle"'])
    expect(theirs.locator("mark")).to_have_text([f'"amount": {LONG}', '"teapot"'])
    expect(page.locator(".given mark")).to_have_text([str(LONG + 1), '"kettle"'])
    expect(theirs).to_be_in_viewport()
    expect(page.get_by_text("Is that right?")).to_be_hidden()
    page.locator(".failed .earlier > summary").click()
    expect(page.get_by_text("Is that right?")).to_be_visible()
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]
    assert_accessible(page)

    page.get_by_role("link", name="Expected actions").click()
    page.reload()
    expect(page.locator(".expected .parting")).to_contain_text("other arguments at step 4")
    assert_accessible(page)
    page.locator(".expected .earlier > summary").click()
    page.locator(".expected").get_by_role("link", name="step 2").click()
    expect(page.locator(".failed [data-position='2']")).to_be_focused()


def test_keys_go_through_a_pattern_and_back_keeps_the_place(page):
    page.set_viewport_size({"width": 390, "height": 500})
    show(page, SHOP)
    example = page.locator(".example").first
    example.focus()
    scroll = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator(".place")).to_have_text("1 of 2")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("s")
    expect(page.get_by_role("link", name="Expected actions")).to_be_focused()
    assert_accessible(page)
    page.keyboard.press("j")
    expect(page.locator(".failed [aria-current]")).to_be_visible()
    page.keyboard.press("n")
    expect(page.locator(".place")).to_have_text("2 of 2")
    page.go_back()
    page.go_back()
    expect(example).to_be_focused()
    assert page.evaluate("scrollY") == scroll > 0


def test_an_unexplained_run_is_shown_whole_and_a_full_page_says_what_it_left_out(page, monkeypatch):
    show(page, SHOP)
    page.get_by_role("link", name="1 failed, unexplained").click()
    page.locator(".run-link", has_text="r4").click()
    expect(page.get_by_text("Hello.")).to_be_visible()
    expect(page.locator(".parting li")).to_have_count(0)

    monkeypatch.setattr("misstep.diagnosis.page.BUDGET", 1)
    show(page, SHOP)
    expect(page.locator("#held")).to_contain_text("holds 1 of the 4 failures")
    expect(page.locator(".example")).to_have_count(1)


def test_runs_without_outcomes_are_not_called_failed(page):
    tools = [{"type": "function", "function": {"name": "get_order"}}]
    show(page, [run(("get_weather", {}, "Error: no such tool"), passed=None, tools=tools)])
    expect(page.locator("h1")).to_have_text("1 of 1 run has an error")
    page.locator(".example").click()
    expect(page.locator(".side h2")).to_have_text("Run with an error")


def test_log_text_stays_text(page):
    right = (f"set_{NASTY}", {NASTY: "a"})
    named = {"task": NASTY, "model": NASTY, "dataset": NASTY, "expected": [right]}
    wrong = run(NASTY, (right[0], {NASTY: "<img>"}), record_id=NASTY, **named)
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, [wrong, run(right, passed=True, record_id="__proto__", **named)])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator(".example").click()
    expect(page.locator(".place")).to_have_text("1 of 1")
    expect(page.locator(".given")).to_have_text('"<img>"')
    page.keyboard.press("s")
    expect(page.locator(".expected .parting")).to_contain_text("onerror=alert(1)")
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
