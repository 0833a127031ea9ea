"""The papers' tables, from their recorded predictions."""

import json

import pytest

import misstep
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def card(data):
    folder = data / "agentprocessbench"
    done = cli(
        "score",
        *sorted((folder / "predictions").iterdir()),
        "--labels",
        folder / "labels",
        "--json",
    )
    assert done.returncode == 0
    return json.loads(done.stdout)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_the_published_rows_are_reproduced(card):
    judges = by_name(card["judges"])
    assert len(card["published"]) == 5
    for paper in card["published"]:
        ours = judges[paper["name"]]
        assert list(paper["subsets"]) == ["hotpotqa", "gaia_dev", "bfcl", "tau2"]
        for subset, figures in {"overall": paper["overall"], **paper["subsets"]}.items():
            measured = ours["overall"] if subset == "overall" else ours["subsets"][subset]
            for metric in ("step_acc", "first_error_acc"):
                assert measured[metric] == pytest.approx(figures[metric], abs=1e-4)
    assert judges["Llama-3.2-3B-Instruct"]["overall"]["failed"] == 98
    assert card["baselines"][0]["overall"]["step_acc"] == pytest.approx(0.6284, abs=1e-4)


@pytest.mark.parametrize("subsets", [["gaia_dev"], ["hotpotqa", "tau2"]])
def test_published_figures_cover_just_the_scored_subsets(data, subsets):
    folder, judge = data / "agentprocessbench", "Kimi-K2.5-Thinking"
    rows = [row for file in (folder / "labels").iterdir() for row in read_jsonl(file)]
    chosen = [row for row in rows if any(name in row["record_id"] for name in subsets)]
    card = misstep.score(folder / "predictions" / judge, write_jsonl("labels.jsonl", chosen))
    ours, paper = card["judges"][0], by_name(card["published"])[judge]
    assert list(paper["subsets"]) == subsets
    for figure in "step_acc", "first_error_acc", "runs":
        assert ours["overall"][figure] == pytest.approx(paper["overall"][figure], abs=1e-4)
    assert not any("not directly comparable" in note for note in card["notes"])


def test_a_sample_is_not_passed_off_as_comparable():
    cases = [
        {"id": f"{subset}-{n}", "problem": "?", "steps": ["a"], "label": -n, "prediction": 0}
        for subset in ("gsm8k", "omnimath")
        for n in (0, 1)
    ]
    card = misstep.score(*[write_jsonl("cases.jsonl", cases)] * 2)
    overall = by_name(card["published"])["o1-mini"]["overall"]
    assert (overall["f1"], overall["runs"]) == (0.878, 1400)
    assert any("not directly comparable" in note for note in card["notes"])


def test_all_twenty_judges_match_a_plain_count(card, data):
    def labels_in(folder):
        rows = [row for file in folder.iterdir() for row in read_jsonl(file)]
        return {row["record_id"]: row["step_labels"] for row in rows}

    def first(labels):
        return min((int(step) for step, label in labels.items() if label == -1), default=None)

    truth = labels_in(data / "agentprocessbench/labels")
    assert len(card["judges"]) == 20
    for judge in card["judges"]:
        given = labels_in(data / "agentprocessbench/predictions" / judge["name"])
        steps = [
            given[run].get(step) == label for run in truth for step, label in truth[run].items()
        ]
        firsts = [first(given[run]) == first(truth[run]) for run in truth]
        assert judge["overall"]["step_acc"] == pytest.approx(sum(steps) / 8509)
        assert judge["overall"]["first_error_acc"] == pytest.approx(sum(firsts) / 1000)


def test_the_papers_findings_show(card):
    assert card["outcome_correlation"]["pearson"]["interval"][0] > 0.5
    assert len(card["thinking"]) == 8
    assert max(judge["diagnosis"]["labels"]["0"]["f1"] for judge in card["judges"]) < 0.3
    flattered = [
        each for each in card["policies"] if each["flattered_beside"] and not each["subset"]
    ]
    assert [each["name"] for each in flattered] == ["sample 1"]


def test_processbench_f1s_are_reproduced(data):
    folder = data / "processbench"
    card = misstep.score(folder / "step-scores", folder / "cases", only_predicted=True)
    judges = by_name(card["judges"])
    for name, f1s in {
        "Qwen2.5-Math-PRM-7B": [83.7, 74.5, 66.6, 67.6],
        "Skywork-o1-Open-PRM-Qwen-2.5-7B": [68.7, 46.6, 23.6, 17.2],
    }.items():
        assert [round(100 * each["f1"], 1) for each in judges[name]["subsets"].values()] == f1s
        assert 100 * judges[name]["overall"]["f1"] == pytest.approx(sum(f1s) / 4, abs=0.05)
        assert 100 * judges[name]["fall_off"]["value"] == pytest.approx(f1s[3] - f1s[0], abs=0.1)


def test_without_only_predicted_every_case_counts(data):
    folder = data / "processbench"
    card = misstep.score(folder / "step-scores/Qwen2.5-Math-PRM-7B.jsonl", folder / "cases")
    overall = card["judges"][0]["overall"]
    assert (overall["runs"], overall["missing"]) == (3400, 2400)
    assert overall["f1"] < 0.35
    flawed = [
        (each["with_flawed_steps"], each["right_answers"])
        for each in card["right_answers"].values()
    ]
    assert flawed == [(7, 200), (94, 500), (161, 500), (259, 500)]
