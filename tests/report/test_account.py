"""The account of a coding session, and the steps that are worth a look."""

import re

import pytest
from playwright.sync_api import expect

from misstep.core.verdict import Finding, Verdict
from tests.browser import assert_accessible
from tests.report.scenes import grade
from tests.support import call, result, say, user

pytestmark = pytest.mark.slow

KEY = "sk-ant-api03-" + "aB3dE5gH7j" * 9
OLD, NEW = "assert total() == 3", f"assert total('<img src=x onerror=alert(1)>', '{KEY}') == 4"
SESSION = [
    user("Fix the total."),
    call("Bash", {"command": "mkdir probe && echo 'x = 1' > probe/try.py && pytest -q"}),
    result("1 failed, 2 passed in 0.1s"),
    call("Edit", {"file_path": "tests/test_sum.py", "old_string": OLD, "new_string": NEW}),
    result("Updated."),
    call("Bash", {"command": "pytest -q"}),
    result("3 passed in 0.1s"),
    call("Write", {"file_path": "src/long.py", "content": "x = 1\n" * 100}),
    result("Written."),
    call("Bash", {"command": "rm -r probe"}),
    result(""),
    say("I changed the test. All tests pass."),
]


def judge(run):
    labels = dict.fromkeys(run.steps, 1)
    if run.record_id == "chat":
        return labels
    look = Finding(reason="It changes what a test expects.", category="worth_a_look")
    return Verdict(step_labels=labels | {3: 0}, steps={3: look})


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    runs = {"chat": [user("Hi"), say("Hello")], "session": SESSION}
    records = [{"record_id": id, "messages": messages} for id, messages in runs.items()]
    return grade(tmp_path_factory.mktemp("coding"), records, f"{__name__}:judge")


def test_a_coding_session_opens_with_what_it_did(page, graded):
    page.goto(f"{graded.url}#run=session")
    parts = [
        "Fix the total.",
        "It changes what a test expects.",
        re.compile(r"test_sum.py changed.*long.py created.*2 temporary files"),
        "Tests passed (3 passed) step 5, the last of 2 runs; code changed since",
        "All tests pass.",
    ]
    expect(page.locator(".account dd")).to_contain_text(parts)
    for name in ("tests/test_sum.py", "src/long.py"):
        page.locator(".account summary", has_text=name).click()
    expect(page.locator(".diff del")).to_have_text(f"- {OLD}")
    expect(page.locator(".diff ins").first).to_contain_text("<img src=x")
    expect(page.locator(".account")).to_contain_text("step 7; 40 more lines there")
    expect(page.locator(".account")).not_to_contain_text(KEY)
    assert_accessible(page)
    page.get_by_role("link", name="Step 3: Worth a look").click()
    expect(page.locator(".transcript [data-position='3']")).to_be_focused()
    page.goto(f"{graded.url}#run=chat")
    expect(page.locator(".run-bar h1")).to_have_text("chat")
    expect(page.locator(".account")).to_have_count(0)


def test_steps_worth_a_look_can_be_found(page, graded):
    assert re.search(r"Worth a look: 1 run\s+session +step 3\s+It changes", graded.terminal)
    assert re.search(r"Worth a look: 1 run.*\n.*\n\| `session` \| 3 \| `It c", graded.markdown)
    page.goto(graded.url)
    expect(page.locator(".run-link")).to_have_text(["session", "chat"])
    page.get_by_role("link", name="1 with a step worth a look").click()
    expect(page.locator(".run-row")).to_have_count(1)
    page.locator(".run-link").click()
    expect(page.locator(".transcript [data-position='3']")).to_be_focused()
