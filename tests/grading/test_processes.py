"""At a high concurrency, a served judge runs in worker processes, and nothing else changes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.grading.test_resume import arguments, statuses, task, write_log
from tests.llm.support import answer, step
from tests.loopback import Loopback, Reply
from tests.support import COMMAND, cli, read_jsonl

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2,
        reason="needs Linux and two cores",
    ),
]

FIRST, RUNS = 10, 40
MANY = ("--concurrency", "128", "--no-report")


def own_answer(request):
    number = task(request)
    return answer(step(1, number % 3 - 1), final_reason=f"Task {number}.") if number else "Eh?"


def children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def until(holds):
    for _ in range(1200):
        if holds():
            return
        time.sleep(0.05)
    pytest.fail("waited in vain")


@contextmanager
def in_workers(later_answer):
    write_log(range(RUNS))

    def script(request):
        return own_answer(request) if task(request) < FIRST else later_answer(request)

    with Loopback(script) as server:
        command = [*COMMAND, *arguments(server, *MANY)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **streams) as process:
            try:
                until(lambda: len(children(process)) >= 2)
                yield server, process, children(process)
            finally:
                process.kill()


def later_requests(server):
    return sum(task(request) >= FIRST for request in list(server.requests))


def test_verdicts_counts_and_warnings_are_those_of_one_process(tmp_path):
    (tmp_path / "cache").write_text("in the way")
    with in_workers(own_answer) as (server, process, _):
        said, verdicts = process.communicate(timeout=60), read_jsonl("run/verdicts.jsonl")
        alone = cli(*arguments(server, "--no-report", "--fresh"))
    assert read_jsonl("run/verdicts.jsonl") == verdicts
    assert (process.returncode, *said) == (3, alone.stdout, alone.stderr)
    assert (said[1].count("The cache at"), said[1].count("model calls")) == (1, 1)


def test_a_bad_key_in_a_worker_stops_the_job():
    with in_workers(lambda request: Reply("Wrong key", status=401)) as (_, process, _):
        assert "did not accept the key" in process.communicate(timeout=60)[1]
    assert process.returncode == 2


def test_the_cost_limit_holds():
    write_log(range(40))
    flags = (*MANY, "--price", "0,1000", "--max-tokens", "100", "--max-cost", "1.05")
    with Loopback(Reply(answer(step(1, 1)), usage=(900, 100))) as server:
        stopped = cli(*arguments(server, *flags))
    assert (stopped.returncode, len(server.requests), statuses().count("done")) == (3, 10, 10)


def test_the_runs_of_a_worker_that_dies_are_judged_again():
    with in_workers(lambda request: Reply(hang=True)) as (server, process, _):
        until(lambda: later_requests(server) == RUNS - FIRST)
        server.script = own_answer
        for worker in children(process):
            os.kill(int(worker), signal.SIGKILL)
        process.communicate(timeout=60)
    assert statuses() == ["unscored"] + ["done"] * (RUNS - 1)
    assert later_requests(server) >= 2 * (RUNS - FIRST)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(how):
    with in_workers(lambda request: Reply(hang=True)) as (server, process, workers):
        until(lambda: later_requests(server) == RUNS - FIRST)
        process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        until(lambda: not any(map(is_running, workers)))
