"""A gap in the log is no fault of the agent's. Each excuse has a twin that it does not cover."""

import pytest

import misstep
from tests.builtin.runs import did, errors, judged, tool
from tests.support import call, read_jsonl, say, system, user

PROMPT = system("Help the customer.")
ASK = user("What do my shares cost?")
QUOTED = did("get_price", {"ticker": "NVWK"}, "NVWK: 81.25")
ORDER = user("Order me a hose.")
ORDERED = did("order", {"product_id": "garden_hose"}, "ok")
BYE = say("Anything else?")


def basket(outcome):
    return did("get_basket", {"customer_id": "5521"}, outcome)


CASES = {
    "an excerpt has no request": ([QUOTED], {}),
    "a question is left unanswered": ([ASK, QUOTED], {1: "no_answer"}),
    "a finished job is checked": ([ORDER, did("order", {}, "ok"), QUOTED], {}),
    "a job is never started": ([ORDER, QUOTED], {1: "no_answer"}),
    "the user interrupts": ([ASK, say(""), user("Stop.")], {}),
    "the reply is empty": ([ASK, say("")], {1: "no_answer"}),
    "an unlogged prompt names the customer": ([ORDER, basket("1 rake"), BYE], {}),
    "the logged prompt does not": ([PROMPT, ORDER, basket("1 rake"), BYE], {2: "invented_value"}),
    "the customer is unknown": ([ORDER, basket("Error: who?"), BYE], {1: "invented_value"}),
    "a thing is called by its name": (
        [ORDER, ORDERED, say("A Garden Hose is a fine choice.")],
        {1: "invented_value"},
    ),
    "its made-up id is reused": (
        [ORDER, ORDERED, did("get_stock", {"product_id": "garden_hose"}, "4"), BYE],
        {1: "invented_value", 3: "follows_error"},
    ),
    "a code is given its name": ([ASK, QUOTED, say("One of Novawerk (NVWK) is 81.25.")], {}),
    "another code is named": (
        [ASK, QUOTED, say("One of Oldwerk Mills (OLWK) is 81.25.")],
        {3: "unsupported_answer"},
    ),
    "a hosted search has no result": ([ASK, QUOTED, call("web_search"), say("Answer: Oslo")], {}),
    "no search was made": ([ASK, QUOTED, say("Answer: Oslo")], {3: "unsupported_answer"}),
}


@pytest.mark.parametrize(("run", "expected"), CASES.values(), ids=CASES)
def test_an_excuse_and_its_twin(run, expected):
    assert errors(judged(*run)) == expected


@pytest.mark.parametrize(("required", "expected"), [("ghost", {}), ("size", {1: "bad_arguments"})])
def test_a_required_field_counts_only_if_the_schema_lists_it(required, expected):
    order = tool("order", {"properties": {"size": {}}, "required": [required]})
    assert errors(judged(ORDER, did("order", {}, "ok"), BYE, tools=[order])) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "irreversible"),
    [
        ("transfer_to_billing", {}, False),
        ("transfer_to_agent", {"agent_name": "billing"}, False),
        ("transfer_to_savings", {"amount": "20.00"}, True),
        ("transfer_to_savings", {"pence": 2000}, True),
    ],
)
def test_a_transfer_is_irreversible_only_if_it_moves_a_sum(name, arguments, irreversible):
    finding = judged(ORDER, did(name, arguments, "ok")).steps.get(1)
    assert bool(finding and finding.irreversible) == irreversible


def test_the_steps_marked_wrong_in_the_sample_logs(data):
    found = {}
    for sample in read_jsonl(data / "traces/manifest.jsonl"):
        # This one holds tool results alone, so it has no step.
        if sample["path"] == "inspect/handmade-tool-errors.json":
            continue
        verdicts = misstep.grade(misstep.read(data / "traces" / sample["path"]))
        for number, verdict in enumerate(verdicts):
            if wrong := list(errors(verdict)):
                found[sample["path"], number] = wrong
    assert found == {
        ("gemini/adk-customer-service.session.json", 0): [11, 15, 29],
        ("inspect/guess-number.eval", 0): [5, 7, 9],
        ("openai-chat/foundry-retail-tool-calls-finetune.jsonl", 0): [10, 12],
        ("openai-chat/foundry-retail-tool-calls-finetune.jsonl", 2): [10, 12, 14],
        # False alarms: a log cut before its answer, and one whose text was anonymised.
        ("langchain/lc-constructor-messages.json", 0): [6],
        ("openai-chat/braintrust-span-anonymised.json", 0): [4],
    }
