import json
from itertools import combinations
from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from misstep.evaluation.best_of_n import chance_of_success
from misstep.evaluation.error_rate import corrected_rate
from tests.support import cli, read_jsonl, say, write_jsonl

pytestmark = pytest.mark.slow


def rollout(record_id, *labels, **fields):
    ids = {"record_id": record_id, "task_id": record_id.split(":")[0]}
    return ids | {"step_labels": dict(enumerate(labels))} | fields


def select(verdicts, *flags):
    done = cli("select", write_jsonl("judge.jsonl", verdicts), "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def chances(*errors):
    return {n: {"probabilities": {-1: each, 1: 1 - each}} for n, each in enumerate(errors)}


@pytest.mark.parametrize(
    ("strategy", "pick"),
    [
        ("positive-count", "t:long"),
        ("positive-ratio", "t:neat"),
        ("two-stage", "t:done"),
        ("outcome", "t:done"),
        ("min-probability", "t:long"),
        ("product-probability", "t:neat"),
        ("success-probability", "t:done"),
    ],
)
def test_each_strategy_picks_what_it_should(strategy, pick):
    verdicts = [
        rollout("t:long", 1, 1, 1, 0, final_label=-1, steps=chances(0.2, 0.2, 0.2, 0.2)),
        rollout("t:neat", 1, final_label=-1, steps=chances(0.3), final_probabilities={1: 0.4}),
        rollout(
            "t:done", -1, 1, final_label=1, steps=chances(0.9, 0), final_probabilities={1: 0.6}
        ),
        rollout("t:failed", status="unscored"),
    ]
    assert select(verdicts, "--strategy", strategy)["picks"] == {"t": pick}


@pytest.mark.parametrize("strategy", ["outcome", "two-stage"])
def test_an_unknown_outcome_ranks_between_a_failure_and_a_success(strategy):
    verdicts = [rollout(f"{task}:unknown", 1, 0) for task in "ab"]
    verdicts += [rollout("a:failed", 1, final_label=-1), rollout("b:passed", 0, final_label=1)]
    result = select(verdicts, "--strategy", strategy)
    assert result["picks"] == {"a": "a:unknown", "b": "b:passed"}
    assert result["unknown_outcomes"] == 2


def test_ties_follow_the_seed_and_never_the_order():
    tied = [rollout(f"t{task}:{n}", 1) for task in range(20) for n in range(4)]
    picks = select(tied)["picks"]
    assert picks == select(tied[::-1])["picks"] != select(tied, "--seed", "1")["picks"]
    assert len({pick[-1] for pick in picks.values()}) > 2


def test_odd_tasks_are_counted_and_the_chosen_runs_are_written():
    verdicts = [
        rollout("a:0", 1),
        rollout("b:0", status="unscored"),
        rollout("b:1", -1),
        rollout("c:0", status="unscored"),
    ]
    runs = [
        {"record_id": each["record_id"], "messages": [say("Hi")], "reward": 1} for each in verdicts
    ]
    log = write_jsonl("log.jsonl", runs)
    result = select(
        verdicts, "--runs", log, "--out", "best.jsonl", "--labels", log, "--html", "n.html"
    )
    assert [run["record_id"] for run in read_jsonl("best.jsonl")] == ["a:0", "b:1", "c:0"]
    counts = ("single_rollout_tasks", "unscored_rollouts", "unscored_tasks", "labelled_tasks")
    assert [result[name] for name in counts] == [2, 2, 1, 3]


def test_chosen_runs_that_the_logs_lack_are_told():
    write_jsonl("j.jsonl", [rollout("a:0", 1), rollout("b:0", 1)])
    for known, status, told in [("a:0", 3, "1 chosen runs"), ("z:0", 2, "2 chosen runs")]:
        write_jsonl("log.jsonl", [{"record_id": known, "messages": [say("Hi")]}])
        done = cli("select", "j.jsonl", "--runs", "log.jsonl", "--out", "best.jsonl")
        assert (done.returncode, told in done.stderr) == (status, True)
        assert [run["record_id"] for run in read_jsonl("best.jsonl")] == ["a:0"]


def test_a_strategy_that_the_verdicts_cannot_serve_is_refused():
    done = cli(
        "select", write_jsonl("j.jsonl", [rollout("t:0", 1)]), "--strategy", "min-probability"
    )
    assert done.returncode == 2
    assert "allows: random, positive-count" in done.stderr


@given(
    st.lists(st.tuples(st.tuples(st.integers(0, 2)), st.booleans()), min_size=1, max_size=6),
    st.integers(1, 6),
)
def test_the_curve_over_n_is_the_mean_over_all_draws_and_ties(rollouts, drawn):
    draws = combinations(rollouts, min(drawn, len(rollouts)))
    expected = mean(mean(won for rank, won in draw if rank == max(draw)[0]) for draw in draws)
    assert chance_of_success(rollouts, drawn) == pytest.approx(expected)


def test_the_best_of_five_figures_are_reproduced(data):
    folder = data / "agentprocessbench"
    judge = folder / "predictions/Gemini-3-Flash-Preview-Thinking"
    result = json.loads(cli("select", judge, "--labels", folder / "labels", "--json").stdout)
    assert len(result["picks"]) == 200
    assert {
        name: 100 * each["accuracy"] for name, each in result["strategies"].items()
    } == pytest.approx(
        {
            "random": 46.0,
            "outcome": 63.6,
            "positive-count": 60.0,
            "positive-ratio": 65.0,
            "two-stage": 65.2,
            "oracle": 81.5,
        },
        abs=0.051,
    )


def test_estimate_corrects_a_judge_that_misses_half_the_errors():
    truths = [rollout(f"t{n}", -1 if n % 5 < 2 else 1) for n in range(1000)]
    write_jsonl("judge.jsonl", [rollout(f"t{n}", -1 if n % 5 < 1 else 1) for n in range(1000)])
    done = cli(
        "estimate", "judge.jsonl", "--labels", write_jsonl("some.jsonl", truths[:100]), "--json"
    )
    result = json.loads(done.stdout)
    assert (result["judge_alone"]["value"], result["labelled"]) == (0.2, 100)
    assert result["corrected"]["value"] == pytest.approx(0.4)
    assert np.ptp(result["corrected"]["interval"]) < np.ptp(result["labels_alone"]["interval"])


@pytest.mark.parametrize(
    ("rate", "recall", "labelled"), [(0.4, 0.6, 60), (0.05, 0.7, 30), (0.3, 0.97, 25), (0.3, 0, 40)]
)
def test_the_corrected_interval_covers_the_true_rate(rate, recall, labelled):
    rng, tasks, covered = np.random.default_rng(0), np.arange(600) // 4, 0
    for _ in range(600):
        # Some tasks are far harder than others, so rollouts are not independent.
        truths = rng.random(600) < rng.beta(rate, 1 - rate, 150)[tasks]
        guesses = rng.random(600) < np.where(truths, recall, 0.02)
        known = np.where(rng.permutation(600) < labelled, truths, np.nan)
        low, high = corrected_rate(guesses * 1.0, known, tasks).interval
        covered += low <= rate <= high
    assert covered / 600 >= 0.93


@pytest.mark.parametrize(
    "command",
    [
        "select judge.jsonl --runs log.jsonl --out log.jsonl",
        "select judge.jsonl --labels log.jsonl --html log.jsonl",
        "panel fit judge.jsonl --labels log.jsonl --out log.jsonl",
        "panel eval judge.jsonl --labels log.jsonl --html log.jsonl",
        "probe correlate . --scores log.jsonl --html log.jsonl",
    ],
)
def test_no_output_replaces_an_input(command):
    write_jsonl("judge.jsonl", [rollout("a:0", 1), rollout("a:1", -1)])
    runs = [rollout(name, 1, messages=[say("Hi")], reward=1) for name in ("a:0", "a:1")]
    log = write_jsonl("log.jsonl", runs)
    before = log.read_bytes()
    done = cli(*command.split())
    assert (done.returncode, log.read_bytes()) == (2, before)
    assert "log.jsonl is an input" in done.stderr
