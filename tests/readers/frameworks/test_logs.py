"""The logs that real frameworks wrote of one scripted job. `remake.py` makes them."""

import json
from pathlib import Path

import pytest

import misstep
from misstep.core.trajectory import exchanges
from tests.readers.frameworks.shop import ANSWER, INSTRUCTIONS, NO_ORDER, STEPS, TASK

LOGS = Path(__file__).parent / "logs"
# What each log does not hold. The Agents SDK also hides an error's words from the model.
LACKS = {
    "ag2-history.json": {"instructions", "tools", "flags"},
    "ag2-messages.json": {"instructions", "tools", "flags"},
    "ag2-result.json": {"instructions", "tools", "flags"},
    "agentchat-result.json": {"instructions", "tools"},
    "agentchat-state.json": {"instructions", "tools"},
    "agents-sdk-chat-items.json": {"instructions", "tools", "flags"},
    "agents-sdk-responses-items.json": {"instructions", "tools", "flags"},
    "agents-sdk-responses-trace.jsonl": {"instructions", "tools", "words"},
    "langgraph-messages.json": {"instructions", "tools"},
    "langgraph-state.json": {"instructions", "tools"},
    "pydantic-ai-messages.json": {"tools"},
}
every_log = pytest.mark.parametrize("log", sorted(LOGS.iterdir()), ids=lambda log: log.name)


@every_log
def test_each_call_is_read_with_its_result(log):
    [run] = misstep.read(log, strict=True)
    steps = [run.messages[index] for index in run.steps]
    assert [
        [(call.function.name, json.loads(call.function.arguments)) for call in step.tool_calls]
        for step in steps
    ] == STEPS
    assert len({step.source for step in steps} - {None}) == len(STEPS)

    results = [run.messages[each.result] for each in exchanges(run.messages)]
    is_hidden = log.name.startswith("agents-sdk")
    failure = "An error occurred while running the tool." if is_hidden else NO_ORDER
    failure = f"Error: {failure}" if log.name.startswith("ag2") else failure
    assert [each.content for each in results] == ["One kettle", failure, "3 left"]
    is_flagged = "flags" not in LACKS.get(log.name, ())
    assert [bool(each.is_error) for each in results] == [False, is_flagged, False]


@every_log
def test_what_the_agent_was_given_and_said_is_read(log):
    [run] = misstep.read(log, strict=True)
    lacks = LACKS.get(log.name, ())
    said = [
        (each.role, each.content) for each in run.messages if each.role != "tool" and each.content
    ]
    if "words" not in lacks:
        opening = [] if "instructions" in lacks else [("system", INSTRUCTIONS)]
        assert said == [*opening, ("user", TASK), ("assistant", ANSWER)]
    if "tools" not in lacks:
        required = {tool.function.name: tool.function.parameters["required"] for tool in run.tools}
        assert required == {"get_order": ["order_id"], "get_stock": ["item"]}


def test_the_built_in_judge_finds_no_fault_in_a_job_well_done():
    logs = list(LOGS.iterdir())
    verdicts = misstep.grade(misstep.read(*logs, strict=True))
    assert [set(each.step_labels.values()) for each in verdicts] == [{0, 1}] * len(logs)


def test_pydantic_ais_retries_thoughts_images_and_hosted_tools():
    def message(kind, *parts):
        return {"kind": kind, "parts": [{"part_kind": name, **fields} for name, fields in parts]}

    image = {"kind": "binary", "media_type": "image/png", "data": "AAAA"}
    look, search = ({"tool_name": name, "tool_call_id": name} for name in ("look", "search"))
    log = [
        message("request", ("user-prompt", {"content": ["What is it?", image]})),
        message(
            "response", ("thinking", {"content": "Hm."}), ("tool-call", look | {"args": {"n": 1}})
        ),
        message("request", ("retry-prompt", look | {"content": "Too small"})),
        message(
            "response",
            ("builtin-tool-call", search),
            ("builtin-tool-return", search | {"content": {"hits": 1}}),
            ("text", {"content": "A cat."}),
        ),
    ]
    Path("log.json").write_text(json.dumps(log))
    [run] = misstep.read("log.json", strict=True)
    assert [(each.content, each.reasoning, each.is_error) for each in run.messages] == [
        ("What is it?\n[image: image/png]", None, None),
        ("", "Hm.", None),
        ("Too small", None, True),
        ("A cat.", None, None),
        ('{"hits":1}', None, None),
    ]
    assert [each.result for each in exchanges(run.messages)] == [2, 4]
