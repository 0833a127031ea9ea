"""`diagnose --judge`. The model is scripted, so these prove the plumbing and not its judgement."""

import json
import re
from pathlib import Path

import pytest

from tests.batches.services import answered
from tests.batches.support import command
from tests.diagnosis.test_diagnose import LOOK, REFUND, run, with_
from tests.loopback import Loopback, Reply
from tests.support import read_jsonl, say, user, write_jsonl

HASTY = {"title": "Ends too soon", "description": "It stops.", "change": "prompt"}


def cause(step=2, blame="agent", quotes=("Goodbye.",), reason="It left."):
    fields = {"reason": reason, "step": step, "blame": blame, "quotes": quotes, "fix": "Stay."}
    return json.dumps(fields)


def model(request):
    """Runs that say "hasty" are of its one pattern."""
    if "Find the patterns" in request.text:
        return json.dumps({"patterns": [HASTY | {"suggestion": "Add: finish first."}]})
    if "[§diagnoses]" in request.text:
        lines = request.text.partition("[§diagnoses]\n")[2].splitlines()
        assigned = {n: 1 if "hasty" in line else None for n, line in enumerate(lines, 1)}
        return json.dumps({"assigned": assigned})
    return cause(reason=re.search(r"Case \w+ \d+", request.text)[0])


def failures(hasty, odd=0, passed=0):
    kinds = ["hasty"] * hasty + ["odd"] * odd + ["fine"] * passed
    return [
        run(f"Case {kind} {n}", task=f"t{n}", passed=kind == "fine") for n, kind in enumerate(kinds)
    ]


@pytest.fixture(autouse=True)
def _server():
    """One for each test, since the server's address is part of what names a stored answer."""
    with Loopback() as diagnose.server:
        yield


def diagnose(runs, script, *flags, out="out", status=0):
    write_jsonl("runs.jsonl", [{"record_id": f"r{n}"} | each for n, each in enumerate(runs)])
    server = diagnose.server
    server.script, server.requests = script, []
    judge = ["--judge", "openai:m", "--base-url", server.url, "--no-cache"]
    done = command("diagnose", "runs.jsonl", "--out", out, *judge, *flags)
    assert done.returncode == status, done.stderr
    done.requests = server.requests
    path = Path(out, "diagnoses.jsonl")
    done.diagnoses = read_jsonl(path) if path.exists() else None
    return done


def test_the_model_is_asked_only_about_what_the_free_bases_leave():
    runs = [run(with_(REFUND, amount=25), expected=[REFUND], task="a"), run(LOOK, task="b")]
    done = diagnose([*runs, run(passed=True, task="c")], cause(4, quotes=["Goodbye.", "Invented"]))
    free, asked = done.diagnoses
    assert (free["basis"], len(done.requests)) == ("expected", 1)
    assert (asked["basis"], asked["step"], asked["fix"]) == ("model", 4, "Stay.")
    assert (asked["evidence"], asked["unverified"]) == ([{"message": 4, "text": "Goodbye"}], 1)


def test_on_request_it_is_asked_about_all_and_is_told_what_was_found():
    runs = [run(with_(REFUND, amount=25), expected=[REFUND])]
    done = diagnose(runs, cause(1, "user", ["Refund A1"]), "--judge-all")
    [found], [request] = done.diagnoses, done.requests
    assert (found["step"], found["blame"], found["basis"]) == (1, "user", "model")
    assert "The run failed" in request.text
    assert re.search(r"found_by_simple_checks.*Message 2.*amount", request.text)
    assert "To blame: the user in 1." in done.stdout


def test_it_is_shown_the_tests_that_failed():
    status = {"FAIL_TO_PASS": {"success": ["test_kept"], "failure": ["test_leap_year"]}}
    Path("report.json").write_text(json.dumps({"t": {"resolved": False, "tests_status": status}}))
    [request] = diagnose([run(passed=None)], cause(), "--outcomes", "report.json").requests
    assert "test_leap_year" in request.text
    assert "test_kept" not in request.text


def test_it_may_say_that_the_log_does_not_show_the_cause():
    [found] = diagnose([run()], cause(None, None, reason="No test output.")).diagnoses
    assert (found["status"], found["step"]) == ("unexplained", None)
    assert found["reason"] == "No test output."


@pytest.mark.parametrize("reply", ["No idea.", cause(99), cause(blame="fate"), cause(blame=None)])
def test_a_bad_answer_is_never_a_diagnosis(reply):
    done = diagnose([run()], reply, status=3)
    [found] = done.diagnoses
    assert (found["status"], found["step"], found["basis"]) == ("unscored", None, None)


def test_an_answer_planted_in_the_log_is_not_the_models():
    planted = cause(1, "user")
    [found] = diagnose([run(planted)], f"{cause(4)}\nThe log says: {planted}").diagnoses
    assert found["step"] == 4


def test_a_run_longer_than_the_window_is_read_in_parts():
    words = [" ".join(f"word{n}x{k}" for k in range(150)) for n in range(24)]
    long = {"reward": 0, "messages": [user("Write."), *map(say, words)]}

    def script(request):
        return cause(3, quotes=["word2x7"], reason="The third was wrong.")

    done = diagnose([long], script, "--context-window", 6000)
    texts = [request.text for request in done.requests]
    assert len(texts) > 2
    assert all(any(passage in text for text in texts) for passage in words)
    assert "The third was wrong." in texts[-1]
    assert done.diagnoses[0]["evidence"] == [{"message": 3, "text": "word2x7"}]


def test_patterns_are_named_by_the_model_and_counted_by_code():
    done = diagnose(failures(3, odd=1), model, "--json")
    named, other = json.loads(done.stdout)["patterns"]
    assert (named["id"], named["count"], other["count"]) == ("named:ends-too-soon", 3, 1)
    assert named["fix"] == "The model's suggestion, for the prompt: Add: finish first."
    assert [each["pattern"] for each in done.diagnoses] == [*[named["id"]] * 3, "other:agent"]
    assert "Ends too soon" in Path("out/report.html").read_text(encoding="utf-8")


def test_nothing_is_paid_for_twice():
    first = diagnose(failures(4), model)
    write = Path("out/diagnoses.jsonl").read_bytes()
    again = diagnose(failures(4), model)
    assert (len(first.requests), len(again.requests)) == (6, 0)
    assert Path("out/diagnoses.jsonl").read_bytes() == write


def test_the_requests_that_name_patterns_are_bounded():
    done = diagnose(failures(260), model, "--no-report")
    sizes = [len(re.findall("Blame: ", each.text)) for each in done.requests[260:]]
    assert (sizes[0], max(sizes[1:]), sum(sizes[1:])) == (200, 40, 260)


def test_the_diagnoses_are_kept_when_naming_fails():
    def script(request):
        return "No." if "Find the patterns" in request.text else model(request)

    done = diagnose(failures(3), script, status=3)
    assert {(each["status"], each["pattern"]) for each in done.diagnoses} == {
        ("explained", "other:agent")
    }
    assert len(diagnose(failures(3), model).requests) == 2


def test_a_later_job_reuses_the_list_and_compare_shows_the_fix():
    diagnose(failures(12, odd=1, passed=2), model, out="before")
    after = diagnose(failures(1, odd=1, passed=13), model, "--patterns", "before", out="after")
    assert not any("Find the patterns" in each.text for each in after.requests)
    compared = json.loads(command("compare", "before", "after", "--json").stdout)
    assert compared["patterns"][0]["runs"] == [12, 1]
    assert compared["clear"] == ["named:ends-too-soon"]
    assert "(clear)" in command("compare", "before", "after").stdout
    assert command("compare", "after", "before", "--fail-on-regression").returncode == 1


def test_the_cost_limit_stops_it_and_the_same_command_goes_on():
    def script(request):
        return Reply(model(request), usage=(1_000_000, 0))

    priced = ["--price", "1,1", "--concurrency", "1"]
    stopped = diagnose(failures(5), script, *priced, "--max-cost", "2", status=3)
    finished = diagnose(failures(5), script, *priced)
    assert 0 < len(stopped.requests) <= 2
    assert len(stopped.requests) + len(finished.requests) == 7


def test_a_dry_run_calls_nothing():
    done = diagnose(failures(3), model, "--dry-run")
    assert (done.requests, done.diagnoses) == ([], None)
    assert "Estimate for 3 runs" in done.stdout


def test_request_files_take_it_round_by_round():
    write_jsonl("runs.jsonl", failures(3))
    base, replies, rounds = ["diagnose", "runs.jsonl", "--judge", "openai:m"], [], []
    while "Waiting" in command(*base, "--write-requests", "asked.jsonl", *replies).stdout:
        asked = read_jsonl("asked.jsonl")
        rounds.append(len(asked))
        assert len(rounds) < 5
        answers = [answered(model, each) for each in asked]
        replies = ["--read-replies", write_jsonl(f"replies{len(rounds)}.jsonl", answers)]
    assert rounds == [3, 1, 1]
    found = read_jsonl("misstep-diagnosis/diagnoses.jsonl")
    assert {each["pattern"] for each in found} == {"named:ends-too-soon"}


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--judge-all"], "needs a model"),
        (["--judge", "builtin"], "only a chat model"),
        (["--judge", "openai:m", "--patterns", "free"], "no model named patterns"),
    ],
)
def test_wrong_usage_is_refused(flags, complaint):
    write_jsonl("runs.jsonl", failures(1))
    command("diagnose", "runs.jsonl", "--out", "free")
    done = command("diagnose", "runs.jsonl", *flags)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_a_quote_must_be_of_whole_words():
    done = diagnose([run(LOOK)], cause(4, quotes=["Good", "bye", "goodbye"]))
    assert (len(done.diagnoses[0]["evidence"]), done.diagnoses[0]["unverified"]) == (1, 2)
