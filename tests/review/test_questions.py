"""Reviewing a set that was built from real runs, by keyboard, through the real server."""

import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible, chromium, watched_page
from tests.probes.scripted import base_model, probe
from tests.review.serving import serving
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

LOG = "set/questions.reviews.jsonl"
MARKUP = '<img src="x" onerror="alert(1)">'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def sign_in(page, url):
    page.goto(url)
    page.get_by_label("Your name").fill("Ada")
    page.keyboard.press("Enter")


def press(page, keys, then):
    """Then wait for a new drawing, of this question."""
    page.evaluate("document.querySelector('.question').removeAttribute('data-question')")
    page.keyboard.press(keys)
    expect_question(page, then)


def expect_question(page, question):
    page.wait_for_selector(f".question[data-question='{question['id']}']")


def test_a_real_set_is_reviewed_by_keyboard_and_then_asked(browser, data):
    runs = data / "tau2-runs/airline_gpt41mini.json.gz"
    assert cli("probe", "build", runs, "--out", "set", "--limit", 8).returncode == 0
    questions = read_jsonl("set/questions.jsonl")
    text = next(each for each in questions if "options" not in each)
    other = (questions[2]["answer"] + 1) % len(questions[2]["options"])
    with serving("set") as server, watched_page(browser, home=server.url) as page:
        sign_in(page, server.url)
        expect_question(page, questions[0])
        expect(page.locator("#context .turn").last).to_be_in_viewport()
        assert page.locator("#context .folded").count()
        press(page, "a", then=questions[1])
        press(page, "a", then=questions[2])
        press(page, "u", then=questions[1])
        page.keyboard.press("n")
        page.keyboard.insert_text(MARKUP)
        press(page, "Enter", then=questions[1])
        expect(page.locator(".note")).to_have_text(MARKUP)
        press(page, "r", then=questions[2])
        press(page, str(other + 1), then=questions[3])
        page.keyboard.press("c")
        page.keyboard.insert_text("_again")
        press(page, "Enter", then=questions[3])
        # Accepting what is on show keeps its correction.
        press(page, "a", then=questions[4])
        press(page, "k", then=questions[3])
        assert_accessible(page)

        page.goto(f"{server.url}/#question={text['id']}")
        expect_question(page, text)
        page.keyboard.press("c")
        page.get_by_label("The answer").fill("two\nlines")
        page.keyboard.press("Enter")
        expect(page.locator(".fault")).to_contain_text("one line")
        page.get_by_label("The answer").fill("mended)")
        press(page, "Enter", then=text)
        expect(page.locator("#progress")).to_contain_text(f"5 of {len(questions)}")
        for first in (questions[4], questions[0], questions[2], questions[1]):
            press(page, "s", then=first)
        expect(page.locator("h1")).to_have_text("Question 1 of 1")
        server.stop(signal.SIGKILL)

    rejection = next(each for each in read_jsonl(LOG) if each["decision"] == "rejected")
    assert (rejection["by"], rejection["note"]) == ("Ada", MARKUP)
    with base_model(lambda *_: "mended)\n") as model:
        results = probe(model, "set", "--accepted-only")
        reworded = f"(A) {questions[3]['options'][0]}_again\n"
        assert any(reworded in each.body.get("prompt", "") for each in model.requests)
    assert results["review"] == {"rejected": 1, "corrected": 3, "unreviewed": len(questions) - 5}
    answers = {each["id"]: each for each in read_jsonl("run/answers.jsonl")}
    assert answers.keys() == {each["id"] for each in (questions[0], *questions[2:4], text)}
    assert answers[questions[2]["id"]]["expected"] == "ABCD"[other]
    assert answers[text["id"]]["score"] == 1


def test_nothing_is_overwritten_unasked_or_lost_with_the_connection(browser):
    Path("set").mkdir()
    cited = {"question": MARKUP, "kind": "citation", "options": ["x", "y", MARKUP], "answer": [0]}
    write_jsonl("set/questions.jsonl", [cited, {"question": "Next?", "answer": "ls"}])
    with serving("set") as server, watched_page(browser, home=server.url) as page:
        bo = server.person("Bo")
        first, second = bo.read("questions")["questions"]
        sign_in(page, server.url)
        expect_question(page, first)
        assert bo.save("question", first["id"], decision="rejected").status_code == 200
        page.keyboard.press("a")
        expect(page.locator("dialog")).to_contain_text("Saved by Bo: Rejected")
        page.get_by_role("button", name="Keep the saved version").click()
        expect(page.locator(".decision")).to_contain_text("Rejected")

        page.keyboard.press("c")
        page.get_by_label("Option 3 is right").check()
        page.get_by_role("textbox", name="Option 2").fill("")
        press(page, "Enter", then=first)
        assert read_jsonl(LOG)[-1]["correction"] == {"options": ["x", MARKUP], "answer": [0, 1]}

        press(page, "j", then=second)
        page.context.set_offline(True)
        page.keyboard.press("r")
        expect(page.locator("#saving")).to_have_text("Not saved")
        page.context.set_offline(False)
        expect(page.locator(".finished")).to_be_visible()
        assert bo.read("questions")["states"] == {"corrected": 1, "rejected": 1}

        fix = {"revision": 1, "decision": "corrected", "correction": {"answer": 3}}
        assert bo.save("question", second["id"], **fix).status_code == 400
        assert bo.save("question", "gone", decision="accepted").status_code == 404
        assert server.person().get("/api/questions").status_code == 401
    assert len(read_jsonl(LOG)) == 3
