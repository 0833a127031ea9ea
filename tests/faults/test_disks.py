"""Disks that take no more. A limit on the size of files stands in for a full one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.support import CONCURRENCY, RUNS, finish, grading
from tests.support import COMMAND, cli, program, read_jsonl, say, user, write_jsonl

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /dev/full"),
]


def run(*arguments, under=(), **streams):
    streams = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | streams
    command = [*under, *COMMAND, *arguments]
    # Python would not notice that its byte code was cut off.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, env=env, text=True, timeout=120, check=False, **streams)
    assert "Traceback" not in (done.stderr or "")
    return done


def files_up_to(size):
    return [program("prlimit"), f"--fsize={size}"]


def bound_by_permissions():
    """Root ignores them, unless it gives up that power."""
    return [] if os.geteuid() else [program("setpriv"), "--bounding-set=-dac_override"]


def test_a_disk_that_fills_costs_only_the_calls_in_flight(server):
    before = len(server.requests)
    stopped = run(*grading(server), under=files_up_to(1_000_000))
    paid = len(server.requests) - before
    assert stopped.returncode == 2
    assert re.search("store.sqlite.*Finished work is kept.*free space", stopped.stderr)
    assert 2 * CONCURRENCY < paid < RUNS
    assert paid + finish(server) <= RUNS + CONCURRENCY


def test_a_read_only_folder_is_left_whole(graded, server):
    Path("run").chmod(0o555)
    try:
        refused = run(*grading(server), under=bound_by_permissions())
    finally:
        Path("run").chmod(0o755)
    assert refused.returncode == 2
    assert re.search("error: .*run/.*(permissions|Give access)", refused.stderr), refused.stderr
    assert len(read_jsonl("run/verdicts.jsonl")) == RUNS
    assert finish(server) == 0


def test_an_export_that_stopped_half_way_names_its_file_and_can_be_finished():
    write_jsonl("runs.jsonl", [{"messages": [user("Hi"), say("Hi")], "step_labels": {"1": 1}}])
    export = ["export", "stepwise", "runs.jsonl", "--test-share", "0", "--out", "rows"]
    # The card, which is written last, is the largest.
    stopped = run(*export, under=files_up_to(600))
    assert stopped.returncode == 2
    assert "error: rows/README.md: File too large. Make room" in stopped.stderr
    assert sorted(path.name for path in Path("rows").iterdir()) == ["README.md", "train.jsonl"]
    assert cli(*export).returncode == 0


def test_results_that_standard_output_cannot_take_are_an_error(graded, server):
    Path("run/report.html").unlink()
    with Path("/dev/full").open("wb") as full:
        stopped = run(*grading(server), stdout=full)
    assert stopped.returncode == 2
    assert "error: standard output: No space left on device. Make room" in stopped.stderr
    assert Path("run/report.html").exists()


def test_a_full_log_or_an_unread_pipe_stops_nothing(graded, server):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as unread, Path("/dev/full").open("wb") as full:
        done = run(*grading(server), "--junit", "/dev/stdout", stdout=unread, stderr=full)
    assert done.returncode == 0
