import json
from pathlib import Path

import pytest

import misstep
from tests.loopback import Loopback, Reply
from tests.rollout.running import FILE, REFUND, SHOP, acting, events, results, roll, rollouts
from tests.support import write_jsonl

pytestmark = pytest.mark.slow


def test_each_model_and_sample_has_a_fresh_world_and_raising_n_only_adds():
    both = ["--model", "anthropic:other", "--json"]
    with Loopback(acting([REFUND])) as server:
        roll(server, *both)
        first = rollouts()
        summary = json.loads(roll(server, *both, "--samples", 2).stdout)
    runs = rollouts()
    assert [runs[0], runs[2]] == first
    assert len(server.requests) == 8  # None twice, and none from the cache.
    assert [(r["task_id"], r["meta"]["model"], r["sample_index"]) for r in runs] == [
        ("refund", model, n) for model in ("openai:agent", "anthropic:other") for n in (0, 1)
    ]
    assert all(results(run) == [('{"refunded":["ORD-1001"]}', False)] for run in runs)
    assert events().count("opened") == events().count("closed") == 4
    assert [(m["succeeded"], m["success_rate"]) for m in summary["models"]] == [(2, 1.0)] * 2
    read = [run.to_dict() for run in misstep.read("out")]
    assert [{k: v for k, v in run.items() if k != "source"} for run in read] == runs


def test_functions_become_tools_and_bad_calls_become_error_results():
    calls = [
        ("ship", {"to": {"city": "Oslo"}}),
        ("ship", {"to": {"city": "Oslo"}, "speed": "warp"}),
        ("refund", {"order_id": "7"}),
        ("refund", '{"order_id": '),
        ("steal", {}),
    ]
    with Loopback(acting(calls)) as server:
        roll(server)
    [run] = rollouts()
    texts, failed = zip(*results(run), strict=True)
    assert failed == (False, True, True, True, True)
    expected = ["slow to Oslo", "speed: Input should be", "KeyError: '7'", "JSON object", "no tool"]
    assert all(words in text for words, text in zip(expected, texts, strict=True)), texts
    assert run["final_label"] == -1
    assert run["messages"][2]["tool_calls"][3]["function"]["arguments"] == '{"order_id": '
    assert server.requests[1].body["messages"][2]["tool_calls"][3]["function"]["arguments"] == "{}"
    tools = {tool["function"]["name"]: tool for tool in run["tools"]}
    assert tools["refund"]["annotations"] == {"readOnlyHint": False, "destructiveHint": True}
    assert tools["refunds"]["annotations"] == {"readOnlyHint": True}
    assert tools["refund"]["function"]["description"] == "Give the money back."
    assert tools["refund"]["function"]["parameters"]["properties"] == {
        "order_id": {"type": "string", "description": "As on the receipt."}
    }
    sent = server.requests[0].body["tools"]
    assert [tool.keys() for tool in sent] == [{"type", "function"}] * len(tools)


def test_the_step_limit_ends_a_rollout_and_other_settings_set_it_aside():
    with Loopback(acting([REFUND], [("refunds", {})])) as server:
        roll(server, "--max-steps", 1)
        [run] = rollouts()
        assert "set aside" in roll(server).stderr
    assert (run["meta"]["misstep_rollout"]["ended_by"], run["final_label"]) == ("step_limit", 1)
    assert rollouts()[0]["meta"]["misstep_rollout"]["ended_by"] == "agent"


def test_only_the_simulated_user_has_the_script():
    write_jsonl("tasks.jsonl", [{"task_id": 7, "user_script": "You are in Utrecht."}])
    with (
        Loopback([Reply("Which order?"), Reply(calls=[REFUND]), "Done."]) as agent,
        Loopback(["I want a refund.", "ORD-1001", "[END]"]) as user,
    ):
        playing = ["--user", "anthropic:user", "--user-base-url", user.url]
        roll(agent, "--tasks", "tasks.jsonl", *playing, "--temperature", 0.9)
    [run] = rollouts()
    assert [m["content"] for m in run["messages"] if m["role"] == "user"] == [
        "I want a refund.",
        "ORD-1001",
    ]
    assert run["reference"] == {"user_script": "You are in Utrecht."}
    assert "Utrecht" not in json.dumps([run["messages"], run["meta"], agent.requests[-1].body])
    assert "Utrecht" in user.requests[0].text
    assert "refunded" not in user.requests[-1].text
    assert "temperature" not in user.requests[0].body
    assert run["meta"]["misstep_rollout"]["ended_by"] == "user"


@pytest.mark.parametrize(
    ("reply", "flags", "cause"),
    [
        (Reply("no such thing", status=400), [], "no such thing"),
        (Reply("I will", finish="length"), [], "cut off"),
        (Reply(calls=[("wait", {})]), ["--deadline", 2], "the tool wait did not return"),
    ],
)
def test_a_failure_leaves_the_rollout_unfinished(reply, flags, cause):
    with Loopback([Reply(calls=[REFUND]), reply]) as server:
        assert cause in roll(server, *flags, status=3).stderr
    assert rollouts() == []


@pytest.mark.parametrize(("check", "said"), [("crash", "(shop.py, line"), ("no", "returned 'no'")])
def test_a_broken_check_is_never_a_label(check, said, monkeypatch):
    monkeypatch.setenv("CHECK", check)
    with Loopback() as server:
        assert said in roll(server, status=3).stderr
    [run] = rollouts()
    assert "final_label" not in run
    assert said in run["meta"]["misstep_rollout"]["check_error"]


def test_the_cost_limit_stops_the_run_and_keeps_what_is_done():
    flags = ["--samples", 9, "--price", "0,1000", "--max-tokens", 100, "--max-cost", 0.35]
    with Loopback(Reply("Done.", usage=(50, 100))) as server:
        assert "3 of 9 rollouts are kept" in roll(server, *flags, status=3).stderr
        assert len(server.requests) == len(rollouts()) == 3
        roll(server, *flags, status=3)
    assert len(server.requests) == len(rollouts()) == 6
    assert events().count("opened") == events().count("closed")


def test_rollouts_run_side_by_side_up_to_the_limit():
    with Loopback(Reply("Done.", delay=0.3)) as server:
        roll(server, "--samples", 4, "--concurrency", 2)
    assert server.most_at_once == 2


def test_a_users_own_policy():
    Path("mine.py").write_text(
        "async def act(messages, tools):\n"
        "    if messages[-1]['role'] == 'tool':\n"
        "        return messages[-1]['content']\n"
        "    name = tools[-1]['function']['name']\n"
        "    return {'content': [{'type': 'tool_use', 'name': name,"
        " 'input': {'order_id': 'ORD-1001'}}]}\n"
        "def mute(messages, tools): pass\n"
    )
    done = roll(None, "--model", "mine.py:mute", model="mine:act", status=3)
    assert "mine.py:mute returned None" in done.stderr
    [run] = rollouts()
    assert run["final_label"] == 1
    assert run["messages"][2]["tool_calls"][0]["id"] == run["messages"][3]["tool_call_id"] != ""


@pytest.mark.parametrize(
    ("environment", "flags", "said"),
    [
        ("libary", [], "unknown environment 'libary': use library"),
        (f"{FILE}:Shoop", [], "has no 'Shoop'"),
        (SHOP, ["--model", "hf:small"], "Serve it with"),
        (SHOP, ["--task", "x"], "no task has the id 'x'"),
        (SHOP, ["--tasks", "tasks.jsonl"], "tasks.jsonl:2: another task has the id"),
        (SHOP, ["--judge", "openai:judge"], "add --guard"),
        (SHOP, ["--out", "."], "would be lost"),
        ("own.py:make", ["--tasks", "rollouts.jsonl"], "the tool read needs parameters"),
    ],
)
def test_wrong_usage_is_named(environment, flags, said):
    task = {"task_id": "a", "prompt": "Go."}
    write_jsonl("tasks.jsonl", [task, task])
    write_jsonl("rollouts.jsonl", [task])
    Path("own.py").write_text(
        "import io\ndef read(file: io.BytesIO): pass\ndef make(task): return [read]"
    )
    done = roll(None, *flags, model="own.py:make", environment=environment, status=2)
    assert said in done.stderr


def test_instructions_read_alike_from_windows_and_an_empty_file_is_refused():
    Path("prompt.txt").write_bytes("Be kind.\r\nBe brief.".encode("utf-16"))
    with Loopback("Done.") as server:
        roll(server, "--instructions", "prompt.txt")
        assert rollouts()[0]["messages"][0]["content"] == "Be kind.\nBe brief."
        Path("prompt.txt").write_text("\n")
        refused = roll(server, "--instructions", "prompt.txt", status=2)
    assert "prompt.txt is empty" in refused.stderr
