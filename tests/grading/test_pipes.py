"""A reader that leaves early changes neither the files nor the exit status."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import COMMAND, call, result, say, user, write_jsonl

pytestmark = pytest.mark.slow

CLEAN = {"record_id": "a", "messages": [user("Hello"), say("Hello.")], "step_labels": {"1": 1}}
FAULTY = {"messages": [user("Go."), call("fly"), result("no")], "tools": [{"name": "walk"}]}


def unread(*arguments):
    """The exit status, with nobody left to read either stream."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [*COMMAND, *arguments]
        return subprocess.run(
            command, stdout=pipe, stderr=pipe, timeout=120, check=False
        ).returncode


@pytest.mark.parametrize(("other", "status"), [(CLEAN, 0), (FAULTY, 1), ({"broken": 1}, 3)])
def test_grading_ends_as_it_would_have(other, status):
    runs = write_jsonl("runs.jsonl", [CLEAN, other])
    gate = ["--fail-on", "error"] if other is FAULTY else []
    assert unread("grade", runs, "--out", "out", *gate) == status
    assert Path("out/report.html").exists()


def test_files_that_follow_the_table_are_written():
    runs = write_jsonl("runs.jsonl", [CLEAN])
    assert unread("score", runs, "--labels", runs, "--csv", "scores.csv") == 0
    assert Path("scores.csv").exists()


def test_converting_stops_reading():
    assert unread("convert", write_jsonl("runs.jsonl", [CLEAN] * 2000 + [{"broken": 1}])) == 0


def test_a_stream_that_was_never_open():
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "grade"]
    done = subprocess.run([*command, write_jsonl("runs.jsonl", [CLEAN])], timeout=120, check=False)
    assert done.returncode == 0
