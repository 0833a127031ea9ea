"""Slips on the command line."""

from tests.support import cli, say, user, write_jsonl

RUN = {"record_id": "a", "messages": [user("Hello"), say("Hello.")], "step_labels": {"1": 1}}


def test_a_models_flags_without_a_model_are_pointed_out():
    done = cli("grade", write_jsonl("runs.jsonl", [RUN]), "--votes", 3, "--no-report")
    assert done.returncode == 0
    assert "ignores --votes" in done.stderr
