"""The review page in a real browser, against the real server.

Every page here fails its test on a script error, a breach of the content security policy or a
request to anywhere else.
"""

import json
import re
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import misstep
from tests.browser import assert_accessible, watched_page
from tests.report.scenes import NASTY
from tests.review.serving import serving
from tests.support import call, cli, read_jsonl, result, say, system, user, write_jsonl

pytestmark = pytest.mark.slow

REMOTE = "![x](http://127.0.0.1:9/x.png) <link rel=stylesheet href=//127.0.0.1:9/x.css>"
HOSTILE = f"{NASTY} {REMOTE}"
HOSTILE_ID = "<img src=x onerror=alert(1)> #&/?%"
TOOL = {"name": "refund", "description": "Pays an order back.", "parameters": {"type": "object"}}
SHOP = [
    system("Refund damaged goods only."),
    user("Refund my lamp."),
    call("find", {"item": "lamp"}),
    result({"order": "A-1041", "log": [f"shelf {n}" for n in range(40)]}),
    call("refund", {"order": "X-99817"}),
    result({"receipt": "R-55102"}),
    call("run", {"script": "import os\nprint(os.name)"}),
    result("posix"),
    say("Order X-99817 is refunded, receipt R-55102.\n```sh\ntrack R-55102\n```"),
]
VERDICT = {
    "step_labels": {"2": 1, "4": -1, "6": 0, "8": -1},
    "final_label": -1,
    "steps": {"4": {"reason": "Nobody gave this order number."}, "8": {"cause": 4}},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    tools = [{"type": "function", "function": TOOL}]
    runs = [{"record_id": f"shop{n}", "messages": SHOP, "tools": tools} for n in range(3)]
    nasty = [system(HOSTILE), user(HOSTILE), call(HOSTILE, HOSTILE), result(HOSTILE), say(HOSTILE)]
    verdicts = [{"record_id": run["record_id"]} | VERDICT for run in runs]
    unsure = {"reason": HOSTILE, "probabilities": {"-1": 0.6, "1": 0.4}}
    about_nasty = {"step_labels": {"2": -1, "4": 1}, "steps": {"2": unsure}}
    write_jsonl(folder / "runs.jsonl", [*runs, {"record_id": HOSTILE_ID, "messages": nasty}])
    write_jsonl(folder / "judge.jsonl", [*verdicts, {"record_id": HOSTILE_ID} | about_nasty])
    flags = ["--out", folder / "review", "--verdicts", folder / "judge.jsonl"]
    with serving(folder / "runs.jsonl", *flags) as started:
        yield started


@contextmanager
def signed_in(browser, server, name, view="", **options):
    with watched_page(browser, home=server.url, **options) as page:
        page.goto(f"{server.url}/{view}")
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        page.wait_for_selector(".run-view, .home")
        yield page


@pytest.fixture
def me(server, request):
    """Each test is a person of its own, so that all can share one server."""
    person = server.person(request.node.name[:60])
    person.name = request.node.name[:60]
    return person


@pytest.fixture
def page(browser, server, me):
    with signed_in(browser, server, me.name, "#run=shop0") as opened:
        yield opened


def expect_saved(page):
    expect(page.locator("#saving")).to_have_text("Saved")


def expect_at(page, stop):
    expect(page.locator(f".transcript [data-position='{stop}']")).to_be_focused()


def stored(person, id="shop0", field="label"):
    mine = person.read("run", id=id)["mine"] or {"steps": {}}
    return {int(step): each[field] for step, each in mine["steps"].items()}


def saved(page, person, field="label"):
    expect_saved(page)
    return stored(person, field=field)


def open_id(page):
    return page.locator(".run-view h1").get_attribute("title")


def leave_by(page, key):
    """Press a key that opens another view, and wait for that."""
    left = page.query_selector("#view > *")
    page.keyboard.press(key)
    left.wait_for_element_state("hidden")


def test_two_people_label_real_runs_disagree_settle_and_the_export_is_scored(browser, data):
    logs = data / "agentprocessbench/trajectories/hotpotqa.jsonl"
    write_jsonl("runs.jsonl", [run for run in read_jsonl(logs) if len(run["step_labels"]) > 2][:3])
    runs = {run.record_id: run.to_dict() for run in misstep.read("runs.jsonl")}
    keys = {1: "1", 0: "0", -1: "-"}

    def label_all(page, first_step_of):
        leave_by(page, "Enter")
        for place in range(3):
            run = runs[open_id(page)]
            first, *rest = run["step_labels"].values()
            typed = [first_step_of(place, first), *rest, run["final_label"]]
            page.keyboard.type("".join(keys[label] for label in typed))
            if place < 2:
                leave_by(page, "Enter")
        page.keyboard.press("Enter")
        expect(page.locator(".controls")).to_contain_text("No other run is left")
        expect(page.locator("#progress")).to_contain_text("3 of 3")

    with (
        serving("runs.jsonl", "--out=review", "--person", "first", "--person", "second") as server,
        watched_page(browser, home=server.url) as first,
        watched_page(browser, home=server.url) as second,
    ):
        for page, link in zip((first, second), server.links.values(), strict=True):
            page.goto(link)
            page.wait_for_selector(".home")
        label_all(first, lambda place, true: true)
        label_all(second, lambda place, true: true if place == 1 else 0 if true else 1)
        leave_by(second, "Escape")
        expect(second.locator(".tag.disputed")).to_have_count(2)
        for key in ("d", "Enter"):
            leave_by(second, key)
            expect(second.locator(".side > b:first-child")).to_have_text(
                ["first", "second", "Final"]
            )
            second.keyboard.type(keys[next(iter(runs[open_id(second)]["step_labels"].values()))])
            expect(second.locator(".side.final")).to_contain_text("chosen by second")
        expect(second.locator("#progress")).not_to_contain_text("dispute")

    assert cli("labels", "export", "review", "--out", "export.jsonl").returncode == 0
    exported = read_jsonl("export.jsonl")
    assert len(exported) == 3
    for run in exported:
        assert run["step_labels"] == runs[run["record_id"]]["step_labels"]
    judge = data / "agentprocessbench/predictions/GPT-5.2"
    ours, theirs = (
        json.loads(cli("score", judge, "--labels", labels, "--json").stdout)["judges"][0]["overall"]
        for labels in ("export.jsonl", "runs.jsonl")
    )
    assert ours["step_acc"] == theirs["step_acc"] > 0


def test_labelling_advances_and_every_change_can_be_undone(page, me):
    page.keyboard.type("0wToo broad\n")
    expect_at(page, 4)
    expect(page.locator(".rest")).to_contain_text("3 steps as +1")
    page.keyboard.press("Enter")
    expect(page.locator(".controls")).to_contain_text("Step 4 has no label yet")
    page.keyboard.type("a")
    expect_at(page, "outcome")
    assert saved(page, me) == {2: 0, 4: 1, 6: 1, 8: 1}
    page.keyboard.type("u")
    expect_at(page, 4)
    assert saved(page, me) == {2: 0, 4: None}
    assert stored(me, field="note")[4] == "Too broad"
    page.keyboard.type("Ugx")
    assert saved(page, me) == {4: 1, 6: 1, 8: 1}


def test_a_held_key_labels_one_step(page, me):
    for _ in range(3):
        page.keyboard.down("1")
    assert saved(page, me) == {2: 1}


def test_an_error_is_carried_only_when_confirmed_and_as_far_as_chosen(page, me):
    page.keyboard.type("1-")
    expect(page.locator(".controls-offer")).to_contain_text("from step 4 to step 8?")
    assert saved(page, me) == {2: 1, 4: -1}
    page.keyboard.type("c")
    assert saved(page, me, "cause") == {2: None, 4: None, 8: 4}
    page.keyboard.type("uCt")
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect_at(page, 8)
    assert saved(page, me, "cause") == {2: None, 4: None, 6: 4}
    page.keyboard.type("kk0")
    expect(page.locator(".controls")).to_contain_text("no longer caused by step 4: step 6")
    assert saved(page, me) == {2: 1, 4: 0, 6: -1}
    assert stored(me, field="cause")[6] is None
    page.keyboard.type("gjjxg-j")
    expect(page.locator(".controls-offer")).to_contain_text("up to step 6, replacing 1 label")
    page.keyboard.type("t")
    assert saved(page, me, "cause") == {2: None, 4: 2, 6: 2}
    page.keyboard.type("ug-ot")
    assert saved(page, me, "cause") == {2: None, 4: 2, 6: 2, 8: 2}


def test_suggestions_stay_hidden_until_asked_for_and_are_recorded(page, me):
    page.keyboard.type("0")
    assert "Nobody gave" not in page.content()
    page.keyboard.type("s")
    expect(page.locator("[data-position='4']")).to_contain_text("Nobody gave this order number.")
    expect(page.locator(".rest")).to_contain_text("3 steps as suggested")
    page.keyboard.type("a-p")
    assert saved(page, me) == {2: 0, 4: -1, 6: 0, 8: -1}
    assert stored(me, field="suggested") == {2: False, 4: True, 6: True, 8: True}
    assert_accessible(page)
    leave_by(page, "Enter")
    expect(page.locator("#progress")).to_contain_text("Judge agrees on 75%")
    page.keyboard.type("s")
    expect(page.locator(".suggestion")).to_have_count(0)
    leave_by(page, "b")
    assert open_id(page) == "shop0"


def test_the_transcript_reads_well_and_every_step_has_a_link(page):
    transcript = page.locator(".transcript")
    assert re.search(r'"import os\n +print\(os.name\)"', transcript.inner_text())
    expect(transcript.locator(".fenced")).to_have_text("track R-55102")
    expect(transcript).not_to_contain_text("shelf 39")
    page.keyboard.type("fp")
    expect(transcript).to_contain_text("shelf 39")
    page.locator(".reference").get_by_text("refund", exact=True).click()
    expect(page.locator(".reference")).to_contain_text(re.compile(r"back[\s\S]*damaged goods"))
    page.keyboard.type("jj")
    expect(page).to_have_url(re.compile("#run=shop0&step=6$"))
    page.reload()
    expect_at(page, 6)
    page.keyboard.type("?1")
    expect(page.get_by_role("dialog")).to_contain_text("Errors carry")
    expect(page.locator(".transcript .chip.good")).to_have_count(0)
    assert_accessible(page)


def test_a_label_is_not_shown_as_saved_until_it_is_and_outlives_a_reload(page, me):
    page.route("**/api/labelling*", lambda route: route.abort())
    # The browser may take a moment to apply a route.
    is_cut = "fetch('/api/labelling').then(() => false, () => true)"
    assert any(page.evaluate(is_cut) for _ in range(100))
    page.keyboard.type("1-")
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    expect(page.locator("#saving")).to_have_text("Not saved")
    assert stored(me) == {}
    expect(page.get_by_text("not saved yet")).to_have_count(2)
    page.wait_for_url("**step=6")
    with page.expect_event("dialog") as warning:
        page.reload()
    assert warning.value.type == "beforeunload"
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    assert stored(me) == {}
    page.unroute("**/api/labelling*")
    expect_at(page, 6)
    assert saved(page, me) == {2: 1, 4: -1}
    expect(page.locator("#trouble")).to_be_empty()


def test_a_lost_reply_is_no_conflict(page, me):
    page.route("**/api/labelling*", lambda route: (route.fetch(), route.abort()), times=1)
    with page.expect_event("requestfailed"):
        page.keyboard.type("10-")
    assert saved(page, me) == {2: 1, 4: 0, 6: -1}


def test_two_tabs_never_overwrite_each_other_unasked(page, me):
    other = page.context.new_page()
    other.goto(page.url)
    expect_at(other, 2)
    page.keyboard.type("11")
    expect_saved(page)
    other.keyboard.type("0")
    expect(other.get_by_role("row", name="Step 2")).to_have_text("Step 2+1 Good0 Neutral")
    other.keyboard.press("Enter")
    assert stored(me) == {2: 1, 4: 1}
    other.get_by_role("button", name="Replace it").click()
    assert saved(other, me) == {2: 0}
    page.keyboard.type("1")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Keep the saved").click()
    expect(page.locator(".given .chip")).to_have_text(["0 Neutral"] + ["Unlabelled"] * 4)
    page.keyboard.type("gj-")
    assert saved(page, me) == {2: 0, 4: -1}


def test_settling_shows_both_sides_and_locks_the_first_labels(browser, server, me):
    server.person("rival").finish("shop1", {4: -1}, outcome=-1)
    with signed_in(browser, server, me.name, "#run=shop1") as page:
        page.keyboard.type("d")
        expect(page.locator(".controls")).to_contain_text("Finish this run before")
        me.finish("shop1")
        page.reload()
        expect_at(page, 2)
        leave_by(page, "d")
        expect_at(page, 4)
        page.keyboard.type("0")
        expect_at(page, "outcome")
        expect_saved(page)
        assert_accessible(page)
        page.keyboard.type("-")
        expect(page.locator(".controls")).to_contain_text("Settled.")
        settlement = me.read("settlement", id="shop1")["settlement"]
        assert settlement["steps"] == {"4": {"label": 0, "settled_by": me.name}}
        assert settlement["outcome"]["label"] == -1
        page.go_back()
        expect(page.locator(".notice")).to_contain_text("locked")
        page.keyboard.type("-")
        expect(page.locator(".chip.origin")).to_have_count(0)


def test_a_refused_change_is_explained_and_never_shown_as_kept(browser, server, me):
    me.finish("shop2")
    with signed_in(browser, server, me.name, "#run=shop2") as page:
        server.person("rival").finish("shop2")
        page.keyboard.type("-")
        expect(page.get_by_role("dialog")).to_contain_text("has finished this run too")
        page.get_by_role("button", name="Give up").click()
        expect(page.locator(".notice")).to_contain_text("locked")
        expect(page.locator(".given .chip.good")).to_have_count(5)
        expect(page.locator("#saving")).not_to_have_text("Saved")


def test_the_list_searches_filters_and_opens_runs_by_keyboard(browser, server, me):
    me.label("shop2", {2: 1})
    with signed_in(browser, server, me.name) as page:
        assert_accessible(page)
        page.keyboard.type("q")
        leave_by(page, "Enter")
        assert open_id(page) == HOSTILE_ID
        leave_by(page, "Escape")
        page.keyboard.type("/lamp")
        expect(page.locator(".runs b")).to_have_text(["shop0", "shop1", "shop2"])
        page.get_by_label("Show").select_option("started")
        expect(page.locator(".runs b")).to_have_text(["shop2"])
        page.keyboard.press("Enter")
        expect(page.locator(".runs a")).to_be_focused()
        leave_by(page, "Enter")
        expect_at(page, 4)
        page.goto(f"{server.url}/#run=gone")
        expect(page.locator(".problem")).to_contain_text("no run with this id")


def test_log_text_stays_text_and_a_phone_needs_no_keys(browser, server, me):
    phone = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
    with signed_in(browser, server, me.name, f"#run={quote(HOSTILE_ID)}", **phone) as page:
        for name in ("Suggestions", "1 Error", "Accept the rest", "Failed"):
            page.get_by_role("button", name=name).tap()
            page.wait_for_selector(".suggestion")
        said = page.locator("[data-position='4'] > .text")
        assert json.loads(
            said.evaluate("said => JSON.stringify(said.textContent)")
        ) == HOSTILE.replace("\x1b[2J", "")
        expect(page.locator("#view :is(img, link, script)")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_role("button", name="Finish").tap()
        expect(page.locator("#progress")).to_contain_text("1 of 4")
        assert stored(me, HOSTILE_ID) == {2: -1, 4: 1}
        page.get_by_label("All runs").tap()
        expect(page.locator(".runs")).to_contain_text(HOSTILE_ID)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_name_that_the_server_refuses_is_asked_for_again(browser, server):
    with watched_page(browser, home=server.url) as page:
        page.goto(server.url)
        page.get_by_label("Your name").fill("un\u200bseen")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("unseen characters")
        assert_accessible(page)
