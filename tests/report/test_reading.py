"""Finding things in the report, and keeping one's place in it, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.html import write_report
from misstep.readers import parse_run
from tests.browser import assert_accessible
from tests.report.scenes import RunInMemory
from tests.report.test_page import expect_at, expect_listed, numbered_runs, open_in_memory
from tests.support import call, result, say, system, user

pytestmark = pytest.mark.slow


def graded(name, *messages, faults=None, **fields):
    run = parse_run({"record_id": name, "messages": [user("Go"), *messages]} | fields)
    steps = {
        step: Finding(category=category, reason=f"Because of step {step}.")
        for step, category in (faults or {}).items()
    }
    labels = {step: -1 if step in steps else 1 for step in run.steps}
    return run, Verdict(step_labels=labels, steps=steps)


# By run: what the reader types, and what the log holds.
WRITTEN = {
    "quote": ('find . -name "*.json"', call("sh", {"command": 'find . -name "*.json"'})),
    "backslash": (r"C:\new\table", call("sh", {"command": r"dir C:\new\table"})),
    "printf": (r'printf "a\n"', call("sh", {"command": r'printf "a\n"'})),
    "lines": ("cd src\nmake all", call("sh", {"command": "cd src\nmake all"})),
    "ascii": ("CAFÉ 東京 🙂", call("sh", json.dumps({"say": "café 東京 🙂"}))),
    "go": ("a && b </c", call("sh", r'{"command": "a \u0026\u0026 b \u003c\/c"}')),
    "nested": ('echo "deep"', result({"text": json.dumps({"command": 'echo "deep"'})})),
    "cut": ('grep "né" x', result(json.dumps({"command": 'grep "né" x'})[:-1])),
    "colour": ("3 failed, 2 passed", result("\x1b[1;31m3 failed\x1b[0m, \x1b[32m2 passed\x1b(B")),
    "packed colour": ("FAIL test_x", result({"out": "\x1b[31mFAIL\x1b[0m test_x"})),
    "slash": ("/compact", system("[Command: /compact]")),
    "thought": ("a hunch", say("Hm") | {"reasoning": "Only a hunch."}),
}


def test_search_finds_text_as_it_is_read_whatever_its_escapes(page, tmp_path):
    runs = [graded(name, say("On it"), message) for name, (_, message) in WRITTEN.items()]
    open_in_memory(page, tmp_path, runs)
    for name, (query, _) in WRITTEN.items():
        page.fill("#search", query)
        expect_listed(page, name)
        page.locator(".run-link").click()
        expect(page.locator("mark.hit")).to_be_in_viewport()
        expect(page.locator(".transcript")).not_to_contain_text("[0m")
        page.go_back()
    page.goto(page.url.partition("#")[0] + "#run=quote")
    expect(page.locator(".transcript")).to_contain_text('find . -name "*.json"')


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    def output(n):
        return "\n".join("a needle" if (n % 10, line) == (5, 150) else "hay" for line in range(200))

    turns = [turn for n in range(30) for turn in (call("sh", {"n": n}), result(output(n)))]
    path = tmp_path_factory.mktemp("long") / "report.html"
    write_report(RunInMemory([graded("long", *turns), graded("short", say("Done"))]), path)
    return path.as_uri()


def test_a_run_counts_its_matches_and_shows_each_though_it_is_folded(page, long_run):
    page.goto(f"{long_run}#run=long")
    expect(page.locator(".run-bar")).to_be_visible()
    page.keyboard.type("/needle\n")
    for key, place in (("", 1), ("\n", 2), ("f", 3), ("f", 1), ("F", 3)):
        page.keyboard.type(key)
        expect(page.locator(".finder .hint")).to_have_text(f"{place} of 3 matches")
        expect(page.locator(".folded mark").nth(place - 1)).to_be_in_viewport()
    assert_accessible(page)


def scroll_to(page, position):
    page.locator(f"[data-position='{position}']").evaluate("at => at.scrollIntoView()")


def test_keys_go_on_from_where_the_reader_has_scrolled(page, long_run):
    page.goto(f"{long_run}#run=long&step=1")
    expect_at(page, 1)
    for key, scrolled, reached in (("j", 41, 41), ("k", 21, 19)):
        scroll_to(page, scrolled)
        page.keyboard.press(key)
        expect_at(page, reached)


def test_folding_keeps_the_folded_text_in_sight(page, long_run):
    page.goto(f"{long_run}#run=long&step=21")
    button = page.locator("[data-position='22'] .unfold")
    button.click()
    button.click()
    expect(button).to_contain_text("Show all")
    expect(button).to_be_in_viewport()


def test_the_focus_never_goes_under_the_bar(page, long_run):
    page.goto(f"{long_run}#run=long&step=41")
    expect_at(page, 41)
    bar = page.locator(".run-bar").bounding_box()
    for _ in range(8):
        page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 130)")
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").bounding_box()["y"] >= bar["height"]
    scrolled = page.evaluate("scrollY")
    page.get_by_title("Next run").focus()
    assert page.evaluate("scrollY") == scrolled


def test_back_returns_to_the_same_place_with_the_same_folds(page, long_run):
    page.goto(f"{long_run}#run=long&step=1")
    page.locator("[data-position='2'] .unfold").click()
    scroll_to(page, 41)
    before = page.locator("[data-position='41']").bounding_box()
    page.keyboard.press("n")
    expect(page.locator("#run h1")).to_have_text("short")
    page.go_back()
    expect(page.locator("[data-position='2'] .unfold")).to_have_text("Fold")
    assert page.locator("[data-position='41']").bounding_box() == before


def test_back_returns_to_the_same_row_of_a_long_list(page, tmp_path):
    open_in_memory(page, tmp_path, numbered_runs([1] * 70))
    page.get_by_role("button", name="Show more").click()
    page.get_by_role("link", name="r65").scroll_into_view_if_needed()
    page.evaluate("location.hash = 'q=r3'")
    expect(page.locator(".run-row")).to_have_count(11)
    page.go_back()
    expect(page.get_by_role("link", name="r65")).to_be_in_viewport()


def test_an_origins_link_names_one_fault_in_every_grading(page, tmp_path):
    turns = call("ls"), result("a"), call("rm"), result("b")
    both = graded("both", *turns, faults={1: "loop", 3: "invented_value"})
    one = graded("one", *turns, faults={3: "invented_value"})
    open_in_memory(page, tmp_path, [both, one])
    page.fill("#search", "both")
    page.select_option("#show", "errors")
    page.locator("#origins a", has_text="Invented value").click()
    expect(page.locator("#tally")).to_contain_text("Invented value in rm")
    expect(page.locator("#show")).to_have_value("errors")
    expect_listed(page, "both")
    expect(page.locator(".run-row")).to_contain_text("Step 3: Invented valuermBecause of step 3.")
    for runs, words in (
        ([one, both], "Step 3: Invented"),
        ([graded("both", *turns)], "holds no origin"),
    ):
        write_report(RunInMemory(runs), tmp_path / "report.html")
        page.reload()
        expect(page.locator("#list")).to_contain_text(words)


def test_a_sub_agent_and_its_parent_link_to_each_other(page, tmp_path):
    runs = [graded("scout", say("Found"), parent_id="lead"), graded("lead", say("Done"))]
    open_in_memory(page, tmp_path, runs)
    page.get_by_role("link", name="scout").click()
    for name in ("lead", "scout"):
        page.locator(".facts").get_by_role("link", name=name).click()
        expect(page.locator("#run h1")).to_have_text(name)


def test_a_phone_shows_the_whole_of_a_runs_name(page, tmp_path):
    name = "gpt-4.1-2025-04-14_airline_default_gpt-4.1-2025-04-14_4trials:task-17:trial-2"
    page.set_viewport_size({"width": 390, "height": 800})
    open_in_memory(page, tmp_path, [graded(name, say("Done"))])
    is_whole = "at => at.scrollWidth <= at.clientWidth && at.scrollHeight <= at.clientHeight"
    assert page.locator("p:has(.run-link)").evaluate(is_whole)
    page.locator(".run-link").click()
    assert page.locator("#run h1").evaluate(is_whole)
    page.get_by_role("button", name="Find").click()
    assert page.locator(".run-bar").evaluate(is_whole)
