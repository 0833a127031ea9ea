import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from misstep.adapters import _claude_code
from misstep.cli.guard import app
from tests.adapters.claude import event, gets, replayed, says, session_of, uses
from tests.support import write_jsonl

GOOD = ("mcp__shop__cancel_order", {"order_id": "W1234567"})
BAD = ("mcp__shop__cancel_order", {"order_id": "W9999999"})
READ = ("Read", {"file_path": "a.py"})


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(_claude_code.time, "sleep", lambda seconds: None)
    return tmp_path / "s.jsonl"


def hook(given, *flags):
    text = given if isinstance(given, str) else json.dumps(given)
    done = CliRunner().invoke(app, ["hook", *flags], input=text, catch_exceptions=False)
    assert done.exit_code == 0
    reply = json.loads(done.stdout)
    assert decided(reply) in (None, "ask", "deny")
    return reply


def decided(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision")


def reason(reply):
    return reply["hookSpecificOutput"]["permissionDecisionReason"]


def proposing(path, call, past=()):
    return event(session_of(path, past, uses(*call)), *call)


def test_a_sound_call_is_left_to_the_users_own_permissions(path):
    assert hook(proposing(path, GOOD)) == {}


@pytest.mark.parametrize("id", ["now", ""])
def test_a_faulty_write_is_denied_and_so_is_a_second_try(path, id):
    first = hook(proposing(path, BAD) | {"tool_use_id": id})
    assert decided(first) == "deny"
    assert "W9999999" in reason(first)
    again = proposing(path, BAD, [(*BAD, f"PreToolUse hook error: {reason(first)}")])
    assert decided(hook(again | {"tool_use_id": id})) == "deny"


def test_a_warning_reaches_both_and_decides_nothing(path):
    reply = hook(proposing(path, ("mcp__shop__get_order", BAD[1])))
    assert decided(reply) is None
    assert "W9999999" in reply["systemMessage"]
    assert reply["hookSpecificOutput"]["additionalContext"].startswith("[Guard warning: ")


def test_a_hold_asks(path):
    assert decided(hook(proposing(path, GOOD), "--ask-irreversible")) == "ask"
    assert hook(proposing(path, READ), "--ask-irreversible") == {}


def test_each_call_of_a_step_is_judged_alone(path):
    lines = [uses(*GOOD, "a"), gets("cancelled", "a"), uses(*BAD, "b")]
    for line in lines[::2]:
        line["message"]["id"] = "one step"
    session_of(path, [], *lines)
    assert hook(event(path, *GOOD, "a")) == {}
    assert decided(hook(event(path, *BAD, "b"))) == "deny"


def test_a_transcript_that_lags_is_no_ground_to_deny(path):
    session_of(path, [])
    with path.open("a") as file:
        file.write('{"type": "assistant", "mess')
    assert decided(hook(event(path, *BAD))) == "ask"
    assert hook(event(path.with_name("missing.jsonl"), *BAD)) == {}


def test_a_transcript_that_catches_up_is_read_again(path, monkeypatch):
    def catch_up(seconds):
        session_of(path, [], says("user", "I mean W9999999."), uses(*BAD))

    monkeypatch.setattr(_claude_code.time, "sleep", catch_up)
    assert hook(event(session_of(path, []), *BAD)) == {}


def test_a_value_from_long_before_a_compaction_still_counts(path):
    summary = says("user", "Orders were discussed.", isCompactSummary=True)
    past = [("Read", {"file_path": "big.txt"}, "word " * 110_000)]
    for call, expected in ((GOOD, None), (BAD, "deny")):
        session_of(path, past, summary, uses(*call))
        assert decided(hook(event(path, *call))) == expected


def test_a_value_from_the_projects_instructions_counts(path):
    Path("CLAUDE.md").write_text("The test order is W9999999.")
    assert hook(proposing(path, BAD)) == {}


def test_a_sub_agent_is_judged_on_its_own_transcript(path):
    session_of(path, [])
    side = {"isSidechain": True, "agentId": "a1"}
    own = path.parent / "s" / "subagents" / "agent-a1.jsonl"
    own.parent.mkdir(parents=True)
    for call, expected in ((BAD, None), (GOOD, "deny")):
        write_jsonl(own, [says("user", "Cancel W9999999.", **side), uses(*call, **side)])
        assert decided(hook(event(path, *call, agent_id="a1"))) == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--jugde"], "--jugde"), (["--judge", "gone.py:x"], "gone.py"), (["--price", "x"], "price")],
)
def test_a_broken_setting_lets_reads_by_and_asks_about_the_rest(path, flags, cause):
    asked, passed = (hook(proposing(path, call), *flags) for call in (GOOD, READ))
    assert (decided(asked), decided(passed)) == ("ask", None)
    assert cause in reason(asked)
    assert cause in passed["systemMessage"]


def test_a_judge_that_prints_and_crashes_holds_what_cannot_be_undone(path):
    Path("noisy.py").write_text("def judge(run):\n    print('hm')\n    raise OSError('down')\n")
    reply = hook(proposing(path, GOOD), "--judge", "noisy.py:judge")
    assert decided(reply) == "ask"
    assert "down" in reason(reply)


@pytest.mark.parametrize("text", ["", "[]", '{"tool_name": 3}', '{"hook_event_name": "Stop"}'])
def test_what_is_no_event_is_named(text):
    assert "PreToolUse" in reason(hook(text))


def test_ordinary_coding_work_meets_no_objection(data, path):
    sessions = sorted((data / "traces" / "claude-code").glob("*.jsonl"))
    replies = [hook(given) for one in sessions for given in replayed(one, path.parent, lags=False)]
    assert replies == [{}] * 39


def test_the_bare_command_answers_without_loading_the_parser(path):
    command = [sys.executable, "-X", "importtime", "-m", "misstep", "guard", "hook"]
    given = json.dumps(proposing(path, BAD))
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == hook(given)
    assert decided(json.loads(done.stdout)) == "deny"
    assert "misstep.guard" in done.stderr
    assert "typer" not in done.stderr
