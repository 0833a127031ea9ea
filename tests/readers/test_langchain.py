"""LangChain messages, LangGraph state and LangSmith runs."""

import pytest

from misstep.core.errors import MisstepError
from tests.readers.spans import ANSWER, ASK, LOOK, WHOLE, read, sources, told

MADE = {"id": "c", "name": "look", "args": {"order": 7}}
FLAT = [
    {"type": "human", "content": ASK["content"]},
    {
        "type": "ai",
        "content": "",
        "tool_calls": [MADE],
        "additional_kwargs": {"tool_calls": LOOK["tool_calls"]},
    },
    {"type": "tool", "content": "In Leeds", "tool_call_id": "c", "status": "error"},
    {"type": "ai", "content": [ANSWER["content"]]},
]


def constructor(message):
    name = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}[message["type"]]
    kwargs = {key: value for key, value in message.items() if key != "type"}
    return {"lc": 1, "type": "constructor", "id": ["langchain_core", name], "kwargs": kwargs}


@pytest.mark.parametrize("spell", [dict, constructor, lambda m: {"type": m["type"], "data": m}])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda messages: {"messages": messages},
        lambda messages: {"values": {"messages": messages}, "next": []},
        lambda messages: {"checkpoint": {"channel_values": {"messages": messages}}},
        lambda messages: {"input": {"messages": [ASK]}, "output": {"messages": messages}},
    ],
)
def test_every_serialisation_reads_the_same_in_every_holder(spell, wrap):
    (run,) = read(wrap([spell(each) for each in FLAT]))
    assert told(run) == WHOLE
    assert run.messages[2].is_error
    assert [bool(source) for source in sources(run)] == [True, True]


def test_provider_blocks_give_reasoning_and_do_not_double_a_call():
    blocks = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
        {"type": "tool_use", "id": "c", "name": "look", "input": {"order": 7}},
    ]
    broken = {"id": "d", "name": "look", "args": "{oops", "error": "bad JSON"}
    step = {"type": "ai", "content": blocks, "tool_calls": [MADE], "invalid_tool_calls": [broken]}
    (run,) = read({"messages": [step]})
    assert told(run) == [("assistant", 'look{"order":7}look{oops')]
    assert run.messages[0].reasoning == "Look it up."


def llm_run(at, history, reply):
    generation = {"type": "ChatGeneration", "text": "", "message": constructor(reply)}
    return {
        "id": f"r{at}",
        "run_type": "llm",
        "start_time": f"2025-01-01T00:00:0{at}",
        "inputs": {"messages": [[constructor(each) for each in history]]},
        "outputs": {"generations": [[generation]]},
        "extra": {
            "invocation_params": {"tools": [{"type": "function", "function": {"name": "look"}}]}
        },
    }


ROOT = {"id": "t", "run_type": "chain", "outputs": {"messages": FLAT}, "feedback_stats": {"ok": 1}}
CALLS = [llm_run(1, FLAT[:1], FLAT[1]), llm_run(2, FLAT[:3], FLAT[3])]
RUNS = [run | {"trace_id": "t"} for run in (ROOT, *CALLS)]
POSTS = [run | {"operation": "post", "outputs": None} for run in RUNS]
PATCHES = [
    {"operation": "patch", "id": run["id"], "trace_id": "t", "outputs": run["outputs"]}
    for run in RUNS
]


@pytest.mark.parametrize(
    "records",
    [
        pytest.param(RUNS[::-1], id="export"),
        pytest.param([ROOT | {"child_runs": CALLS}], id="tree"),
        pytest.param(PATCHES + POSTS, id="operations"),
        pytest.param([{"post": POSTS}, {"patch": PATCHES}], id="batches"),
    ],
)
def test_langsmith_runs_are_one_conversation(records):
    (run,) = read(*records)
    assert told(run) == WHOLE
    assert (run.record_id, sources(run)) == ("t", ["span r1", "span r2"])
    assert [each.function.name for each in run.tools] == ["look"]
    assert run.meta["feedback_stats"] == {"ok": 1}


def test_a_root_run_exported_alone_gives_its_messages():
    (run,) = read(RUNS[0])
    assert told(run) == WHOLE


def test_hidden_inputs_and_outputs_say_how_to_show_them():
    with pytest.raises(MisstepError, match="LANGSMITH_HIDE_OUTPUTS"):
        read(*(run | {"inputs": {}, "outputs": {}} for run in RUNS))
