import re
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from tests.faults.support import RUNS, STORE, finish, grading
from tests.loopback import Loopback
from tests.rollout.running import roll, rollouts
from tests.support import cli

pytestmark = pytest.mark.slow

PAGE = 8192


def overwrite_page(holding):
    content = bytearray(STORE.read_bytes())
    start = content.rindex(holding) // PAGE * PAGE
    content[start : start + PAGE] = Random(0).randbytes(PAGE)
    STORE.write_bytes(content)


def change(old, new):
    STORE.write_bytes(STORE.read_bytes().replace(old, new))


def cut_off(size):
    STORE.write_bytes(STORE.read_bytes()[:size])


def execute(statement, store=STORE):
    with closing(sqlite3.connect(store, isolation_level=None)) as database:
        database.execute(statement)


# Every other row of a graded folder's results is a pointer, and no verdict.
BAD_ROW = "UPDATE results SET body = substr(body, 9) WHERE rowid = 3"
# With the fewest and the most verdicts that each can destroy.
DAMAGE = {
    "cut off": (lambda: cut_off(STORE.read_bytes().rindex(b"outcome of case 115.")), 1, 40),
    "emptied": (lambda: cut_off(0), RUNS, RUNS),
    "first page": (lambda: overwrite_page(b"SQLite format 3"), 0, 0),
    "a page of verdicts": (lambda: overwrite_page(b"outcome of case 60."), 1, 20),
    "a readable verdict": (lambda: change(b"outcome of case 60.", b"outcome of case 61."), 1, 1),
    "a row": (lambda: execute(BAD_ROW), 1, 1),
}


@pytest.mark.parametrize(("damage", "fewest", "most"), DAMAGE.values(), ids=DAMAGE)
def test_only_what_was_destroyed_is_paid_for_again(graded, server, damage, fewest, most):
    verdicts, calls = Path("run/verdicts.jsonl").read_bytes(), len(server.requests)
    damage()
    damaged = STORE.read_bytes()
    stopped = cli(*grading(server))
    assert (stopped.returncode, len(server.requests)) == (2, calls)
    rescued = re.search(r"store.sqlite was damaged.*: (\d+)\. .*run/damaged-1", stopped.stderr)
    assert Path("run/damaged-1/verdicts.jsonl").read_bytes() == verdicts
    assert Path("run/damaged-1/store.sqlite").read_bytes() == damaged
    assert fewest <= finish(server) == RUNS - int(rescued[1]) <= most


@pytest.mark.parametrize("table", ["items", "results"])
def test_a_command_that_only_reads_says_what_to_do(graded, table):
    execute(BAD_ROW.replace("results", table))
    refused = cli("export", "stepwise", "run", "--verdicts", "run", "--out", "rows")
    assert refused.returncode == 2
    assert re.search("store.sqlite is damaged .* run the command that made it", refused.stderr)


def test_rollouts_are_rescued_and_their_file_is_not_overwritten():
    with Loopback("Done.") as server:
        roll(server, "--samples", 3)
        made, calls = rollouts(), len(server.requests)
        lines = Path("out/rollouts.jsonl").read_bytes()
        execute(BAD_ROW, "out/.rollout/store.sqlite")
        assert "was damaged" in roll(server, "--samples", 3, status=2).stderr
        assert Path("out/.rollout/damaged-1/rollouts.jsonl").read_bytes() == lines
        roll(server, "--samples", 3)
    assert (len(rollouts()), len(server.requests)) == (len(made), calls + 1)
