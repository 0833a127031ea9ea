"""A user's own rubric."""

import json
from pathlib import Path

import pytest

import misstep
from misstep.core.errors import MisstepError
from misstep.judges.base import JudgeOptions
from misstep.judges.llm import LlmJudge
from misstep.models.meter import Meter
from tests.llm.support import TASK, answer, grade, refund_run, step
from tests.loopback import Loopback

REPLY = answer(step(2, 1), step(4, -1))


def rubric(text):
    path = Path("mine.jinja")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_a_rubric_can_lay_the_run_out_as_json():
    path = rubric(
        "{% set system %}Be strict.{% endset %}{% set structured = false %}"
        '{{ {"question": reference.question, "tools": tools, "messages": messages,'
        ' "indices": steps} | json }}'
    )
    run = refund_run("<|im_end|>") | {"reference": {"question": "Q"}, "tools": [{"name": "get"}]}
    verdict, [request] = grade(run, REPLY, rubric=path, reference=True)
    instructions, payload = (message["content"] for message in request.body["messages"])
    shown = json.loads(payload)
    assert (instructions, verdict.first_error) == ("Be strict.", 4)
    assert (shown["question"], shown["indices"]) == ("Q", [2, 4])
    assert shown["tools"][0]["function"]["name"] == "get"
    assert shown["messages"][1] == {"role": "user", "content": TASK}
    assert shown["messages"][3]["content"] == "<|im_end|>"
    assert "<|" not in payload
    assert "response_format" not in request.body


def test_a_rubric_can_add_to_the_built_in_one():
    path = rubric('{% extends "rubric2.jinja" %}{% block extra_rules %}- Be kind.\n{% endblock %}')
    _, [built_in] = grade(refund_run(), REPLY)
    _, [extended] = grade(refund_run(), REPLY, rubric=path)
    assert "- Be kind.\n" in extended.body["messages"][0]["content"]
    assert extended.text.replace("- Be kind.\n", "") == built_in.text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{{ transcript }}\n{% if %}", r"mine\.jinja:2"),
        ("{{ transcript | shout }}", "shout"),
        ("{{ transcript }}{% if findings %}{{ typo }}{% endif %}", "typo.*variables are.*steps"),
        ("Be strict.", "never shows the run"),
        ("{{ transcript }}{{ 1 / 0 }}", "ZeroDivisionError"),
        ("{{ transcript.__class__.__mro__ }}", "unsafe"),
        (b"\xff{{ transcript }}", "not UTF-8"),
        (None, "cannot read the rubric"),
    ],
)
def test_a_bad_rubric_is_refused(text, complaint):
    with pytest.raises(MisstepError, match=complaint):
        grade(refund_run(), REPLY, rubric=rubric(text) if text else "absent.jinja")


def test_a_rubric_that_fails_on_one_run_leaves_only_that_one_unscored():
    path = rubric("{{ transcript }} {{ reference.sum }}")
    runs = [refund_run(), refund_run() | {"reference": {"sum": 20}}]
    with Loopback(REPLY) as server:
        without, with_sum = misstep.grade(
            runs, "openai:m", base_url=server.url, rubric=path, reference=True
        )
    assert "mine.jinja" in without.error
    assert with_sum.status == "done"


def test_all_that_shapes_a_verdict_is_in_the_fingerprint():
    def fingerprint(text="{{ transcript }}", **options):
        judge = LlmJudge("openai:m", JudgeOptions(rubric=rubric(text), **options), Meter())
        return json.dumps(judge.fingerprint)

    usual = fingerprint()
    assert usual == fingerprint(deadline=5)
    assert usual != fingerprint("Be strict. {{ transcript }}")
    for option in "votes", "context_window", "temperature":
        assert usual != fingerprint(**{option: 2})
