"""The leaderboard in a real browser. The `page` fixture fails on any script error or request."""

import base64
import gzip
import json

import pytest
from playwright.sync_api import expect

from misstep.core.verdict import Finding, Verdict
from misstep.evaluation.inputs import AnswerKey, ScoreOptions
from misstep.evaluation.leaderboard import write_leaderboard
from misstep.evaluation.scoring import score_judges
from misstep.readers import parse_run
from misstep.readers.predictions import Recorded
from tests.report.scenes import NASTY, NASTY_AS_SHOWN
from tests.support import cli, say, user, write_jsonl

pytestmark = pytest.mark.slow

STEPS = (1, 3, 5)
TRUTH = {
    "shop:clean": (1, 1, 1),
    "shop:slip": (1, -1, -1),
    "desk:detour": (0, 1, -1),
    "desk:fine": (1, 1, 1),
}
JUDGES = {
    "owl": {"shop:clean": (1, -1, 1), "shop:slip": (1, 1, -1), "desk:detour": (1, 1, 1)},
    "owl-thinking": TRUTH,
    "crow": dict.fromkeys(TRUTH, (-1, -1, -1)) | {"shop:clean": ()},
}


def labelled(record_id, labels):
    outcome = -1 if -1 in labels else 1
    by_step = dict(zip(STEPS, labels, strict=False))
    return {"record_id": record_id, "step_labels": by_step, "final_label": outcome}


def whole_run(record_id, labels):
    turns = [turn for step in STEPS for turn in (user("Go on"), say(f"Reply {step}"))]
    hidden = {"reference": {"answer": "the-hidden-answer"}, "expected": "the-hidden-answer"}
    subset = {"dataset": record_id.split(":")[0]}
    return labelled(record_id, labels) | subset | hidden | {"messages": turns}


def prediction(record_id, labels):
    reasons = {step: {"reason": f"Thoughts on step {step}."} for step in STEPS}
    return labelled(record_id, labels) | {"steps": reasons, "error": "it timed out"}


def score(folder, labels, judges, *flags):
    files = [write_jsonl(folder / f"{name}.jsonl", lines) for name, lines in judges.items()]
    key, out = write_jsonl(folder / "labels.jsonl", labels), folder / "leaderboard.html"
    scored = cli("score", *files, "--labels", key, "--html", out, *flags)
    assert scored.returncode == 0, scored.stderr
    return out.as_uri()


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    judges = {name: [prediction(*each) for each in own.items()] for name, own in JUDGES.items()}
    return score(tmp_path_factory.mktemp("board"), map(whole_run, TRUTH, TRUTH.values()), judges)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    ids = (NASTY, "__proto__")
    turns = {"messages": [user(NASTY), say(NASTY)], "model": NASTY}
    labels = [labelled(name, [1]) | turns | {"dataset": name} for name in ids]
    said = [labelled(name, [-1]) | {"steps": {1: {"reason": NASTY}}} for name in ids]
    judges = {"<img src=x onerror=alert(1)> & #=" + "w" * 80: said, "constructor": said}
    return score(tmp_path_factory.mktemp("hostile"), labels, judges)


def expect_listed(page, *ids):
    expect(page.locator(".run-link")).to_have_text(list(ids))


def expect_at(page, run, position):
    expect(page.locator(".run-bar h1")).to_have_text(run)
    expect(page.locator(f".transcript [data-position='{position}']")).to_be_focused()


def expect_ranking(page, *rows):
    expect(page.locator(".board:visible tbody .name")).to_have_text([name for name, _ in rows])
    expect(page.locator(".board:visible tbody .score")).to_have_text([figure for _, figure in rows])


def test_the_first_screen_ranks_judges_with_what_they_left_out(page, board):
    page.goto(board)
    expect_ranking(
        page,
        ("owl-thinking", "100.0"),
        ("always +1 baseline", "66.7"),
        ("owl", "41.7"),
        ("crow", "25.0"),
    )
    rows = page.locator(".board:visible tbody tr")
    expect(rows.locator(".rank")).to_have_text(["1", "", "2", "3"])
    expect(rows.locator(".gaps")).to_have_text(["0", "0", "0", "0", "1", "0", "0", "1"])
    expect(page.locator(".notes")).to_contain_text("give --only-predicted")
    dots = [dot.bounding_box()["x"] for dot in rows.locator(".marker").all()]
    assert len(dots) == 4
    assert dots == sorted(set(dots), reverse=True)


def test_the_subset_and_the_metric_switch_apart_and_have_an_address(page, board):
    page.goto(board)
    page.get_by_role("link", name="FirstErrAcc", exact=True).click()
    expect(page.locator(".board:visible thead .score")).to_have_text("FirstErrAcc")
    page.get_by_role("link", name="desk", exact=True).click()
    page.reload()
    expect_ranking(
        page,
        ("owl-thinking", "100.0"),
        ("always +1 baseline", "50.0"),
        ("owl", "50.0"),
        ("crow", "0.0"),
    )
    expect(page.locator(".switch [aria-current]")).to_have_text(["FirstErrAcc", "desk"])


def test_plots_compare_the_judges_and_lead_to_each(page, board):
    page.goto(board)
    thinking = page.locator(".plot", has_text="What thinking adds")
    expect(thinking.locator(".interval-row")).to_contain_text(["+58.3"])
    scatter = page.locator(".plot", has_text="Outcome accuracy against")
    scatter.locator(".point", has_text="crow").locator(".marker").click()
    expect(page.locator("#judge")).to_have_value("crow")


def test_a_miss_in_the_diagnosis_lists_its_runs(page, board):
    page.goto(board)
    expect(page.locator("#list")).to_have_text("This judge agrees with every label.")
    page.locator(".board:visible").get_by_role("link", name="owl", exact=True).click()
    expect_listed(page, *TRUTH)
    page.locator(".confusion:visible tr", has_text="Truly \N{MINUS SIGN}1").locator("a").click()
    expect_listed(page, "shop:slip", "desk:detour")
    page.select_option("#within", "desk")
    expect_listed(page, "desk:detour")
    page.select_option("#within", "")
    expect_listed(page, "shop:slip", "desk:detour")
    page.get_by_role("link", name="Invented").click()
    expect_listed(page, "shop:clean")
    page.get_by_title("Remove this filter").click()
    expect_listed(page, *TRUTH)


@pytest.mark.parametrize("view", ["subset=desk", "within=desk"])
def test_the_diagnosis_and_its_runs_follow_the_subset(page, board, view):
    page.goto(f"{board}#judge=owl&{view}")
    wrong = page.locator(".confusion:visible tr", has_text="Truly \N{MINUS SIGN}1").locator("b")
    expect(wrong).to_have_text(["1", "0", "0", "0"])
    expect_listed(page, "desk:detour", "desk:fine")
    page.get_by_role("link", name="Overall").click()
    expect(wrong).to_have_text(["2", "0", "1", "0"])
    expect_listed(page, *TRUTH)


def test_headings_sort_both_ways_and_the_order_has_an_address(page, board):
    page.goto(board)
    names = page.locator(".board:visible .judge .name")
    page.get_by_role("button", name="Failed").click()
    expect(names).to_have_text(["crow", "owl-thinking", "owl"])
    page.get_by_role("button", name="Judge").click()
    expect(names).to_have_text(["crow", "owl", "owl-thinking"])
    page.get_by_role("button", name="StepAcc").dblclick()
    expect(page.locator(".board:visible [aria-sort=ascending]")).to_have_text("StepAcc")
    page.reload()
    expect(page.locator(".board:visible .judge .rank")).to_have_text(["3", "2", "1"])


@pytest.mark.parametrize(
    ("view", "position"), [("", 1), ("&call=missed", 5), ("&truly=-1&called=1", 5)]
)
def test_a_run_opens_at_the_step_that_the_filter_is_about(page, board, view, position):
    page.goto(f"{board}#judge=owl{view}")
    page.get_by_role("link", name="desk:detour").click()
    expect_at(page, "desk:detour", position)


def test_a_run_shows_both_labels_with_the_reason_and_the_text(page, board):
    page.goto(f"{board}#judge=owl&run=shop:slip&step=3")
    step = page.locator("[data-position='3']")
    expect(step.locator(".label")).to_have_text(["\N{MINUS SIGN}1 Error", "+1 Good"])
    expect(step).to_contain_text("Thoughts on step 3.Reply 3")
    expect(page.locator(".versus.disputed")).to_have_count(1)
    expect(page.locator(".run-brief a")).to_have_text(["step 3", "step 5"])
    page.keyboard.press("Escape")
    expect(page.locator(".run-row").first).to_be_in_viewport()


def test_keys_walk_through_the_disagreements(page, board):
    page.goto(f"{board}#judge=owl")
    expect_listed(page, *TRUTH)
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect_at(page, "shop:slip", 3)
    for key, position in (("n", 1), ("d", 5), ("k", 3), ("d", 5), ("d", 1)):
        page.keyboard.press(key)
        expect_at(page, "desk:detour", position)
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="shop:slip")).to_be_focused()


@pytest.mark.parametrize(
    ("judge", "cause"), [("crow", "it timed out"), ("owl", "no prediction for this run")]
)
def test_an_unscored_run_says_why_and_never_reads_as_clean(page, board, judge, cause):
    page.goto(f"{board}#judge={judge}&call=unscored")
    page.locator(".run-link").click()
    expect(page.locator(".run-brief")).to_contain_text(cause)
    expect(page.locator(".versus .finding:last-child .label")).to_have_text(["Unlabelled"] * 3)


def test_with_labels_alone_a_run_opens_and_says_how_to_get_its_text(page, tmp_path):
    page.goto(score(tmp_path, [labelled("r", (1, -1))], {"owl": [prediction("r", (1, 0))]}))
    page.locator(".run-link").click()
    expect_at(page, "r", 3)
    expect(page.locator("[data-position='3']")).to_contain_text("0 NeutralThoughts on step 3.")
    expect(page.locator(".run-bar")).to_contain_text("add --labels with the whole runs")


def test_a_reward_model_is_shown_at_the_threshold_that_was_scored(page, tmp_path):
    cases = [
        {"id": f"{subset}-{n}", "problem": "Add.", "steps": ["One.", "Two."], "label": label}
        for subset in ("gsm8k", "omnimath")
        for n, label in enumerate((-1, 1))
    ]
    scores = [{"id": case["id"], "step_scores": [0.9, 0.625]} for case in cases]
    page.goto(score(tmp_path, cases, {"prm": scores}, "--threshold", "0.7"))
    expect(page.locator(".board:visible .published").first).to_contain_text("o1-mini published")
    expect(page.locator(".plot", has_text="from easy problems").locator(".point")).to_have_count(2)
    expect_listed(page, "gsm8k-0", "omnimath-0")
    page.locator(".run-link").first.click()
    expect(page.locator(".versus.disputed")).to_contain_text("ErrorStep score 0.625")


def test_an_agent_that_stopping_early_flatters_gets_a_warning(page, tmp_path):
    runs = [
        labelled(f"{model}{n}", labels) | {"model": model, "final_label": outcome}
        for model, labels, outcome in (("quitter", [1], -1), ("worker", [1, 0, 1], 1))
        for n in range(10)
    ]
    page.goto(score(tmp_path, runs, {"owl": runs}))
    expect(page.locator(".plot .notice")).to_contain_text("Stopping early flatters quitter")


def test_a_page_that_is_out_of_room_keeps_every_label_and_says_what_it_left_out(page, tmp_path):
    runs = [parse_run(whole_run(name, (1, 1, 1))) for name in "ab"]
    verdict = Verdict(step_labels={1: -1}, steps={1: Finding(reason="Wrong.")})
    judge = Recorded("owl", dict.fromkeys("ab", verdict))
    scored = score_judges([judge], AnswerKey(runs), ScoreOptions())
    write_leaderboard(scored, tmp_path / "small.html", budget=10)
    page.goto((tmp_path / "small.html").as_uri() + "#run=a")
    expect(page.locator("[data-position='1']")).to_contain_text("Wrong.Reply 1")
    page.keyboard.press("n")
    expect(page.locator(".run-bar")).to_contain_text("leaves out this run's text")
    expect(page.locator(".run-brief")).to_contain_text("leaves out the judge's reasons")
    expect(page.locator(".versus.disputed")).to_have_count(3)


def test_the_file_holds_no_reference(page, board):
    page.goto(board)
    packed = page.locator("script[type='application/gzip']").all_text_contents()
    held = page.content() + "".join(gzip.decompress(base64.b64decode(p)).decode() for p in packed)
    assert "Reply 3" in held
    assert "the-hidden-answer" not in held


@pytest.mark.parametrize("place", [0, 1])
def test_names_and_log_text_stay_text_and_fit_a_phone(page, hostile, place):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(hostile)
    page.locator(".board:visible .name a").nth(place).click()
    expect(page.locator(".judge-panels").nth(place)).to_be_visible()
    page.select_option("#within", index=place + 1)
    expect(page.locator(".run-link")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".run-link").press("Enter")
    said = page.locator("[data-position='1'] .text")
    assert json.loads(said.evaluate("said => JSON.stringify(said.textContent)")) == NASTY_AS_SHOWN
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("img")).to_have_count(0)
