"""No output flag costs the user a file, and no `--fresh` a result."""

import os
import shutil
from pathlib import Path

import pytest

import misstep
from misstep.labelling.sources import Source
from misstep.labelling.store import ReviewStore
from tests.batches.support import command
from tests.grading.test_resume import GOOD, arguments, write_log
from tests.loopback import Loopback, Reply
from tests.probes import scripted
from tests.rollout.running import roll, rollouts
from tests.support import cli, read_jsonl, say, user, write_jsonl

pytestmark = pytest.mark.slow

RUN = {"record_id": "a", "messages": [user("Hello"), say("Hello.")], "step_labels": {"1": 1}}


@pytest.fixture
def project():
    """`paid` is a reviewed run folder, `d` a folder of logs, and `asked` a review of logs."""
    Path("d/deep").mkdir(parents=True)
    for name in ("in", "l", "other", "d/a", "d/deep/b", "d/questions"):
        write_jsonl(f"{name}.jsonl", [RUN])
    for name in ("paid", "free", "third"):
        misstep.grade(misstep.read("in.jsonl"), out=name, report=False)
    shutil.copy("paid/verdicts.jsonl", "d")
    command("labels", "import", "l.jsonl", "--into", "paid", "--labeller", "A", "--by", "model")
    command("panel", "fit", "paid", "free", "--out", "p.json")
    with ReviewStore.open(Path("asked"), create=True) as store:
        store.set_source(Source(Path("other.jsonl")))
    Path("link").symlink_to("paid/verdicts.jsonl")
    Path("own.py").write_text("judge = lambda run: {1: 1}")
    Path("r.jinja").write_text("{{ transcript }}")


def contents():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith(("-shm", "-wal"))}


@pytest.mark.parametrize(
    "line",
    [
        "score free --labels paid --html paid/review.sqlite",
        "score x=paid/verdicts.jsonl --labels l.jsonl --csv paid/verdicts.jsonl",
        "score x=d/verdicts.jsonl --labels l.jsonl --latex d/verdicts.jsonl",
        "score free --labels l.jsonl --csv third/verdicts.jsonl",
        "score free --labels l.jsonl --csv link",
        "score free --labels l.jsonl --csv x --markdown ./x",
        "score free --labels d --markdown d/deep/b.jsonl",
        "score free --labels l.jsonl --html in.jsonl",
        "compare free paid --markdown third/run.json",
        "grade in.jsonl --junit ./in.jsonl",
        "grade d --junit d/a.jsonl",
        "grade in.jsonl --out paid --junit paid/store.sqlite",
        "grade in.jsonl --out new --junit new/verdicts.jsonl",
        "grade in.jsonl --markdown paid/store.sqlite-wal",
        "grade paid/verdicts.jsonl --out paid",
        "grade in.jsonl --judge own.py:judge --junit own.py",
        "grade in.jsonl --judge panel:p.json --markdown p.json",
        "grade in.jsonl --judge openai:m --rubric r.jinja --write-requests r.jinja",
        "report paid --junit in.jsonl",
        "labels export paid --out in.jsonl --labels-only",
        "labels export asked --out other.jsonl",
        "select free --runs d --out d/a.jsonl",
        "panel fit a=free b=paid --labels l.jsonl --out l.jsonl",
        "panel apply p.json paid=d/verdicts.jsonl free --out d",
        "panel apply p.json paid free --out third",
        "probe build d/questions.jsonl --out d",
        "probe build d --out d",
    ],
)
def test_it_is_refused_before_any_work(project, line):
    before = contents()
    done = command(*line.split())
    assert (done.returncode, done.stdout, contents()) == (2, "", before)
    assert "overwritten" in done.stderr or "written twice" in done.stderr


def test_the_graded_logs_are_known_from_any_working_folder(project):
    os.chdir("d")
    done = command("labels", "export", "../paid", "--out", "../in.jsonl", "--labels-only")
    assert (done.returncode, "holds the runs that were graded" in done.stderr) == (2, True)


def test_python_is_refused_too(project):
    with pytest.raises(misstep.MisstepError, match="is read from the folder d"):
        misstep.grade(misstep.read("d"), junit="d/a.jsonl")


@pytest.mark.parametrize(
    "line",
    [
        "grade d --out d/run --junit d/junit.xml --markdown d/summary.md",
        "score paid --labels l.jsonl --csv paid/scores.csv --html paid/report.html",
        "labels export paid --labeller A --out paid/labels.jsonl",
        "panel apply p.json paid free --out applied",
        "export stepwise l.jsonl --out stepwise",
    ],
)
def test_a_commands_own_earlier_output_is_replaced(project, line):
    assert [command(*line.split()).returncode in (0, 3) for _ in range(2)] == [True, True]


def test_a_github_steps_summary_is_appended_to(project, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary").resolve()))
    for name in ("summary", "plain"):
        Path(name).write_text("Earlier.")
        command("grade", "in.jsonl", "--markdown", name)
    command("compare", "free", "paid", "--markdown", "summary")
    plain, summary = Path("plain").read_text(), Path("summary").read_text()
    assert plain.startswith("## Misstep")
    assert summary.startswith(f"Earlier.\n\n{plain}\n\n")


@pytest.mark.parametrize(("failure", "status"), [(Reply("Bad key", status=401), 2), ("Eh?", 3)])
def test_an_old_verdict_goes_only_when_its_replacement_is_stored(failure, status):
    write_log(range(4))
    with Loopback(GOOD) as server:
        cli(*arguments(server, "--no-cache"))
        server.script, server.requests = [GOOD.replace('"1": 1', '"1": -1'), failure], []
        fresh = cli(*arguments(server, "--no-cache", "--fresh", "--concurrency", 1))
        assert (fresh.returncode, "4 of 4 verdicts are kept" in fresh.stderr) == (
            status,
            status == 2,
        )
        assert ("3 earlier verdicts stay" in fresh.stderr) == (status == 3)
        after, server.requests = read_jsonl("run/verdicts.jsonl"), []
        assert (cli(*arguments(server, "--no-cache")).returncode, server.requests) == (0, [])
    assert [each["step_labels"]["1"] for each in after] == [-1, 1, 1, 1]


def test_a_fresh_job_by_files_goes_on_without_the_flag():
    write_log(range(2))
    with Loopback(GOOD) as server:
        flags = arguments(server, "--no-cache")
        command(*flags)
        command(*flags, "--fresh", "--write-requests", "out.jsonl")
    message = {"content": GOOD.replace('"1": 1', '"1": -1')}
    response = {
        "status_code": 200,
        "body": {"choices": [{"message": message, "finish_reason": "stop"}]},
    }
    asked = read_jsonl("out.jsonl")
    write_jsonl(
        "in.jsonl", [{"custom_id": one["custom_id"], "response": response} for one in asked]
    )
    assert command(*flags, "--read-replies", "in.jsonl").returncode == 0
    assert [each["first_error"] for each in read_jsonl("run/verdicts.jsonl")] == [1, 1]


def test_rollouts_and_a_probes_answers_outlast_a_fresh_start_that_fails():
    refusal = Reply("Bad key", status=401)
    with Loopback("Done.") as server:
        roll(server, "--samples", 2)
        made, server.script = rollouts(), refusal
        roll(server, "--samples", 2, "--fresh", status=2)
    assert made
    assert rollouts() == made

    with scripted.base_model(lambda prompt, model: "A)") as server:
        flags = ("--model", "openai:m", "--base-url", server.url, "--no-cache", "--out", "probed")
        probe = ("probe", "run", "--data", scripted.write_choices(4), *flags)
        assert cli(*probe).returncode == 0
        server.script = refusal
        assert [cli(*probe, "--fresh").returncode, cli(*probe).returncode] == [2, 0]
