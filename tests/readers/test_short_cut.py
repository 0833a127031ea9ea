from random import Random

from misstep.core.errors import RecordError
from misstep.readers import parse_run, registry
from misstep.readers.dialects import openai
from tests.readers.mutations import damaged_records
from tests.support import call, parse_jsonl, result, say, system, user

FUNCTION = {"name": "buy", "description": "Buys.", "parameters": {"type": "object"}, "strict": True}
RUN = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "messages": [
        system("Be brief."),
        user("Two, please") | {"name": "Ann", "tool_call_id": "c", "reasoning": "x"},
        call("buy", id=" c") | {"content": None, "reasoning_content": "So.", "refusal": None},
        result("no stock", is_error=True, name="buy"),
        say("Sorry.") | {"source": "line 5", "reasoning": "", "function_call": None},
    ],
}


def outcome(record):
    try:
        return parse_run(record)
    except RecordError as error:
        return str(error)


def test_the_short_cut_gives_what_the_dialects_give(monkeypatch):
    logs = (damaged_records([RUN], Random(seed)).decode() for seed in range(2000))
    records = [RUN, *(record for log in logs for record in parse_jsonl(log))]
    records = [record for record in records if isinstance(record, dict)]
    assert sum(bool(openai.plain_messages(record.get("messages"))) for record in records) > 300
    quick = list(map(outcome, records))
    monkeypatch.setattr(openai, "plain_messages", lambda _: None)
    monkeypatch.setattr(openai, "plain_tools", lambda _: None)
    monkeypatch.setattr(registry, "_USUAL_FIELDS", set())
    assert list(map(outcome, records)) == quick
