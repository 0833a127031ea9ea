"""Addresses, keys, limits and failures."""

import pytest

from misstep.core.errors import FatalServiceError, MisstepError
from tests.loopback import Reply
from tests.publish.folders import graded, invoke, publish, span, traced
from tests.publish.services import LOGIN, SECRET_KEY, Langfuse, Phoenix, Receiver

OTLP = "OTEL_EXPORTER_OTLP"
EVERY_SERVICE = pytest.mark.parametrize("make", [Phoenix, Langfuse, Receiver])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return graded(tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Phoenix(unknown=[span(2)]),
        lambda: Langfuse(refuses=[span(2)]),
        lambda: Langfuse(refuses=[span(2)], takes_lists=False),
    ],
)
def test_one_refused_score_is_named_and_the_rest_arrive(run, make):
    with make() as service:
        done = publish(run, service, status=3)
    assert (done["sent"], done["failed"], len(service.kept)) == (4, 1, 4)
    [failure] = done["failures"]
    assert (failure["span_id"], failure["step"], failure["certain"]) == (span(2), 3, True)
    assert f"failed misstep.mine.step of run1 step 3: {failure['cause']}" in done["told"]


def test_phoenix_names_more_unknown_spans_than_a_message_shows():
    numbers = range(1, 91)
    with Phoenix(unknown=map(span, numbers[1:])) as phoenix:
        done = publish(graded("run", [traced(spans=numbers)]), phoenix, status=3)
    assert (done["sent"], done["failed"], len(phoenix.requests)) == (3, 89, 3)


def test_an_older_langfuse_is_offered_only_one_list(run):
    with Langfuse(takes_lists=False) as langfuse:
        assert publish(run, langfuse)["sent"] == 5
    assert [type(request.body) for request in langfuse.requests] == [list] + [dict] * 5


def test_otlp_partial_success_is_counted_and_never_sent_again(run):
    with Receiver(refuses=[span(2)]) as receiver:
        done = publish(run, receiver, status=3)
    assert (done["sent"], done["failed"], len(receiver.requests)) == (4, 1, 1)
    assert [each["certain"] for each in done["failures"]] == [False] * 5
    assert "failed 1 of the 5 " in done["told"]
    assert "over quota" in done["told"]


@pytest.mark.parametrize("status", [400, 500])
def test_otlp_retries_only_what_its_specification_allows(run, status):
    with Receiver(first=[Reply("bad", status)]) as receiver:
        assert publish(run, receiver, status=3)["failed"] == 5
    assert len(receiver.requests) == 1


@EVERY_SERVICE
def test_passing_trouble_and_a_smaller_limit_lose_nothing(run, make):
    limited = Reply("slow down", 429, {"retry-after": "0"})
    trouble = [limited, Reply(reset=True), Reply("busy", 503), Reply("too large", 413)]
    with make(first=trouble) as service:
        assert publish(run, service)["sent"] == len(service.kept) == 5


def test_batches_keep_under_the_limit_in_bytes():
    runs = [traced(n, (2 * n, 2 * n + 1)) for n in range(1, 26)]
    with Langfuse() as langfuse:
        assert publish(graded("run", runs, reason="\1" * 5000), langfuse)["sent"] == 100
    sizes = [int(request.headers["content-length"]) for request in langfuse.requests]
    assert max(sizes) < 1 << 20 < sum(sizes)


def test_a_service_that_keeps_failing_stops_the_command(run):
    with (
        Phoenix(first=[Reply("broken", 500)] * 12) as phoenix,
        pytest.raises(FatalServiceError, match=r"keeps failing.*broken.*\n.*before that: 0"),
    ):
        publish(run, phoenix)


def test_a_request_that_hangs_fails_at_the_deadline(run):
    with Langfuse(first=[Reply(hang=True)]) as langfuse:
        done = publish(run, langfuse, "--deadline", 0.05, status=3)
    assert (done["failed"], done["told"].count("--deadline")) == (5, 5)


@EVERY_SERVICE
@pytest.mark.parametrize("status", [200, 302, 404])
def test_a_web_page_is_not_taken_for_success(run, make, status):
    page = Reply(status=status, body="<!doctype html>Sign in", headers={"location": "/login"})
    with make(first=[page]) as service, pytest.raises(FatalServiceError, match="--endpoint"):
        publish(run, service)
    assert not service.lookups


@pytest.mark.parametrize(
    ("make", "address", "path", "key", "value", "header"),
    [
        (Phoenix, "PHOENIX_COLLECTOR_ENDPOINT", "/v1/traces", "PHOENIX_API_KEY", "k3y-0f-px", None),
        (Phoenix, "PHOENIX_ENDPOINT", "/", "PHOENIX_CLIENT_HEADERS", "a=k3y%2D0f-px", "a"),
        (Langfuse, "LANGFUSE_HOST", "", "LANGFUSE_SECRET_KEY", SECRET_KEY, None),
        (Receiver, f"{OTLP}_ENDPOINT", "", f"{OTLP}_HEADERS", "a=k3y-0f-px", "a"),
        (Receiver, f"{OTLP}_LOGS_ENDPOINT", "/v1/logs", f"{OTLP}_LOGS_HEADERS", "a=k3y-0f-px", "a"),
    ],
)
def test_the_usual_variables_are_used_and_no_key_is_shown(
    run, monkeypatch, make, address, path, key, value, header
):
    secret = LOGIN if make is Langfuse else "k3y-0f-px"
    arguments = (run, "--to", make.to, "--annotator", "code")
    with make(first=[Reply(f"{secret} or {SECRET_KEY} is wrong", 401)]) as service:
        monkeypatch.setenv(address, service.url + path)
        monkeypatch.setenv(key, value)
        with pytest.raises(FatalServiceError, match=rf"\[hidden\] or \[hidden\] is wrong.*{key}"):
            invoke(*arguments)
        assert invoke(*arguments).exit_code == 0
    assert service.requests[-1].headers[header or "authorization"].endswith(secret)


@pytest.mark.parametrize("value", ["k3y-0f-px", "a=k3y-0f-px%0Ab", "a=k3y-0f-px\N{EM DASH}"])
def test_a_malformed_header_is_refused_and_not_shown(run, monkeypatch, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", value)
    with Receiver() as receiver, pytest.raises(MisstepError, match="OTLP_HEADERS") as raised:
        publish(run, receiver)
    assert "k3y" not in str(raised.value)
