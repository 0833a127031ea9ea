"""ShareGPT's rows, and calls written as tags in other envelopes."""

import pytest

from tests.readers.test_formats import pairs, read
from tests.support import say, user

CALL = '<tool_call>{"name": "a", "arguments": {"n": 1}}</tool_call>'
RESULT = "<tool_response>\nA\n</tool_response>"


def row(*turns, **fields):
    return {"conversations": [{"from": who, "value": text} for who, text in turns]} | fields


def written(message):
    return [(each.function.name, each.function.arguments) for each in message.tool_calls]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ('{"name": "a", "parameters": {"n": 1}}', [("a", '{"n":1}')]),
        ("{'name': 'a', 'arguments': {'on': True}}", [("a", '{"on":true}')]),
        ('{"name": "a"}\n{"name": "b"}', [("a", "{}"), ("b", "{}")]),
        ('[{"name": "a"}, {"name": "b"}]', [("a", "{}"), ("b", "{}")]),
        ("<function=a>\n<parameter=n>\n1\n</parameter>\n</function>", [("a", '{"n":1}')]),
        ('{"name": "a", "arguments": {', [("a", '{"name": "a", "arguments": {')]),
        ("{'n': {1, 2}}", []),
        ("[" * 5000, []),
    ],
    ids=["parameters", "Python", "in a row", "list", "XML", "broken", "no name", "deep"],
)
def test_a_tag_holds_calls_in_many_spellings(payload, expected):
    text = f"<tool_call>\n{payload}\n</tool_call>"
    (run,) = read(row(("gpt", text)))
    assert written(run.messages[0]) == expected
    assert run.messages[0].content == ("" if expected else text)


def test_hermes_has_tools_in_its_prompt_and_several_results_in_a_turn():
    prompt = f'Use <tools> </tools> tags.\n<tools>\n[{{"name": "a"}}]\n</tools>\nSay {CALL}'
    wrapped = '<tool_response>{"tool_call_id": "9", "name": "b", "content": "B"}</tool_response>'
    step = f'<think>Not {CALL}</think>Wait.{CALL}<tool_call>{{"name": "b"}}</tool_call>'
    (run,) = read(row(("system", prompt), ("gpt", step), ("tool", wrapped + RESULT), ("gpt", "OK")))
    assert [each.content for each in run.messages] == [prompt, "Wait.", "B", "A", "OK"]
    assert list(pairs(run)) == [("b", "B"), ("a", "A")]
    assert run.messages[1].reasoning == f"Not {CALL}"
    assert run.messages[4].source == "conversations[3]"
    assert [tool.function.name for tool in run.tools] == ["a"]


@pytest.mark.parametrize(("tools", "count"), [('[{"name": "a"}]', 1), ("", 0)])
def test_llama_factory_has_speakers_for_calls_and_results(tools, count):
    calls = [("function_call", f'{{"name": "{name}"}}') for name in "ab"]
    turns = [("human", "Hi"), *calls, ("observation", "A"), ("observation", "B")]
    (run,) = read(row(*turns, system="Be kind.", tools=tools))
    assert (run.steps, len(run.tools)) == ([2], count)
    assert list(pairs(run)) == [("a", "A"), ("b", "B")]


def test_tags_are_read_in_records_and_in_bare_lists_of_messages():
    messages = [user("Hi"), say(CALL), user(f"{RESULT} Hurry."), say(CALL)]
    in_a_record, bare = read({"messages": messages}, messages)
    for run in (in_a_record, bare):
        assert [each.content for each in run.messages] == ["Hi", "", "A", "Hurry.", ""]
        assert list(pairs(run)) == [("a", "A")]


def test_an_instruction_is_answered_by_its_output():
    (run,) = read({"instruction": "Help.", "input": "Now", "output": CALL, "answer": "A"})
    assert (run.messages[0].content, written(run.messages[1])) == (
        "Help.\n\nNow",
        [("a", '{"n":1}')],
    )
    assert run.reference == {"answer": "A"}


def test_the_benchmarks_records_keep_their_messages_whatever_tags_they_hold():
    messages = [say(f"<think>Hm</think>{CALL}"), user(RESULT * 2), say(CALL)]
    (run,) = read({"messages": messages, "data_source": "x", "query_index": 0, "sample_index": 0})
    assert [(each.role, each.content) for each in run.messages] == [
        (each["role"], each["content"]) for each in messages
    ]
