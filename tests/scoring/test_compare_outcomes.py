import shutil
from pathlib import Path

import pytest

from tests.scoring.test_compare import compare
from tests.support import call, cli, result, say, user, write_jsonl

pytestmark = pytest.mark.slow

OUTCOMES = {"P": 1, "F": -1, "?": None}
ANSWER = [user("Cancel order 7."), say("It cannot be cancelled.")]


def logs(name, tasks, messages=ANSWER, **fields):
    """A task is a word, with a letter for each trial. Both sides get the same record ids."""
    runs = [
        {"record_id": f"{task}:{trial}", "task_id": f"t{task}", "messages": messages}
        | {"final_label": OUTCOMES[outcome], **fields}
        for task, trials in enumerate(tasks.split())
        for trial, outcome in enumerate(trials)
    ]
    return write_jsonl(f"{name}.jsonl", runs)


def graded(name, *arguments):
    assert cli("grade", logs(name, *arguments), "--out", name).returncode == 0
    return name


def test_a_fall_that_the_judge_cannot_see_fails_the_gate():
    old, new = graded("old", "PP " * 8 + "FF"), graded("new", "FF " * 7 + "PF PP")
    status, found = compare(old, f"{new}/verdicts.jsonl")
    assert (status, found["conclusion"]) == (1, "worse")
    assert next(iter(found["differences"])) == "pass_rate"
    assert found["differences"]["pass_rate"]["second"] == pytest.approx(1.5 / 9)
    assert found["differences"]["success_rate"]["difference"] == 0
    assert [task["name"] for task in found["broken_tasks"]] == [f"t{n}" for n in range(8)]
    assert [task["name"] for task in found["mended_tasks"]] == ["t8"]

    cli("compare", old, new, "--markdown", "said.md")
    assert "| t7 | 2 of 2 | 1 of 2 | -50.0 |" in Path("said.md").read_text()

    shutil.copy("new/verdicts.jsonl", "apart.jsonl")
    status, found = compare(old, "apart.jsonl")
    assert (status, "outcomes" in found) == (0, False)
    assert "verdicts without their runs" in found["notes"][-1]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param("P P P", "F F F", (1, "worse"), id="a handful collapse"),
        pytest.param("PPPP " * 10, "FFFF " * 4 + "PPPP " * 6, (1, "worse"), id="trials agree"),
        pytest.param("P " * 10, "F " * 4 + "P " * 6, (0, "no clear difference"), id="one trial"),
        pytest.param("PPPF PPFF", "PPFF PFFF", (0, "no clear difference"), id="flaky"),
        pytest.param("F " * 6, "P " * 6, (0, "better"), id="a rise"),
        pytest.param("P? " * 9, "P? " * 9, (0, "no clear difference"), id="the same gaps"),
        pytest.param("PP " * 9, "P? " * 9, (1, "no clear difference"), id="trials unknown"),
        pytest.param("P P P", "P ? ?", (1, "no clear difference"), id="tasks unknown"),
        pytest.param("P P P", "P", (1, "no clear difference"), id="tasks not run"),
    ],
)
def test_the_gate_on_logs_that_were_never_graded(old, new, expected):
    status, found = compare(logs("old", old), logs("new", new))
    assert (status, found["conclusion"]) == expected
    assert list(found["differences"]) == ["pass_rate"]
    assert found["outcomes"][1]["unknown"] == new.count("?")


def test_a_side_with_no_outcomes_at_all_cannot_hide_a_fall():
    status, found = compare(graded("old", "P P P"), graded("new", "? ? ?"))
    assert (status, "pass_rate" in found["differences"]) == (1, False)
    assert "could hide a fall" in found["notes"][-1]

    done = cli("compare", "old.jsonl", "new.jsonl", "--fail-on-regression")
    assert done.returncode == 2
    assert "no run of new has an outcome" in done.stderr


def test_outcomes_word_the_conclusion_and_more_errors_still_fail_the_gate():
    broken = [user("Cancel order 7."), call("cancel", "{no json"), result("Error: bad JSON")]
    status, found = compare(graded("old", "F " * 8), graded("new", "P " * 8, broken))
    assert (status, found["conclusion"]) == (1, "better")
    assert "By the judge's figures" in found["notes"][0]


def test_one_sides_passing_runs_explain_the_others_failures():
    cancels = [ANSWER[0], call("cancel_order", {"order_id": 7}), result("Done"), say("Cancelled.")]
    old, new = logs("old", "PP PP", prediction="Refused."), logs("new", "FFFF FFF? F", cancels)
    _, found = compare(old, new)
    [pattern] = found["patterns"]
    assert pattern["id"] == "extra_action:cancel_order"
    assert (pattern["first"], pattern["second"], pattern["runs"]) == (0, 1, [0, 7])
    assert found["unexplained"] == [0, 0]

    lines = cli("compare", new, old).stdout.splitlines()
    [row] = [line for line in lines if line.startswith(pattern["title"])]
    assert row.split()[-3:] == ["100.0", "0.0", "-100.0"]
