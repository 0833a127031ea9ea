"""Rules in grading, diagnosis, the guard, its hook and rewards."""

import json
from pathlib import Path

import pytest

import misstep
from tests.adapters.claude import decided, event, hook, session_of
from tests.batches.support import command
from tests.llm.support import answer, approve, asked_steps, step
from tests.loopback import Loopback
from tests.rules.shop import look_up, refund, refunding, rules, run
from tests.support import ROOT, read_jsonl, say, write_jsonl

KEY = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def logs():
    amounts = {"fine": 20, "over": 25, "far-over": 90}
    runs = [
        refunding(amount, record_id=id, task_id=id, final_label=1 if id == "fine" else -1)
        for id, amount in amounts.items()
    ]
    return write_jsonl("runs.jsonl", runs)


def first_errors(folder="misstep-run"):
    return [each["first_error"] for each in read_jsonl(f"{folder}/verdicts.jsonl")]


def test_changing_an_expression_asks_no_model_again(logs):
    with Loopback(approve) as server:
        judge = ("--judge", "openai:m", "--base-url", server.url, "--no-cache")
        for flags, expected in (
            (("--rules", rules()), [None, 4, 4]),
            (("--rules", rules("args.amount > 50", name="other.toml")), [None, None, 4]),
            ((), [None] * 3),
        ):
            assert command("grade", logs, *judge, *flags).returncode == 0
            assert first_errors() == expected
    assert len(server.requests) == 3


def test_a_run_that_the_judge_fails_on_stays_unscored():
    [verdict] = misstep.grade([refunding(25)], lambda run: 1 / 0, rules=rules())
    assert (verdict.status, verdict.step_labels) == ("unscored", {})


def test_reports_count_breaches_and_a_gate_fails_on_one_rule(logs):
    other = '[[rule]]\nid = "Other"\nsays = "No."\nbreach = "false"'
    Path("misstep.toml").write_text(f'rules = "{rules(more=other)}"')
    done = command("grade", logs, "--fail-on", "rule=cap", "--markdown", "out.md")
    assert (done.returncode, "2 of 3 runs break it" in done.stderr) == (1, True)
    assert "| `cap` | 3 | 2 | 0 | 2 | 2 of 2 | 0 of 1 |" in Path("out.md").read_text()
    assert command("grade", logs, "--fail-on", "rule=Other").returncode == 0
    assert "names no rule" in command("grade", logs, "--fail-on", "rule=cup").stderr
    Path("rules.toml").unlink()
    assert command("report", "misstep-run").returncode == 0
    assert "Breaks cap" in Path("misstep-run/report.html").read_text()


def test_a_rule_in_words_is_put_to_the_model_and_its_quotes_are_checked():
    def model(request):
        reply = json.loads(answer(*(step(index, 1) for index in asked_steps(request))))
        said = [(2, "it comes on MONDAY"), (3, "words that were never said")]
        breaches = [
            {"rule": "never-promise-a-date", "step": at, "quote": text} for at, text in said
        ]
        # Its first reply says nothing of the rule, which must not pass for compliance.
        return json.dumps(reply | ({"breaches": breaches} if "last reply" in request.text else {}))

    given = run(say("Well, it comes on Monday."), say("Bye."))
    with Loopback(model) as server:
        asking = {"judge": "openai:m", "base_url": server.url, "rule": "Never promise a date."}
        [verdict] = misstep.grade([given], **asking)
        decision = misstep.Guard(block=["reply"], **asking).check(given["messages"])
    assert "never-promise-a-date: Never promise a date." in server.requests[0].text
    assert [each.text for each in verdict.steps[2].evidence] == ["it comes on Monday"]
    assert (verdict.steps[3].rule, verdict.steps[3].evidence) == ("never-promise-a-date", [])
    assert (decision.action, decision.rule) == ("block", "never-promise-a-date")


def test_with_no_model_a_rule_in_words_is_not_taken_for_kept(logs):
    done = command("grade", logs, "--rule", "Be kind.", "--fail-on", "rule=be-kind")
    assert (done.returncode, "were not checked: be-kind" in done.stderr) == (1, True)


def test_diagnose_names_the_rule_from_logs_or_from_a_folder(logs):
    command("grade", logs, "--rules", rules())
    for given in ((logs, "--rules", "rules.toml"), ("misstep-run",)):
        [pattern] = json.loads(command("diagnose", *given, "--json").stdout)["patterns"]
        assert (pattern["id"], pattern["bases"]) == ("rule:cap", {"rule": 2})
        assert [each["step"] for each in read_jsonl("misstep-diagnosis/diagnoses.jsonl")] == [4, 4]


def test_a_guard_blocks_a_breach_and_a_blocked_call_does_not_count():
    guard = misstep.Guard(rules=rules('args.amount > 20 || count("refund_*") > 0'))
    messages = run(look_up(), refund(25))["messages"]
    decision = guard.check(messages[:-1])
    assert (decision.action, decision.rule, len(decision.call_ids)) == ("block", "cap", 1)
    messages[-1]["content"] = decision.message
    assert guard.check([*messages, refund(20)[0]]).action == "allow"


def test_a_secret_among_the_values_is_masked():
    given, file = run(look_up(note=KEY), refund(5)), rules('latest("get_order").note != ""')
    assert KEY not in misstep.Guard(rules=file).check(given["messages"][:-1]).message
    assert KEY not in json.dumps(misstep.grade([given], rules=file)[0].to_dict())
    assert KEY not in command("rules", "test", file, write_jsonl("runs.jsonl", [given])).stdout


def test_a_hook_takes_rules_from_its_flag_and_never_from_the_projects_file(tmp_path):
    file = rules('args.command.contains("deploy")', tool="Bash")
    Path("misstep.toml").write_text(f'rules = "{file}"')
    path = tmp_path / "session.jsonl"
    session_of(path, [])
    deploying = event(path, "Bash", {"command": "make deploy"})
    assert decided(hook(deploying, "--rules", file)) == "deny"
    assert decided(hook(deploying)) is None


def test_a_reward_is_lowered_by_a_breach():
    runs = [refunding(amount)["messages"] for amount in (20, 25)]
    reward = misstep.Reward(rules=rules())
    assert reward([each[:2] for each in runs], [each[2:] for each in runs]) == [1, -1]


def test_tool_definitions_that_the_log_lacks(logs):
    schema = {"type": "object", "properties": {"amount": {"maximum": 50}}}
    tools = [{"name": "get_order"}, {"name": "refund_order", "inputSchema": schema}]
    Path("tools.json").write_text(json.dumps({"tools": tools}))
    command("grade", logs, "--tools", "tools.json")
    assert first_errors() == [None, None, 4]
    Path("tools.json").write_text("[]")
    assert "defines no tool" in command("grade", logs, "--tools", "tools.json").stderr


@pytest.mark.slow
def test_grading_and_guarding_agree_on_real_runs(data):
    file = ROOT / "benchmarks/rules/tau2-airline.toml"
    logs = data / "tau2-runs/airline_gpt41.json.gz"
    broken = {
        (verdict.record_id, step)
        for verdict in misstep.grade(misstep.read(logs), rules=file)
        for step, finding in verdict.steps.items()
        if finding.rule and verdict.step_labels[step] == -1
    }
    flagged = json.loads(command("guard", "replay", logs, "--rules", file, "--json").stdout)[
        "flagged"
    ]
    blocked = {
        (one["record_id"], one["step"])
        for one in flagged
        if one["rule"] and one["action"] == "block"
    }
    assert len(broken) > 40
    assert blocked == broken
