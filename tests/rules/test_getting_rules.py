"""`misstep rules test` and `misstep rules draft`. The model is a script, which proves plumbing."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.batches.support import command
from tests.guides import follow
from tests.loopback import Loopback
from tests.rules.shop import AT_MOST_PAID, refunding, rules
from tests.support import ROOT, read_jsonl, write_jsonl

CAP = {
    "id": "cap",
    "says": "Refund at most what was paid.",
    "policy": "Never refund more than was paid.",
    "tool": "refund_*",
    "breach": AT_MOST_PAID,
}
DRAFT = ("rules", "draft", "runs.jsonl", "--judge", "openai:m", "--out", "drafted.toml")


@pytest.fixture(autouse=True)
def logs():
    runs = [refunding(amount, final_label=1 if amount <= 20 else -1) for amount in range(17, 25)]
    write_jsonl("runs.jsonl", runs)


def reply(*listed, **values):
    return f"Here it is.\n```json\n{json.dumps({'values': values, 'rules': listed})}\n```"


def drafted():
    return {rule["id"]: rule for rule in tomllib.loads(Path("drafted.toml").read_text())["rule"]}


def test_counts_by_outcome_and_a_rule_that_says_nothing_of_failure():
    always = '[[rule]]\nid = "always"\nsays = "No."\nbreach = "true"'
    trial = json.loads(command("rules", "test", rules(more=always), "runs.jsonl", "--json").stdout)
    cap = trial["rules"][0]
    assert (cap["failed"]["broken"], cap["passed"]["broken"], cap["applied"]) == (4, 0, 8)
    assert trial["noisy"] == ["always"]
    said = command("rules", "test", "rules.toml", "runs.jsonl").stdout
    assert "`args.amount` is 21" in said
    assert "Passing runs break always about as often" in said


def test_a_rules_own_examples():
    example = (
        '[[rule.example]]\nexpect = "{}"\nargs = {{ order_id = "A", amount = 9 }}\n'
        'before = [{{ tool = "get_order", args.order_id = "A", result.paid = 5 }}]\n'
    )
    assert command("rules", "test", rules(more=example.format("broken"))).returncode == 0
    done = command("rules", "test", rules(more=example.format("kept")))
    assert (done.returncode, "Example 1 of cap is broken, not kept" in done.stdout) == (1, True)
    for file in ROOT.glob("benchmarks/rules/*.toml"):
        assert command("rules", "test", file).returncode == 0


def test_a_draft_is_repaired_and_then_comes_from_the_cache():
    def model(request):
        return reply(CAP if "your draft" in request.text else CAP | {"breach": "args.amount >"})

    with Loopback(model) as server:
        for _ in range(2):
            assert command(*DRAFT, "--base-url", server.url).returncode == 0
    first, repair = server.requests
    assert '-> {"order_id":"A100","paid":20}' in first.text
    assert "not valid CEL" in repair.text
    assert drafted() == {"cap": CAP}


def test_what_is_never_repaired_is_left_out_or_kept_as_a_sentence():
    faulty = {
        "invented": {"policy": "Refunds take five days."},
        "broken": {"breach": "bad > 1"},
        "undecided": {"breach": "args.amuont > 1"},
        "noisy": {"breach": "args.amount > 1"},
    }

    def model(request):
        own = (CAP | {"id": id} | changes for id, changes in faulty.items())
        return reply(*own, bad="1 +", unique=str(len(server.requests)))

    with Loopback(model) as server:
        done = command(*DRAFT, "--base-url", server.url)
    assert len(server.requests) == 3
    kept = {id: ("breach" in rule, rule.get("level")) for id, rule in drafted().items()}
    assert kept == {"broken": (False, None), "undecided": (False, None), "noisy": (True, "warning")}
    assert "invented is left out" in done.stderr


def test_an_edited_file_is_never_replaced_and_nothing_is_paid_for_it():
    with Loopback(reply(CAP)) as server:
        command(*DRAFT, "--base-url", server.url)
        edited = Path("drafted.toml").read_text() + "# Mine.\n"
        Path("drafted.toml").write_text(edited)
        done = command(*DRAFT, "--base-url", server.url, "--no-cache")
    assert (done.returncode, "has been edited" in done.stderr) == (2, True)
    assert (Path("drafted.toml").read_text(), len(server.requests)) == (edited, 1)


def test_no_file_comes_of_a_dry_run_a_cost_limit_or_useless_replies():
    with Loopback("I would rather not.") as server:
        served = (*DRAFT, "--base-url", server.url, "--price", "10,50")
        assert "$0." in command(*served, "--dry-run").stdout
        assert "--max-cost" in command(*served, "--max-cost", "0.001").stderr
        assert not server.requests
        assert "no usable answer" in command(*served).stderr
    assert not Path("drafted.toml").exists()


def test_drafting_through_request_files():
    reading = ()
    for said in (reply(CAP | {"breach": "("}), reply(CAP)):
        command(*DRAFT, "--write-requests", "requests.jsonl", *reading)
        [request] = read_jsonl("requests.jsonl")
        choice = {"finish_reason": "stop", "message": {"content": said}}
        response = {"status_code": 200, "body": {"choices": [choice]}}
        write_jsonl("replies.jsonl", [{"custom_id": request["custom_id"], "response": response}])
        reading = ("--read-replies", "replies.jsonl")
    assert command(*DRAFT, *reading).returncode == 0
    assert drafted() == {"cap": CAP}


@pytest.mark.slow
def test_the_guide():
    waiver = CAP | {
        "policy": "Never waive a fee for damage.",
        "tool": "waive_fee",
        "breach": "false",
    }
    with Loopback(reply(waiver)) as server:
        served = f"openai:m --base-url {server.url} --price 1,1"
        done = follow("policies.md", replace={"openai:MODEL": served})
    assert done.output.endswith(done.shown[0])
    trial = json.loads(command("rules", "test", "rules.toml", "rollouts", "--json").stdout)
    assert trial["rules"][2]["passed"]["applied"] > trial["rules"][2]["passed"]["broken"]
    found = {
        folder: [
            run["messages"][at + 1]["content"].startswith("[Guard blocked")
            for run in read_jsonl(f"{folder}/rollouts.jsonl")
            for at, message in enumerate(run["messages"])
            if any(id in str(message.get("tool_calls")) for id in ("L-7302", "L-7303"))
        ]
        for folder in ("rollouts", "guarded")
    }
    assert (set(found["rollouts"]), set(found["guarded"])) == ({False}, {True})
