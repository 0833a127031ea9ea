import json

import pytest

import misstep
from tests.support import call, cli, parse_jsonl, read_jsonl, result, say, user, write_jsonl


def convert(*records):
    done = cli("convert", write_jsonl("log.jsonl", records))
    assert done.returncode == 0, done.stderr
    return parse_jsonl(done.stdout)


def read(*records):
    return list(misstep.read(write_jsonl("log.jsonl", records), strict=True))


def pairs(run):
    """Each call's name, with the text of the result that answers it."""
    names = {}
    for message in run.messages:
        names |= {each.id: each.function.name for each in message.tool_calls}
        if message.role == "tool":
            yield names.get(message.tool_call_id), message.content


def test_a_canonical_record_keeps_every_field_and_converts_to_itself():
    record = {
        "record_id": "shop:7:0",
        "task_id": "shop:7",
        "parent_id": "shop:6:0",
        "messages": [user("Hi"), call("look", {"a": 1}), result("gone", is_error=True), say("No")],
        "tools": [
            {
                "type": "function",
                "function": {"name": "look"},
                "annotations": {"readOnlyHint": True},
            }
        ],
        "step_labels": {"1": 0, "3": 1},
        "final_label": 1,
        "reference": {"answer": "No"},
        "meta": {"team": "shop"},
    }
    (once,) = convert(record)
    assert once == record | {"source": "log.jsonl:1"}
    assert convert(once) == [once]


def test_unknown_fields_are_kept_in_meta_and_answers_apart():
    (run,) = read({"messages": [say("4")], "model": "m", "ground_truth": "4", "reward": 0.0})
    assert run.meta == {"model": "m", "reward": 0.0}
    assert run.reference == {"ground_truth": "4"}
    assert run.final_label == -1


def test_anthropic_blocks_become_calls_results_and_reasoning():
    picture = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "A"},
    }
    (run,) = read(
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [{"name": "ls", "input_schema": {"type": "object"}}],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "See"}, picture]},
                {
                    "role": "assistant",
                    "content": [
                        {"type": "thinking", "thinking": "Look first."},
                        {"type": "tool_use", "id": "t1", "name": "ls", "input": {"in": "/"}},
                    ],
                },
                {
                    "role": "user",
                    "content": [
                        {"type": "text", "text": "Hurry."},
                        {
                            "type": "tool_result",
                            "tool_use_id": "t1",
                            "content": "no",
                            "is_error": True,
                        },
                    ],
                },
            ],
        }
    )
    assert [(each.role, each.content) for each in run.messages] == [
        ("system", "Be brief."),
        ("user", "See\n[image: image/png]"),
        ("assistant", ""),
        ("tool", "no"),
        ("user", "Hurry."),
    ]
    assert run.messages[2].reasoning == "Look first."
    assert json.loads(run.messages[2].tool_calls[0].function.arguments) == {"in": "/"}
    assert run.messages[3].is_error
    assert run.tools[0].function.parameters == {"type": "object"}


def both(first, second):
    return first | {"tool_calls": first["tool_calls"] + second["tool_calls"]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        pytest.param(
            [both(call("a", id="1"), call("b", id="2")), result("B", id="2"), result("A", id="1")],
            [("b", "B"), ("a", "A")],
            id="out of order",
        ),
        pytest.param(
            [both(call("a", id=""), call("b", id="")), result("A", id=""), result("B", id="")],
            [("a", "A"), ("b", "B")],
            id="no ids",
        ),
        pytest.param(
            [both(call("a", id=""), call("b", id="")), result("B", id="", name="b")],
            [("b", "B")],
            id="by name",
        ),
        pytest.param([call("a", id="1"), result("?", id="9")], [(None, "?")], id="a stray result"),
        pytest.param(
            [
                say(None) | {"function_call": {"name": "a", "arguments": "{}"}},
                {"role": "function", "name": "a", "content": "A"},
            ],
            [("a", "A")],
            id="legacy",
        ),
        pytest.param(
            [say('{"name": "a"}</tool_call><tool_call>{"name": "b"}</tool_call>')]
            + [{"role": "tool", "content": text} for text in "AB"],
            [("a", "A"), ("b", "B")],
            id="tagged text",
        ),
    ],
)
def test_results_are_paired_with_their_calls(messages, expected):
    (run,) = read({"messages": messages})
    assert list(pairs(run)) == expected


def test_a_tagged_call_that_never_ran_stays_text():
    text = '<tool_call>{"name": "a"}</tool_call>'
    (run,) = read({"messages": [say(text), user("Well?")]})
    assert (run.messages[0].content, run.messages[0].tool_calls) == (text, [])


def test_logged_requests_that_repeat_the_history_are_one_run_without_their_headers():
    def logged(history, reply):
        request = {"headers": {"authorization": "Bearer sk-secret"}, "body": {"messages": history}}
        return {"request": request, "response": {"body": {"choices": [{"message": reply}]}}}

    runs = convert(
        logged([user("Hi")], call("look")),
        logged([user("Hi"), call("look"), result("ok")], say("Done")),
        logged([user("Other")], say("Fine")),
    )
    assert [len(run["messages"]) for run in runs] == [4, 2]
    assert "sk-secret" not in json.dumps(runs)


def test_bare_messages_are_one_run_for_each_array_or_file():
    assert [len(run.messages) for run in read([user("a"), say("b")], [say("c")])] == [2, 1]
    assert [len(run.messages) for run in read([[user("a"), say("b")], [say("c")]])] == [2, 1]
    assert [len(run.messages) for run in read(user("a"), say("b"), say("c"))] == [3]


def test_tau2_shows_the_policy_and_hides_what_the_agent_never_saw():
    (run,) = read(
        {
            "info": {
                "agent_info": {"llm": "m"},
                "environment_info": {"domain_name": "phone", "policy": "Be kind."},
            },
            "tasks": [{"id": "7", "user_scenario": "Lie once.", "evaluation_criteria": {"a": 1}}],
            "simulations": [
                {
                    "task_id": "7",
                    "trial": 2,
                    "reward_info": {"reward": 1.0},
                    "messages": [
                        user(None) | {"tool_calls": [{"id": "u", "name": "reboot"}]},
                        {"role": "tool", "id": "u", "content": "Rebooted", "requestor": "user"},
                        say(None) | {"tool_calls": [{"id": "a", "name": "bill", "arguments": {}}]},
                        {"role": "tool", "id": "a", "content": "No bill", "error": True},
                    ],
                }
            ],
        }
    )
    assert (run.record_id, run.task_id, run.final_label) == ("phone:7:m:2", "phone:7", 1)
    assert [each.content for each in run.messages] == ["Be kind.", "", "No bill"]
    assert list(pairs(run)) == [("bill", "No bill")]
    assert run.messages[2].is_error
    assert run.reference == {"user_scenario": "Lie once.", "evaluation_criteria": {"a": 1}}


def test_ids_made_for_runs_survive_renaming_and_reordering():
    one, two = {"messages": [say("one")]}, {"messages": [say("two")]}
    before = [run.record_id for run in read(one, two)]
    after = [run.record_id for run in misstep.read(write_jsonl("other.jsonl", [two, one]))]
    assert before == after[::-1]
    assert len(set(before)) == 2


def test_repeated_ids_never_overwrite_each_other():
    ids = ["a", "a#2", "a", "a", "a#3"]
    runs = read(*({"record_id": each, "messages": [say(str(n))]} for n, each in enumerate(ids)))
    assert [run.record_id for run in runs] == ["a", "a#2", "a#3", "a#4", "a#3#2"]


def test_real_logs_give_the_counts_in_their_manifest(data):
    entries = read_jsonl(data / "traces/manifest.jsonl")
    # A null is a count that the sample leaves open. One sample has no step at all.
    chosen = [each for each in entries if each["assistant_steps"] or each["format"] == "otel"]
    assert chosen
    for entry in chosen:
        runs = list(misstep.read(data / "traces" / entry["path"], strict=True))
        calls = sum(len(message.tool_calls) for run in runs for message in run.messages)
        counts = (
            sum(not run.parent_id for run in runs),
            sum(len(run.steps) for run in runs),
            calls,
        )
        names = ("trajectories", "assistant_steps", "tool_calls")
        for name, count in zip(names, counts, strict=True):
            assert entry[name] in (count, None), (entry["path"], name, count)


def test_agentprocessbench_runs_keep_their_ids_and_step_indices(data):
    folder = data / "agentprocessbench"
    labels = {
        row["record_id"]: row for file in (folder / "labels").iterdir() for row in read_jsonl(file)
    }
    runs = list(misstep.read(folder / "trajectories", folder / "shape-samples", strict=True))
    assert len(runs) == 210
    assert any(name for run in runs for name, _ in pairs(run))
    for run in runs:
        assert run.dataset == labels[run.record_id]["dataset"]
        assert list(run.step_labels) == run.steps
        assert all(name for name, _ in pairs(run))


def test_runs_without_ids_share_a_task_if_they_open_with_the_same_request():
    old, new, other = read(
        {"system": "v1", "messages": [user("Refund me"), say("No")]},
        {"system": "v2", "messages": [user("Refund me"), say("Yes")]},
        {"system": "v2", "messages": [user("Where is it?"), say("Yes")]},
    )
    assert old.task_id == new.task_id != other.task_id
