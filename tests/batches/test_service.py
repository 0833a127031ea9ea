"""`--batch`, when the service is sound and when it is not."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from misstep.grading.executors.batch.services import AnthropicBatches, OpenAIBatches
from tests.batches.services import EXPIRED, LOST, Services
from tests.batches.support import (
    BOTH,
    by_batch,
    command,
    grade,
    is_waiting,
    judging,
    statuses,
    to_the_end,
    verdicts,
    write_runs,
)
from tests.llm.support import answer, step
from tests.loopback import Loopback, Reply
from tests.support import say, user, write_jsonl

pytestmark = pytest.mark.slow


def sizes(services):
    return [len(batch.lines) for batch in services.batches]


@pytest.mark.parametrize("judge", BOTH)
def test_submit_leave_and_collect_with_one_command(judge):
    write_runs(5)
    flags = ("--price", "2,10", "--fail-on", "error")
    faulty = answer(step(1, -1), step(2, 1))
    with Services(lambda request: Reply(faulty, usage=(1000, 100))) as services:
        for _ in range(2):
            waiting = by_batch(judge, services, *flags)
            assert waiting.returncode == 3
            assert waiting.stdout.startswith("Waiting: 5 of 5 runs")
        assert {(v["error"], "step_labels" in v and any(v["step_labels"])) for v in verdicts()} == {
            ("waiting for a reply from a batch", False)
        }
        services.end()
        done = by_batch(judge, services, *flags)
        again = by_batch(judge, services, *flags)
    assert (done.returncode, again.returncode) == (1, 1)
    assert "5 model calls" in done.stderr
    assert "$0.0075" in done.stderr  # Half of 5 x (1000 x 2 + 100 x 10) millionths.
    assert "model calls" not in again.stderr
    assert (statuses(), sizes(services)) == (["done"] * 5, [5])


def awkward(request):
    """Run 0 needs two more askings, run 1 never gets an answer, and long prompts overflow."""
    text = request.text
    if "temperature" in request.body:
        return Reply("temperature is not supported with this model", status=400)
    if len(text) > 17_000:
        return Reply("prompt is too long: 9000 tokens > 4000 maximum", status=400)
    if "task 1." in text or ("task 0." in text and "could not be used" not in text):
        return "I would rather not."
    if "task 2." in text and "could not be used" not in text:
        return Reply(judging(request), finish="length")
    return Reply("Flagged.", status=400) if "task 3." in text else judging(request)


@pytest.mark.parametrize("judge", BOTH)
def test_verdicts_and_paid_requests_are_those_of_a_live_run(judge):
    write_runs(6, long=1)
    flags = ("--no-cache", "--temperature", "0.5")
    with Loopback(awkward) as server:
        live = grade(judge, "--base-url", server.url, *flags, out="live")
    with Services(awkward) as services:
        rounds = to_the_end(judge, services, *flags)
        paid = len(services.billed)
        assert by_batch(judge, services, *flags).returncode == 3
    assert rounds[-1].returncode == live.returncode == 3
    assert verdicts() == verdicts("live")
    assert statuses() == ["done", "unscored", "done", "unscored", "done", "done"]
    good = [each.body for each in server.requests if getattr(awkward(each), "status", 200) == 200]
    billed = [line.get("body") or line["params"] for line in services.billed]
    # Our own cap falls once a refusal shows the window, and when that is depends on timing.
    assert {body.pop("max_tokens", 0) for body in billed} == {b.pop("max_tokens", 0) for b in good}
    assert sorted(map(json.dumps, billed)) == sorted(map(json.dumps, good))
    assert len(billed) == paid > 10


def test_a_third_asking_is_a_new_request():
    write_runs(1)
    bad = iter(["No.", "No."])
    with Services(lambda request: next(bad, None) or judging(request)) as services:
        assert to_the_end("openai:m", services)[-1].returncode == 0
    assert sizes(services) == [1, 1, 1]


@pytest.mark.parametrize("critic", ["--critic", "--no-critic"])
def test_votes_share_a_batch(critic):
    write_runs(2)
    script = (lambda _: r"\boxed{1}") if critic == "--critic" else judging
    flags = ("--votes", 3, critic)
    with Services(script) as services, Loopback(script) as server:
        to_the_end("openai:m", services, *flags)
        assert grade("openai:m", "--base-url", server.url, *flags, out="live").returncode == 0
    assert (verdicts(), sizes(services)) == (verdicts("live"), [6])


def test_a_panel_sends_a_batch_to_each_member_at_once():
    runs = [{"messages": [user(f"t{n}"), say("a"), say("b")]} for n in range(12)]
    write_jsonl("runs.jsonl", [run | {"step_labels": {1: 1, 2: -1}} for run in runs])
    with Loopback(judging) as server:
        for name, judge in zip("ab", BOTH, strict=True):
            grade(judge, "--base-url", server.url, out=name)
        command("panel", "fit", "a", "b", "--labels", "runs.jsonl", "--out", "panel.json")
        assert grade("panel:panel.json", out="live").returncode == 0
    with Services(judging) as services:
        assert len(to_the_end("panel:panel.json", services)) == 2
    assert (verdicts(), sizes(services)) == (verdicts("live"), [12, 12])


@pytest.mark.parametrize("judge", BOTH)
def test_failed_expired_and_lost_requests_are_sent_again_but_not_for_ever(judge):
    write_runs(5)
    once = {"task 0.": EXPIRED, "task 1.": LOST, "task 2.": Reply("Overloaded", status=529)}

    def script(request):
        task = next((task for task in once if task in request.text), None)
        return EXPIRED if "task 3." in request.text else once.pop(task, None) or judging(request)

    with Services(script) as services:
        rounds = to_the_end(judge, services)
        assert "no result for 1 of its requests" in rounds[1].stderr
        assert (rounds[-1].returncode, sizes(services)) == (3, [5, 4, 1])
        assert statuses() == ["done", "done", "done", "unscored", "done"]
        assert "expired" in verdicts()[3]["error"]

        services.script = judging
        assert not is_waiting(by_batch(judge, services))
        assert to_the_end(judge, services, "--fresh")[-1].returncode == 0
    assert sizes(services) == [5, 4, 1, 1]


@pytest.mark.parametrize(
    ("judge", "kind"), [("openai:m", OpenAIBatches), ("anthropic:m", AnthropicBatches)]
)
def test_batches_are_split_by_count_and_by_size(judge, kind, monkeypatch):
    write_runs(7)
    with Services(judging) as services:
        monkeypatch.setattr(kind, "most_requests", 3)
        assert len(to_the_end(judge, services)) == 2
        assert sizes(services) == [3, 3, 1]
        monkeypatch.setattr(kind, "most_bytes", limit := services.sizes[0] - 100)
        assert to_the_end(judge, services, "--fresh", "--no-cache")[-1].returncode == 0
    assert sizes(services)[3:] == [2, 2, 2, 1]
    assert max(services.sizes[3:]) <= limit


def test_results_that_come_damaged_or_late_are_fetched_again_rather_than_paid_for():
    write_runs(3)
    with Services(lambda ask: EXPIRED if "task 0." in ask.text else judging(ask)) as services:
        by_batch("openai:m", services)
        services.end()
        results, get = services.batches[0].results, services.get
        whole, errors = results.pop("output"), results.pop("error")
        assert "names no file of them yet" in by_batch("openai:m", services).stderr
        results["output"] = ["<html>Sign in</html>"]
        assert "hold none of its requests" in by_batch("openai:m", services).stderr

        def cut_off_once(path, *rest):
            status, body = get(path, *rest)
            if "-output" in path:
                results["output"] = whole
            return status, body

        results.update(output=[whole[0], "cut off"], error=errors)
        services.get, services.script = cut_off_once, judging
        assert "Downloading the results of batch_0 again" in by_batch("openai:m", services).stderr
        services.end()
        assert by_batch("openai:m", services).returncode == 0
    assert sizes(services) == [3, 1]


def test_only_a_crash_needs_the_list_of_batches():
    write_runs(1)
    with Services(judging) as services:
        get = services.get
        services.get = lambda path, *rest: get(path + "-not" * path.endswith("batches"), *rest)
        assert to_the_end("anthropic:m", services)[-1].returncode == 0


def test_a_server_with_no_batches_says_what_to_do():
    write_runs(1)
    with Services(judging) as services:
        services.on_create = lambda _: (404, {"detail": "Not Found"})
        refused = by_batch("anthropic:m", services)
    assert refused.returncode == 2
    assert "leave out --batch" in refused.stderr


def test_a_full_queue_is_fed_in_parts():
    write_runs(6)
    said = "Enqueued token limit reached for m in organization o. Limit: 5,000 enqueued tokens."
    with Services(judging) as services:
        by_batch("openai:m", services)
        services.end("failed", {"code": "token_limit_exceeded", "message": said})
        assert "about 4,000 tokens" in by_batch("openai:m", services).stderr
        assert to_the_end("openai:m", services)[-1].returncode == 0
    assert sum(sizes(services)[1:]) == 6
    assert 1 < max(sizes(services)[1:]) < 6


@pytest.mark.parametrize(
    ("judge", "ending", "reply", "words"),
    [
        ("openai:m", ("failed", {"code": "x", "message": "No such model"}), None, "No such model"),
        ("openai:m", ("cancelled",), EXPIRED, "was cancelled"),
        ("anthropic:m", ("cancelled",), EXPIRED, "was cancelled"),
        ("anthropic:m", (), Reply("Your credit balance is too low", status=402), "Add credit"),
    ],
)
def test_a_batch_that_is_stopped_ends_the_loop_and_loses_nothing(judge, ending, reply, words):
    write_runs(3)
    with Services(lambda ask: judging(ask) if "task 0." in ask.text else reply) as services:
        by_batch(judge, services)
        services.end(*ending)
        stopped = by_batch(judge, services)
        assert (stopped.returncode, sizes(services)) == (2, [3])
        assert words in stopped.stderr
        services.script = judging
        assert to_the_end(judge, services)[-1].returncode == 0
    assert len(services.billed) == 3


def test_the_cost_limit_holds_over_all_rounds():
    write_runs(10)
    # A reply costs $0.40, and could cost $0.50.
    flags = ("--price", "0,1000", "--max-tokens", 1000, "--max-cost")
    with Services(lambda request: Reply(judging(request), usage=(9, 800))) as services:
        for _ in range(2):
            assert "keeps some requests back" in by_batch("openai:m", services, *flags, 2.15).stderr
        last = to_the_end("openai:m", services, *flags, 2.15)[-1]
        assert (last.returncode, sizes(services)) == (3, [4, 1])
        assert "$0.1500 is left of the $2.15 limit" in last.stderr
        assert statuses().count("done") == 5
        assert to_the_end("openai:m", services, *flags, 5)[-1].returncode == 0
    assert len(services.billed) == 10


def test_a_dry_run_halves_the_price_and_touches_nothing():
    write_runs(3)
    with Services(judging) as services:
        flags = ("--dry-run", "--price")
        half = by_batch("openai:m", services, *flags, "20,80")
        assert half.stdout == grade("openai:m", *flags, "10,40").stdout
    assert "$0.0" in half.stdout
    assert not services.files
    assert not Path("run").exists()


def test_a_command_that_would_abandon_a_batch_is_refused():
    write_runs(2)
    with Services(judging) as services:
        by_batch("openai:m", services)
        for flags in ([], ["--write-requests", "asks.jsonl"], ["--batch", "--temperature", 1]):
            refused = grade("openai:m", "--base-url", services.url, *flags)
            assert "a batch that this command would not collect" in refused.stderr
        assert to_the_end("openai:m", services, "--max-tokens", 9)[-1].returncode == 2
    assert sizes(services) == [2]


def test_a_forgotten_flag_does_not_pay_for_everything_again():
    write_runs(2)
    flags = ("--mask", "task")
    with Services(judging) as services:
        by_batch("openai:m", services, *flags)
        services.end()
        stopped = by_batch("openai:m", services)
        assert (stopped.returncode, sizes(services)) == (2, [2])
        assert "needs none of the requests that were sent" in stopped.stderr
        assert by_batch("openai:m", services, *flags).returncode == 0


def test_a_newer_or_damaged_ledger_is_refused_by_name():
    write_runs(1)
    with Services(judging) as services:
        by_batch("openai:m", services)
        with closing(sqlite3.connect("run/batches.sqlite")) as ledger:
            ledger.execute("PRAGMA user_version = 2")
        assert "batches.sqlite has format 2" in by_batch("openai:m", services).stderr
        Path("run/batches.sqlite").write_text("not a database" * 100)
        assert "batches.sqlite is damaged" in by_batch("openai:m", services).stderr
    assert sizes(services) == [1]


def test_bench_takes_batches_too(data):
    flags = ("--data", data / "processbench", "--limit", 4, "--json", "--no-report", "--batch")
    with Services(lambda _: r"\boxed{-1}") as services:
        bench = ("bench", "processbench", "--judge", "openai:m", "--base-url", services.url, *flags)
        assert json.loads(command(*bench).stdout) == {"waiting": 4}
        services.end()
        done = command(*bench)
    assert done.returncode == 0
    assert json.loads(done.stdout)["judges"][0]["name"]
