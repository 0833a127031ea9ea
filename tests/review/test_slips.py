"""Slips, outages and other people never put wrong labels on disk. Real browser, real server."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible, watched_page
from tests.review.serving import serving
from tests.review.test_page import SHOP, expect_at, expect_saved, open_id, signed_in, stored
from tests.review.test_questions import expect_question, press, sign_in
from tests.support import read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True}
QUESTIONS = [{"question": f"Is it {n}?", "options": ["x", "y"], "answer": 0} for n in range(3)]


def logs(folder):
    folder.mkdir(exist_ok=True)
    runs = [{"record_id": f"shop{n}", "messages": SHOP} for n in range(3)]
    write_jsonl(folder / "runs.jsonl", runs)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(logs(tmp_path_factory.mktemp("slips"))) as started:
        yield started


def button(page, name):
    return page.get_by_role("button", name=name)


def press_twice(page, name):
    """Both presses in one burst, however busy the machine is, at one point of the screen."""
    button(page, name).click(trial=True)
    button(page, name).evaluate(
        """button => {
            const {x, y, width, height} = button.getBoundingClientRect();
            const press = () => document.elementFromPoint(x + width / 2, y + height / 2).click();
            press();
            return new Promise(done => setTimeout(() => done(press()), 150));
        }"""
    )


@contextmanager
def cut_off(page):
    page.context.set_offline(True)
    yield
    page.context.set_offline(False)


def expect_waiting(page):
    expect(page.locator("#waiting")).to_be_visible()
    expect(page.locator("#view")).to_be_hidden()


def test_unsent_labels_wait_for_their_own_review_and_shun_even_its_copy(browser):
    with serving(logs(Path("one"))):
        pass
    shutil.copytree("one", "copy")
    with serving("one") as first, signed_in(browser, first, "Ada", "#run=shop0") as page:
        first.stop()
        page.keyboard.type("1-")
        with serving("copy", port=first.port) as other:
            expect(page.get_by_role("alert")).to_contain_text("another review")
            tab = page.context.new_page()
            tab.goto(page.url)
            tab.wait_for_selector(".run-view")
            tab.close()
            assert stored(other.person("Ada")) == {}
        with serving("one", port=first.port) as again:
            expect_saved(page)
            assert stored(again.person("Ada")) == {2: 1, 4: -1}


def test_a_page_saves_nothing_under_the_name_of_whoever_joins_next(browser):
    with (
        serving(logs(Path("one")), "--person", "Ada", "--person", "Bo") as server,
        watched_page(browser, home=server.url) as page,
    ):
        tab = page.context.new_page()
        for each, name in ((page, "Ada"), (tab, "Bo")):
            each.goto(server.links[name])
            each.get_by_role("link", name="shop0").click()
            expect_at(each, 2)
        page.keyboard.type("1")
        expect(page.get_by_role("alert")).to_contain_text("another person")


def test_on_a_phone_every_action_has_a_button_and_a_double_tap_counts_once(browser, server):
    me = server.person("tapper")
    with signed_in(browser, server, "tapper", "#run=shop0", **PHONE) as page:
        press_twice(page, "1 Error")
        expect_saved(page)
        assert stored(me) == {2: -1}
        press_twice(page, "Accept the rest")
        for name in ("Next error", "Clear", "Undo", "Redo"):
            button(page, name).tap()
        expect_saved(page)
        assert stored(me) == {4: 1, 6: 1, 8: 1}
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        button(page, "Skip").tap()
        expect(page.locator(".run-view h1")).not_to_have_text("shop0")
        button(page, "Previous run").tap()
        expect(page.locator(".run-view h1")).to_have_text("shop0")


def test_keys_between_finish_and_the_next_run_change_neither(browser, server):
    me = server.person("hasty")
    with signed_in(browser, server, "hasty", "#run=shop0") as page:
        page.keyboard.type("a1")
        expect_saved(page)
        with cut_off(page):
            page.keyboard.type("\n-0")
            expect_waiting(page)
            assert_accessible(page)
        expect(page.locator(".run-view h1")).not_to_have_text("shop0")
        assert me.read("run", id=open_id(page))["mine"] is None
    mine = me.read("run", id="shop0")["mine"]
    assert (mine["outcome"], mine["finished"]) == (1, True)


def test_leaving_with_work_unsent_says_so_and_can_be_taken_back(browser, server):
    with signed_in(browser, server, "stranded", "#run=shop0") as page:
        with cut_off(page):
            page.keyboard.type("1")
            page.keyboard.press("Escape")
            expect_waiting(page)
            button(page, "Go back").click()
            page.keyboard.type("0")
        expect_saved(page)
        expect(page.locator(".run-view")).to_be_visible()
    assert stored(server.person("stranded")) == {2: 1, 4: 0}


def test_a_cleared_label_that_is_given_again_leaves_the_run_finished(browser, server):
    me = server.person("fickle")
    me.finish("shop2")
    with signed_in(browser, server, "fickle", "#run=shop2") as page:
        for keys in ("x", "0u"):
            page.keyboard.type(keys)
            expect_saved(page)
        page.reload()
        expect(page.locator(".controls")).to_contain_text("not finished")
        page.keyboard.type("-")
        expect_saved(page)
    mine = me.read("run", id="shop2")["mine"]
    assert (mine["steps"]["2"]["label"], mine["finished"]) == (-1, True)


def test_settlers_choices_are_merged_and_only_a_clash_is_asked_about(browser, server):
    ada, bo = server.person("Ada"), server.person("Bo")
    ada.finish("shop1")
    bo.finish("shop1", dict.fromkeys((2, 4, 6, 8), -1))

    def bo_chooses(step, label):
        held = bo.read("settlement", id="shop1")["settlement"] or {"steps": {}, "revision": 0}
        steps = {at: each["label"] for at, each in held["steps"].items()} | {str(step): label}
        bo.save("settlement", "shop1", steps=steps, revision=held["revision"]).raise_for_status()

    def settled():
        expect_saved(page)
        steps = bo.read("settlement", id="shop1")["settlement"]["steps"]
        return {int(at): (each["label"], each["settled_by"]) for at, each in steps.items()}

    with signed_in(browser, server, "Ada", "#settle=shop1") as page:
        bo_chooses(4, -1)
        page.keyboard.type("1")
        assert settled() == {2: (1, "Ada"), 4: (-1, "Bo")}
        page.keyboard.type("0")
        expect(page.get_by_role("dialog")).to_contain_text("Bo has just chosen")
        button(page, "Keep the saved").click()
        page.keyboard.type("u")
        assert settled() == {4: (-1, "Bo")}
        with cut_off(page):
            page.keyboard.type("00")
            bo_chooses(6, -1)
            bo_chooses(8, -1)
        expect(page.locator("dialog tbody th")).to_have_text(["Step 6"])
        button(page, "Replace it").click()
        assert settled() == {2: (0, "Ada"), 4: (-1, "Bo"), 6: (0, "Ada"), 8: (-1, "Bo")}


def test_questions_are_decided_one_at_a_time_and_keep_their_corrections(browser):
    Path("set").mkdir()
    write_jsonl("set/questions.jsonl", QUESTIONS)
    with serving("set") as server, watched_page(browser, home=server.url, **PHONE) as page:
        bo = server.person("Bo")
        first, second, third = bo.read("questions")["questions"]
        sign_in(page, server.url)
        expect_question(page, first)
        press(page, "2", then=second)
        press(page, "k", then=first)
        press_twice(page, "Reject")
        expect_question(page, second)
        assert bo.read("questions")["states"] == {"rejected": 1, "undecided": 2}
        for key, then in (("k", first), ("x", first), ("u", first), ("a", second)):
            press(page, key, then=then)
        review = bo.read("question", id=first["id"])["review"]
        assert (review["decision"], review["correction"]["answer"]) == ("corrected", 1)

        with cut_off(page):
            page.keyboard.type("rr")
            expect_waiting(page)
            button(page, "Go back").click()
            expect(page.locator(".decision")).to_contain_text("Rejected")
            page.keyboard.type("a")
        expect_question(page, third)
        assert bo.read("questions")["states"] == {"corrected": 1, "accepted": 1, "undecided": 1}

        server.stop()
        page.keyboard.type("r")
        with serving(shutil.copytree("set", "copy"), port=server.port):
            expect(page.get_by_role("alert")).to_contain_text("another review")
    assert read_jsonl("copy/questions.reviews.jsonl") == read_jsonl("set/questions.reviews.jsonl")
