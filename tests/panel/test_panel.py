import json
import random
from pathlib import Path

import pytest

import misstep
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

MEMBERS = ("a.jsonl", "b.jsonl", "c.jsonl")


def fit(*flags, members=MEMBERS, out="panel.json"):
    done = cli("panel", "fit", *members, "--out", out, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def evaluate(*flags, members=MEMBERS, labels="labels.jsonl"):
    done = cli("panel", "eval", *members, "--labels", labels, "--json", *flags)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    return result, {row["name"]: row for row in result["beside"]}


def apply(members=MEMBERS):
    done = cli("panel", "apply", "panel.json", *members, "--out", "out")
    return done, read_jsonl("out/verdicts.jsonl") if done.returncode != 2 else None


def test_a_panel_beats_its_members_on_unseen_runs_with_coherent_verdicts(world):
    world()
    fit("--labels", "labels.jsonl")
    rows = world(seed=1)
    done, verdicts = apply(MEMBERS[::-1])
    assert (done.returncode, done.stderr) == (0, "")
    card = misstep.score(["out", *MEMBERS], "labels.jsonl")
    panel, *members = (judge["overall"]["step_acc"] for judge in card["judges"])
    assert panel > max(members) + 0.08
    assert len(verdicts) == 240
    for position, verdict in enumerate(verdicts):
        labels, first = verdict["step_labels"], verdict["first_error_probabilities"]
        assert verdict["first_error"] == min(
            (int(s) for s in labels if labels[s] == -1), default=None
        )
        assert list(first) == [*labels, "none"]
        assert list(verdict["steps"]) == [str(s) for s in rows["labels"][position]["step_labels"]]
        for chances in (
            first,
            verdict["final_probabilities"],
            verdict["steps"]["1"]["probabilities"],
        ):
            assert sum(chances.values()) == pytest.approx(1)
        for step, finding in verdict["steps"].items():
            assert first[step] <= finding["probabilities"]["-1"] + 1e-7
            voters = [
                n for n in "abc" if rows[n][position]["step_labels"][int(step)] == labels[step]
            ]
            assert finding.get("reason") in ([f"{n} says {labels[step]}" for n in voters] or [None])


def test_a_panel_survives_failed_and_missing_members_but_never_invents_a_verdict(world):
    rows = world()
    fit("--labels", "labels.jsonl")
    failed = {"status": "unscored", "step_labels": {}}
    write_jsonl("a.jsonl", [row | failed for row in rows["a"][:2]] + rows["a"][2:])
    write_jsonl("b.jsonl", rows["b"][2:])
    write_jsonl("c.jsonl", [rows["c"][0] | failed, *rows["c"][1:]])
    done, (nobody, only_c, *_) = apply()
    assert done.returncode == 3
    assert "would flatter it" in done.stderr
    assert (nobody["status"], nobody["step_labels"]) == ("unscored", {})
    assert (only_c["status"], only_c["members"]) == ("done", ["c"])


def test_the_file_names_its_members_and_data_and_refuses_others(world):
    world(tasks=20)
    fit("--labels", "labels.jsonl", "--member", "a=openai:small")
    panel = json.loads(Path("panel.json").read_text())
    assert (panel["format"], panel["training"]["labels"], panel["training"]["runs"]) == (
        1,
        ["labels.jsonl"],
        60,
    )
    assert [(each["name"], each["spec"]) for each in panel["members"]] == [
        ("a", "openai:small"),
        ("b", None),
        ("c", None),
    ]
    Path("c.jsonl").rename("d.jsonl")
    done, _ = apply(("a.jsonl", "b.jsonl", "d.jsonl"))
    assert done.returncode == 2
    assert "'d' is not a member; 'c' is missing" in done.stderr
    renamed = ("a.jsonl", "b.jsonl", "c=d.jsonl")
    assert apply(renamed)[0].returncode == 0
    panel["rule"]["model"]["steps"]["weights"] = [[0.0]] * 3
    for content, message in [
        (panel, "damaged"),
        (panel | {"format": 2}, "format 2"),
        ([], "not a panel"),
    ]:
        Path("panel.json").write_text(json.dumps(content))
        assert message in apply(renamed)[0].stderr


def test_ids_and_sample_indices_are_not_features(world):
    rows = world(tasks=30)
    fit("--labels", "labels.jsonl")
    before = [verdict["steps"] for verdict in apply()[1]]
    assert sum("probabilities" in steps["1"] for steps in before) == 90
    for name in "abc":
        others = {"sample_index": 4, "dataset": "other", "task_id": "new", "model": "m"}
        write_jsonl(
            f"{name}.jsonl",
            [row | others | {"record_id": f"x{n}"} for n, row in enumerate(rows[name])],
        )
    assert [verdict["steps"] for verdict in apply()[1]] == before


def test_with_too_few_labels_it_stays_with_the_best_member(world):
    rows = world(tasks=4)
    write_jsonl("b.jsonl", rows["labels"])
    assert "stays with its best member, b" in fit("--labels", "labels.jsonl")
    verdicts = apply()[1]
    assert [each["step_labels"] for each in verdicts] == [
        each["step_labels"] for each in read_jsonl("b.jsonl")
    ]
    assert "first_error_probabilities" not in verdicts[0]


def test_with_no_labels_it_takes_the_mean_vote():
    for name, votes in {"a": (1, 1, 0, 1), "b": (0, 0, 0, 1), "c": (0, -1, 0, -1)}.items():
        write_jsonl(f"{name}.jsonl", [{"record_id": "r", "step_labels": dict(enumerate(votes))}])
    fit()
    assert list(apply()[1][0]["step_labels"].values()) == [1, -1, 0, 1]


def test_shuffled_labels_earn_no_gain(world):
    rows = world(tasks=120)
    by_length = {}
    for row in rows["labels"]:
        by_length.setdefault(len(row["step_labels"]), []).append(row)
    for group in by_length.values():
        shuffled = random.Random(0).sample([row["step_labels"] for row in group], len(group))
        for row, labels in zip(group, shuffled, strict=True):
            row["step_labels"] = labels
    real, real_rivals = evaluate()
    noise, noise_rivals = evaluate(labels=write_jsonl("shuffled.jsonl", rows["labels"]))
    assert real["overall"]["step_acc"] > real_rivals["position only"]["overall"]["step_acc"] + 0.2
    assert (
        noise["overall"]["step_acc"] < noise_rivals["position only"]["overall"]["step_acc"] + 0.02
    )


def test_a_tasks_own_labels_never_reach_its_out_of_fold_verdicts(world):
    rows = world(tasks=30)
    evaluate("--out", "before")
    for row in rows["labels"][:3]:
        row["step_labels"] = dict.fromkeys(row["step_labels"], 0)
    write_jsonl("labels.jsonl", rows["labels"])
    evaluate("--out", "after")
    before, after = (read_jsonl(f"{name}/verdicts.jsonl") for name in ("before", "after"))
    assert before[:3] == after[:3]
    assert before[3:] != after[3:]


def test_eval_draws_its_curves(world):
    world()
    result, rivals = evaluate("--cheap", "a", "--learning-curve", "--html", "panel.html")
    assert [point["labelled_runs"] for point in result["learning_curve"]] == [25, 50, 100, 192]
    assert result["coverage"][2]["accuracy"] > result["coverage"][-1]["accuracy"] + 0.05
    assert rivals["panel, for macro-f1"]["neutral_f1"] > result["neutral_f1"]
    aims = [point["aimed_share"] for point in result["cascade"]]
    assert aims == [0, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1]
    for point in result["cascade"]:
        assert point["dear_share"] == pytest.approx(point["aimed_share"], abs=0.15)
    assert (
        result["cascade"][-1]["overall"]["step_acc"] > result["cascade"][0]["overall"]["step_acc"]
    )
    assert Path("panel.html").read_text().count("<figure") == 3


def test_scores_that_stop_at_the_true_error_are_refused(data):
    folder = data / "processbench"
    scores = folder / "step-scores/Qwen2.5-Math-PRM-7B.jsonl"
    done = cli("panel", "fit", scores, "--labels", folder / "cases", "--out", "panel.json")
    assert done.returncode == 2
    assert "gives the label away" in done.stderr


@pytest.mark.parametrize(
    ("pattern", "count", "step_acc", "first_error_acc"),
    [("[DGK]*", 9, 0.850, 0.700), ("Qwen3-30B-A3B-Thinking-2507", 1, 0.770, 0.515)],
)
def test_panels_of_the_papers_judges_reach_their_figures(
    data, pattern, count, step_acc, first_error_acc
):
    folder = data / "agentprocessbench"
    members = sorted((folder / "predictions").glob(pattern))
    result, _ = evaluate("--out", "oof", members=members, labels=folder / "labels")
    assert result["overall"]["runs"] == 1000
    assert result["overall"]["step_acc"] >= step_acc
    assert result["overall"]["first_error_acc"] >= first_error_acc
    assert result["calibration"]["steps"] <= 0.03
    assert len(members) == count
    if count > 1:
        picked = json.loads(cli("select", "oof", "--labels", folder / "labels", "--json").stdout)
        assert picked["strategies"]["success-probability"]["accuracy"] >= 0.685
