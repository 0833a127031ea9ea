"""What a release stored opens, whole, in every later one.

`tour.py` made the samples. Their labels are a script's, and say nothing of any judge.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import misstep
from tests.loopback import Loopback
from tests.probes import scripted
from tests.promises.tour import BATCH, GRADE, MEMBERS, diagnosing, stored_json, succeed
from tests.review.serving import serving
from tests.support import cli, read_jsonl, write_jsonl

SAMPLES = sorted(Path(__file__).parent.glob("format*"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    """The original. A copy of it is in the working folder."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return request.param


def assert_holds(now, then):
    """All that was there is there still. Later releases may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then)


def test_a_run_folder_keeps_its_runs_and_resumes_with_every_verdict(sample):
    assert json.loads(succeed("score run --labels runs.jsonl --json"))
    succeed("export stepwise run --verdicts run --test-share 0 --out from-store")
    exported = {row["record_id"] for row in read_jsonl("from-store/train.jsonl")}
    assert exported == {run["record_id"] for run in read_jsonl("runs.jsonl")} - {"0:1"}

    Path("run/verdicts.jsonl").unlink()
    assert "23 of 24 runs already have a verdict" in cli(*GRADE.split()).stderr
    then = read_jsonl(sample / "run/verdicts.jsonl")
    assert_holds(read_jsonl("run/verdicts.jsonl"), then)


def test_a_review_keeps_finished_settled_and_unfinished_work(sample):
    succeed("labels export run --out again.jsonl")
    assert_holds(read_jsonl("again.jsonl"), read_jsonl(sample / "reviewed.jsonl"))
    with serving("run") as server:
        person = server.person("Script1")
        unfinished = person.read("run", id="5:1")["mine"]
        settled = person.read("settlement", id="2:1")
    assert (unfinished["note"], unfinished["finished"]) == ("Later.", False)
    assert_holds(unfinished["steps"], {"2": {"label": -1, "note": "A bad id."}, "4": {"cause": 2}})
    assert "The id was known." in json.dumps(settled)


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if (each / "ruled").exists()], indirect=True
)
def test_a_rules_file_and_a_folder_that_was_graded_with_it(sample):
    then = read_jsonl(sample / "ruled/verdicts.jsonl")
    assert "first-call" in succeed("report ruled")
    succeed("grade runs.jsonl --rules rules.toml --out again")
    assert_holds(
        [each["rules"] for each in read_jsonl("again/verdicts.jsonl")],
        [each["rules"] for each in then],
    )
    assert "1 of 1 examples" in succeed("rules test rules.toml")


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if (each / "named").exists()], indirect=True
)
def test_a_models_diagnoses_and_its_list_of_patterns(sample):
    answers = read_jsonl(sample / "named/model/verdicts.jsonl")
    succeed("report named/model")
    assert_holds(read_jsonl("named/model/verdicts.jsonl"), answers)
    with Loopback(diagnosing) as server:
        model = f"--judge openai:m --judge-all --base-url {server.url}"
        succeed(f"diagnose runs.jsonl {model} --patterns named --out later")
    assert not any("Find the patterns" in each.text for each in server.requests)
    [pattern] = json.loads(succeed("compare named later --json"))["patterns"]
    assert (pattern["id"], pattern["runs"]) == ("named:bad-id", [12, 12])


def test_python_loads_a_run_folder(sample):
    loaded = misstep.load("run")
    assert_holds([each.to_dict() for each in loaded], read_jsonl(sample / "run/verdicts.jsonl"))
    assert len(loaded.to_polars()) == loaded.summary["runs"] == 24


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if (each / "diagnosed").exists()], indirect=True
)
def test_python_loads_a_diagnosis(sample):
    loaded, then = misstep.load("diagnosed"), read_jsonl(sample / "diagnosed/diagnoses.jsonl")
    assert [each.step for each in loaded] == [each["step"] for each in then]
    assert_holds(loaded.summary["patterns"], stored_json("diagnosed/patterns.json")["patterns"])


def test_a_submitted_batch_is_remembered(sample):
    assert "a batch that this command would not collect" in cli(*BATCH.split()).stderr


def test_a_panel_gives_the_same_verdicts(sample):
    succeed(f"panel apply panel.json {MEMBERS} --out again")
    assert_holds(read_jsonl("again/verdicts.jsonl"), read_jsonl(sample / "applied/verdicts.jsonl"))


def test_a_question_set_asks_all_but_its_rejected_question(sample):
    questions = {each["id"]: each for each in read_jsonl("questions/questions.jsonl")}
    reviews = read_jsonl("questions/questions.reviews.jsonl")
    decisions = {each["decision"]: each["question"] for each in reviews}
    with scripted.base_model(lambda prompt, model: "A)") as server:
        results = scripted.probe(server, "questions", "--no-report", "--out", "again")
        asked = "\n".join(scripted.prompts(server))
    assert {each["id"] for each in read_jsonl("again/answers.jsonl")} == (
        questions.keys() - {decisions["rejected"]}
    )
    assert all(option in asked for option in questions[decisions["accepted"]]["options"])
    assert_holds(results["tasks"], stored_json(sample / "probed/0/results.json")["tasks"])


def test_probe_results_and_rollouts_are_read(sample):
    assert "Score" in succeed("probe correlate probed --scores scores.csv")
    rollouts = [run.to_dict() for run in misstep.read("rollouts/rollouts.jsonl", strict=True)]
    assert_holds(rollouts, read_jsonl(sample / "rollouts/rollouts.jsonl"))


def make_newer(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    elif path.suffix == ".jsonl":
        write_jsonl(path, (each | {"format": 99} for each in read_jsonl(path)))
    else:
        path.write_text(json.dumps(stored_json(path) | {"format": 99}))


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run/store.sqlite", GRADE),
        ("run/run.json", "review run --no-open --port 0"),
        ("run/verdicts.jsonl", "score run --labels runs.jsonl"),
        ("run/review.sqlite", "labels export run --out again.jsonl"),
        ("batched/batches.sqlite", BATCH),
        ("panel.json", f"panel apply panel.json {MEMBERS} --out again"),
        ("questions/questions.jsonl", "probe audit --data questions"),
        ("questions/questions.reviews.jsonl", "probe audit --data questions"),
        ("probed/0/results.json", "probe correlate probed --scores scores.csv"),
    ],
)
def test_a_newer_format_is_refused_by_name_and_left_alone(sample, file, command):
    path = Path(file)
    make_newer(path)
    before = path.read_bytes()
    done = cli(*command.split())
    assert (done.returncode in (2, 3), path.read_bytes()) == (True, before)
    assert re.search(f"{path.name}.* has format 99", done.stderr), done.stderr
