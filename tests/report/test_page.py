"""`report.html` in a real browser. The `page` fixture fails on any script error or request."""

import base64
import gzip
import json
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect

from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.html import write_report
from misstep.readers import parse_run
from tests.report.scenes import NASTY_AS_SHOWN, RUNS, RunInMemory
from tests.support import say, user

pytestmark = pytest.mark.slow


def expect_listed(page, *ids):
    expect(page.locator(".run-link")).to_have_text(list(ids))


def expect_at(page, position):
    expect(page.locator(f".transcript [data-position='{position}']")).to_be_focused()


def open_in_memory(page, tmp_path, graded):
    write_report(RunInMemory(graded), tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())


def numbered_runs(labels):
    return [
        (
            parse_run({"record_id": f"r{n}", "messages": [user(f"{n} " * 2000), say("Done")]}),
            Verdict(step_labels={1: label}),
        )
        for n, label in enumerate(labels)
    ]


def test_a_step_shows_its_session_state_and_a_result_that_it_is_a_guess(page, tmp_path):
    calls = [{"name": "look", "arguments": {"order": order}} for order in (7, 8)]
    step = say("") | {"tool_calls": calls, "session_state": '{"customer": "C-42"}'}
    run = parse_run({"id": "r", "messages": [user("?"), step, {"role": "tool", "content": "Here"}]})
    open_in_memory(page, tmp_path, [(run, Verdict(step_labels={1: 1}))])
    page.locator(".run-link").click()
    page.get_by_text("New in the session's state").click()
    expect(page.locator(".transcript")).to_contain_text("C-42")
    expect(page.get_by_text("Paired by guess")).to_have_count(1)


def test_a_step_says_where_the_log_has_it_and_a_run_who_started_it(page, tmp_path):
    messages = [user("Look it up."), say("Found.") | {"source": "span 7f3a"}]
    run = parse_run({"record_id": "searcher", "parent_id": "lead", "messages": messages})
    open_in_memory(page, tmp_path, [(run, Verdict(step_labels={1: 1}))])
    page.locator(".run-link").click()
    expect(page.locator("[data-position='1'] .source")).to_have_text("In the log: span 7f3a")
    expect(page.locator(".facts")).to_contain_text("Started by: lead")


def test_the_first_screen_says_where_runs_go_wrong(page, shop):
    page.goto(shop.url)
    expect(page.locator("h1")).to_have_text("2 of 3 runs with an outcome passed")
    expect(page.locator("#passes")).to_contain_text("2 outcomes unknown")
    expect(page.locator("#errors h2")).to_have_text("3 of 4 scored runs have errors")
    expect(page.locator("#origins li")).to_have_text(
        [
            "Invented value refund 1 irreversible Runs: 2 Later steps: 2",
            "Malformed call stock Runs: 1 Later steps: 0",
        ]
    )
    expect_listed(page, "refund", "typo", "guess", "lost", "clean")
    expect(page.locator(".run-row").first).to_be_in_viewport()


def test_good_steps_are_shown_beside_length_and_each_sources_outcome(page, shop):
    page.goto(shop.url)
    for outcome, cells in {
        "Log: passed": ["2", "1", "1.5", "33.3%"],
        "Log: failed": ["1", "1", "4.0", "25.0%"],
        "Judge: passed": ["2", "1", "2.5", "40.0%"],
    }.items():
        expect(page.locator("#outcomes tr", has_text=outcome).locator("td")).to_have_text(cells)


def test_marks_differ_without_colour(page, shop):
    page.goto(shop.url)
    expect(page.locator("#legend .cell")).to_have_count(5)
    signs = page.locator("#legend .cell").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell, '::before').content)"
    )
    assert len(set(signs)) == 5


def test_what_was_not_judged_never_looks_clean(page, shop):
    page.goto(shop.url)
    lost = page.locator(".run-row", has_text="lost")
    expect(lost).to_contain_text(re.compile("Unscored.*the reply was cut off"))
    expect(lost.locator(".cell")).to_have_attribute("title", "Step 1: Unlabelled")
    expect(page.locator("#skipped")).to_contain_text("runs.jsonl:6")
    page.get_by_role("link", name="1 with no error found").click()
    expect_listed(page, "clean")


def test_a_partly_labelled_run_is_not_clean(page, tmp_path):
    open_in_memory(page, tmp_path, [(parse_run(RUNS[1]), Verdict(step_labels={2: 1}))])
    expect(page.locator("#errors .totals")).to_have_text("1 partly labelled")
    expect(page.locator(".run-row .status")).to_have_text("Partly labelled")


def test_the_built_in_judges_limits_are_stated(page, builtin):
    page.goto(builtin.url)
    expect(page.get_by_text("cannot read a policy")).to_be_in_viewport()
    expect(page.locator("#legend")).to_contain_text("+1 No fault found")


def test_origins_the_plot_and_the_menus_filter_the_runs(page, shop):
    page.goto(shop.url)
    page.locator("#origins a", has_text="Invented value").click()
    expect_listed(page, "refund", "guess")
    page.reload()
    expect_listed(page, "refund", "guess")
    page.get_by_title("Remove this filter").click()
    page.select_option("#show", "lucky")
    expect_listed(page, "typo")
    page.get_by_role("link", name="2 runs, 0").click()
    expect(page.locator("#tally")).to_contain_text("1 of 5 runsFirst error 0")
    page.select_option("#show", "")
    expect_listed(page, "typo", "guess")
    page.select_option("#sort", "earliest")
    expect_listed(page, "guess", "typo")


def test_runs_sort_by_doubt_where_the_judge_has_probabilities(page, tmp_path):
    graded = numbered_runs([1, 1, -1])
    for (_, verdict), good in zip(graded, [0.9, 0.5, 0.2], strict=True):
        verdict.steps = {1: Finding(probabilities={-1: 1 - good, 1: good})}
    open_in_memory(page, tmp_path, graded)
    page.select_option("#sort", "doubt")
    expect(page.locator(".run-row .hint").first).to_contain_text("1 1 1")
    expect(page.locator(".run-row").nth(1)).to_contain_text("2 2 2")


@pytest.mark.parametrize(
    ("query", "found"),
    [("SHELF 41", ["refund"]), ("not json", ["typo"]), ("cut off", ["lost"]), ("damaged (", [])],
)
def test_search_reads_transcripts_and_reasons(page, shop, query, found):
    page.goto(shop.url)
    page.fill("#search", query)
    expect(page.locator("#tally")).to_have_text(f"{len(found)} of 5 runs")
    expect_listed(page, *found)


def test_a_step_links_to_its_cause_its_symptoms_and_its_evidence(page, shop):
    page.goto(f"{shop.url}#run=refund&step=6")
    expect_at(page, 6)
    page.locator("[data-position='6']").get_by_role("link", name="step 4").click()
    expect_at(page, 4)
    origin = page.locator("[data-position='4']")
    for words in ("Irreversible", "90%", "Spoils step 6", '"order": "X-9"', '"paid": true'):
        expect(origin).to_contain_text(words)
    origin.get_by_role("link", name="message 3").click()
    expect(page.locator("mark")).to_have_text('"shelf 58", "shelf 59"')
    expect(page.locator("mark")).to_be_in_viewport()
    page.go_back()
    expect_at(page, 4)


def test_long_text_is_folded_and_json_keeps_its_digits(page, shop):
    page.goto(f"{shop.url}#run=refund")
    transcript = page.locator(".transcript")
    assert '{\n  "serial": 12345678901234567890,\n' in transcript.inner_text()
    for hidden, opener in (("shelf 41", "Show all 65 lines"), ("damaged", "System prompt")):
        expect(transcript).not_to_contain_text(hidden)
        page.get_by_text(opener).click()
        expect(transcript).to_contain_text(hidden)


def test_it_works_by_keyboard(page, shop):
    page.goto(shop.url)
    expect(page.locator(".run-row")).to_have_count(5)
    page.keyboard.type("/refund")
    expect_listed(page, "refund", "guess")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect_at(page, 1)
    for key, position in (("e", 4), ("j", 6), ("c", 4), ("k", 2)):
        page.keyboard.press(key)
        expect_at(page, position)
    page.keyboard.press("n")
    expect(page.locator("#run h1")).to_have_text("guess")
    page.keyboard.press("Escape")
    expect(page.locator(".run-link").first).to_be_focused()


def test_a_link_to_an_unknown_run_says_so(page, shop):
    page.goto(f"{shop.url}#run=gone")
    expect(page.locator("#run")).to_contain_text("holds no run called “gone”")


@pytest.mark.parametrize("row", [0, 1])
def test_log_text_stays_text(page, nasty, row):
    page.goto(nasty.url)
    page.locator(".run-link").nth(row).click()
    said = page.locator("[data-position='4'] .text")
    assert json.loads(said.evaluate("said => JSON.stringify(said.textContent)")) == NASTY_AS_SHOWN
    expect(page.locator("img")).to_have_count(0)


def test_the_page_may_run_no_script_but_its_own(browser, shop):
    page = browser.new_page()
    page.goto(shop.url)
    page.evaluate("""() => {
        const script = document.createElement("script");
        script.textContent = "document.title = 'ran'";
        document.body.append(script);
    }""")
    assert page.title() != "ran"
    page.close()


def test_a_script_written_into_the_file_does_not_run(browser, shop, tmp_path):
    html = Path(url2pathname(urlsplit(shop.url).path)).read_text(encoding="utf-8")
    scripts = (
        "<script>window.ran = true</script>"
        '<script src="data:text/javascript,window.ran = true"></script>'
        '<script type="module" src="data:text/javascript,window.ran = true"></script>'
    )
    (tmp_path / "page.html").write_text(html.replace("<main>", f"<main>{scripts}"), "utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    page.wait_for_selector(".run-row")
    assert page.locator("main > script").count() == 3
    assert page.evaluate("window.ran") is None
    page.close()


def test_the_nonce_is_reproducible_and_depends_on_the_log(tmp_path):
    def nonce(text):
        run = parse_run({"record_id": "a", "messages": [user(text), say("Hi")]})
        graded = [(run, Verdict(step_labels={1: 1}))]
        write_report(RunInMemory(graded), tmp_path / "report.html")
        return re.search(rb"'nonce-(\w+)'", (tmp_path / "report.html").read_bytes())[1]

    assert nonce("Hello") == nonce("Hello") != nonce("Goodbye")


def test_the_file_holds_no_reference_and_the_policy_once(page, shop):
    page.goto(shop.url)
    packed = page.locator("#transcripts").text_content()
    everything = page.content() + gzip.decompress(base64.b64decode(packed)).decode()
    assert "the-hidden-answer" not in everything
    assert everything.count(RUNS[0]["messages"][0]["content"]) == 1


def test_over_its_budget_the_page_keeps_room_for_errors_and_says_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr("misstep.grading.report.html.BUDGET", 600_000)
    graded = numbered_runs([1] * 100 + [-1] * 50)
    graded[-1][1].steps[1] = Finding(category="loop", irreversible=True)
    open_in_memory(page, tmp_path, graded)
    expect(page.locator("h1")).to_have_text("50 of 150 runs have errors")
    notice = re.search(
        r"of (\d+) of 150 runs: (\d+) of the 50 with errors and (\d+) of the others.*first \3 runs",
        page.locator("#held").inner_text(),
    )
    held, with_errors, others = map(int, notice.groups())
    assert 20 < with_errors < 50
    assert held == with_errors + others < 100
    expect(page.locator("#tally")).to_contain_text(f"{held} runs")
    page.get_by_role("link", name="r149").click()
    expect(page.locator(".turn.user")).to_contain_text("149 149 149")


def test_a_long_list_is_drawn_as_it_is_asked_for(page, tmp_path):
    open_in_memory(page, tmp_path, numbered_runs([1] * 70))
    expect(page.locator(".run-row")).to_have_count(50)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".run-row")).to_have_count(70)


def test_tasks_that_open_alike_are_listed_by_what_differs(page, tmp_path):
    preamble = "Think hard before you answer. " * 9
    runs = [parse_run([user(f"{preamble}{n} squared?"), say("No")]) for n in range(10)]
    open_in_memory(page, tmp_path, [(run, Verdict(step_labels={1: 1})) for run in runs])
    expect(page.locator(".run-row .hint")).to_have_text([f"… {n} squared?" for n in range(10)])


def test_the_theme_follows_the_system_until_it_is_switched(page, shop):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    page.emulate_media(color_scheme="dark")
    page.goto(shop.url)
    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200
    page.reload()
    assert brightness() > 200


@pytest.mark.parametrize(("view", "ready"), [("", ".run-row"), ("#run=__proto__", ".transcript")])
def test_nothing_spills_off_a_narrow_screen(page, nasty, view, ready):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(nasty.url + view)
    page.wait_for_selector(ready)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
