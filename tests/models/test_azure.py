"""Azure OpenAI, on a loopback stand-in."""

import openai
import pytest

from misstep.core.errors import FatalServiceError
from misstep.core.trajectory import FunctionDefinition, Tool
from misstep.judges.base import JudgeOptions
from misstep.judges.registry import load_judge
from misstep.models.chat import ChatSettings
from misstep.models.client import ChatClient
from misstep.models.meter import Meter
from tests.loopback import Loopback, Reply
from tests.models.asking import ask, connect, error, question, run

KEY = "0123456789abcdef-made-up"
V1 = "/openai/v1/chat/completions"
DATED = "/openai/deployments/mine/chat/completions?api-version=2026-10-01"


@pytest.fixture
def azure(monkeypatch):
    with Loopback() as server:
        server.root = server.url.removesuffix("/v1")
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root + "/")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
        yield server


def client(base_url=None, model="mine"):
    made = ChatClient(f"openai:{model}", Meter(), ChatSettings(base_url, deadline=5))
    assert made.fingerprint["address"].startswith("http://127.0.0.1:")  # Before anything is sent.
    return made


@pytest.mark.parametrize("token", [None, "a-made-up-token"])
def test_the_variables_alone_reach_what_the_sdk_reaches(azure, monkeypatch, token):
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-10-01")
    if token:
        monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", token)
    ask(client())
    openai.AzureOpenAI().chat.completions.create(**azure.requests[0].body)
    ours, theirs = (
        (each.path, each.headers.get("api-key"), each.headers.get("authorization"))
        for each in azure.requests
    )
    assert ours == theirs == (DATED, None if token else KEY, token and f"Bearer {token}")


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", V1),
        ("/openai/", V1),
        ("/openai/v1/", V1),
        (V1, V1),
        (DATED, DATED),
        ("/openai/deployments/mine?api-version=2026-10-01", DATED),
        ("/openai/responses?api-version=2026-10-01", DATED),
    ],
)
def test_each_form_of_address(azure, monkeypatch, given, path):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-openai-itself")
    ask(client(azure.root + given))
    [sent] = azure.requests
    assert (sent.path, sent.headers["api-key"]) == (path, KEY)
    assert "authorization" not in sent.headers


def test_responses_go_to_the_resource_and_name_the_deployment(azure):
    azure.script = [error(400, "To use function tools, use /v1/responses"), "Done."]
    made = client(azure.root + DATED, "gpt-6-sol")
    run(made, made.sample(question(tools=(Tool(FunctionDefinition("a")),))))
    sent = azure.requests[1]
    assert (sent.path, sent.body["model"]) == ("/openai/responses?api-version=2026-10-01", "mine")


def test_the_key_is_hidden_and_reaches_no_other_server(azure):
    azure.script = error(401, f"Access denied for {KEY}")
    with pytest.raises(FatalServiceError, match=r"for \[hidden\].*AZURE_OPENAI_API_KEY"):
        ask(client())
    with Loopback(f"It is {KEY}") as other:
        azure.script = Reply(status=307, headers={"location": f"{other.url}/chat/completions"})
        assert ask(client()) == "It is [hidden]"
        ask(connect(other))
    assert [KEY in str(each.headers) for each in other.requests] == [False, False]


def test_a_key_for_openai_keeps_openai_the_default_and_workers_get_azures(azure, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-openai-itself")
    judge = load_judge("openai:m", JudgeOptions(), Meter())  # It is never asked.
    assert judge.fingerprint["address"] == "https://api.openai.com/v1"
    assert "AZURE_OPENAI_API_KEY".startswith(judge.traits.variables)
