"""`--labels` on a review folder."""

import json

import pytest

import misstep
from tests.labels.reviews import as_json, grade, labelling, output, review, run
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow


def test_settled_labels_win_and_disputes_are_left_out_and_counted(folder):
    result = cli("score", folder, "--labels", folder, "--json")
    card = json.loads(result.stdout)
    overall = card["judges"][0]["overall"]
    assert (overall["runs"], overall["steps"]) == (5, 13)
    assert (overall["step_acc"], overall["first_error_acc"]) == (8 / 13, 2 / 5)
    assert card["review"] == {
        "disputed_runs": 4,
        "disputed_steps": 4,
        "disputed_outcomes": 1,
        "left_out_disputed": 2,
        "left_out_unfinished": 1,
        "left_out_changed": 0,
        "left_out_not_random": 0,
        "settled": 1,
        "suggested": 1,
        "sampled": {"doubt": 1, "random": 4},
    }
    assert "first error is in dispute: 2" in result.stderr
    assert "picked by doubt or disagreement: 1" in result.stderr
    with pytest.warns(UserWarning, match="dispute|finished|doubt|suggestions") as caught:
        assert misstep.score(folder, folder) == card
    assert [f"warning: {each.message}" for each in caught] == result.stderr.splitlines()
    assert {each.filename for each in caught} == {__file__}


def test_random_only(folder):
    card = as_json("score", folder, "--labels", folder, "--random-only")
    assert card["judges"][0]["overall"]["runs"] == 4
    assert "not recorded as drawn at random: 1" in str(card["notes"])
    assert not any("doubt" in note for note in card["notes"])
    plain = write_jsonl("plain.jsonl", [{"record_id": "agreed", "step_labels": {"1": 1}}])
    refused = cli("score", folder, "--labels", plain, "--random-only")
    assert (refused.returncode, "drawn at random: 1" in refused.stderr) == (2, True)


def test_estimate_uses_random_runs_that_are_known_to_be_faulty_or_clean(folder):
    found = as_json("estimate", folder, "--labels", folder)
    assert (found["labelled"], found["labels_alone"]["value"]) == (5, pytest.approx(3 / 5))
    assert as_json("estimate", folder, "--labels", folder, "--no-random-only")["labelled"] == 6


def test_the_other_commands_read_a_review(folder, tmp_path):
    assert as_json("select", folder, "--labels", folder)["labelled_tasks"] == 6
    assert as_json("compare", folder, folder, "--labels", folder, "--random-only")["tasks"] == 4
    fitted = cli("panel", "fit", folder, "--labels", folder, "--out", "panel.json")
    assert fitted.returncode == 0, fitted.stderr
    assert json.loads((tmp_path / "panel.json").read_text())["training"]["steps"] == 13
    measured = cli("panel", "eval", folder, "--labels", folder, "--out", "folds")
    assert measured.returncode == 0, measured.stderr
    assert len(read_jsonl("folds/verdicts.jsonl")) == 5


def test_old_labels_are_not_used_for_a_changed_run(tmp_path):
    work = {id: [labelling("ann", [1, 1, 1])] for id in "ab"}
    review(grade(tmp_path / "own", [run("a"), run("b")]), work)
    review(tmp_path / "apart", work)
    output("labels", "export", "apart", "--labels-only", "--out", "alone.jsonl")
    grade("own", [run("a"), run("b", "Changed.")])
    steps = {"a": "1", "b": "2"}
    write_jsonl("loose.jsonl", [{"record_id": id, "step_labels": {steps[id]: 1}} for id in "ab"])
    cases = ("own", "own"), ("own", "apart"), ("own", "alone.jsonl"), ("loose.jsonl", "apart")
    for verdicts, labels in cases:
        with pytest.warns(UserWarning, match="not those that were labelled: 1"):
            assert misstep.score(verdicts, labels)["judges"][0]["overall"]["runs"] == 1
    logs = write_jsonl("logs.jsonl", [run("b").to_dict() | {"step_labels": {"1": 1}}])
    with pytest.warns(UserWarning, match="graded messages differ"):
        misstep.score("own", logs)
