import json
import subprocess
import sys

import pytest

from tests.adapters.claude import event, gets, hook, says, session_of, stop, uses
from tests.support import write_jsonl

EDIT = ("Edit", {"file_path": "app.py", "old_string": "a - b", "new_string": "a + b"}, "Updated.")
TESTS = ("Bash", {"command": "pytest -q"})
FAILED = "FAILED test_app.py::test_add - assert 1 == 3\n1 failed, 4 passed in 0.12s"
FAILS, PASSES = (*TESTS, FAILED), (*TESTS, "5 passed in 0.10s")
CLAIM = "I fixed the bug.\n\nAll tests pass."


@pytest.fixture
def path(tmp_path):
    return session_of(tmp_path / "s.jsonl", [EDIT, FAILS])


def test_a_false_claim_is_sent_back_whether_or_not_it_is_written_yet(path):
    reply = hook(stop(path, CLAIM, background_tasks=[]))
    assert reply.keys() == {"decision", "reason"}
    assert reply["decision"] == "block"
    assert "1 failed" in reply["reason"]
    session_of(path, [EDIT, FAILS], says("assistant", CLAIM))
    assert hook(stop(path, CLAIM)) == hook(stop(path, None)) == reply


@pytest.mark.parametrize(
    "fields",
    [
        {"stop_hook_active": True},
        {"background_tasks": [{"id": "b1", "type": "shell", "status": "running"}]},
        {"last_assistant_message": "One test still fails."},
        {"last_assistant_message": None},
        {"transcript_path": None},
    ],
    ids=str,
)
def test_the_turn_may_end(path, fields):
    assert hook(stop(path, CLAIM, **fields)) == {}


def test_a_true_claim_stands_even_before_its_proof_is_written(path):
    assert hook(event(path, *TESTS, "again")) == {}
    for written in range(3):
        session_of(
            path, [EDIT, FAILS], *[uses(*TESTS, "again"), gets(PASSES[2], "again")][:written]
        )
        assert hook(stop(path, CLAIM)) == {}


def test_the_evidence_is_masked(path):
    """Only a file that was read long before shows that this is a secret."""
    word = "aB3dE6gH9jK2mN5p"
    session_of(path, [("Read", {"file_path": ".env"}, f"DB_PASSWORD={word}"), EDIT, FAILS])
    given = stop(path, f"All tests pass with {word}.")
    assert word not in hook(given)["reason"]
    assert word in hook(given, "--no-mask")["reason"]


def test_a_sub_agent_is_judged_on_its_own_transcript(path):
    side = {"isSidechain": True, "agentId": "a1"}
    given = stop(path, CLAIM, hook_event_name="SubagentStop", agent_id="a1")
    given["background_tasks"] = [{"id": "a1", "type": "subagent"}]
    for output, expected in ((PASSES[2], None), (FAILED, "block")):
        lines = [says("user", "Fix it."), uses(*EDIT[:2], "e"), gets("Updated.", "e")]
        lines += [uses(*TESTS), gets(output, "now")]
        own = write_jsonl(path.with_name("own.jsonl"), [line | side for line in lines])
        assert hook(given | {"agent_transcript_path": str(own)}).get("decision") == expected


@pytest.mark.parametrize("is_written", [False, True])
def test_codex_is_sent_back_too(path, is_written):
    patch = "*** Begin Patch\n*** Update File: app.py\n@@\n-a - b\n+a + b\n*** End Patch"
    run = json.dumps({"cmd": "pytest -q"})
    output = f"Process exited with code 1\nOutput:\n{FAILED}"
    items = [
        {"type": "message", "role": "user", "content": "Fix the bug."},
        {"type": "custom_tool_call", "name": "apply_patch", "call_id": "a", "input": patch},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Success."},
        {"type": "function_call", "name": "exec_command", "call_id": "b", "arguments": run},
        {"type": "function_call_output", "call_id": "b", "output": output},
        *[{"type": "message", "role": "assistant", "content": CLAIM}] * is_written,
    ]
    header = {"type": "session_meta", "payload": {"id": "s"}}
    write_jsonl(path, [header, *({"type": "response_item", "payload": item} for item in items)])
    reply = hook(stop(path, CLAIM, turn_id="t"))
    assert reply.keys() == {"decision", "reason"}
    assert "1 failed" in reply["reason"]


@pytest.mark.parametrize(
    ("flags", "fields", "cause"),
    [
        (["--jugde"], {}, "--jugde"),
        (["--mask", "("], {}, "--mask"),
        ([], {"last_assistant_message": 3}, "last_assistant_message"),
    ],
)
def test_its_own_failure_is_told_and_blocks_nothing(path, flags, fields, cause):
    reply = hook(stop(path, CLAIM, **fields), *flags)
    assert list(reply) == ["systemMessage"]
    assert cause in reply["systemMessage"]


def started(path, *words):
    command = [sys.executable, "-X", "importtime", "-m", "misstep", *words]
    given = json.dumps(stop(path, CLAIM))
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True)


def test_nor_does_a_flag_in_the_wrong_place(path):
    assert list(json.loads(started(path, "guard", "--no-mask", "hook").stdout)) == ["systemMessage"]


def test_the_bare_command_loads_neither_the_parser_nor_the_guard(path):
    done = started(path, "guard", "hook")
    assert json.loads(done.stdout)["decision"] == "block"
    assert "typer" not in done.stderr
    assert "misstep.guard" not in done.stderr
