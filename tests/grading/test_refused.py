"""`run.json` tells a sampling setting that was used from one that the service refused."""

import json
from pathlib import Path

import pytest

from tests.loopback import Loopback
from tests.models.asking import completion, error
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

ANSWER = completion(content='{"step_labels": {"1": 1}, "final_label": 1}')
REFUSAL = error(400, "Unsupported parameter: 'temperature'", param="temperature")
FLAGS = ["--judge", "openai:m", "--temperature", "0", "--reasoning-effort", "low"]


def answer(body):
    return REFUSAL if "temperature" in body else ANSWER


@pytest.fixture
def server():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    write_jsonl("log.jsonl", [{"messages": messages}])
    with Loopback(lambda request: answer(request.body)) as server:
        yield server


def grade(server, *flags, out="run"):
    done = cli("grade", "log.jsonl", "--out", out, "--base-url", server.url, *flags)
    assert done.returncode in (0, 3), done.stderr
    return json.loads(Path(out, "run.json").read_text())


def check_refused(settings):
    assert settings["refused"] == {"openai:m": {"temperature": 0}}
    assert "temperature" not in settings["options"]
    assert settings["fingerprint"]["temperature"] is None
    assert settings["options"]["reasoning_effort"] == "low"


@pytest.mark.parametrize("concurrency", ["1", "128"])
def test_a_refusal_is_recorded_and_lasts_as_long_as_its_verdicts(server, concurrency):
    flags = [*FLAGS, "--no-cache", "--concurrency", concurrency]
    check_refused(grade(server, *flags))
    check_refused(grade(server, *flags))
    assert "refused" not in grade(server)
    check_refused(grade(server, *flags))
    assert len(server.requests) == 2


def test_a_fresh_job_at_a_server_that_now_takes_the_setting_records_it_as_used(server):
    grade(server, *FLAGS, "--no-cache")
    server.script = ANSWER
    settings = grade(server, *FLAGS, "--no-cache", "--fresh")
    assert ("refused" in settings, settings["options"]["temperature"]) == (False, 0)


def test_cached_replies_bring_their_refusal_to_another_folder(server):
    grade(server, *FLAGS)
    check_refused(grade(server, *FLAGS, out="other"))
    assert len(server.requests) == 2


def test_a_batch_records_it_too(server):
    flags = [*FLAGS, "--no-cache", "--write-requests", "requests.jsonl"]
    assert grade(server, *flags)["options"]["temperature"] == 0
    for _ in range(2):
        [line] = read_jsonl("requests.jsonl")
        reply = answer(line["body"])
        response = {"status_code": reply.status, "body": reply.body}
        write_jsonl("replies.jsonl", [{"custom_id": line["custom_id"], "response": response}])
        check_refused(grade(server, *flags, "--read-replies", "replies.jsonl"))
    assert read_jsonl("run/verdicts.jsonl")[0]["status"] == "done"
