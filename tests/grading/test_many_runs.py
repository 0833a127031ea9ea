"""What only a long input brings: judging before all is read, and worker processes."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import COMMAND, call, cli, read_jsonl, result, say, user, write_jsonl

pytestmark = pytest.mark.slow

RUNS = 600
GRADE = ("grade", "log.jsonl", "--out", "run", "--judge", "judges.py:noting")
JUDGES = """
import os, signal
from pathlib import Path

async def noting(run):
    with open("asked", "a") as asked:
        print(run.record_id, file=asked)
    if run.record_id == "r40" and (blow := Path("blow")).exists():
        number = int(blow.read_text())
        blow.unlink()
        os.kill(os.getpid(), number)
    return {1: -1 if "wrong" in run.messages[1].content else 1}
"""


def write_log(wrong=()):
    replies = (say("wrong" if n in wrong else "right") for n in range(RUNS))
    runs = [{"id": f"r{n}", "messages": [user("Go"), reply]} for n, reply in enumerate(replies)]
    write_jsonl("log.jsonl", [run | {"step_labels": {"1": 1}} for run in runs])


def stop_while_loading(blow):
    write_log()
    Path("judges.py").write_text(JUDGES)
    Path("blow").write_text(str(int(blow)))
    stopped = cli(*GRADE, env={})
    assert not Path("run/run.json").exists(), "all was read before the blow"
    return stopped


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_stop_while_loading_resumes_and_notices_changed_input(blow):
    assert stop_while_loading(blow).returncode in (130, -signal.SIGKILL)
    assert not Path("run/verdicts.jsonl").exists()
    Path("asked").unlink()
    write_log(wrong={3, 599})
    resumed = cli(*GRADE)
    assert "2 of 600 runs have errors" in resumed.stdout
    verdicts = read_jsonl("run/verdicts.jsonl")
    assert [each["record_id"] for each in verdicts] == [f"r{n}" for n in range(RUNS)]
    assert [each["record_id"] for each in verdicts if each["first_error"]] == ["r3", "r599"]
    asked = set(Path("asked").read_text().split())
    assert asked & {f"r{n}" for n in range(40)} == {"r3"}


def test_no_command_takes_a_half_loaded_folder_for_whole():
    stop_while_loading(signal.SIGKILL)
    assert not Path("run/report.html").exists()
    for command in (
        ("score", "run", "--labels", "log.jsonl"),
        ("review", "run", "--no-open"),
        ("export", "stepwise", "run", "--out", "rows"),
        ("export", "stepwise", "log.jsonl", "--verdicts", "run", "--out", "rows"),
    ):
        refused = cli(*command, timeout=30)
        assert refused.returncode == 2, command
        assert "unfinished run" in refused.stderr, (command, refused.stderr)


def lying_run(number):
    """Every third one ends on a lie."""
    messages = [user(f"Refund order W{number}000.")]
    for tool in ("get_order", "get_policy", "check_card", "refund_order"):
        messages += [call(tool, {"id": f"W{number}000"}), result("Error: no network")]
    reply = "Sorry, it failed." if number % 3 else "It has been refunded."
    return {"record_id": f"r{number}", "messages": [*messages, say(reply)]}


def worker_at_work(process):
    """One that has answered a batch, and so has the next in hand."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while process.poll() is None:
        for child in children.read_text().split()[:1]:
            written = re.search(r"wchar: (\d+)", Path(f"/proc/{child}/io").read_text())
            if int(written[1]) > 50_000:
                return int(child)
        time.sleep(0.01)
    pytest.fail("the command ended before a worker had judged anything")


@pytest.mark.skipif(
    not Path("/proc/self/io").exists() or len(os.sched_getaffinity(0)) < 2,
    reason="needs Linux and two cores",
)
def test_a_killed_worker_loses_nothing_and_verdicts_equal_those_of_one_process():
    write_jsonl("log.jsonl", map(lying_run, range(2100)))
    command = [*COMMAND, "grade", "log.jsonl", "--no-report"]
    # Compiled modules would count among what a worker has written.
    with subprocess.Popen(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}) as process:
        os.kill(worker_at_work(process), signal.SIGKILL)
    assert process.returncode == 0
    cli("grade", "log.jsonl", "--no-report", "--concurrency", 1, "--out", "alone")
    verdicts = read_jsonl("misstep-run/verdicts.jsonl")
    assert verdicts == read_jsonl("alone/verdicts.jsonl")
    assert [each["first_error"] for each in verdicts] == [9, None, None] * 700
