"""`misstep guard replay`, and the guide."""

import json

import pytest

from benchmarks.guard import agentrx_labels
from tests.guard.shop import ASK, INVENTED, did
from tests.guides import follow
from tests.loopback import Loopback, Reply
from tests.support import ROOT, cli, write_jsonl

pytestmark = pytest.mark.slow

WRONG = did("update_order", order=INVENTED)
RUNS = [
    {"record_id": "early", "reward": 0, "messages": [ASK, *WRONG, *did("refund_order")]},
    {"record_id": "late", "reward": 0, "messages": [ASK, *did("refund_order"), *WRONG]},
    {"record_id": "fine", "reward": 1, "messages": [ASK, *did("get_order"), *WRONG]},
]
LABELS = {"early": {1: -1, 3: -1}, "late": {1: 1, 3: -1}, "fine": {0: -1, 1: 1, 3: 0}}


def replay(*arguments, status=0):
    done = cli("guard", "replay", *arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def counts(group, *names):
    return tuple(group[name] for name in names)


def test_it_counts_false_blocks_and_the_faults_caught_in_time():
    rows = [{"record_id": id, "step_labels": labels} for id, labels in LABELS.items()]
    found = replay(write_jsonl("runs.jsonl", RUNS), "--labels", write_jsonl("labels.jsonl", rows))
    assert counts(found["successful_runs"], "calls", "call_block_rate") == (2, 0.5)
    assert counts(found["failed_runs"], "runs_blocked", "runs_blocked_in_time") == (2, 1)
    assert counts(found["sound_steps"], "steps", "blocked") == (3, 1)
    assert counts(found["faults"], "steps", "blocked") == (3, 2)
    assert counts(found["faults_in_time"], "steps", "blocked") == (2, 1)
    assert found["labels_off_steps"] == 1
    blocks = [counts(one, "record_id", "step", "label") for one in found["flagged"]]
    assert blocks == [("early", 1, -1), ("late", 3, -1), ("fine", 3, 0)]


def test_a_hold_is_not_counted_as_a_catch_and_a_bad_key_stops_the_replay():
    runs = write_jsonl("runs.jsonl", RUNS[:1])
    with Loopback(["no JSON here"] * 3 + [Reply("bad key", status=401)]) as server:
        judge = ["--irreversible-judge", "openai:m", "--base-url", server.url]
        found = replay(runs, *judge, status=3)
        assert cli("guard", "replay", runs, *judge).returncode == 2
    assert counts(found["all_runs"], "steps", "blocked", "unscored") == (2, 1, 1)
    assert found["flagged"][-1]["held"]


def test_labels_for_other_runs_are_refused():
    labels = write_jsonl("labels.jsonl", [{"record_id": "other", "step_labels": {1: 1}}])
    done = cli("guard", "replay", write_jsonl("runs.jsonl", RUNS), "--labels", labels)
    assert done.returncode == 2
    assert "ids like 'other'" in done.stderr


def test_few_calls_of_successful_runs_are_blocked(data):
    found = replay(data / "tau2-runs/airline_o4mini.json.gz")["successful_runs"]
    assert found["calls"] > 300
    assert found["call_block_rate"] <= 0.01


def test_agentrx_is_joined_as_its_authors_count(data):
    labels = write_jsonl("labels.jsonl", agentrx_labels(data))
    found = replay(data / "agentrx/runs.json", "--labels", labels)
    assert (found["faults"]["steps"], found["labels_off_steps"]) == (28, 11)


def test_the_guide_runs():
    with Loopback(Reply("bad key", status=401)) as server:
        stand_ins = {
            '"openai:MODEL"': f'"openai:m", base_url="{server.url}"',
            "examples/runs.jsonl": ROOT / "examples/runs.jsonl",
        }
        done = follow("guard.md", replace=stand_ins, names={"input": lambda question: "y"})
    assert done.shown[0] in done.output
    assert done.names["careful"].check(done.names["messages"]).reason == "A person approved it."
    assert "What the guard would have done" in done.output
