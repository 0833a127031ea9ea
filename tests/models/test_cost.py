"""Tokens, prices, estimates and the cost limit."""

import genai_prices
import pytest

from misstep.core.errors import CostLimitError, MisstepError, UnscoredError
from misstep.models.meter import Meter
from misstep.models.pricing import Prices
from misstep.models.tokens import Usage
from tests.loopback import Loopback, Reply
from tests.models.asking import ask, ask_many, completion, connect, message, question

PER_TOKEN = (1e6, 1e6)
"""A dollar a token, so that sums are easy to follow."""


def billed(**usage):
    return completion(content="ok", usage={"prompt_tokens": 1000, "completion_tokens": 100} | usage)


CLAUDE_USAGE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 700,
    "cache_creation_input_tokens": 200,
    "output_tokens": 100,
}
CLAUDE = message({"type": "text", "text": "ok"}, usage=CLAUDE_USAGE)


@pytest.mark.parametrize(
    ("spec", "reply", "microdollars"),
    [
        ("openai:gpt-4o", billed(), 1000 * 2.5 + 100 * 10),
        ("openai:gpt-4o", billed(prompt_tokens_details={"cached_tokens": 800}), 500 + 1000 + 1000),
        ("openai:gpt-4o", billed(prompt_cache_hit_tokens=800), 500 + 1000 + 1000),
        ("openai:gpt-4o", billed(prompt_tokens_details={"cached_tokens": 5000}), 1250 + 1000),
        ("openai:gpt-4o", billed(completion_tokens=30, total_tokens=1100), 2500 + 1000),
        ("openai:gpt-4o", billed(cost=0.5), 500_000),
        ("openai:someone/judge", billed(cost=0), 0),
        ("anthropic:claude-sonnet-4-5", CLAUDE, 100 * 3 + 700 * 0.3 + 200 * 3.75 + 100 * 15),
        ("openai:judge", billed(), None),
        ("openai:gpt-oss-20b", billed(), None),
        ("openai:claude-sonnet-4-5", billed(), None),
    ],
)
def test_each_service_is_charged_as_it_counts(spec, reply, microdollars):
    meter, (kind, model) = Meter(), spec.split(":")
    with Loopback(reply) as server:
        ask(connect(server, kind, meter, model))
    assert (meter.calls, meter.input_tokens, meter.output_tokens) == (1, 1000, 100)
    assert meter.cost == (microdollars and pytest.approx(microdollars / 1e6))


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-4o", "gpt-5.6-sol"])
@pytest.mark.parametrize("prompt", [1000, 199_999, 200_000, 200_001, 272_000, 900_000])
def test_the_sum_is_the_price_tables_own_on_either_side_of_a_dearer_tier(model, prompt):
    maker = "anthropic" if "claude" in model else "openai"
    tokens = genai_prices.Usage(
        input_tokens=prompt, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200
    )
    listed = genai_prices.calc_price(tokens, model, provider_id=maker).total_price
    prices = Prices(model, "http://127.0.0.1", maker, None)
    assert prices.cost(Usage(prompt, 70, 300, 200)) == pytest.approx(float(listed))


def test_writing_to_openais_prompt_cache_costs_extra():
    plain, writing = Meter(), Meter()
    with Loopback([billed(), billed(prompt_tokens_details={"cache_write_tokens": 900})]) as server:
        for meter in (plain, writing):
            ask(connect(server, meter=meter, model="gpt-5.6-sol", cache=False))
    assert writing.cost > plain.cost


def test_the_address_decides_whose_price_applies():
    def cost(url):
        return Prices("deepseek-chat", url, "openai").cost(Usage(1000, 100))

    assert cost("https://api.deepseek.com") > 0
    assert cost("http://localhost:11434/v1") is None


def test_the_users_price_comes_before_the_tables():
    meter = Meter()
    with Loopback(billed()) as server:
        ask(connect(server, meter=meter, model="gpt-4o", price=(1, 3)))
    assert meter.cost == pytest.approx(0.0013)


def test_one_unknown_price_makes_the_total_unknown():
    meter = Meter()
    with Loopback([billed(cost=1), billed(), billed(cost=1)]) as server:
        ask_many(connect(server, meter=meter), 3)
    assert meter.cost is None


def test_a_failure_is_charged_only_if_it_was_billed():
    broken = billed()
    broken.body["choices"][0]["error"] = {"code": 502, "message": "The provider went away"}
    meter = Meter()
    with Loopback([Reply("Busy", 429), broken, billed()]) as server:
        ask(connect(server, meter=meter, price=PER_TOKEN))
    assert (meter.calls, meter.cost) == (2, 2200)


def test_a_reply_without_counts_is_charged_by_estimate():
    meter = Meter()
    with Loopback(completion(content="one two three")) as server:
        ask(connect(server, meter=meter, price=PER_TOKEN))
    assert meter.output_tokens == 3
    assert meter.cost == meter.input_tokens + 3 > 10


def test_a_dry_run_calls_nothing_and_knows_what_is_cached(kind):
    meter = Meter()
    with Loopback() as server:
        ask(connect(server, kind))
        client = connect(server, kind, meter, price=(2, 10))
        client.estimate(question(), 100)
        client.estimate(question("word " * 1000), 100)
    assert (len(server.requests), server.lookups) == (1, [])
    assert (meter.calls, meter.cached_calls, meter.output_tokens) == (1, 1, 100)
    assert meter.cost == pytest.approx(0.003, rel=0.05)


def test_a_limit_needs_a_price():
    with Loopback() as server, pytest.raises(MisstepError, match="--price"):
        connect(server, meter=Meter(max_cost=1))


@pytest.mark.parametrize("max_tokens", [None, 200])
@pytest.mark.parametrize(
    "usage",
    [(20, 200), (20, 100), (3000, 100)],
    ids=["full replies", "short replies", "prompts dearer than they look"],
)
def test_concurrent_calls_use_the_budget_but_never_pass_it(usage, max_tokens, kind):
    meter = Meter(max_cost=4000 if usage[0] == 20 else 40_000)
    with Loopback(Reply("ok", usage=usage, delay=0.002)) as server:
        client = connect(server, kind, meter, price=PER_TOKEN, max_tokens=max_tokens)
        outcomes = ask_many(client, 40, at_once=32)
    assert {type(outcome) for outcome in outcomes} == {str, CostLimitError}
    assert 0.7 * meter.max_cost <= meter.cost <= meter.max_cost
    assert meter.calls == len(server.requests) == outcomes.count("ok")


def test_a_roomy_limit_leaves_calls_concurrent():
    with Loopback(Reply("ok", delay=0.2)) as server:
        ask_many(connect(server, meter=Meter(max_cost=100), price=(1, 1)), 8, at_once=8)
    assert server.most_at_once > 1


def test_a_model_that_never_stops_writing_cannot_pass_the_limit(kind):
    def endless(request):
        return Reply("and", finish="length", usage=(20, request.body["max_tokens"]))

    meter = Meter(max_cost=5000)
    with Loopback(endless) as server:
        outcomes = ask_many(connect(server, kind, meter, price=PER_TOKEN), 3, at_once=3)
    assert {type(outcome) for outcome in outcomes} == {CostLimitError}
    assert 4000 < meter.cost <= 5000


def test_a_call_left_at_its_deadline_may_be_billed_and_so_counts_against_the_limit():
    with Loopback(Reply(hang=True)) as server:
        client = connect(server, meter=Meter(300), price=PER_TOKEN, max_tokens=200, deadline=0.05)
        assert [type(outcome) for outcome in ask_many(client, 2)] == [UnscoredError, CostLimitError]


def test_a_limit_too_low_for_one_call_makes_none():
    with Loopback() as server, pytest.raises(CostLimitError, match="--max-cost"):
        ask(connect(server, meter=Meter(max_cost=1), price=PER_TOKEN))
    assert not server.requests
