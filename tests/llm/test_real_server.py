"""The whole path against a real server. So small a model proves plumbing, not judgement."""

import pytest

from tests.llama import llama_server
from tests.support import cli, read_jsonl, say, system, user, write_jsonl

pytestmark = pytest.mark.slow


def test_the_command_grades_through_llama_server():
    short = [user("What is 2 + 2?"), say("4")]
    too_long = [system("Always be polite. " * 1000), *short]
    runs = write_jsonl("runs.jsonl", [{"messages": short}, {"messages": too_long}])
    with llama_server(window=2048) as url:
        service = ["--judge", "openai:smollm2", "--base-url", url, "--temperature", 0]
        done = cli("grade", runs, *service, "--out", "out", timeout=300)
    graded, refused = read_jsonl("out/verdicts.jsonl")

    # With no cap on the reply, only the grammar that the server enforces makes this model stop.
    assert graded["status"] == "done", graded
    assert list(graded["step_labels"]) == ["1"]
    assert graded["steps"]["1"]["reason"]
    assert "2,048 tokens" in refused["error"]
    assert done.returncode == 3
