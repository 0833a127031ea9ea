"""What a judge writes to a service's prompt cache, on a stand-in that bills as documented."""

from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionContentPartTextParam
from openai.types.chat.completion_create_params import PromptCacheOptions
from pydantic import TypeAdapter

import misstep
from misstep.models.meter import Meter
from misstep.models.tokens import estimate_tokens
from tests.loopback import Loopback, Reply
from tests.models.asking import SCHEMA, ask, ask_many, completion, connect, error, question

ANSWER = '{"step_labels": {"1": 1}, "final_label": 1}'
RULES = "Judge each step with care. " * 300
RUNS = [
    [{"role": "user", "content": f"Task {n}. " * 600}, {"role": "assistant", "content": "Done."}]
    for n in range(5)
]
JUDGES = ["openai:gpt-5.6-terra", "anthropic:claude-sonnet-5"]


def breakpoints(body):
    """The prefixes that a request has the service keep."""
    prefix, kept = "", []
    for content in [body.get("system", []), *(each["content"] for each in body["messages"])]:
        for part in [{"text": content}] if isinstance(content, str) else content:
            prefix += part["text"]
            if part.keys() & {"cache_control", "prompt_cache_breakpoint"}:
                kept.append(prefix)
    if body["model"].startswith("gpt") and "prompt_cache_options" not in body:
        kept.append(prefix)
    return [each for each in kept if estimate_tokens(each) >= 1024]


def graded(judge, system=None, **options):
    """The prefixes that each call had the service keep."""
    if system:
        options["rubric"] = "rubric.jinja"
        Path("rubric.jinja").write_text(
            f"{{% set system %}}{system}{{% endset %}}{{{{ transcript }}}}"
        )
    with Loopback(ANSWER) as server:
        verdicts = misstep.grade(RUNS, judge, base_url=server.url, **options)
    assert [each.status for each in verdicts] == ["done"] * len(RUNS)
    # In the runs' order, since calls that start together may arrive in any.
    return [breakpoints(each.body) for each in sorted(server.requests, key=lambda each: each.text)]


@pytest.mark.parametrize("judge", JUDGES)
def test_only_what_a_later_call_reads_is_written(judge):
    assert graded(judge, RULES) == [[RULES.strip()]] * 5
    assert not any("Task" in prefix for each in graded(judge) for prefix in each)
    assert list(map(len, graded(judge, "{{ transcript }}"))) == [1, 0, 0, 0, 0]
    written = [each[-1] for each in graded(judge, RULES, votes=2)]
    assert [written.count(each) for each in written] == [2] * 10


@pytest.mark.parametrize("judge", JUDGES)
def test_the_others_wait_for_the_call_that_writes(judge):
    def script(_):
        open_at_start.append(server._open)
        return Reply(ANSWER, delay=0.1)

    open_at_start = []
    Path("rubric.jinja").write_text(f"{{% set system = '{RULES}' %}}{{{{ transcript }}}}")
    with Loopback(script) as server:
        misstep.grade(RUNS[:2], judge, base_url=server.url, rubric="rubric.jinja")
    assert open_at_start == [1, 1]


@pytest.mark.parametrize(("judge", "writes"), [*((j, 1) for j in JUDGES), ("openai:gpt-5.2", 0)])
def test_a_dry_run_counts_the_one_write(judge, writes):
    def cost(rubric):
        Path("rubric.jinja").write_text(rubric + "{{ transcript }}")
        return misstep.grade(RUNS, judge, rubric="rubric.jinja", dry_run=True).estimate.cost

    plain = "{% set structured = false %}"
    premium = cost(f"{plain}{{% set system = '{RULES}' %}}") - cost(plain + RULES)
    # Both models cost $2 for a million tokens, and a quarter more to write them.
    assert premium == pytest.approx(writes * estimate_tokens(RULES) * 0.5e-6, abs=2e-5)


@pytest.mark.parametrize(
    ("model", "is_marked"),
    [("gpt-5.6", True), ("openai/gpt-6-sol", True), ("gpt-5.5", False), ("gpt-35-turbo", False)],
)
def test_only_a_model_that_bills_writes_gets_the_sdks_marks(model, is_marked):
    with Loopback() as server:
        ask(connect(server, model=model))
    body = server.requests[0].body
    assert ("prompt_cache" in str(body)) == is_marked
    if is_marked:
        [part], options = body["messages"][0]["content"], body["prompt_cache_options"]
        assert TypeAdapter(ChatCompletionContentPartTextParam).validate_python(part) == part
        assert TypeAdapter(PromptCacheOptions).validate_python(options) == {"mode": "explicit"}


def test_a_billed_write_shows_what_a_name_does_not():
    usage = {"prompt_tokens": 9, "prompt_tokens_details": {"cache_write_tokens": 9}}
    with Loopback(completion(content="yes", usage=usage)) as server:
        ask_many(connect(server), 2)
    assert ["prompt_cache_options" in each.body for each in server.requests] == [False, True]


@pytest.mark.parametrize("words", ["Unknown parameter: 'prompt_cache_options'", "Bad Request"])
def test_a_server_that_refuses_the_marks_keeps_its_schema(words):
    def script(request):
        return error(400, words) if "prompt_cache" in str(request.body) else "fine"

    with Loopback(script) as server:
        assert ask_many(connect(server, model="gpt-6-sol"), 2, schema=SCHEMA) == ["fine"] * 2
    assert ["response_format" in each.body for each in server.requests] == [True] * 3


def test_marks_are_no_part_of_a_replys_key(kind):
    with Loopback() as server:
        ask(connect(server, kind, model="gpt-6-sol", votes=3), question())
        ask(connect(server, kind, meter := Meter(), model="gpt-6-sol"), question())
    assert (len(server.requests), meter.cached_calls) == (1, 1)
