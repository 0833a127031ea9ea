"""What is sent to each service, and what is made of its replies."""

import subprocess
import sys
import threading

import pytest

from misstep.core.errors import MisstepError, UnscoredError
from misstep.models.backends import load_backend
from misstep.models.chat import BadReplyError, Settings
from misstep.models.client import ChatClient
from misstep.models.meter import Meter
from tests.loopback import Loopback, Reply
from tests.models.asking import (
    SCHEMA,
    ask,
    ask_many,
    completion,
    connect,
    error,
    gemini_error,
    message,
    question,
    run,
)

THINKING = {"type": "thinking", "thinking": "no", "text": "no"}


def text(words):
    return {"type": "text", "text": words}


def test_openai_gets_nothing_that_the_user_did_not_set():
    with Loopback() as server:
        ask(connect(server))
    assert server.requests[0].path == "/v1/chat/completions"
    assert server.requests[0].body == {
        "model": "judge",
        "messages": [
            {"role": "system", "content": "You grade runs."},
            {"role": "user", "content": "Which step went wrong?"},
        ],
    }


def test_a_compatible_server_gets_a_strict_schema_and_the_cap_that_ollama_heeds():
    with Loopback() as server:
        client = connect(server, max_tokens=900, temperature=0, reasoning_effort="low")
        ask(client, question(schema=SCHEMA))
    body = server.requests[0].body
    assert (body["max_tokens"], body["temperature"], body["reasoning_effort"]) == (900, 0, "low")
    assert body["response_format"]["json_schema"] == {
        "name": "reply",
        "strict": True,
        "schema": SCHEMA,
    }


def test_anthropic_gets_a_cacheable_prefix_and_a_high_cap():
    with Loopback() as server:
        client = connect(server, "anthropic", max_tokens=64_000, reasoning_effort="low")
        ask(client, question(schema=SCHEMA))
    assert server.requests[0].path == "/v1/messages"
    assert server.requests[0].body == {
        "model": "judge",
        "max_tokens": 64_000,
        "system": [text("You grade runs.") | {"cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": "Which step went wrong?"}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}, "effort": "low"},
    }


@pytest.mark.parametrize(
    ("host", "field", "value"),
    [
        ("api.openai.com", "max_completion_tokens", 900),
        ("openrouter.ai", "plugins", [{"id": "context-compression", "enabled": False}]),
    ],
)
def test_a_service_known_by_its_host_is_spoken_to_in_its_own_way(host, field, value):
    with Loopback() as server:
        backend = load_backend("openai:judge", Settings(server.url))
        backend.endpoint.host = host  # Calls still go to the loopback's address.
        backend.endpoint.key = "made-up"
        run(backend.connection, backend.send(question(), 900))
    assert server.requests[0].body[field] == value


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("openai", completion(content="yes", reasoning="no")),
        ("openai", completion(content="yes", reasoning_content="no")),
        ("openai", completion(content="yes", reasoning_details=[text("no")], refusal=None)),
        ("openai", completion(content=[THINKING, text("y"), text("es")])),
        ("openai", completion(content="yes", usage={"prompt_tokens": "many", "cost": {}})),
        (
            "openai",
            Reply(body='\n\n{"choices":[{"message":{"content":"yes"},"finish_reason":"stop"}]}'),
        ),
        ("anthropic", message(THINKING, text("y"), text("es"))),
    ],
)
def test_the_answer_is_read_without_the_reasoning(kind, reply):
    with Loopback(reply) as server:
        assert ask(connect(server, kind)) == "yes"


INTERRUPTIONS = ["abort", "repetition", "insufficient_system_resource", "error", "tool_calls", None]
BLOCKED = Reply(body={"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})


@pytest.mark.parametrize(
    ("kind", "reply", "words"),
    [
        ("openai", Reply("{}", finish="length"), "cut off"),
        ("openai", completion("length", content=None, reasoning="{}"), "cut off"),
        ("openai", completion(content=None, reasoning="{}"), "empty"),
        ("openai", Reply(" \n"), "empty"),
        ("openai", completion(content=None, refusal="I will not"), "refusal: I will not"),
        ("openai", BLOCKED, "refusal: content_filter"),
        ("openai", Reply(body={"choices": []}), "not end normally"),
        *[("openai", completion(why, content="{}"), "not end normally") for why in INTERRUPTIONS],
        ("anthropic", Reply("{}", finish="max_tokens"), "cut off"),
        ("anthropic", Reply("{}", finish="refusal"), "refusal"),
        ("anthropic", Reply("{}", finish="schema_enforcement_failed"), "not end normally"),
        ("anthropic", Reply("{}", finish="pause_turn"), "not end normally"),
        ("anthropic", message(THINKING), "empty"),
    ],
)
def test_an_incomplete_reply_is_metered_but_never_parsed(kind, reply, words):
    meter = Meter()
    with Loopback(reply) as server, pytest.raises(BadReplyError, match=words) as raised:
        ask(connect(server, kind, meter), parse=pytest.fail)
    assert raised.value.cut_off == (words == "cut off")
    assert meter.calls == len(server.requests) == 1


def refusing(pattern, refusal):
    return lambda request: refusal if pattern in str(request.body) else "fine"


NO_FORMAT = error(400, "This response_format type is unavailable now")
NO_FIELD = gemini_error(400, 'Unknown name "reasoning_effort"', "INVALID_ARGUMENT")
RENAMED = error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")


@pytest.mark.parametrize(
    ("kind", "refused", "refusal", "kept", "warns"),
    [
        ("openai", "json_schema", NO_FORMAT, "json_object", False),
        ("openai", "json_schema", error(500, "Failed to parse grammar"), "Answer in JSON", False),
        ("openai", "response_format", NO_FORMAT, "temperature", False),
        ("openai", "response_format", error(400, "Bad Request"), "temperature", False),
        ("openai", "response_format", error(400, 'Unknown name "strict"'), "temperature", False),
        ("anthropic", "json_schema", error(400, "unsupported parameter"), "effort", False),
        ("openai", "'max_tokens'", RENAMED, "'max_completion_tokens': 9000", False),
        ("openai", "9000", error(400, "max_tokens is too large: 9000. At most 4096"), "4096", True),
        ("openai", "temperature", error(400, "No", param="temperature"), "json_schema", True),
        ("openai", "reasoning_effort", NO_FIELD, "temperature", True),
        ("anthropic", "json_schema", error(400, "output_config.format: no"), "effort", False),
        ("anthropic", "effort", error(400, "output_config.effort: no"), "json_schema", True),
        ("anthropic", "output_config", error(400, "output_config: unknown"), "temperature", True),
        ("anthropic", "temperature", error(400, "`temperature` is deprecated"), "effort", True),
        ("anthropic", "cache_control", error(400, "cache_control: unknown"), "effort", False),
        ("anthropic", "9000", error(400, "max_tokens: 9000 > 8192 for x-3-2024"), "8192", True),
    ],
)
def test_what_a_server_refuses_is_learned_once(kind, refused, refusal, kept, warns, caplog):
    with Loopback(refusing(refused, refusal)) as server:
        client = connect(server, kind, max_tokens=9000, temperature=0.5, reasoning_effort="low")
        assert ask_many(client, 4, at_once=4, schema=SCHEMA) == ["fine"] * 4
        before = len(server.requests)
        ask(client, question(schema=SCHEMA))
    assert len(server.requests) == before + 1
    assert kept in str(server.requests[-1].body)
    assert [record.name for record in caplog.records] == ["misstep"] * warns


def test_a_vague_refusal_of_one_request_does_not_cost_the_others_their_schema():
    vague = error(400, "Bad Request")
    with Loopback([vague, vague, "fine", vague]) as server:
        client = connect(server, cache=False)
        with pytest.raises(UnscoredError):
            ask(client, question(schema=SCHEMA))
        assert ask(client, question(schema=SCHEMA)) == "fine"
        with pytest.raises(UnscoredError):
            ask(client, question(schema=SCHEMA))
    assert ["response_format" in each.body for each in server.requests] == [True, False, True, True]


def test_a_cap_is_never_dropped():
    refusal = error(400, "Neither max_tokens nor max_completion_tokens is known")
    with Loopback(refusing("max_", refusal)) as server, pytest.raises(UnscoredError):
        ask(connect(server, max_tokens=900))
    assert len(server.requests) == 2


def test_our_own_cap_makes_room_once_an_error_shows_the_window():
    with Loopback([error(400, "The maximum context length is 8192"), "fine"]) as server:
        ask_many(connect(server, "anthropic"), 2)
    assert [request.body["max_tokens"] for request in server.requests] == [16_384, 2048]


def test_256_calls_can_be_open_together():
    everyone = threading.Barrier(256, timeout=60)
    with Loopback(lambda _: f"number {everyone.wait()}") as server:
        assert len(set(ask_many(connect(server), 256, at_once=256))) == server.most_at_once == 256


@pytest.mark.parametrize("spec", ["openai", "openai:", "nobody:judge"])
def test_a_spec_without_a_known_back_end_and_a_model_is_explained(spec):
    with pytest.raises(MisstepError, match="openai:MODEL"):
        ChatClient(spec, Meter())


def test_making_a_client_loads_neither_the_http_client_nor_the_price_table():
    code = (
        "import sys; from misstep.models.client import ChatClient, Meter;"
        "[ChatClient(spec, Meter()) for spec in ('openai:a', 'anthropic:b')];"
        "sys.exit(bool({'aiohttp', 'genai_prices', 'httpx2'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("option", ["max_tokens", "deadline", "context_window"])
def test_a_size_must_be_positive(option):
    with Loopback() as server, pytest.raises(MisstepError, match=option.replace("_", "-")):
        connect(server, **{option: 0})
