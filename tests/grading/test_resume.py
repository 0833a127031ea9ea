"""Runs that cost money, through the real command against a loopback service."""

import json
import re
import signal
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.loopback import Loopback, Reply
from tests.support import COMMAND, cli, read_jsonl, say, user, write_jsonl

GOOD = '```json\n{"step_labels": {"1": 1}, "final_label": 1}\n```'


def write_log(numbers):
    runs = [{"record_id": f"r{n}", "messages": [user(f"task-{n}"), say("Done")]} for n in numbers]
    write_jsonl("log.jsonl", runs)


def arguments(server, *flags):
    return [
        "grade",
        "log.jsonl",
        "--judge",
        "openai:m",
        "--base-url",
        server.url,
        "--out",
        "run",
        *flags,
    ]


def task(request):
    return int(re.search(r"task-(\d+)", request.text)[1])


def statuses():
    return [verdict["status"] for verdict in read_jsonl("run/verdicts.jsonl")]


class Stall:
    """Answers tasks 0 to 5, then holds two requests open, until it is lifted."""

    def __init__(self):
        self.held = threading.Semaphore(0)
        self.lifted = False

    def __call__(self, request):
        if self.lifted or task(request) < 6:
            return GOOD
        self.held.release()
        return Reply(hang=True)

    def start(self, server):
        command = [*COMMAND, *arguments(server, "--concurrency", "2", "--no-cache")]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        if not all(self.held.acquire(timeout=60) for _ in range(2)):
            process.kill()
            pytest.fail(process.communicate()[1])
        return process


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_stopped_run_repeats_only_what_was_in_flight(blow):
    write_log(range(10))
    with Loopback(stall := Stall()) as server:
        process = stall.start(server)
        process.send_signal(blow)
        _, errors = process.communicate(timeout=60)
        if blow == signal.SIGINT:
            assert (process.returncode, statuses()) == (130, ["done"] * 6 + ["unscored"] * 4)
            assert "6 of 10 verdicts are kept" in errors
            assert "Traceback" not in errors
        stall.lifted = True
        assert cli(*arguments(server, "--no-cache")).returncode == 0
    assert statuses() == ["done"] * 10
    assert Counter(map(task, server.requests)) == Counter([*range(10), 6, 7])


def test_a_second_process_is_turned_away():
    write_log(range(10))
    with Loopback(stall := Stall()) as server:
        process = stall.start(server)
        second = cli("grade", "log.jsonl", "--out", "run")
        process.kill()
        process.communicate()
    assert second.returncode == 2
    assert "another Misstep process" in second.stderr
    assert json.loads(Path("run/run.json").read_text())["judge"] == "openai:m"


def test_only_unscored_records_are_tried_again():
    write_log(range(3))
    with Loopback(lambda request: "No idea." if task(request) == 1 else GOOD) as server:
        assert cli(*arguments(server, "--no-cache")).returncode == 3
        assert statuses() == ["done", "unscored", "done"]
        server.script, server.requests = GOOD, []
        assert cli(*arguments(server, "--no-cache")).returncode == 0
    assert list(map(task, server.requests)) == [1]


def test_changed_input_gets_new_verdicts_and_unchanged_input_keeps_its_own():
    write_log([0, 1, 2])
    with Loopback(GOOD) as server:
        cli(*arguments(server, "--no-cache"))
        server.requests = []
        write_log([2, 5, 1])
        Path("log.jsonl").write_text(Path("log.jsonl").read_text().replace("task-1", "task-9"))
        cli(*arguments(server, "--no-cache"))
    assert sorted(map(task, server.requests)) == [5, 9]
    assert [each["record_id"] for each in read_jsonl("run/verdicts.jsonl")] == ["r2", "r5", "r1"]


def test_changed_settings_set_old_verdicts_aside_without_losing_them():
    write_log(range(2))
    with Loopback(GOOD) as server:
        cli(*arguments(server, "--no-cache"))
        first = Path("run/verdicts.jsonl").read_text()
        server.script = GOOD.replace('"1": 1', '"1": -1')
        changed = cli(*arguments(server, "--no-cache", "--temperature", "0.5"))
        assert "set aside" in changed.stderr
        assert [each["first_error"] for each in read_jsonl("run/verdicts.jsonl")] == [1, 1]
        cli(*arguments(server, "--no-cache"))
        assert (Path("run/verdicts.jsonl").read_text(), len(server.requests)) == (first, 4)
        cli(*arguments(server, "--no-cache", "--fresh"))
        assert len(server.requests) == 6


def test_an_edited_judge_does_not_reuse_its_old_verdicts():
    write_log([0])
    for label in (1, -1):
        Path("mine.py").write_text(f"def judge(run):\n    return {{1: {label}}}\n")
        cli("grade", "log.jsonl", "--judge", "mine:judge", "--out", "run")
        assert read_jsonl("run/verdicts.jsonl")[0]["step_labels"] == {"1": label}


def test_the_cache_makes_a_repeat_in_another_folder_free():
    write_log(range(3))
    with Loopback(GOOD) as server:
        cli(*arguments(server))
        again = cli(*arguments(server), "--out", "other")
    assert (again.returncode, len(server.requests)) == (0, 3)
    assert "0 model calls and 3 from the cache" in again.stderr


def test_a_bad_key_stops_the_run_and_reaches_no_file():
    write_log(range(50))
    key = "sk-test-0123456789abcdefghij"
    refusal = Reply(f"Incorrect API key provided: {key}", status=401)
    with Loopback([GOOD, GOOD, refusal]) as server:
        done = cli(*arguments(server, "--concurrency", "1"), env={"OPENAI_API_KEY": key})
    assert (done.returncode, len(server.requests)) == (2, 3)
    assert statuses() == ["done"] * 2 + ["unscored"] * 48
    assert key not in done.stdout + done.stderr
    assert not [
        file for file in Path().rglob("*") if file.is_file() and key.encode() in file.read_bytes()
    ]


def test_a_password_in_the_address_is_not_recorded():
    write_log([0])
    with Loopback(GOOD) as server:
        address = server.url.replace("//", "//me:hunter2-hunter2@")
        assert cli(*arguments(server), "--base-url", address).returncode == 0
    assert not [
        file for file in Path().rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()
    ]


def test_a_dry_run_calls_nothing_and_says_when_the_price_is_unknown():
    write_log(range(3))
    with Loopback(GOOD) as server:
        unknown = cli(*arguments(server, "--dry-run"))
        priced = cli(*arguments(server, "--dry-run", "--price", "1000,1000"))
    assert not server.requests
    assert not Path("run").exists()
    assert "3 model calls" in unknown.stdout
    assert "cost unknown" in unknown.stdout
    assert float(re.search(r"\$([\d.]+\d)", priced.stdout)[1]) > 0


def test_the_cost_limit_stops_in_time_and_the_run_can_be_finished():
    write_log(range(40))
    flags = ("--price", "0,1000", "--max-tokens", "100", "--no-cache")
    with Loopback(Reply(GOOD, usage=(900, 100))) as server:
        stopped = cli(*arguments(server, *flags, "--max-cost", "1.05"))
        assert (stopped.returncode, len(server.requests), statuses().count("done")) == (3, 10, 10)
        assert cli(*arguments(server, *flags)).returncode == 0
    assert len(server.requests) == 40


def test_unreadable_input_leaves_the_last_run_whole():
    write_log(range(2))
    cli("grade", "log.jsonl", "--out", "run")
    before = Path("run/verdicts.jsonl").read_text()
    assert cli("grade", "-", "--out", "run", stdin="oops").returncode == 2
    assert Path("run/verdicts.jsonl").read_text() == before


def test_files_that_misstep_could_not_make_again_are_never_replaced():
    write_log([0])
    Path("verdicts.jsonl").write_text("precious")
    done = cli("grade", "log.jsonl", "--out", ".")
    assert (done.returncode, Path("verdicts.jsonl").read_text()) == (2, "precious")


def test_a_store_from_a_newer_release_is_refused():
    write_log([0])
    cli("grade", "log.jsonl", "--out", "run")
    with closing(sqlite3.connect("run/store.sqlite")) as store:
        store.execute("PRAGMA user_version = 2")
    done = cli("grade", "log.jsonl", "--out", "run")
    assert done.returncode == 2
    assert "format 2" in done.stderr


def test_only_a_change_in_what_is_sent_is_paid_for(monkeypatch):
    secret = user("task-0 https://bot:tulip-Kettle-42@shop.example/x")
    write_jsonl("log.jsonl", [{"messages": [secret, say("Done")]}])
    rubric = "{{ transcript }}{% if is_partial %}A part.{% endif %}"
    with Loopback(GOOD) as server:

        def calls_with(text, *flags):
            Path("rubric.jinja").write_text(text)
            done = cli(*arguments(server, "--no-cache", "--rubric", "rubric.jinja", *flags))
            return len(server.requests), "1 stored verdict is outdated" in done.stderr

        assert calls_with(rubric) == (1, False)
        assert calls_with(rubric + "{# A comment. #}", "--mask", "absent") == (1, False)
        # Another machine's masks differ, and stand for the same secrets.
        monkeypatch.setenv("MISSTEP_CACHE_DIR", "elsewhere")
        assert calls_with(rubric) == (1, False)
        assert calls_with(rubric, "--mask", "Done") == (2, True)
        assert calls_with(rubric.replace("A part", "Some")) == (3, True)


def test_ctrl_c_is_heard_while_the_input_is_awaited():
    command = [*COMMAND, "grade", "-", "--out", "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            # More than a pipe holds, so the command is reading by the time that it is all taken.
            process.stdin.write(b" " * 2**21)
            process.stdin.flush()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
