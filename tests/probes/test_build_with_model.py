"""The model here is scripted, so these prove the plumbing and not the quality of distractors."""

import json
import re

import pytest

from tests.loopback import Loopback, Reply
from tests.probes.agent_runs import FAREWELL, SCRIPT, build, library, of_task, right, wrong

pytestmark = pytest.mark.slow

RUNS = [library(task) for task in range(8)]


def model(request):
    """Spoils an answer with a mark, and finds the options that lack one."""
    if "### Right answer" in request.text:
        answer = request.text.rpartition("### Right answer\n")[2]
        respelt = answer.upper().replace("=", " = ")
        return json.dumps({"wrong": [respelt, *(f"{answer} spoilt{n}" for n in range(3))]})
    options = re.findall(r"^\(([A-D])\) (.*)", request.text, re.MULTILINE)
    return json.dumps({"right": [letter for letter, text in options if "spoilt" not in text]})


def built_with(server, *flags):
    return build(RUNS, "--judge", "openai:writer", "--base-url", server.url, "--limit", 4, *flags)


def test_a_model_writes_distractors_and_drops_what_it_finds_ambiguous():
    with Loopback(model) as server:
        done, questions = built_with(server, "--concurrency", 2)
        calls = len(server.requests)
        assert built_with(server)[1] == questions
    assert (done.returncode, len(server.requests)) == (0, calls)
    assert 0 < server.most_at_once <= 2
    assert not any(FAREWELL in each.text or SCRIPT in each.text for each in server.requests)
    for each in of_task(questions, "planning/next_step"):
        assert sorted(wrong(each)) == [f"{right(each)} spoilt{n}" for n in range(3)]
    # A citation keeps its real options, and the script calls all of those right.
    assert "atomic/cite" not in {each["task"] for each in questions}
    assert "did not find exactly the right option" in done.stderr


def test_a_failed_call_drops_only_its_question():
    def failing(request):
        return "I would rather not." if "Which plan" in request.text else model(request)

    with Loopback(failing) as server:
        done, questions = built_with(server)
    failures = sum("Which plan" in each.text for each in server.requests)
    assert done.returncode == 3
    assert f"a model call failed: {failures}\n" in done.stderr
    assert of_task(questions, "planning/next_step")
    assert "planning/overall_plan" not in {each["task"] for each in questions}


def test_the_cost_limit_stops_the_calls():
    with Loopback(model) as server:
        done, _ = built_with(server, "--price", "1000,1000", "--max-cost", 0.01)
    assert (done.returncode, server.requests) == (3, [])
    assert "the cost limit was reached" in done.stderr


def test_a_refused_key_or_a_judge_that_cannot_write_stops_the_build():
    with Loopback(Reply("Incorrect API key", status=401)) as server:
        assert built_with(server)[0].returncode == 2
    assert "takes a chat model" in build(RUNS, "--judge", "builtin")[0].stderr
