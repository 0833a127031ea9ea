"""llama.cpp gets a schema that makes a small model finish."""

import json

import pytest
from jsonschema import Draft202012Validator

import misstep
from tests.llm.support import approve, refund_run, step
from tests.loopback import Loopback, Reply


def schemas_sent(owner, script=approve, **options):
    pages = {"/v1/models": Reply(body={"data": [{"id": "m", "owned_by": owner}]})}
    with Loopback(script, pages=pages) as server:
        [verdict] = misstep.grade([refund_run()], "openai:m", base_url=server.url, **options)
    assert verdict.status == "done"
    return [each.body["response_format"]["json_schema"]["schema"] for each in server.requests]


def allows(schema, *indices, reason="Fine."):
    details = {"reason": reason, "category": "none", "cause": None, "irreversible": False}
    steps = [step(index, 1, **details, quotes=[], policy="", fix="") for index in indices]
    answer = {"steps": steps, "final_reason": "Fine.", "final_label": 1}
    return Draft202012Validator(schema).is_valid(answer)


@pytest.mark.parametrize("options", [{}, {"context_window": 8000}])
def test_the_steps_are_pinned_and_the_reasons_bounded(options):
    [schema] = schemas_sent("llamacpp", **options)
    assert allows(schema, 2, 4)
    assert not allows(schema, 2, 2)
    assert not allows(schema, 2, 4, reason="On and on. " * 100)


def test_other_servers_get_the_schema_that_never_changes():
    [schema] = schemas_sent("vllm")
    assert allows(schema, 7, reason="On and on. " * 100)


def test_a_server_that_refuses_it_gets_the_plain_schema():
    def script(request):
        refuses = "prefixItems" in json.dumps(request.body)
        return Reply("JSON schema conversion failed", 400) if refuses else approve(request)

    _, plain = schemas_sent("llamacpp", script)
    assert allows(plain, 7)
