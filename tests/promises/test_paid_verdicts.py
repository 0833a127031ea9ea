"""Verdicts that were paid for with a release are not paid for again.

The release wrote `format1/paid`, with the flags below and a script in the model's place.
`requests.jsonl` holds what it sent for the runs `r1` to `r4`. `r4` and `r5` are one text.
"""

import shutil
from pathlib import Path

import pytest

import misstep
from tests.loopback import Loopback
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

PAID = Path(__file__).parent / "format1/paid"
PORT = 18432  # A served model is known by its address.
ANSWER = '{"step_labels": {"1": -1, "3": -1}, "final_label": -1}'
OWN_RUBRIC = "--judge openai:m --rubric rubric.jinja"
FLAGS = {
    "own-rubric": OWN_RUBRIC,
    "usual-rubric": "--judge openai:m",
    "masked": f"{OWN_RUBRIC} --mask W101 --votes 2",
    "panel": "--judge panel:panel.json",
}


@pytest.fixture(autouse=True)
def server(tmp_path):
    shutil.copytree(PAID, tmp_path, dirs_exist_ok=True)
    Path("cache").mkdir()
    shutil.move("mask.key", "cache")
    with Loopback(ANSWER, port=PORT) as server:
        yield server


def grade(folder, flags):
    served = f"--base-url http://127.0.0.1:{PORT}/v1" if "openai" in flags else ""
    done = cli(*f"grade runs.jsonl --no-cache --out {folder} {flags} {served}".split())
    assert done.returncode == 0, done.stderr
    return done


def verdicts(folder):
    return read_jsonl(Path(folder, "verdicts.jsonl"))


@pytest.mark.parametrize("folder", FLAGS)
def test_nothing_is_sent_and_every_verdict_stays(server, folder):
    for _ in range(2):
        assert "outdated" not in grade(folder, FLAGS[folder]).stderr
        assert (verdicts(folder), server.requests) == (verdicts(PAID / folder), [])


def test_a_users_own_rubric_sends_what_the_release_sent(server):
    grade("new", f"{OWN_RUBRIC} --concurrency 1")
    assert [each.body for each in server.requests[1:5]] == read_jsonl("requests.jsonl")


def test_verdicts_that_were_set_aside_come_back(server):
    grade("set-aside", "--judge openai:m --critic")
    assert [each["first_error"] for each in verdicts("set-aside")] == [3] * 6
    grade("own-rubric", "--judge builtin")
    grade("own-rubric", OWN_RUBRIC)
    assert (verdicts("own-rubric"), server.requests) == (verdicts(PAID / "own-rubric"), [])


def test_runs_that_are_now_read_under_other_ids_keep_their_verdicts(server):
    runs = read_jsonl("runs.jsonl")[:4]
    write_jsonl("runs.jsonl", [run | {"task_id": "new", "record_id": "x"} for run in runs])
    grade("own-rubric", OWN_RUBRIC)
    now, then = verdicts("own-rubric"), verdicts(PAID / "own-rubric")[:4]
    assert [each["final_reason"] for each in now] == [each["final_reason"] for each in then]
    assert ({each["task_id"] for each in now}, server.requests) == ({"new"}, [])


def test_a_changed_request_is_told_of_before_it_is_paid_for(server):
    Path("rubric.jinja").write_text("Be strict. " + Path("rubric.jinja").read_text())
    store = Path("own-rubric/store.sqlite").read_bytes()
    dry = grade("own-rubric", f"{OWN_RUBRIC} --dry-run")
    assert "6 stored verdicts are outdated" in dry.stderr
    assert "6 model calls" in dry.stdout
    assert (Path("own-rubric/store.sqlite").read_bytes(), server.requests) == (store, [])

    flags = {"rubric": "rubric.jinja", "base_url": server.url, "out": "own-rubric"}
    with pytest.warns(UserWarning, match="6 stored verdicts are outdated"):
        graded = misstep.grade(misstep.read("runs.jsonl"), "openai:m", **flags)
    assert [each.first_error for each in graded] == [1] * 6


def test_a_dry_run_counts_no_stored_verdict():
    dry = grade("own-rubric", f"{OWN_RUBRIC} --dry-run")
    assert "6 of 6 runs already have a verdict" in dry.stderr
    assert "0 model calls" in dry.stdout


def test_the_report_is_written_from_a_released_folder_with_no_judge(server):
    Path("runs.jsonl").unlink()
    done = cli("report", "own-rubric")
    assert (done.returncode, "2 of 6 runs have errors" in done.stdout) == (0, True)
    assert "2 of 6 runs have errors" in Path("own-rubric/report.html").read_text()
    assert (verdicts("own-rubric"), server.requests) == (verdicts(PAID / "own-rubric"), [])
