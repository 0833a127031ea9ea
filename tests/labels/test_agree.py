from itertools import combinations

import krippendorff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from misstep.core.labels import LABELS
from misstep.metrics.agreement import matching, pair_reliability, reliability
from tests.labels.reviews import as_json, grade, labelling, output, review, run
from tests.support import cli, read_jsonl, write_jsonl

CELLS = st.sampled_from([1, 1, 0, -1, np.nan])
RATINGS = st.integers(2, 5).flatmap(
    lambda raters: st.lists(st.tuples(*[CELLS] * raters), min_size=1, max_size=20)
)


@settings(max_examples=60)
@given(RATINGS)
def test_figures_match_independent_libraries(items):
    ratings = np.array(items, dtype=float).T
    tasks = [str(n // 3) for n in range(len(items))]
    shared = ratings[:, (~np.isnan(ratings)).sum(axis=0) > 1]
    found = reliability(ratings, tasks, 0)
    rated = [column[~np.isnan(column)] for column in shared.T]
    shares = [np.mean([a == b for a, b in combinations(labels, 2)]) for labels in rated]
    for measured in (found, matching(ratings, tasks, 0)):
        assert measured.agreement.value == (pytest.approx(np.mean(shares)) if shares else None)
    if len(set(shared[~np.isnan(shared)])) > 1:
        expected = krippendorff.alpha(ratings, level_of_measurement="nominal")
        assert found.alpha.value == pytest.approx(expected)
    else:
        assert found.alpha.value is None
        assert found.alpha.reason

    both = ratings[:2, ~np.isnan(ratings[:2]).any(axis=0)]
    pair = pair_reliability(ratings[:2], tasks, 0)
    if len(set(both.flat)) > 1:
        assert pair.kappa.value == pytest.approx(cohen_kappa_score(*both))
        assert pair.agreement.value == pytest.approx(np.mean(both[0] == both[1]))
        matrix = [list(row.values()) for row in pair.confusion.values()]
        assert matrix == confusion_matrix(*both, labels=LABELS).tolist()
    else:
        assert pair.kappa.value is None
        assert ("one label" if both.size else "nothing") in pair.kappa.reason


def test_repeating_a_tasks_steps_does_not_narrow_the_interval():
    ratings = np.random.default_rng(0).choice([1.0, 0.0, -1.0], (2, 30))
    tasks = list(map(str, range(30)))
    once = pair_reliability(ratings, tasks, 0).kappa
    repeated = pair_reliability(np.tile(ratings, 10), tasks * 10, 0).kappa
    assert once.interval[0] < once.value < once.interval[1]
    assert repeated.interval == pytest.approx(once.interval)


def test_published_judges_as_raters(data):
    root = data / "agentprocessbench"
    judges = [root / "predictions" / name for name in ("GPT-5.2", "Llama-3.2-3B-Instruct")]
    files = [next(each.glob("hotpotqa*")) for each in (root / "labels", *judges)]
    found = as_json("agree", f"people={files[0]}", *files[1:])
    said = [
        {
            (line["record_id"], step): label
            for line in read_jsonl(file)
            if not line.get("comment", "").startswith("llm_annotate_failed")
            for step, label in line["step_labels"].items()
        }
        for file in files
    ]
    ratings = np.array([[each.get(step) for step in said[0]] for each in said], dtype=float)
    alpha = krippendorff.alpha(ratings, level_of_measurement="nominal")
    assert found["overall"]["steps"]["alpha"]["value"] == pytest.approx(alpha)
    pair = found["pairs"][0]
    assert pair["first"] == "people"
    assert pair["steps"]["kappa"]["value"] == pytest.approx(cohen_kappa_score(*ratings[:2]))
    # The paper's FirstErrAcc for this judge.
    assert pair["first_errors"]["agreement"]["value"] == pytest.approx(0.696)
    assert [each["labelled_by"] for each in found["raters"]] == [None, "model", "model"]


def test_a_review_gives_first_labels_of_finished_runs(folder):
    found = as_json("agree", folder)
    raters = [tuple(each.values()) for each in found["raters"]]
    assert raters == [("ann", "person", 7, 1), ("bo", "person", 6, 0), ("owl", "model", 1, 0)]
    people, unrelated, _ = found["pairs"]
    assert (people["steps"]["n"], people["steps"]["agreement"]["value"]) == (18, 13 / 18)
    assert people["steps"]["confusion"]["-1"] == {"1": 3, "0": 0, "-1": 2}
    assert people["first_errors"]["agreement"]["value"] == 3 / 6
    assert people["outcomes"]["agreement"]["value"] == 5 / 6
    assert unrelated["steps"]["kappa"]["value"] is None
    text = output("agree", folder)
    assert "72.2" in text
    assert "nothing was labelled twice" in " ".join(text.split())


def test_the_figure_without_suggestions_survives_an_export(tmp_path):
    work = {
        "a": [labelling("ann", [1, -1, 1]), labelling("bo", [1, -1, 1], suggested=True)],
        "b": [labelling("ann", [1, -1, 1]), labelling("bo", [1, 0, 0])],
    }
    found = as_json("agree", review(tmp_path / "review", work))
    assert found["overall"]["steps"]["agreement"]["value"] == pytest.approx(4 / 6)
    unaided = found["without_suggestions"]["overall"]
    assert unaided["steps"]["agreement"]["value"] == pytest.approx(1 / 3)
    assert unaided["first_errors"]["n"] == 1
    for name in ("ann", "bo"):
        output("labels", "export", "review", "--labeller", name, "--out", f"{name}.jsonl")
    assert as_json("agree", "ann.jsonl", "bo.jsonl") == found


def test_a_gap_before_the_first_error_leaves_it_unknown():
    write_jsonl("a.jsonl", [{"record_id": "r", "step_labels": {"1": -1, "3": -1}}])
    write_jsonl("b.jsonl", [{"record_id": "r", "step_labels": {"3": -1}}])
    overall = as_json("agree", "a.jsonl", "b.jsonl")["overall"]
    assert (overall["steps"]["n"], overall["first_errors"]["n"]) == (1, 0)
    assert "only one label" in overall["steps"]["alpha"]["reason"]
    alone = cli("agree", "a.jsonl")
    assert (alone.returncode, "two raters" in alone.stderr) == (2, True)


def test_raters_who_saw_different_text_are_not_compared(folder):
    found = as_json("agree", folder, grade("other", [run("agreed", "Changed.")]))
    assert "different messages under one id: 1" in found["notes"][0]
    assert found["pairs"][2]["steps"]["n"] == 0
