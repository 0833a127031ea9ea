"""Finding a model's window, and noticing a prompt that did not fit it."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from misstep.models import client as client_module
from misstep.models import tokens
from misstep.models.chat import BadReplyError, ChatSettings, ContextOverflowError
from misstep.models.client import ChatClient
from misstep.models.meter import Meter
from misstep.models.tokens import estimate_tokens
from tests.loopback import Loopback, Reply
from tests.models.asking import (
    ask,
    connect,
    question,
    run,
)

PROSE = "The agent looked up the order and then refunded the wrong card. " * 400  # 5,200 tokens.


@pytest.mark.parametrize("read", [2050, 1026])
@pytest.mark.parametrize("to_a_tiny_prompt", [Reply("OK"), Reply("No", status=400)])
def test_a_prompt_that_the_server_cut_in_silence_is_caught(read, to_a_tiny_prompt):
    script = [Reply("{}", usage=(read, 5)), to_a_tiny_prompt]
    with Loopback(script) as server, pytest.raises(ContextOverflowError):
        ask(connect(server), question(PROSE))


def test_a_configured_limit_is_an_overflow_and_gives_the_window():
    said = "Input tokens exceed the configured limit of 272,000 tokens. Yours took 300000 tokens."
    with Loopback(Reply(said, status=400)) as server, pytest.raises(ContextOverflowError) as raised:
        ask(connect(server))
    assert raised.value.limit == 272_000


def test_a_size_that_the_server_reports_for_any_prompt_is_not_taken_for_a_cut():
    async def main():
        return await asyncio.gather(*(client.ask(question(PROSE, sample=n), str) for n in range(3)))

    meter = Meter(max_cost=1)
    with Loopback(Reply("fine", usage=(2050, 5))) as server:
        client = connect(server, meter=meter, price=(1, 1))
        assert run(client, main()) == ["fine"] * 3
    assert len(server.requests) == meter.calls == 4


@pytest.mark.parametrize(
    ("prompt", "read"),
    [
        *[(PROSE, read) for read in (0, 10, 100, 1000, 1500, 4800)],
        ("=" * 200_000, 3130),
        ("a" * 100_000 + " " * 100_000, 13_301),
        ("[1,2]" * 4000, 5001),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_placeholder_or_a_thrifty_tokenizer_is_not_taken_for_a_cut(prompt, read):
    with Loopback(Reply("fine", usage=(read, 5))) as server:
        assert ask(connect(server), question(prompt)) == "fine"


@pytest.mark.parametrize(
    ("sample", "least", "most"),
    [
        ("", 0, 0),
        ("The agent refunded the wrong card.", 6, 9),
        ('{"order_id": "W4817302", "total": 12.5}', 14, 22),
        ("for (i = 0; i < n; i++) {\n    total += prices[i];\n}", 18, 28),
        ("客服把退款退到了错误的银行卡上。", 10, 20),
    ],
)
def test_token_estimates_suit_prose_json_code_and_chinese(sample, least, most):
    assert least <= estimate_tokens(sample) <= most


def listing(*models, **pages):
    return {"/v1/models": Reply(body={"data": models})} | {f"/{k}": v for k, v in pages.items()}


PROPS = Reply(body={"default_generation_settings": {"n_ctx": 4096}})
LLAMA = {"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 131_072}}


@pytest.mark.parametrize(
    ("spec", "pages", "window"),
    [
        ("openai:judge", listing({"id": "a"}, {"id": "judge", "max_model_len": 4096}), 4096),
        ("openai:gpt-4o", listing({"id": "gpt-4o", "context_length": 4096}), 4096),
        ("openai:judge", listing(LLAMA, props=PROPS), 4096),
        ("openai:judge", listing({"id": "a", "max_model_len": 4096}, {"id": "b"}), None),
        ("openai:judge", listing("judge"), None),
        ("openai:judge", {"/v1/models": Reply(body="<html>")}, None),
        ("openai:judge", {"/v1/models": Reply(reset=True)}, None),
        ("openai:judge", {"/v1/models": Reply(status=401, body="No")}, None),
        ("openai:gpt-4o", {}, 128_000),
        ("anthropic:judge", {"/v1/models/judge": Reply(body={"max_input_tokens": 4096})}, 4096),
        ("anthropic:judge", {}, None),
    ],
)
def test_the_window_is_looked_up_once_and_never_fails_a_run(spec, pages, window):
    async def main():
        windows = await asyncio.gather(*(client.context_window() for _ in range(3)))
        return windows, await client.ask(question(), str)

    with Loopback("fine", pages=pages) as server:
        client = ChatClient(spec, Meter(), ChatSettings(server.url))
        assert run(client, main()) == ([window] * 3, "fine")
    # HTTP lets a client repeat a GET whose connection was dropped.
    repeats = sum(page.reset for page in pages.values())
    assert len(server.lookups) <= len(set(server.lookups)) + repeats


def test_a_list_of_models_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(client_module, "SECONDS_TO_LOOK_UP_WINDOW", 0.05)
    with Loopback(pages={"/v1/models": Reply(hang=True)}) as server:
        client = connect(server)
        assert run(client, client.context_window()) is None


def test_the_users_window_overrules_the_servers():
    with Loopback(pages=listing({"id": "judge", "max_model_len": 4096})) as server:
        client = connect(server, context_window=777)
        assert run(client, client.context_window()) == 777


@pytest.mark.parametrize(("written", "fault"), [(277, ContextOverflowError), (99, BadReplyError)])
def test_a_full_window_is_told_from_a_reached_cap(written, fault):
    with Loopback(Reply("{", finish="length", usage=(500, written))) as server:
        client = connect(server, context_window=777)
        with pytest.raises(fault):
            ask(client)


def test_a_reported_window_is_remembered_for_when_the_server_is_gone():
    with Loopback(pages=listing({"id": "judge", "max_model_len": 4096})) as server:
        first, later = connect(server), connect(server)
        run(first, first.context_window())
    assert later.known_window() == run(later, later.context_window()) == 4096


@given(st.text() | st.text("aZ_1 \n\t\x1c.é語\ud83d"))
def test_the_quick_bound_on_a_prompts_size_never_hides_a_cut(text):
    bound = tokens._words_and_symbols(text.encode(errors="replace"))
    assert bound >= len(tokens._LARGEST_TOKEN.findall(text))
