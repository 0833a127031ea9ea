"""The terminal, JUnit and Markdown outputs."""

import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from misstep.core.verdict import Finding, Verdict
from misstep.grading.report.summaries import write_junit
from misstep.metrics.origins import find_origins
from misstep.metrics.summary import position_bin
from misstep.readers import parse_run
from tests.report.scenes import RUNS, RunInMemory
from tests.support import call, user

pytestmark = pytest.mark.slow


def test_the_terminal_ranks_origins_and_puts_irreversible_errors_first(shop):
    assert "\n3 of 4 scored runs have errors" in shop.terminal
    assert "1 run with an irreversible error, 1 run unscored" in shop.terminal
    assert re.search(r"Invented value\D+2 +2\s+Malformed call\D+1 +0", shop.terminal)
    assert re.search(r"Look first at\s+refund +step 4.*\s+X-9 came from nowhere", shop.terminal)


def test_the_terminal_takes_no_codes_or_markup_from_a_log(nasty):
    assert "\x1b" not in nasty.terminal
    assert r"\x1b[2J [/bold] [link=x]y" in nasty.terminal


def test_only_the_built_in_judge_carries_its_caveat(builtin, shop):
    assert "cannot read a policy" in builtin.terminal
    assert "cannot read a policy" in builtin.markdown
    assert "cannot read a policy" not in shop.terminal + shop.markdown


def test_junit_fails_errors_and_never_passes_what_was_not_judged(shop):
    suite = ElementTree.fromstring(shop.junit).find("testsuite")
    assert {case.get("name"): [problem.tag for problem in case] for case in suite} == {
        "clean": [],
        "typo": ["failure"],
        "refund": ["failure"],
        "guess": ["failure"],
        "lost": ["error"],
        "runs.jsonl:6": ["error"],
    }
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["6", "3", "2"]
    failure = suite.find("testcase[@name='refund']/failure")
    assert failure.get("message") == (
        "Step 4: Invented value in refund (irreversible). X-9 came from nowhere."
    )
    assert "Step 8 follows from step 4" in failure.text


def test_junit_does_not_pass_a_run_with_unlabelled_steps(tmp_path):
    partly = (parse_run(RUNS[1]), Verdict(step_labels={2: 1}))
    write_junit(RunInMemory([partly]), tmp_path / "junit.xml")
    error = ElementTree.parse(tmp_path / "junit.xml").find(".//error")
    assert error.get("type") == "unlabelled"


def test_junit_stays_well_formed_whatever_the_log_holds(nasty):
    failure = ElementTree.fromstring(nasty.junit).find(".//failure")
    assert r"]]> \ud83d \x00" in failure.text


def test_markdown_names_what_was_not_judged(shop):
    assert "### 3 of 4 scored runs have errors" in shop.markdown
    assert "1 run unscored" in shop.markdown
    assert "1 record skipped" in shop.markdown
    assert "| `Invented value in refund` | 2 | 2 |" in shop.markdown


def test_markdown_keeps_log_text_inside_code_spans(nasty):
    html = MarkdownIt("commonmark").enable("table").render(nasty.markdown)
    outside_code = re.sub("<code>.*?</code>", "", html)
    assert "@octocat" in html
    assert not re.search("octocat|img|heading", outside_code)
    assert html.count("<td") == 9 + 2 * 6


@pytest.mark.parametrize(
    ("causes", "families"),
    [
        ({3: 1, 5: 3}, {1: [3, 5]}),
        ({5: 1}, {1: [5], 3: []}),
        ({1: 3, 3: 3, 5: 0}, {1: [], 3: [], 5: []}),
    ],
    ids=["a chain", "two origins", "causes that are no earlier error"],
)
def test_each_error_is_counted_under_one_origin(causes, families):
    verdict = Verdict(
        step_labels={0: 1, 1: -1, 3: -1, 5: -1},
        steps={step: Finding(cause=cause) for step, cause in causes.items()},
    )
    assert {origin.step: origin.symptoms for origin in find_origins(verdict)} == families


def test_of_several_calls_an_origin_blames_the_one_that_its_reason_names():
    step = call("look")
    step["tool_calls"] += call("pay", id="d")["tool_calls"]
    verdict = Verdict(step_labels={1: -1}, steps={1: Finding(reason="pay got a made-up id")})
    assert find_origins(verdict, parse_run([user("Go"), step]))[0].kind.tool == "pay"


def test_first_errors_are_placed_from_the_first_step_to_the_last():
    assert [position_bin(step, [2, 4, 9]) for step in (2, 4, 9)] == [0, 5, 9]
    assert position_bin(1, [1]) == 0
