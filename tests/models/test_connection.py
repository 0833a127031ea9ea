"""Calls go out as the official SDKs would send them, by the same proxies and certificates."""

import asyncio
import io
import os
import ssl
import subprocess
from base64 import b64encode

import pytest

from misstep.core.errors import FatalServiceError
from misstep.models.backends import load_backend
from misstep.models.chat import Settings
from misstep.models.failures import Kind
from tests.loopback import Loopback, Reply
from tests.models.asking import SCHEMA, ask, connect, question, run
from tests.support import program

_OWN_TO_A_CLIENT = ("x-stainless", "user-agent", "accept-encoding", "connection", "content-length")
_GATEWAY = "X-Team: blue: dark\nno colon\nAUTHORIZATION: Token made-up"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


async def send_by_sdk(kind, body):
    if kind == "openai":
        from openai import AsyncOpenAI

        async with AsyncOpenAI() as sdk:
            await sdk.chat.completions.create(**body)
    else:
        from anthropic import AsyncAnthropic

        async with AsyncAnthropic(timeout=60) as sdk:
            await sdk.messages.create(**body)


@pytest.mark.parametrize(
    ("kind", "variables"),
    [
        ("openai", {"API_KEY": "made-up"}),
        ("openai", {"API_KEY": "made-up", "ORG_ID": "org-1", "PROJECT_ID": "proj-1"}),
        ("openai", {"API_KEY": "made-up", "CUSTOM_HEADERS": _GATEWAY}),
        ("anthropic", {"API_KEY": "made-up", "AUTH_TOKEN": "passed-over"}),
        ("anthropic", {"AUTH_TOKEN": "made-up"}),
        ("anthropic", {"API_KEY": "made-up", "CUSTOM_HEADERS": _GATEWAY}),
    ],
)
def test_a_request_is_the_one_that_the_sdk_makes(kind, variables, monkeypatch):
    with Loopback() as server:
        url = server.url if kind == "openai" else server.url.removesuffix("/v1")
        for name, value in (variables | {"BASE_URL": url}).items():
            monkeypatch.setenv(f"{kind.upper()}_{name}", value)
        backend = load_backend(f"{kind}:judge", Settings(reasoning_effort="low"))
        run(backend.connection, backend.send(question(schema=SCHEMA), 900))
        asyncio.run(send_by_sdk(kind, server.requests[0].body))
    for request in server.requests:
        for name in [name for name in request.headers if name.startswith(_OWN_TO_A_CLIENT)]:
            del request.headers[name]
    ours, theirs = server.requests
    assert ours == theirs


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_proxy_is_used_with_its_password(variable, monkeypatch):
    with Loopback("direct") as server, Loopback("by proxy") as proxy:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1").replace("http://", "me:word@"))
        assert ask(connect(server)) == "by proxy"
    (request,) = proxy.requests
    assert request.path == f"{server.url}/chat/completions"
    assert request.headers["proxy-authorization"] == f"Basic {b64encode(b'me:word').decode()}"


@pytest.mark.parametrize("exempt", ["*", "example.com, 127.0.0.1", "127.0.0.0/8"])
def test_no_proxy_is_heeded(exempt, monkeypatch):
    with Loopback("direct") as server, Loopback("by proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", exempt)
        assert ask(connect(server)) == "direct"


def test_a_proxy_that_gives_no_tunnel_stops_the_run_and_keeps_its_password(monkeypatch):
    with Loopback() as server, Loopback() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:pass-7Qm2Z@"))
        server.url = server.url.replace("http:", "https:")
        with pytest.raises(FatalServiceError, match="cannot connect") as raised:
            ask(connect(server))
    assert "7Qm2Z" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("ALL_PROXY", "pigeon://127.0.0.1", "http://HOST:PORT"),
        ("OPENAI_CUSTOM_HEADERS", "Two words: 7Qm2Z", "a header holds"),
        ("SSL_CERT_FILE", "absent.pem", "No such file"),
    ],
)
def test_a_setting_that_cannot_work_is_explained(variable, value, words, monkeypatch):
    monkeypatch.setenv(variable, value)
    with Loopback() as server, pytest.raises(FatalServiceError, match=words):  # noqa: PT012
        server.url = server.url.replace("http:", "https:")
        ask(connect(server))


def test_a_certificate_is_checked_against_the_users_own_authority(monkeypatch, tmp_path):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    with Loopback("fine", tls=tls) as server:
        with pytest.raises(FatalServiceError, match="certificate"):
            ask(connect(server))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert ask(connect(server)) == "fine"


def test_a_redirect_is_followed_and_the_key_stays_with_its_own_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with Loopback("moved") as other:
        moved = Reply(status=307, headers={"location": f"{other.url}/chat/completions"})
        with Loopback(moved) as server:
            assert ask(connect(server)) == "moved"
            backend = load_backend("openai:judge", Settings(server.url))
            run(backend.connection, backend.connection.post(other.url, server.requests[0].body))
    assert ["authorization" in request.headers for request in other.requests] == [False, False]


def test_a_download_replaces_the_files_content_and_an_error_leaves_it():
    file = io.BytesIO(b"from a try that broke off")
    with Loopback(pages={"/v1/file": Reply(body=b"whole")}) as server:
        connection = load_backend("openai:judge", Settings(server.url)).connection
        assert run(connection, connection.request("GET", "/file", into=file)).failure is None
        missing = run(connection, connection.request("GET", "/other", into=file))
        assert missing.failure.kind is Kind.DENIED
    assert file.getvalue() == b"whole"
