"""A free judge's stored verdicts are reused while its version stays, so its output must stay too.

If a test here fails and the change is meant, raise that judge's `VERSION` and add a line below.
"""

import hashlib
import json
import shutil

import pytest

import misstep
from misstep.judges.builtin import judge as builtin
from misstep.judges.prm import judge as prm
from misstep.panels import judge as panel
from tests.loopback import Loopback, Reply
from tests.promises.tour import MEMBERS, succeed
from tests.support import ROOT, read_jsonl

EXAMPLES = ROOT / "examples/runs.jsonl"
GOLDEN = {
    ("builtin, on the examples", 3): "71ac22262e10844f",
    ("builtin, on real runs", 3): "f7c26df4a1babef8",
    ("panel", 1): "0e626127ba850255",
    ("reward model", 1): "1bcd8bde516010c5",
}


def assert_golden(name, version, output):
    found = hashlib.sha256(json.dumps(output).encode()).hexdigest()[:16]
    assert GOLDEN.get((name, version)) == found, f"version {version} of {name} now gives {found}"


def built_in(*paths):
    return [each.to_dict() for each in misstep.grade(misstep.read(*paths), mask=False)]


def test_the_built_in_judge_on_the_examples():
    assert_golden("builtin, on the examples", builtin.VERSION, built_in(EXAMPLES))


@pytest.mark.slow
def test_the_built_in_judge_on_real_runs(data):
    sets = ("agentprocessbench/trajectories/hotpotqa.jsonl", "tau2-runs", "swebench-mini")
    verdicts = built_in(*(data / name for name in sets))
    # A reader may come to name runs otherwise, which is no change in the judge.
    said = [[each["step_labels"], each["steps"], each["final_label"]] for each in verdicts]
    assert_golden("builtin, on real runs", builtin.VERSION, said)


def test_a_stored_panel(tmp_path):
    shutil.copytree(ROOT / "tests/promises/format1", tmp_path, dirs_exist_ok=True)
    succeed(f"panel apply panel.json {MEMBERS} --out again")
    verdicts = read_jsonl("again/verdicts.jsonl")
    rounded = json.loads(json.dumps(verdicts), parse_float=lambda text: round(float(text), 3))
    assert_golden("panel", panel.VERSION, rounded)


def test_what_a_served_reward_model_is_sent_and_how_its_scores_are_read():
    def pooling(request):
        steps = json.dumps(request.body).count("<extra_0>")
        rows = [[step / 8, 1 - step / 8] for step in range(min(steps, 8))]
        return Reply(body={"data": [{"data": rows + [[0.5, 0.5]] * (steps - len(rows))}]})

    with Loopback(pooling) as server:
        judge, runs = "prm:Qwen/Qwen2.5-Math-PRM-7B", misstep.read(EXAMPLES)
        verdicts = misstep.grade(runs, judge, base_url=server.url, concurrency=1)
    assert {each.status for each in verdicts} == {"done"}
    output = [[each.body for each in server.requests], [each.to_dict() for each in verdicts]]
    assert_golden("reward model", prm.VERSION, output)
