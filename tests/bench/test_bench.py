import json
import re
from pathlib import Path

import pytest

import misstep
from tests.bench.support import (
    MATHS,
    agent_folder,
    approve,
    bench,
    maths_folder,
    perfect_critic,
)
from tests.loopback import Loopback
from tests.support import cli, read_jsonl

pytestmark = pytest.mark.slow


@pytest.fixture
def maths(tmp_path):
    return maths_folder(tmp_path / "maths")


@pytest.fixture
def agents(tmp_path):
    return agent_folder(tmp_path / "agents")


def figures(card):
    return [card["judges"][0][part] for part in ("overall", "subsets")]


def test_a_larger_limit_extends_the_run(maths):
    with Loopback(perfect_critic) as server:
        card = bench("processbench", maths, "--limit", 8, server=server)
        assert len(server.requests) == 8
        bench("processbench", maths, "--limit", 11, "--no-cache", server=server)
        assert len(server.requests) == 11
    overall, subsets = figures(card)
    assert (overall["f1"], overall["runs"]) == (1, 8)
    assert {name: each["runs"] for name, each in subsets.items()} == dict.fromkeys(MATHS, 2)
    assert card["setting"]["role"] == "critic"
    assert list(card["setting"]["departures"]) == ["data", "limit"]
    assert "own rubric" in card["notes"][0]
    assert any("limit of 8 of the 40" in note for note in card["notes"])
    assert len(read_jsonl("run/verdicts.jsonl")) == 11
    assert json.loads(Path("run/scores.json").read_text())["setting"]["limit"] == 11
    assert Path("run/report.html").exists()


def test_a_critics_failures_are_misses_in_the_result_files_too(maths):
    def script(request):
        return "No idea." if re.search(r"gsm8k-[09]\?", request.text) else perfect_critic(request)

    with Loopback(script) as server:
        card = bench("processbench", maths, "--predictions", "own", server=server, status=3)
    overall, subsets = figures(card)
    assert overall["failed"] == 2
    assert (subsets["gsm8k"]["error_acc"], subsets["gsm8k"]["correct_acc"]) == (5 / 6, 3 / 4)
    assert len(list(Path("own").iterdir())) == 8
    cases = json.loads((maths / "gsm8k.json").read_text())
    faulty, clean = read_jsonl("own/gsm8k_error.jsonl"), read_jsonl("own/gsm8k_correct.jsonl")
    assert faulty[0] == cases[0] | {"prediction": None, "match": False}
    assert faulty[2] == cases[2] | {"prediction": 2, "match": True}
    assert [line["prediction"] for line in clean] == [-1, -1, -1, None]
    assert figures(misstep.score("own", maths)) == figures(card)
    assert figures(misstep.score("run", maths)) == figures(card)


def test_the_judge_gets_the_official_inputs_and_no_more(agents):
    with Loopback(approve) as server:
        card = bench("agentprocessbench", agents, "--limit", 2, server=server)
        blind = bench("agentprocessbench", agents, "--limit", 2, "--blind", server=server)
    shown = [re.findall(r"THE-[A-Z]+", request.text) for request in server.requests]
    assert shown == [["THE-SCRIPT", "THE-PURPOSE"]] * 2 + [[]] * 2
    assert card["setting"]["subsets"] == ["hotpotqa", "tau2"]
    assert "official inputs" in card["notes"][0]
    assert "official inputs" not in blind["notes"][0]
    assert blind["setting"]["departures"].keys() - card["setting"]["departures"].keys() == {"blind"}


def test_agentprocessbench_result_files_score_alike(agents):
    with Loopback(lambda r: "Hm." if "tau2 1" in r.text else approve(r)) as server:
        card = bench("agentprocessbench", agents, "--predictions", "own", server=server, status=3)
    overall, _ = figures(card)
    assert (overall["step_acc"], overall["failed"]) == (11 / 16, 1)
    good, failed, *_ = read_jsonl("own/tau2__openai-org-m.jsonl")
    assert (good["record_id"], good["step_labels"]) == ("tau2_airline:0:0", {"1": 1, "3": 1})
    assert failed["comment"].startswith("llm_annotate_failed:")
    assert failed["step_labels"] == {"1": None, "3": None}
    assert figures(misstep.score("own", agents)) == figures(card)


def test_the_agent_papers_kind_of_prompt_works(agents):
    """The template is the one in the manual."""
    manual = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    Path("paper.jinja").write_text(re.search(r"```jinja\n(.*?)```", manual, re.S)[1])
    with Loopback(approve) as server:
        card = bench("agentprocessbench", agents, "--rubric", "paper.jinja", server=server)
    system, user = server.requests[0].body["messages"]
    payload = json.loads(user["content"].splitlines()[-1])
    assert system["role"] == "system"
    assert payload["task_description"] == {"purpose": "THE-PURPOSE"}
    assert payload["messages"][3] == [3, {"role": "assistant", "content": "It is 7."}]
    assert payload["assistant_message_indices"] == [1, 3]
    assert "paper.jinja" in card["setting"]["departures"]["rubric"]
    assert "own rubric" not in card["notes"][0]


def test_every_departure_is_printed(maths):
    labels = json.dumps({"step_labels": {"1": 1, "2": 1, "3": 1}, "final_label": 1})
    with Loopback(labels) as server:
        flags = [
            "--no-critic",
            "--votes",
            2,
            "--temperature",
            0.5,
            "--subset",
            "math",
            "--limit",
            1,
        ]
        judge = ["--judge", "openai:m", "--base-url", server.url]
        done = cli("bench", "processbench", "--data", maths, *judge, *flags, "--markdown", "s.md")
    assert done.returncode == 0
    said = " ".join(done.stdout.split())
    for words in ("not a critic", "2 sampled", "temperature is 0.5", "subsets are math", "limit"):
        assert words in said
    assert "F1 is undefined" in said
    assert "not the pinned set" in Path("s.md").read_text()


def test_a_tuned_threshold_is_named_and_written(maths):
    Path("lenient.py").write_text(
        "from misstep.core.step_scores import scored_verdict\n"
        "def judge(run):\n"
        "    wrong = {step: 'Wrong' in run.messages[step].content for step in run.steps}\n"
        "    return scored_verdict({step: 0.9 - 0.2 * bad for step, bad in wrong.items()}, 0.5)\n"
    )
    flags = ["--judge", "lenient:judge", "--tune-on", "gsm8k", "--predictions", "own"]
    card = bench("processbench", maths, *flags)
    assert "gsm8k" in card["setting"]["departures"]["threshold"]
    assert figures(card)[0]["f1"] == 1
    assert figures(misstep.score("own", maths)) == figures(card)


def test_nothing_is_called_for_a_dry_run_or_a_wrong_flag(maths):
    with Loopback() as server:
        command = ["bench", "processbench", "--data", maths, "--judge", "openai:m"]
        command += ["--base-url", server.url, "--out", "run"]
        dry = cli(*command, "--dry-run", "--limit", 5, "--votes", 3, "--price", "1,1")
        wrong = cli(*command, "--subset", "math", "--tune-on", "gsm8k")
    assert "5 runs: 15 model calls" in dry.stdout
    assert (dry.returncode, wrong.returncode) == (0, 2)
    assert not server.requests
    assert not Path("run").exists()


def test_the_cost_limit_leaves_misses_that_a_second_run_fills(maths):
    flags = ["--subset", "math", "--price", "1000,0"]
    with Loopback(perfect_critic) as server:
        stopped = bench("processbench", maths, *flags, "--max-cost", 1, server=server, status=3)
        assert 0 < figures(stopped)[0]["failed"] < 10
        assert figures(bench("processbench", maths, *flags, server=server))[0]["f1"] == 1
    assert len(server.requests) == 10


def test_a_skipped_record_is_named(agents):
    with (agents / "tau2.jsonl").open("a") as file:
        file.write('{"messages": \n')
    card = bench("agentprocessbench", agents, status=3)
    assert "skipped" in card["setting"]["departures"]
    assert figures(card)[0]["runs"] == 8
