import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.adapters.claude import decided, event, gets, hook, replayed, says, session_of, uses
from tests.support import read_jsonl, write_jsonl

GOOD = ("mcp__shop__cancel_order", {"order_id": "W1234567"})
BAD = ("mcp__shop__cancel_order", {"order_id": "W9999999"})
READ = ("Read", {"file_path": "a.py"})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.jsonl"


def reason(reply):
    return reply["hookSpecificOutput"]["permissionDecisionReason"]


def proposing(path, call, past=()):
    """As users report it: the call reaches the transcript only after its hook has ended."""
    return event(session_of(path, past), *call)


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


def test_a_call_that_is_written_early_is_judged_alone_on_what_came_before(path):
    lines = [uses(*GOOD, "a"), gets("cancelled", "a"), uses(*BAD, "b")]
    for line in lines[::2]:
        line["message"]["id"] = "one step"
    session_of(path, [], *lines)
    assert hook(event(path, *GOOD, "a")) == {}
    assert decided(hook(event(path, *BAD, "b"))) == "deny"


@pytest.mark.parametrize(
    ("last", "fields"),
    [
        pytest.param([says("assistant", "Which order?")], {}, id="a prompt"),
        pytest.param([says("user", "Go on.", promptId="p1")], {"prompt_id": "p2"}, id="its prompt"),
        pytest.param(['{"type": "user", "mess'], {}, id="half a line"),
    ],
)
def test_a_transcript_that_lacks_something_is_no_ground_to_deny(path, last, fields):
    with session_of(path, []).open("a") as file:
        file.writelines(line if isinstance(line, str) else f"{json.dumps(line)}\n" for line in last)
    reply = hook(event(path, *BAD, **fields))
    assert decided(reply) == "ask"
    assert "lags" in reason(reply)


def test_a_transcript_that_lacks_only_the_call_is(path):
    words = says("assistant", "Cancelling it.")
    words["message"]["stop_reason"] = "tool_use"
    session_of(path, [], says("user", "Go on.", promptId="p1"), words)
    assert decided(hook(event(path, *BAD, prompt_id="p1"))) == "deny"


def test_with_no_transcript_the_call_is_judged_alone(path):
    assert hook(event(path, *BAD)) == {}


def test_a_call_that_the_transcript_lacks_may_be_what_makes_a_retry_fair(path):
    deploy, fix = ("mcp__ci__deploy", {"to": "prod"}), ("Write", {"file_path": "a", "content": "b"})
    failed = [(*deploy, "Error: no file a")] * 2
    assert decided(hook(proposing(path, deploy, failed))) == "deny"
    assert hook(event(path, *fix, "fix")) == {}
    assert [decided(hook(event(path, *deploy))) for _ in range(2)] == ["ask", "ask"]
    session_of(path, failed, uses(*fix, "fix"))
    assert decided(hook(event(path, *deploy))) != "deny"
    session_of(path, failed, uses(*fix, "fix"), gets("Wrote a", "fix"))
    assert hook(event(path, *deploy)) == {}


def test_a_value_from_long_before_a_compaction_still_counts(path):
    summary = says("user", "Orders were discussed.", isCompactSummary=True)
    past = [("Read", {"file_path": "big.txt"}, "word " * 110_000)]
    for call, expected in ((GOOD, None), (BAD, "deny")):
        session_of(path, past, summary)
        assert decided(hook(event(path, *call))) == expected


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md"])
def test_a_value_from_the_projects_instructions_counts(path, name):
    Path(name).write_text("The test order is W9999999.")
    assert hook(proposing(path, BAD)) == {}


def test_a_sub_agent_is_judged_on_its_own_transcript(path):
    session_of(path, [])
    side = {"isSidechain": True, "agentId": "a1"}
    own = path.parent / "s" / "subagents" / "agent-a1.jsonl"
    own.parent.mkdir(parents=True)
    for call, expected in ((BAD, None), (GOOD, "deny")):
        write_jsonl(own, [says("user", "Cancel W9999999.", **side)])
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


@pytest.mark.parametrize("text", ["", "[]", '{"tool_name": 3}'])
def test_what_is_no_event_is_named(text):
    assert "PreToolUse" in reason(hook(text))


def test_another_event_is_named_and_holds_nothing_up():
    reply = hook({"hook_event_name": "PostToolUse"})
    assert list(reply) == ["systemMessage"]
    assert "not PostToolUse" in reply["systemMessage"]


def test_ordinary_coding_work_meets_no_objection(data, path):
    sessions = sorted((data / "traces" / "claude-code").glob("*.jsonl"))
    replies = [hook(given) for one in sessions for given in replayed(read_jsonl(one), path)]
    assert replies == [{}] * 39


def test_the_bare_command_answers_without_loading_the_parser(path):
    command = [sys.executable, "-X", "importtime", "-m", "misstep", "guard", "hook"]
    given = json.dumps(proposing(path, BAD))
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == hook(given)
    assert decided(json.loads(done.stdout)) == "deny"
    assert "misstep.guard" in done.stderr
    assert "typer" not in done.stderr
