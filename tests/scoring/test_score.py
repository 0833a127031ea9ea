import csv
import json
import random
from pathlib import Path

import pytest

import misstep
from tests.support import cli, say, user, write_jsonl


def row(record_id, *labels, **fields):
    return {"record_id": record_id, "step_labels": dict(enumerate(labels))} | fields


def case(record_id, label, steps=3):
    return {"id": record_id, "problem": record_id, "steps": ["a"] * steps, "label": label}


def score(predictions, labels, **options):
    return misstep.score(
        write_jsonl("judge.jsonl", predictions), write_jsonl("labels.jsonl", labels), **options
    )


def overall(predictions, labels, **options):
    return score(predictions, labels, **options)["judges"][0]["overall"]


def test_an_interval_with_no_width_is_not_passed_off_as_certainty():
    labels = [row("a", 1), row("b", -1), row("c", 1)]
    perfect, mixed = (score(given, labels) for given in (labels, [row("a", -1), *labels[1:]]))
    assert "no width" in str(perfect["notes"])
    assert "no width" not in str(mixed["notes"])


def test_outcomes_that_a_judge_leaves_unknown_are_counted_beside_its_accuracy():
    labels = [row("a", 1, final_label=1), row("b", -1, final_label=-1)]
    assert "1 predictions give no outcome" in str(score([row("a", 1), labels[1]], labels)["notes"])


def test_steps_are_pooled_across_subsets_not_averaged():
    labels = [row("a", 1, 1, 1, dataset="long"), row("b", -1, dataset="short")]
    (judge,) = score([row("a", 1, 1, 1), row("b", 1)], labels)["judges"]
    assert (judge["overall"]["step_acc"], judge["overall"]["first_error_acc"]) == (0.75, 0.5)
    assert {name: each["step_acc"] for name, each in judge["subsets"].items()} == {
        "long": 1,
        "short": 0,
    }


@pytest.mark.parametrize(
    "failure",
    [
        row("clean", None, None, comment="llm_annotate_failed: overflow", final_label=0),
        row("clean", status="unscored", error="cut off"),
    ],
)
def test_failed_and_missing_predictions_miss_their_steps_but_can_hit_no_error(failure):
    labels = [row("clean", 1, 1, final_label=0), row("faulty", 1, -1), row("other", 1, 1)]
    (judge,) = score([failure, row("other", 1, 1), row("stray", 1)], labels)["judges"]
    figures = judge["overall"]
    assert (figures["step_acc"], figures["first_error_acc"]) == (2 / 6, 2 / 3)
    assert (figures["failed"], figures["missing"], judge["without_label"]) == (1, 1, 1)
    assert figures["outcome_acc"] is None


def test_first_error_accuracy_with_failures_as_misses_stands_beside_the_official_one():
    labels = [row("clean", 1), row("absent", 1), row("faulty", -1), row("other", 1)]
    given = [row("clean", status="unscored"), *labels[2:]]
    figures = overall(given, labels)
    assert (figures["first_error_acc"], figures["first_error_acc_strict"]) == (1, 0.5)
    shown = cli("score", "judge.jsonl", "--labels", "labels.jsonl", "--csv", "out.csv").stdout
    assert "First error, failures as misses" in shown
    assert "failed,first_error_acc_strict," in Path("out.csv").read_text()
    assert "as misses" not in cli("score", "labels.jsonl", "--labels", "labels.jsonl").stdout


def test_every_table_of_f1_says_what_it_is():
    cases = [case(f"{name}-{n}", n - 1) for name in ("gsm8k", "omnimath") for n in range(2)]
    labels = write_jsonl("labels.jsonl", cases)
    judge = write_jsonl("judge.jsonl", [each | {"prediction": 0} for each in cases])
    judges = (f"m={judge}", f"m-thinking={judge}", "--labels", labels)
    cli("score", *judges, "--diagnose", "--markdown", "score.md", "--html", "score.html")
    cli("compare", *judges, "--markdown", "compare.md")
    tables = (Path("score.md").read_text() + Path("compare.md").read_text()).split("### ")
    assert ["harmonic mean" in table for table in tables if "F1" in table] == [True] * 5
    assert "harmonic mean" in Path("score.html").read_text().partition('id="diagnosis"')[0]


def test_only_predicted_leaves_out_missing_runs_but_not_failed_ones():
    labels = [row("a", 1), row("b", 1), row("c", 1)]
    figures = overall([row("a", 1), row("b", status="unscored")], labels, only_predicted=True)
    assert (figures["runs"], figures["step_acc"]) == (2, 0.5)


def test_the_latest_prediction_wins_wherever_it_stands():
    newer = row("a", 1, updated_at="2026-02-05T01:00:00-05:00")
    older = row("a", -1, updated_at="2026-02-05T03:00:00Z")
    assert overall([newer, older], [row("a", 1)])["step_acc"] == 1


def test_ids_join_from_their_parts_and_labels_may_be_strings_or_floats():
    parts = {"data_source": "shop", "query_index": 7, "sample_index": 0}
    whole_run = parts | {"messages": [say("a"), say("b")], "step_labels": {"0": "+1", "1": -1.0}}
    assert overall([parts | {"step_labels": {"0": 1.0, "1": "-1"}}], [whole_run])["step_acc"] == 1


def test_no_id_joining_is_an_error_that_shows_one_from_each_side():
    with pytest.raises(misstep.MisstepError, match=r"'ours-1'.*'theirs-1'"):
        score([row("ours-1", 1)], [row("theirs-1", 1)])


def test_clashing_labels_and_bad_lines_are_told_and_exit_3():
    write_jsonl("labels.jsonl", [row("a", 1), row("a", 1), row("a", -1), row("b", 1)])
    write_jsonl("judge.jsonl", [row("a", 1), row("b", 7), row("b", 1, format=2)])
    done = cli("score", "judge.jsonl", "--labels", "labels.jsonl", "--json")
    assert done.returncode == 3
    assert json.loads(done.stdout)["judges"][0]["overall"]["missing"] == 1
    for told in ("labels.jsonl:3: 'a' has other", "judge.jsonl:2: 7 is not a label", "format 2"):
        assert told in done.stderr


def test_grading_and_scoring_meet_in_memory_and_in_a_run_folder():
    runs = [
        {"messages": [user(text), say("Hi")], "step_labels": {"1": label}}
        for text, label in [("a", 1), ("a", -1), ("b", 1)]
    ]
    log = write_jsonl("log.jsonl", runs)
    verdicts = misstep.grade(misstep.read(log), lambda run: {1: 1}, out="mine")
    card = misstep.score({"held": verdicts, "stored": "mine"}, misstep.read(log))
    assert [(each["name"], each["overall"]["step_acc"]) for each in card["judges"]] == [
        ("held", 2 / 3),
        ("stored", 2 / 3),
    ]
    assert misstep.score("mine", log)["judges"][0]["name"] == "mine"
    for name in ("a", "b"):
        misstep.grade(misstep.read(log), out=f"both/{name}", report=False)
    assert [each["name"] for each in misstep.score("x=both", log)["judges"]] == ["x/a", "x/b"]


def test_a_critics_missing_or_impossible_answer_is_a_miss():
    cases = [case("x-0", 1), case("x-1", 0), case("x-2", -1), case("x-3", -1), case("x-4", 2)]
    answers = [1, 9, -1, None, -1]
    figures = overall(
        [each | {"prediction": answer} for each, answer in zip(cases, answers, strict=True)], cases
    )
    assert (figures["error_acc"], figures["correct_acc"], figures["failed"]) == (1 / 3, 1 / 2, 2)
    assert figures["f1"] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("scores", "hit", "failed"),
    [
        ([0.9, 0.5, 0.9], 1, 0),
        ([0.9, 0.49, 0.9], 0, 0),
        ([0.9, float("nan"), 0.9], 0, 1),
        ([0.9, 0.9], 0, 1),
        ([0.9] * 4, 0, 1),
        ([], 0, 1),
        ([3.2, 1.1, 2.0], 0, 1),
    ],
)
def test_step_scores_pass_a_clean_solution_only_if_all_are_there_and_sound(scores, hit, failed):
    figures = overall([{"id": "x-0", "step_scores": scores}], [case("x-0", -1)])
    assert (figures["correct_acc"], figures["failed"]) == (hit, failed)


def test_step_scores_land_on_an_agents_steps():
    labels = [{"record_id": "a", "step_labels": {"2": 1, "6": -1}}]
    assert overall([{"id": "a", "step_scores": [0.8, 0.1]}], labels)["step_acc"] == 1


def test_a_tuned_threshold_is_the_best_on_its_subset_and_blind_to_the_others():
    rng = random.Random(0)
    cases = [case(f"{subset}-{n}", rng.choice([-1, 0, 1, 2])) for subset in "ab" for n in range(40)]
    scores = [
        {
            "id": each["id"],
            "step_scores": [rng.uniform(0.5, 0.85 if n == each["label"] else 1) for n in range(3)],
        }
        for each in cases
    ]
    (tuned,) = score(scores, cases, tune_on="a")["judges"]
    by_grid = [overall(scores[:40], cases[:40], threshold=n / 50)["f1"] for n in range(25, 50)]
    assert tuned["subsets"]["a"]["f1"] >= max(by_grid) > 0
    assert (
        score(scores[:40], cases[:40], tune_on="a")["judges"][0]["threshold"] == tuned["threshold"]
    )


def test_intervals_resample_tasks_so_more_rollouts_of_the_same_do_not_narrow_them():
    def interval(copies, **options):
        runs = [(f"{task}:{copy}", task) for task in range(30) for copy in range(copies)]
        labels = [row(run, 1, 1, task_id=task) for run, task in runs]
        given = [row(run, *[1 if task % 3 else -1] * 2) for run, task in reversed(runs)]
        return overall(given, labels, **options)["intervals"]["step_acc"]

    assert interval(1) == pytest.approx(interval(8))
    assert interval(1) == pytest.approx([2 / 3 - 0.17, 2 / 3 + 0.17], abs=0.035)


def test_one_task_has_no_interval():
    assert overall([row("a", 1)], [row("a", 1)])["intervals"]["step_acc"] is None


def test_the_error_analysis_names_each_kind_of_mistake():
    truth = {
        "early": (1, -1),
        "late": (-1, -1),
        "missed": (-1, 0),
        "invented": (1, 0),
        "exact": (-1, 1),
    }
    given = {
        "early": (-1, -1),
        "late": (0, -1),
        "missed": (1, 1),
        "invented": (1, -1),
        "exact": (-1, 1),
    }
    rows = ([row(name, *labels) for name, labels in side.items()] for side in (given, truth))
    found = score(*rows)["judges"][0]["diagnosis"]
    assert found["first_errors"] == dict.fromkeys(truth, 1) | {"rightly_none": 0, "unscored": 0}
    assert found["confusion"]["-1"] == {"1": 1, "0": 1, "-1": 3, "none": 0}
    assert found["labels"]["1"] == {"precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "support": 3}
    assert (found["lean"], found["neutral_called_error"], found["error_called_neutral"]) == (
        0.1,
        0.5,
        0.2,
    )
    assert found["by_length"] == {"1 to 2": {"count": 5, "step_acc": 0.5, "first_error_acc": 0.2}}
    assert [each["step_acc"] for each in found["by_position"].values()] == [0.4, 0.6]


def test_a_policy_that_stops_early_is_called_out():
    labels = [row(f"q{n}", 1, model="quitter", final_label=-1) for n in range(10)]
    labels += [row(f"w{n}", 1, 0, 1, model="worker", final_label=1) for n in range(10)]
    write_jsonl("labels.jsonl", labels)
    shown = cli("score", "labels.jsonl", "--labels", "labels.jsonl", "--diagnose").stdout
    assert "beside worker" in shown
    assert "stopping early flatters" in shown


def test_names_stay_text_in_every_output():
    name = "=1+1 | <b> & 50%_#"
    write_jsonl("labels.jsonl", [row("a", 1, dataset="1-2"), row("b", -1, dataset="[red]x\x1b")])
    write_jsonl(f"{name}.jsonl", [row("a", 1), row("b", 1)])
    files = ("--csv", "t.csv", "--markdown", "t.md", "--latex", "t.tex")
    done = cli("score", f"{name}.jsonl", "--labels", "labels.jsonl", "--diagnose", *files)
    assert name in done.stdout
    assert "[red]x\\x1b" in done.stdout
    first, second, *_ = csv.DictReader(Path("t.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (first["name"], first["step_acc"], second["subset"]) == (f"'{name}", "0.5", "'1-2")
    assert r"| =1+1 \| \<b\> \& 50%\_\# | 50.00" in Path("t.md").read_text()
    assert (
        r"=1+1 \textbar{} \textless{}b\textgreater{} \& 50\%\_\# & 50.00"
        in Path("t.tex").read_text()
    )
