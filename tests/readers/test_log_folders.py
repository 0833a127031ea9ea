"""Folders laid out as Claude Code's and Codex's are, and `--since`."""

import json
import os
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import misstep
from misstep.core.errors import MisstepError
from tests.guides import follow
from tests.readers.agent_logs import text_item
from tests.support import cli, parse_jsonl, read_jsonl, say, user

if sys.version_info < (3, 14):
    from backports import zstd
else:
    from compression import zstd


def put(path, records, days_old=0):
    path = Path("logs", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (each if isinstance(each, str) else json.dumps(each) for each in records)
    data = "\n".join(lines).encode()
    path.write_bytes(zstd.compress(data) if path.suffix == ".zst" else data)
    os.utime(path, ((datetime.now() - timedelta(days_old)).timestamp(),) * 2)


def session(id, roles=("user", "assistant"), **fields):
    ids = {"sessionId": id, "parentUuid": None} | fields
    return [ids | {"type": role, "message": {"role": role, "content": "Hi"}} for role in roles]


def sub_agent(id):
    return session(id, isSidechain=True, agentId="a")


def rollout(id, roles=("user", "assistant")):
    items = ({"type": "response_item", "payload": text_item(role, "Hi")} for role in roles)
    return [{"type": "session_meta", "payload": {"id": id}}, *items]


def converted(*flags):
    done = cli("convert", "logs", *flags)
    assert done.returncode == 0, done.stderr
    return sorted(run["record_id"] for run in parse_jsonl(done.stdout)), done.stderr


def test_what_else_lies_among_the_sessions_is_no_fault_and_no_run():
    put("-app/s.jsonl", session("s"))
    put("-app/s/subagents/agent-a.jsonl", sub_agent("s"))
    put("-app/s/subagents/agent-a.meta.json", [{"agentType": "Explore"}])
    put("-app/s/tool-results/cut.json", ['{"a": [1,'])
    put("-app/s/tool-results/read.json", [{"messages": [user("Hi"), say("Hi")]}])
    put("-app/closed.jsonl", session("closed", ["user"]))
    put("-app/title.jsonl", [{"type": "summary", "summary": "Title", "leafUuid": "x"}])
    put("-app/sessions-index.json", [{"version": 1, "entries": [{"sessionId": "s"}]}])
    put("-app/memory/MEMORY.md", ["# Notes"])
    put("2026/04/01/rollout-c.jsonl.zst", rollout("c"))
    put("2026/04/01/rollout-closed.jsonl", rollout("closed", []))
    ids, told = converted()
    assert ids == ["c", "s", "s/agent-a"]
    assert "the agent never replied: 3" in told


def test_a_task_that_got_no_reply_is_still_a_loss():
    put("s.jsonl", session("s"))
    put("task.jsonl", [{"type": "system", "subtype": "init", "session_id": "t"}])
    assert cli("convert", "logs").returncode == 3


@pytest.mark.parametrize("since", ["7d", "1w", "168h", str(datetime.now().date() - timedelta(7))])
def test_old_files_are_not_opened_and_a_session_stays_with_its_sub_agents(since):
    put("-app/damaged.jsonl", ["{"], days_old=9)
    put("rollout-c.jsonl.zst", rollout("c"), days_old=5)
    for id, own, sub in (("resumed", 0, 9), ("waiting", 9, 0), ("old", 9, 9)):
        put(f"-app/{id}.jsonl", session(id), own)
        put(f"-app/{id}/subagents/agent-a.jsonl", sub_agent(id), sub)
    ids, told = converted("--since", since)
    assert ids == ["c", "resumed", "resumed/agent-a", "waiting", "waiting/agent-a"]
    assert "(--since): 3" in told


JUDGE = f"{__file__}:judge"


def judge(run):
    with Path("judged").open("a") as file:
        file.write(run.record_id)
    return dict.fromkeys(run.steps, 1)


def test_a_window_that_moves_judges_no_session_twice():
    def graded(since):
        verdicts = misstep.grade(misstep.read("logs"), JUDGE, out="run", since=since, report=False)
        return [verdict.record_id for verdict in verdicts]

    put("a.jsonl", session("a"), days_old=6)
    put("b.jsonl", session("b"), days_old=2)
    assert graded("7d") == ["a", "b"]
    put("c.jsonl", session("c"), days_old=1)
    assert graded(timedelta(3)) == ["b", "c"]
    with pytest.raises(MisstepError, match=r"no log in logs has changed since .* latest"):
        graded("12h")
    assert Path("run/verdicts.jsonl").exists()
    assert graded(datetime.now() - timedelta(7)) == ["a", "b", "c"]
    assert sorted(Path("judged").read_text()) == ["a", "b", "c"]


def test_what_has_no_time_or_is_no_time_is_refused():
    put("s.jsonl", session("s"))
    with pytest.raises(MisstepError, match="runs in memory"):
        misstep.grade([[user("Hi"), say("Hi")]], since="7d")
    for since in ("7", "last week", "9" * 30 + "d", "2026-13-01"):
        with pytest.raises(MisstepError, match="give an age"):
            misstep.grade(misstep.read("logs"), since=since)
    misstep.grade(misstep.read("logs"), out="run", report=False)
    done = cli("diagnose", "run", "logs", "--since", "7d")
    assert (done.returncode, "a run folder" in done.stderr) == (2, True)


def test_the_guide_for_coding_agents():
    put(".claude/projects/-app/new.jsonl", session("new"))
    put(".claude/projects/-app/old.jsonl", session("old"), days_old=8)
    follow("coding-agents.md", replace={"~/": "logs/"})
    assert [each["record_id"] for each in read_jsonl("misstep-run/verdicts.jsonl")] == ["new"]
    assert "guard hook" in Path(".claude/settings.json").read_text()
