"""The whole way against loopback judges: grade, fit, then grade unseen runs."""

import json
import random
import re
from pathlib import Path

import pytest

import misstep
from tests.loopback import Loopback, Reply
from tests.support import cli, read_jsonl, say, user, write_jsonl

pytestmark = pytest.mark.slow

LABELS = {"sound": 1, "murky-good": 1, "murky-bad": -1, "broken": -1}
# The cheap judge cannot tell the murky steps apart. The dear one calls the bad ones neutral.
SEEN = {
    "cheap": {"sound": 1, "murky-good": 0, "murky-bad": 0, "broken": -1},
    "dear": {"sound": 1, "murky-good": 1, "murky-bad": 0, "broken": -1},
}


def write_runs(name, count, seed):
    rng, runs = random.Random(seed), []
    for number in range(count):
        kinds = rng.choices(list(LABELS), (12, 1, 1, 4), k=2)
        runs.append(
            {
                "messages": [user(f"{name} {number}"), *(say(f"kind={kind}") for kind in kinds)],
                "step_labels": {step: LABELS[kind] for step, kind in enumerate(kinds, 1)},
            }
        )
    return write_jsonl(f"{name}.jsonl", runs)


def answer(request):
    kinds = re.findall(r"kind=([\w-]+)", request.text)
    labels = {step: SEEN[request.body["model"]][kind] for step, kind in enumerate(kinds, 1)}
    return json.dumps({"step_labels": labels, "final_label": 1})


def grade(log, judge, out, *flags):
    return cli("grade", log, "--judge", judge, "--out", out, *flags)


def test_a_panel_and_a_cascade_call_their_members_with_their_own_settings():
    train, unseen = write_runs("train", 150, 0), write_runs("unseen", 60, 1)
    with Loopback(answer) as cheap, Loopback(answer) as dear:
        grade(train, "openai:cheap", "cheap", "--base-url", cheap.url, "--temperature", "0.3")
        grade(train, "openai:dear", "dear", "--base-url", dear.url)
        fit = ("panel", "fit", "cheap", "dear", "--labels", train)
        cli(*fit, "--out", "panel.json")
        cli(*fit, "--out", "cascade.json", "--cheap", "cheap", "--dear-share", "0.3")

        cheap.requests, dear.requests = [], []
        assert grade(unseen, "panel:panel.json", "all", "--no-cache").returncode == 0
        assert (len(cheap.requests), len(dear.requests)) == (60, 60)
        assert {request.body["temperature"] for request in cheap.requests} == {0.3}

        dear.requests = []
        assert grade(unseen, "panel:cascade.json", "some", "--no-cache").returncode == 0
        asked = [len(verdict["members"]) == 2 for verdict in read_jsonl("some/verdicts.jsonl")]
        assert 0 < len(dear.requests) == sum(asked) < 30

        dear.script = Reply("No such luck", status=400)
        assert grade(unseen, "panel:panel.json", "half", "--no-cache").returncode == 0
        assert {tuple(each["members"]) for each in read_jsonl("half/verdicts.jsonl")} == {
            ("cheap",)
        }

    card = misstep.score(["all", "some"], unseen)
    assert [judge["overall"]["step_acc"] for judge in card["judges"]] == [1, 1]


def test_a_panel_says_why_it_cannot_run():
    log = write_runs("log", 3, 0)
    write_jsonl("mine.jsonl", [{"record_id": "r", "step_labels": {"1": 1}}])
    Path("faulty.py").write_text("def judge(run):\n    raise KeyError('bug')\n")
    cli("panel", "fit", "mine.jsonl", "--out", "bare.json")
    cli("panel", "fit", "mine.jsonl", "--out", "live.json", "--member", "mine=faulty:judge")
    assert "--member 'mine=SPEC'" in grade(log, "panel:bare.json", "run").stderr
    assert "--votes does not apply" in grade(log, "panel:live.json", "run", "--votes", "3").stderr
    assert grade(log, "panel:live.json", "run").returncode == 3
    assert "mine: the judge failed with KeyError" in read_jsonl("run/verdicts.jsonl")[0]["error"]
