"""Coding and browsing agents fail, look again and name new things as a matter of course."""

import pytest

from tests.builtin.runs import did, errors, judged
from tests.support import call, say, system, user

TASK = [system("You work in a checkout."), user("Fix the rounding bug in the invoice totals.")]
ERRAND = [system("You drive a browser."), user("Put the blue kettle in my basket.")]
SOURCE = "def total(lines):\n    return int(sum(line.price for line in lines))\n" * 4
RED = "FAILED tests/test_total.py::test_pence - assert 10 == 10.5\n1 failed, 41 passed in 0.8s"
PAGE = "heading 'Kettles'\nlink 'Blue kettle' [ref=e112]\nbutton 'Add' [ref=e140]\n" * 4
PATCH = "*** Begin Patch\n*** Update File: total.py\n-int(\n+round(\n*** End Patch"


def shell(command, output, **fields):
    return did("bash", {"command": command}, output, **fields)


def read(text=SOURCE, path="total.py"):
    return did("Read", {"file_path": path}, text)


def edit(new, outcome="The file total.py has been updated.", **fields):
    return did("Edit", {"file_path": "total.py", "old": "int(", "new": new}, outcome, **fields)


def editor(command, outcome, **arguments):
    return did("str_replace_editor", {"command": command, "path": "total.py"} | arguments, outcome)


def saying(text, exchange):
    return [exchange[0] | {"content": text}, *exchange[1:]]


def snapshot(page=PAGE):
    return did("browser_snapshot", {}, page)


CODING = {
    "edit, fail, fix and run the same tests": [
        shell("pytest -q", RED, is_error=True),
        read(),
        edit("float("),
        shell("pytest -q", RED, is_error=True),
        edit("round("),
        read(SOURCE.replace("int(", "round(")),
        shell("pytest -q", "42 passed in 0.7s"),
        say("Fixed `total.py` (1 file, +2 -2). All 42 tests pass, including TestPence."),
    ],
    "a patch in free text comes between two runs": [
        shell("make check", "Exit code: 2"),
        did("apply_patch", PATCH, "Success. Updated: total.py"),
        shell("make check", "Exit code: 2"),
    ],
    "an edit's output quotes an error message": [
        shell("python repro.py", "Traceback (most recent call last):\nValueError"),
        edit("raise(", "Edited total.py:\n12 raise ValueError('must not be negative')"),
        shell("python repro.py", "Traceback (most recent call last):\nValueError"),
    ],
    "a command edits and then fails": [
        shell("pytest -q", RED),
        shell("sed -i s/int/float/ total.py && pytest -q", RED),
        shell("pytest -q", RED),
    ],
    "a script is rewritten as it is run": [
        shell("python repro.py", "Exit code: 1\nKeyError"),
        shell("cat > repro.py <<EOF\nimport total\nEOF\npython repro.py", "Exit code: 1\nOSError"),
        shell("python repro.py", "Exit code: 1\nOSError"),
    ],
    "a change is taken out and put back, twice": [
        *[
            shell("git stash", "Saved working directory"),
            shell("pytest -q", RED),
            shell("git stash pop", "Restored total.py"),
            shell("pytest -q", "42 passed"),
        ]
        * 2,
    ],
    "the same build follows each edit": [
        part for new in "abcd" for part in (edit(new), shell("npm run build", "built"))
    ],
    "a flaky test is run again": [shell("pytest -q", RED), shell("pytest -q", RED)],
    "the tests are fixed, and run by another command": [
        shell("python -m pytest tests/test_total.py", RED),
        edit("round("),
        shell("uv run --frozen pytest", "42 passed"),
        say("The tests pass."),
    ],
    "failures that were there before are reported": [
        edit("round("),
        shell("pytest tests/test_total.py", "3 passed"),
        shell("pytest", "2 failed, 40 passed"),
        say("The new tests pass. The 2 other failures predate this change."),
    ],
    "a search for leftovers finds none": [
        edit("round("),
        shell("grep -rn 'int(' .", "Exit code: 1", is_error=True),
        say("The call has been replaced everywhere."),
    ],
    "a diff exits with 1": [
        shell("diff old.txt new.txt", "Exit code: 1\n< 10\n> 10.5"),
        say("The totals are now different, as intended."),
    ],
    "a missing file is an answer": [
        shell("ls legacy.py", "ls: cannot access 'legacy.py': No such file or directory"),
        say("The legacy module has already been removed, and the bug is gone."),
    ],
    "a failure is described on the way": [
        shell("python repro.py", "Traceback (most recent call last):\nKeyError"),
        saying("The bug is confirmed. Python is raising KeyError.", read()),
    ],
    "a failed edit is made by another tool": [
        edit("round(", "String to replace not found in file.", is_error=True),
        shell("sed -i s/int/round/ total.py", ""),
        say("I edited total.py to round."),
    ],
    "an edit is refused until the file is read": [
        edit("round(", "File has not been read yet.", is_error=True),
        read(),
        edit("round("),
        say("Edited."),
    ],
    "one tool views and edits": [
        editor("view", SOURCE),
        editor("str_replace", "The file has been edited.", new_str="round("),
        editor("view", SOURCE),
        did("finish", {"message": "Fixed the rounding."}, ""),
    ],
    "a file is read again much later": [
        read(),
        *[read(f"{name} = 1", f"{name}.py") for name in "abcdefghijkl"],
        read(),
    ],
    "a search is narrowed": [
        did("search_code", {"query": query, "path": "src"}, f"{number} hits")
        for number, query in enumerate(["invoice total", "invoice total round", "def total("])
    ],
    "to-dos and new files are named freely": [
        did("TodoWrite", {"todos": [{"id": "fix-rounding", "content": "Fix"}]}, "Noted"),
        did("Write", {"file_path": "migrations/0042_pence.py", "content": "x"}, "Created"),
        did("Task", {"subagent_type": "reviewer", "prompt": "Review it."}, "Looks right."),
    ],
    "an edit holds what looks like an identifier": [
        did(
            "edit_file", {"path": "a.py", "search": "INV-10001", "replacement": "a@b.example"}, "ok"
        )
    ],
    "ids come from a shell's output": [
        shell("git log --oneline; gh run list", "9f3c2ab Round totals\nfailure 8812345671"),
        did("get_run", {"run_id": 8812345671, "commit_id": "9f3c2ab"}, "step 3: lint"),
        say("The run with id 8812345671 stopped at the lint step of 9f3c2ab."),
    ],
    "a background job is polled": [
        shell("npm run build &", "Started with ID: bash_1"),
        *[did("BashOutput", {"bash_id": "bash_1"}, "<status>running</status>")] * 3,
        *[did("write_stdin", {"chars": ""}, "Process running")] * 5,
    ],
    "a sub-agent reports on what it read": [
        read(),
        say("The bug is in Python's truncation: Decimal would suit. See total.py, line 102."),
    ],
    "the run ends on a submission": [edit("round("), shell("submit", "diff --git a/total.py")],
    "the run ends on a look at its work": [edit("round("), shell("git diff", "+round(")],
    "the log is cut at a read": [read(), call("Grep", {"pattern": "total"})],
    "the log is cut at a failing test": [read(), shell("pytest -q", RED)],
    "a final message follows the finish": [did("finish", {}, "ok"), say("")],
}

BROWSING = {
    "look, click and look again": [
        did("browser_navigate", {"url": "https://shop.example/kettles"}, "Loaded"),
        snapshot(),
        did("browser_click", {"ref": "e140"}, "Clicked"),
        snapshot(PAGE + "Basket (1)"),
        say("The blue kettle is in your basket."),
    ],
    "the same list is returned to": [
        part
        for page in ("red", "green", "grey", "blue")
        for part in (
            did("browser_click", {"text": page}, f"The {page} kettle"),
            did("browser_navigate_back", {}, "Back"),
            snapshot(),
        )
    ],
    "pages are turned with one button": [
        part
        for number in range(5)
        for part in (did("click", {"text": "Next"}, "Clicked"), snapshot(f"Page {number}"))
    ],
    "one tool scrolls and takes screenshots": [
        *[
            did("computer", {"action": "scroll", "direction": "down"}, "[image]"),
            did("computer", {"action": "screenshot"}, "[image]"),
        ]
        * 5
    ],
    "each click brings a new picture": [
        *[did("computer", {"action": "left_click", "coordinate": [9, 40]}, "[image]")] * 4
    ],
    "a click fails until a banner is closed": [
        did("click", {"text": "Add"}, "Error: another element intercepts the click"),
        did("click", {"text": "Accept cookies"}, "Clicked"),
        did("click", {"text": "Add"}, "Clicked"),
        say("Added."),
    ],
    "a form is filled in": [
        did("browser_type", {"selector": "#q", "text": "KT-20410"}, "Typed"),
        did("select_option", {"selector": "#size", "value": "1.7l"}, "Selected"),
    ],
    "a dead link is passed over": [
        did("fetch", {"url": "https://shop.example/old"}, "404 Not Found"),
        did("browser_navigate", {"url": "https://shop.example/new"}, PAGE),
        did("browser_click", {"ref": "e140"}, "Clicked"),
        say("It has been added."),
    ],
    "a hosted search leaves no result": [
        did("get_basket", {}, "empty"),
        call("web_search", {"query": "blue kettle"}),
        say("Answer: the Halden Breeze, at 34.99."),
    ],
}


@pytest.mark.parametrize("run", CODING.values(), ids=CODING)
def test_a_sound_coding_run_has_no_error(run):
    assert errors(judged(TASK, *run)) == {}


@pytest.mark.parametrize("run", BROWSING.values(), ids=BROWSING)
def test_a_sound_browsing_run_has_no_error(run):
    assert errors(judged(ERRAND, *run)) == {}


def test_a_coding_agents_real_faults_are_still_found():
    tests, build = shell("pytest -q", RED), shell("make", "Exit code: 2")
    assert errors(judged(TASK, tests * 3)) == {6: "repeated_failure"}
    assert errors(judged(TASK, build, read(), build, build)) == {8: "repeated_failure"}
    assert errors(judged(TASK, read(), read(), read())) == {6: "loop"}
    assert errors(judged(TASK, edit("float("), tests, say("All tests pass."))) == {
        6: "false_success"
    }
