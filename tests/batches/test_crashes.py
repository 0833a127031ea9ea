"""However the answer to a submission is lost, no request is paid for twice."""

import subprocess

import pytest

from misstep.grading.executors.batch import remote
from tests.batches.services import Services
from tests.batches.support import BOTH, by_batch, is_waiting, judging, to_the_end, write_runs
from tests.support import COMMAND

pytestmark = pytest.mark.slow

BAD_GATEWAY = 502, {"error": {"message": "Bad gateway"}}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(remote, "seconds_to_appear", lambda _: 0)


def add_strangers(services, judge, count, size):
    """Batches of someone who shares the account."""
    body = {"model": "m", "messages": [{"content": "stranger, these steps: 1"}]}
    form, file = ("body", "theirs") if judge.startswith("openai") else ("params", None)
    for _ in range(count):
        services.add([{"custom_id": f"theirs-{n}", form: body} for n in range(size)], file)


def ours(lines):
    return [line for line in lines if not line["custom_id"].startswith("theirs")]


def lose_the_answer(services, judge, *, made):
    usual = services.on_create
    services.on_create = lambda make: (made and make(), BAD_GATEWAY)[1]
    result = by_batch(judge, services)
    services.on_create = usual
    assert is_waiting(result)
    assert "not known whether" in result.stderr


@pytest.mark.parametrize("judge", BOTH)
def test_a_kill_just_after_submitting(judge):
    write_runs(3)

    def make_then_kill(make):
        made = make()
        process.kill()
        process.wait()
        return made

    with Services(judging) as services:
        add_strangers(services, judge, 2, size=3)
        usual, services.on_create = services.on_create, make_then_kill
        flags = ["--judge", judge, "--base-url", services.url, "--out", "run", "--batch"]
        process = subprocess.Popen([*COMMAND, "grade", "runs.jsonl", *flags])
        assert process.wait(60) == -9
        services.on_create = usual
        add_strangers(services, judge, 3, size=3)
        assert is_waiting(by_batch(judge, services))
        rounds = to_the_end(judge, services)
    assert rounds[-1].returncode == 0
    assert (len(services.batches), len(ours(services.billed))) == (6, 3)


@pytest.mark.parametrize("judge", BOTH)
def test_a_batch_that_never_arrived_is_sent_once_that_is_sure(judge):
    write_runs(3)
    with Services(judging) as services:
        lose_the_answer(services, judge, made=False)
        add_strangers(services, judge, 1, size=3)
        services.end()
        sent, done = to_the_end(judge, services)
    assert "Looking again in" in sent.stderr
    assert (done.returncode, len(ours(services.billed))) == (0, 3)


@pytest.mark.parametrize("judge", BOTH)
def test_a_batch_that_is_listed_late_and_in_few_words_is_not_sent_again(judge, monkeypatch):
    write_runs(2)
    with Services(judging) as services:
        lose_the_answer(services, judge, made=True)
        services.end()
        services.left_out = {"request_counts", "input_file_id", "has_more"}
        late = services.batches.pop()
        monkeypatch.setattr(
            remote, "seconds_to_appear", lambda _: services.batches.append(late) or 0
        )
        assert by_batch(judge, services).returncode == 0
    assert len(services.batches) == 1


def test_a_list_whose_pages_do_not_turn_stops_the_run():
    write_runs(1)
    with Services(judging) as services:
        lose_the_answer(services, "openai:m", made=True)
        add_strangers(services, "openai:m", 2, size=1)
        get = services.get
        services.get = lambda path, _, key: get(path, {}, key)
        stopped = by_batch("openai:m", services)
    assert (stopped.returncode, len(services.batches)) == (2, 3)
    assert "lists only its newest batches" in stopped.stderr


@pytest.mark.parametrize("judge", BOTH)
@pytest.mark.parametrize("is_confirmed", [True, False])
def test_another_key_stops_the_run_rather_than_pay_again(judge, is_confirmed, monkeypatch):
    variable = f"{judge.partition(':')[0].upper()}_API_KEY"
    write_runs(2)
    with Services(judging) as services:
        monkeypatch.setenv(variable, "the-first-key")
        if is_confirmed:
            by_batch(judge, services)
        else:
            lose_the_answer(services, judge, made=True)
        monkeypatch.setenv(variable, "the-second-key")
        stopped = by_batch(judge, services)
        assert stopped.returncode == 2
        assert variable in stopped.stderr
        monkeypatch.setenv(variable, "the-first-key")
        assert to_the_end(judge, services)[-1].returncode == 0
    assert len(services.batches) == 1


@pytest.mark.parametrize(("status", "exit"), [(429, 3), (400, 2)])
def test_a_plain_refusal_leaves_no_doubt(status, exit):
    write_runs(2)
    with Services(judging) as services:
        usual = services.on_create
        services.on_create = lambda _: (status, {"error": {"message": "Not now"}})
        refused = by_batch("anthropic:m", services)
        assert refused.returncode == exit
        assert "Not now" in refused.stderr
        services.on_create = usual
        assert len(to_the_end("anthropic:m", services)) == 2
