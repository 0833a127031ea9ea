import json
from contextlib import suppress

import pytest

from misstep.readers import Reading
from misstep.writers import WRITERS
from tests.readers.agent_logs import outcomes, read, said
from tests.support import call, cli, parse_jsonl, result, say, user, write_jsonl

RUN = {
    "record_id": "b",
    "task_id": "t",
    "parent_id": "a",
    "reward": 1,
    "tools": [{"name": "look", "annotations": {"readOnlyHint": True}}],
    "messages": [
        user("Go"),
        call("look", "{not json") | {"reasoning": "Hm.", "source": "line 2"},
        result("bad", is_error=True),
        say("ls"),
        {"role": "tool", "content": "answers no call"},
        say("Done"),
    ],
}


def steps(run):
    """What each step said and called, whatever the spacing of its arguments."""

    def value(arguments):
        with suppress(ValueError):
            return json.loads(arguments)
        return arguments

    return [
        (step.content, [(c.function.name, value(c.function.arguments)) for c in step.tool_calls])
        for step in map(run.messages.__getitem__, run.steps)
    ]


def test_atif_follows_its_schema_and_reads_back_whole():
    (run,) = read(RUN)
    document = WRITERS["atif"](run)
    assert document["agent"].keys() >= {"name", "version"}
    assert [step["step_id"] for step in document["steps"]] == [1, 2, 3, 4]
    assert document["steps"][1]["tool_calls"][0]["arguments"] == {}
    (back,) = read(document)
    assert (said(back), steps(back), outcomes(back)) == (said(run), steps(run), outcomes(run))
    assert (back.record_id, back.task_id, back.parent_id, back.final_label) == ("b", "t", "a", 1)
    assert (back.messages[1].reasoning, back.meta) == ("Hm.", run.meta)


def test_openai_chat_has_only_what_the_api_takes():
    done = cli("convert", write_jsonl("log.jsonl", [RUN]), "--to", "openai-chat")
    assert parse_jsonl(done.stdout) == [
        {
            "messages": [
                user("Go"),
                call("look", "{not json"),
                result("bad"),
                say("ls"),
                user("answers no call"),
                say("Done"),
            ],
            "tools": [{"type": "function", "function": {"name": "look"}}],
        }
    ]


def test_an_unknown_target_lists_the_known_ones():
    done = cli("convert", write_jsonl("log.jsonl", [RUN]), "--to", "yaml")
    assert (done.returncode, done.stdout) == (2, "")
    assert "canonical, atif, openai-chat" in done.stderr


@pytest.mark.parametrize("target", WRITERS)
def test_real_logs_read_back_to_the_same_steps_calls_and_results(data, target):
    runs = list(Reading([data / "traces"]))
    assert len(runs) > 100
    for run, back in zip(runs, read(*map(WRITERS[target], runs)), strict=True):
        assert steps(back) == steps(run), run.source
        assert [each[:2] for each in outcomes(back)] == [each[:2] for each in outcomes(run)]
