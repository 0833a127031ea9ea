"""`misstep probe run`, against a scripted completions server."""

import json
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from misstep.probes.aptbench import TASKS
from tests.browser import chromium, watched_page
from tests.loopback import Reply
from tests.probes.scripted import (
    always_right,
    arguments,
    base_model,
    item,
    probe,
    prompts,
    write_choices,
    write_task,
)
from tests.support import COMMAND, cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow


def test_all_17_tasks_and_the_published_averages():
    for name in TASKS:
        write_task("apt", name, [{}])
    with base_model(always_right) as server:
        whole = probe(server, "apt")
        short = probe(server, "apt", "--no-long-context")
    assert {name: task["score"] for name, task in whole["tasks"].items()} == dict.fromkeys(TASKS, 1)
    sent = [each.body for each in server.requests if each.path.endswith("/completions")]
    assert Counter((b["max_tokens"], b["temperature"]) for b in sent) == {(10, 0): 14, (30, 0): 3}
    software, research = whole["scenarios"].values()
    assert not software["partial"]
    assert list(software["published"].values()) == pytest.approx(
        [0.2427, 0.4162, 0.5001, 0.5256], abs=1e-4
    )
    assert list(research["published"].values()) == pytest.approx(
        [0.2852, 0.4235, 0.6642, 0.5312], abs=1e-4
    )
    assert list(whole["skills"]) == ["planning", "action", "atomic"]
    assert len(short["tasks"]) == 11
    assert short["scenarios"]["software engineering"]["missing"] == [
        "issue_fix/plan",
        "issue_fix/action",
    ]
    assert json.loads(Path("run/results.json").read_text()) == short


def test_every_question_counts():
    outputs = ["Oslo]", "Oslo]", "Oslo city]", "no bracket", "", Reply("refused", status=400)]
    rows = [{"uuid": "same", "query": f"item-{n}", "answer": "Oslo"} for n in range(6)]
    rows[0]["trajectory"] = "long " * 1000
    write_task("apt", "deepresearch/summ_ans_en", [*rows, {"query": None}])
    with base_model(lambda prompt, _: outputs[item(prompt)]) as server:
        results = probe(server, "apt", status=3)
        [task] = results["tasks"].values()
        assert (task["n"], task["score"], results["skipped"]) == (6, pytest.approx(2 / 6), 1)
        assert task["interval"] == pytest.approx([0.0968, 0.7000], abs=1e-4)
        assert (task["failed"], task["empty"], task["unreadable"]) == (1, 1, 1)
        assert (task["official"]["n"], task["official"]["score"]) == (4, 0.5)
        assert task["rouge_1"]["score"] == pytest.approx((2 + 2 / 3) / 6)
        assert [(b["under_tokens"], b["n"]) for b in task["by_length"]] == [(1024, 4), (2048, 1)]
        [research] = results["scenarios"].values()
        assert research["partial"]
        assert research["score"] == pytest.approx((task["score"] + task["rouge_1"]["score"]) / 2)
        assert "refused" in read_jsonl("run/answers.jsonl")[5]["error"]

        server.requests.clear()
        again = cli(*arguments(server, "apt", "--out", "run"))
        assert list(map(item, prompts(server))) == [5]
    assert "50.0 of 4" in again.stdout
    assert "deep research" not in again.stdout
    assert "failed on 1 question" in again.stderr
    assert "input_data.jsonl:7: `query` should be text" in again.stderr


def test_shortened_prompts_are_counted():
    rows = [{"question": "word " * length, "answer": "ls"} for length in (1, 5000)]
    with base_model(lambda *_: "ls\n") as server:
        results = probe(server, write_jsonl("set.jsonl", rows), "--context-window", 500)
    assert results["tasks"]["questions"]["shortened"] == 1


def knows(prompt, _):
    return {letter: 0.3 if f"({letter}) right" in prompt else 0.1 for letter in "ABC"}


@pytest.mark.parametrize(
    ("script", "score", "smooth", "bias"),
    [
        (knows, 1, 0.6, 0),
        (lambda *_: {"A": 0.4, "B": 0.05, "C": 0.05}, 1 / 3, 1 / 3, 0.8 - 1 / 3),
        (lambda *_: {"B": 0.2, "other": 0.8}, 1 / 3, 1 / 3, 2 / 3),
    ],
    ids=["knows", "likes A", "lists only B"],
)
def test_likelihood_tells_knowledge_from_letter_bias(script, score, smooth, bias):
    write_task("apt", "env_setup/error", [{}])
    write_task("apt", "env_setup/action", [{}])

    def model(prompt, name):
        return (script if "(A)" in prompt else always_right)(prompt, name)

    with base_model(model) as server:
        action, error = probe(server, "apt", "--mode", "likelihood")["tasks"].values()
    assert (action["mode"], action["score"]) == ("generate", 1)
    assert (error["mode"], error["score"]) == ("likelihood", pytest.approx(score))
    assert error["right_probability"]["score"] == pytest.approx(smooth)
    assert error["letter_bias"]["bias"] == pytest.approx(bias)
    assert error["chance"] == pytest.approx(1 / 3)


def test_nan_and_missing_letters_are_failures():
    def model(prompt, name):
        return [knows(prompt, name), {"A": float("nan"), "B": 0.5}, {"x": 1.0}][item(prompt)]

    with base_model(model) as server:
        [task] = probe(server, write_choices(3), "--mode", "likelihood", status=3)["tasks"].values()
    assert (task["n"], task["failed"], task["score"]) == (3, 2, pytest.approx(1 / 3))
    assert task["right_probability"]["score"] == pytest.approx(0.2)


def test_a_larger_limit_extends_a_run_and_the_cache_serves_another_folder():
    with base_model(lambda *_: "A)") as server:
        probe(server, write_choices(4), "--limit", 2, "--no-cache")
        [task] = probe(server, "set.jsonl", "--limit", 3, "--no-cache")["tasks"].values()
        assert (task["n"], task["available"], len(prompts(server))) == (3, 4, 3)
        assert task["best_shortcut"] == 1
        probe(server, "set.jsonl", "--limit", 3, "--fresh")
        probe(server, "set.jsonl", "--limit", 3, "--out", "other")
        assert len(prompts(server)) == 6


def test_a_killed_run_repeats_only_what_was_in_flight():
    held, lifted = threading.Event(), threading.Event()

    def model(prompt, _):
        if item(prompt) < 2 or lifted.is_set():
            return "A)"
        held.set()
        return Reply(hang=True)

    with base_model(model) as server:
        flags = arguments(server, write_choices(4), "--no-cache", "--concurrency", "1")
        with subprocess.Popen([*COMMAND, *flags, "--out", "run"]) as process:
            try:
                assert held.wait(60)
                rival = cli(*flags, "--out", "run")
            finally:
                process.send_signal(signal.SIGKILL)
        assert (rival.returncode, "another Misstep process" in rival.stderr) == (2, True)
        lifted.set()
        assert probe(server, "set.jsonl", "--no-cache")["tasks"]["questions"]["score"] == 1
    assert sorted(map(item, prompts(server))) == [0, 1, 2, 2, 3]


def test_checkpoints_give_a_plot_over_training():
    def model(prompt, name):
        return "A)" if item(prompt) < int(name.partition("step")[2]) / 100 else "B)"

    names = ("<b>-step400", "<b>-step100", "<b>-step200")
    with base_model(model) as server:
        results = probe(server, write_choices(4), models=names)
    found = [(each["step"], each["tasks"]["questions"]["score"]) for each in results["checkpoints"]]
    assert found == [(100, 0.25), (200, 0.5), (400, 1)]
    assert results["tasks"] == results["checkpoints"][-1]["tasks"]
    assert len(read_jsonl("run/answers.jsonl")) == 12
    with chromium() as browser, watched_page(browser) as page:
        page.goto(Path("run/report.html").resolve().as_uri())
        points = page.locator("figure", has_text="Over training").locator(".point title")
        assert points.first.text_content().splitlines() == [
            "<b>-step100: questions",
            "Training step: 100",
            "Score, %: 25",
        ]
        assert points.count() == 3


def test_the_cost_limit_leaves_failures_and_no_secret_is_kept():
    with base_model(lambda *_: "A)") as server:
        server.url = server.url.replace("//", "//me:hunter2@")
        flags = ("--price", "1000,1000", "--max-cost", "0.08")
        [task] = probe(server, write_choices(4), *flags, status=3)["tasks"].values()
    assert 0 < task["failed"] < task["n"] == 4
    assert "127.0.0.1" in Path("run/probe.json").read_text()
    assert not [path for path in Path("run").iterdir() if b"hunter2" in path.read_bytes()]


def test_wrong_usage_calls_no_model():
    Path("graded").mkdir()
    Path("graded/run.json").write_text("{}")
    with base_model(lambda *_: "A)") as server:
        usual = arguments(server, write_choices(1))
        for command, words in [
            (usual[:-2], "misstep data download aptbench"),
            ([*usual, "--model", "gpt2"], "hf:NAME_OR_PATH"),
            ([*usual, "--step", "1", "--step", "2"], "one --step for each --model"),
            ([*usual, "--out", "graded"], "another command's run"),
        ]:
            done = cli(*command)
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not server.requests
