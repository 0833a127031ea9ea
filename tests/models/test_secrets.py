"""Keys and addresses: where they come from, and where they must never go."""

import json
import logging
import traceback
from base64 import b64encode

import pytest

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.models.chat import ChatSettings
from misstep.models.client import ChatClient
from misstep.models.endpoint import Endpoint
from misstep.models.meter import Meter
from tests.loopback import Loopback, Reply
from tests.models.asking import ask, ask_many, connect, error

KEY = "made/up-7Qm2Zx81LpVb"


@pytest.mark.parametrize(
    "variable", ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
)
def test_the_sdks_usual_variables_are_used(variable, monkeypatch):
    service = variable.partition("_")[0]
    with Loopback() as server:
        monkeypatch.setenv(f"{service}_BASE_URL", server.url)
        monkeypatch.setenv(variable, f"{KEY}\n")
        client = ChatClient(f"{service.lower()}:judge", Meter())
        assert client.fingerprint["address"].startswith("http://127.0.0.1")
        ask(client)
    assert any(value.endswith(KEY) for value in server.requests[0].headers.values())


def test_base_url_comes_before_the_variable(kind, monkeypatch):
    with Loopback("variable") as other, Loopback("flag") as server:
        monkeypatch.setenv(f"{kind.upper()}_BASE_URL", other.url)
        assert ask(connect(server, kind)) == "flag"


@pytest.mark.parametrize("host", ["api.openai.com", "api.anthropic.com", "openrouter.ai"])
def test_a_hosted_service_needs_a_key(host):
    with pytest.raises(FatalServiceError, match="Set OPENAI_API_KEY"):
        Endpoint(f"https://{host}/v1", ("OPENAI_API_KEY",), "OPENAI_CUSTOM_HEADERS").check_key()


@pytest.mark.parametrize("key", [f"{KEY}\nsecond line", f"“{KEY}”"])
def test_a_mangled_key_is_explained_but_not_shown(key, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with Loopback() as server, pytest.raises(FatalServiceError, match="OPENAI_API_KEY") as raised:
        ask(connect(server))
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("url", ["localhost:8000", "http://", f"http://me:{KEY}@127.0.0.1:port"])
def test_a_bad_address_is_explained_but_not_shown(url, kind):
    with pytest.raises(MisstepError, match="--base-url") as raised:
        ChatClient(f"{kind}:judge", Meter(), ChatSettings(url))
    assert KEY not in str(raised.value)


ECHOES = {
    "bad key": Reply(f"Incorrect API key: {KEY}", 401),
    "header": Reply(KEY, headers={"x-echo": KEY}),
    "fault": Reply(status=500, body=f"<pre>Bearer {KEY}</pre>"),
    "where the message is cut": Reply("x" * 485 + KEY, 400),
    "masked": Reply("Incorrect API key: sk-ab***7Qm2Z", 401),
    "warning": [error(400, f"No temperature for {KEY}"), "fine"],
    "finish reason": Reply("{}", finish=KEY),
    "reply": Reply(f"Your key is {KEY}"),
    "escaped in a reply": Reply(json.dumps(KEY).replace("/", "\\/").replace("-", "\\u002D")),
}


@pytest.mark.parametrize("name", ECHOES)
def test_a_key_that_the_server_repeats_goes_nowhere(name, kind, monkeypatch, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)
    with Loopback(ECHOES[name]) as server:
        client = connect(server, kind, temperature=0)
        (outcome,) = ask_many(client, 1)
    shown = outcome if isinstance(outcome, str) else "".join(traceback.format_exception(outcome))
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert "[hidden]" in shown + caplog.text
    assert "7Qm2Z" not in f"{shown} {caplog.text} {stored} {client.fingerprint}"


def test_a_stand_in_key_does_not_spoil_replies(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with Loopback('{"category": "none"}') as server:
        assert ask(connect(server)) == '{"category": "none"}'


def test_credentials_in_an_address_are_sent_but_never_shown(kind, caplog):
    caplog.set_level(logging.DEBUG)
    login = b64encode(b"me:pass-7Qm2Z").decode()
    with Loopback(Reply(f"Not pass-7Qm2Z, {login} or query-7Qm2Z", 401)) as server:
        url = server.url.replace("//", "//me:pass-7Qm2Z@") + "?key=query-7Qm2Z"
        client = ChatClient(f"{kind}:judge", Meter(), ChatSettings(url))
        (outcome,) = ask_many(client, 1)
    assert server.requests[0].headers["authorization"] == f"Basic {login}"
    assert server.requests[0].path.endswith("?key=query-7Qm2Z")
    assert client.fingerprint == connect(server, kind).fingerprint
    assert str(outcome).count("[hidden]") == 3
    assert "7Qm2Z" not in f"{outcome} {caplog.text}"
