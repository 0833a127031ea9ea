"""The guide's loops end, and the stand-in services speak as the official SDKs expect."""

import sys
from pathlib import Path

import anthropic
import openai
import pytest

from tests.batches.services import Services
from tests.batches.support import grade, judging, statuses, verdicts, write_runs
from tests.guides import follow
from tests.support import ROOT

pytestmark = pytest.mark.slow

_RUN_BATCH = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import json
from tests.batches.services import answered
reply = json.dumps({{"step_labels": {{1: 1, 2: -1}}, "final_label": -1}})
with open(sys.argv[-3]) as requests, open(sys.argv[-1], "w") as replies:
    for line in requests:
        print(json.dumps(answered(lambda _: reply, json.loads(line))), file=replies)
"""


class Prompt(Services):
    def get(self, *arguments):
        self.end()
        return super().get(*arguments)


def test_the_guide():
    write_runs(2)
    Path("run_batch.py").write_text(_RUN_BATCH)
    stand_ins = {"sleep 600": "true", "vllm run-batch": f"{sys.executable} run_batch.py"}
    with Prompt(judging) as services:
        follow("batch.md", replace=stand_ins, env={"OPENAI_BASE_URL": services.url})
    assert [len(batch.lines) for batch in services.batches] == [2]
    assert [each["status"] for each in verdicts("batch-run")] == ["done"] * 2
    assert [each["first_error"] for each in verdicts("misstep-run")] == [2, 2]


def test_the_openai_sdk_can_carry_the_files():
    write_runs(2)
    grade("openai:m", "--write-requests", "asks.jsonl")
    with Prompt(judging) as services, openai.OpenAI(base_url=services.url, api_key="k") as client:
        file = client.files.create(file=Path("asks.jsonl"), purpose="batch")
        for _ in range(3):
            made = client.batches.create(
                input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
            )
        assert len(list(client.batches.list())) == 3
        batch = openai.types.Batch.model_validate(client.batches.retrieve(made.id).to_dict())
        client.files.content(batch.output_file_id).write_to_file("replies.jsonl")
    grade("openai:m", "--read-replies", "replies.jsonl")
    assert statuses() == ["done"] * 2


def test_the_anthropic_sdk_can_use_the_stand_in():
    asks = [{"custom_id": "a", "params": {"model": "m", "messages": [{"content": "Hello"}]}}]
    with (
        Prompt(lambda _: "Hi") as services,
        anthropic.Anthropic(base_url=services.url.removesuffix("/v1"), api_key="k") as client,
    ):
        batches = client.messages.batches
        made = [batches.create(requests=asks).id for _ in range(3)]
        assert [batch.id for batch in batches.list()] == made[::-1]
        anthropic.types.messages.MessageBatch.model_validate(batches.retrieve(made[0]).to_dict())
        [result] = batches.results(made[0])
    assert (result.custom_id, result.result.message.content[0].text) == ("a", "Hi")
