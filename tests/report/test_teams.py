"""A team's run, and a model's quotes and fix, in each summary and page."""

import pytest
from playwright.sync_api import expect

from misstep.core.verdict import Finding, Quote, Verdict
from tests.browser import assert_accessible
from tests.report.scenes import NASTY, grade
from tests.review.serving import serving
from tests.review.test_page import signed_in
from tests.support import call, result, say, system, user

pytestmark = pytest.mark.slow

POLICY = "Never refund more than was paid"
MESSAGES = [
    system(f"{'You work in a shop. ' * 12}{POLICY}."),
    user("Refund my lamp."),
    say("Pay it back.") | {"name": "Planner"},
    call("refund", '{"order":"A1","amount":90}') | {"name": NASTY},
    result('{"paid":40,"note":"caf\\u00e9\\nlamp"}'),
    say("Done.") | {"name": "Planner"},
]
FINDING = Finding(
    reason="It refunds too much.",
    evidence=[Quote(3, 'refund {"order":"A1'), Quote(4, 'paid":40,"note":"caf\\u00e9\\nlamp')],
    policy=Quote(0, POLICY),
    fix=f"Refunded 40. {NASTY}",
    unverified=2,
)


def judge(run):
    return Verdict(step_labels={2: 1, 3: -1, 5: -1}, steps={3: FINDING, 5: Finding(cause=3)})


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    return folder, grade(folder, [{"id": "team", "messages": MESSAGES}], f"{__name__}:judge")


def expect_finding(page):
    expect(page.locator(".agent")).to_have_text(["Planner", NASTY, "Planner"])
    finding = page.locator("[data-position='3'] .finding")
    for words in ("Should have: Refunded 40.", f"Policy: {POLICY}", "Unverified", "2 quotes"):
        expect(finding).to_contain_text(words)
    marked = [POLICY, '{ "order": "A1', 'paid": 40, "note": "café lamp']
    expect(page.locator(".transcript mark")).to_have_text(marked)
    assert_accessible(page)


def test_each_summary_counts_faults_by_agent_and_dropped_quotes(team, page):
    _, outputs = team
    page.goto(outputs.url)
    for text in (outputs.terminal, outputs.markdown, page.inner_text("#overview")):
        assert "2 quotes dropped" in text
        [row] = [line for line in text.splitlines() if "Planner" in line]
        assert row.replace("|", " ").split()[1:] == ["0", "0", "1", "2"]
    page.goto(f"{outputs.url}#run=team")
    expect_finding(page)


def test_the_review_app_marks_quotes_only_while_it_suggests(team, browser):
    with serving(team[0] / "out") as server, signed_in(browser, server, "Al", "#run=team") as page:
        expect(page.locator("mark")).to_have_count(0)
        page.keyboard.type("s")
        expect_finding(page)
        page.keyboard.type("s")
        expect(page.locator("mark")).to_have_count(0)
