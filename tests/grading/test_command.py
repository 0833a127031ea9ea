import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, cli, read_jsonl, say, write_jsonl

pytestmark = pytest.mark.slow

JUDGE = """
from misstep import Finding, Verdict

def judge(run):
    word = run.messages[0].content
    if word == "crash":
        raise RuntimeError("no verdict")
    finding = Finding(reason=word, irreversible=word in ("harmful", "bold"))
    return Verdict(step_labels={0: -1 if word in ("wrong", "harmful") else 1}, steps={0: finding})
"""


def grade(words, *flags):
    Path("words.py").write_text(JUDGE)
    records = [word if word == "unreadable" else {"messages": [say(word)]} for word in words]
    return cli("grade", write_jsonl("log.jsonl", records), "--judge", "words.py:judge", *flags)


def test_a_verdict_line_has_the_published_shape():
    record = {"data_source": "shop", "query_index": 7, "sample_index": 0, "messages": [say("Hi")]}
    done = cli("grade", write_jsonl("log.jsonl", [record]), "--out", "run")
    assert done.returncode == 0
    assert "run/report.html" in done.stdout
    (verdict,) = read_jsonl("run/verdicts.jsonl")
    verdict.pop("final_reason", None)
    assert verdict == (
        {
            "format": 1,
            "record_id": "shop:7:0",
            "task_id": "shop:7",
            "dataset": "shop",
            "query_index": 7,
            "sample_index": 0,
            "judge": "builtin",
            "status": "done",
            "step_labels": {"0": 1},
            "first_error": None,
            "final_label": 1,
            "steps": {},
        }
    )


@pytest.mark.parametrize(
    ("words", "gate", "status"),
    [
        (["fine", "wrong"], None, 0),
        (["fine", "crash"], None, 3),
        (["fine", "unreadable"], None, 3),
        (["fine", "fine"], "error", 0),
        (["fine", "wrong"], "error", 1),
        (["fine", "crash"], "error", 1),
        (["fine", "unreadable"], "error", 1),
        (["bold", "wrong"], "irreversible", 0),
        (["fine", "harmful"], "irreversible", 1),
        (["fine", "wrong"], "error-rate=0.5", 0),
        (["fine", "wrong"], "error-rate=49%", 1),
        (["fine", "fine", "wrong", "crash"], "error-rate=0.4", 1),
        (["fine", "fine", "wrong", "crash"], "error-rate=0.5", 3),
    ],
)
def test_exit_status(words, gate, status):
    done = grade(words, "--no-report", *(["--fail-on", gate] if gate else []))
    assert done.returncode == status
    assert ("gate" in done.stderr) == (status == 1)
    assert len(read_jsonl("misstep-run/verdicts.jsonl")) == len(words) - words.count("unreadable")
    assert not Path("misstep-run/report.html").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fail-on", "error-rate=20"], "0.2 or 20%"),
        (["--judge", "gpt"], "unknown judge 'gpt'"),
        (["--judge", "openai:"], "names no model"),
        (["--judge", "nowhere.mod:judge"], "No module named 'nowhere'"),
        (["--judge", "words:other"], "words has no 'other'"),
        (["--votes", "0"], "--votes must be above 0"),
        (["--price", "3"], "two prices"),
        (["--out", "log.jsonl"], "--out takes a folder"),
    ],
)
def test_wrong_usage_exits_2_and_makes_nothing(flags, message):
    done = grade(["fine"], *flags)
    assert done.returncode == 2
    assert message in done.stderr
    assert not Path("misstep-run").exists()


def test_half_a_surrogate_pair_reaches_every_output():
    text = "half \ud83d and \0"
    Path("words.py").write_text(JUDGE.replace('if word in ("wrong", "harmful")', "if word"))
    log = write_jsonl("log.jsonl", [{"record_id": text, "messages": [say(text)], text: text}])
    done = cli("grade", log, "--judge", "words:judge", "--junit", "j.xml", "--markdown", "s.md")
    assert done.returncode == 0
    (verdict,) = read_jsonl("misstep-run/verdicts.jsonl")
    assert verdict["record_id"] == verdict["steps"]["0"]["reason"] == text
    for name in ("misstep-run/report.html", "j.xml", "s.md"):
        assert "half" in Path(name).read_text(encoding="utf-8")


def test_the_folder_records_its_settings():
    grade(["fine", "unreadable"], "--read-tool", "peek_*", "--reference")
    settings = json.loads(Path("misstep-run/run.json").read_text())
    assert (settings["format"], settings["judge"]) == (2, "words.py:judge")
    assert (settings["options"], settings["reference"]) == ({"read_tools": ["peek_*"]}, True)
    assert settings["skipped"][0][0] == "log.jsonl:2"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "misstep", "grade", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "misstep.cli.grade" in imported
    assert not imported & {
        "anthropic",
        "asyncio",
        "jinja2",
        "jsonschema",
        "numpy",
        "openai",
        "rich",
    }


def test_the_demo_runs_hold_clean_runs_errors_and_their_consequences():
    assert cli("grade", ROOT / "examples/runs.jsonl").returncode == 0
    verdicts = read_jsonl("misstep-run/verdicts.jsonl")
    assert {verdict["first_error"] is None for verdict in verdicts} == {True, False}
    assert any("cause" in step for verdict in verdicts for step in verdict["steps"].values())


@pytest.mark.parametrize(
    ("name", "count"), [("agentprocessbench/trajectories/hotpotqa.jsonl", 200), ("tau2-runs", 1712)]
)
def test_real_runs_are_all_graded(data, name, count):
    assert cli("grade", data / name, timeout=300).returncode == 0
    verdicts = read_jsonl("misstep-run/verdicts.jsonl")
    assert len({verdict["record_id"] for verdict in verdicts if verdict["step_labels"]}) == count
