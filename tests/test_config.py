"""Defaults from a file, and shell completion."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guides import follow
from tests.support import ROOT, cli, program, read_jsonl, say, write_jsonl

pytestmark = pytest.mark.slow


@pytest.fixture
def log():
    return write_jsonl("log.jsonl", [{"messages": [say("Hello")], "step_labels": {"0": 1}}])


def settings(folder):
    return json.loads(Path(folder, "run.json").read_text())


def test_a_typed_flag_beats_a_table_which_beats_the_top(log):
    Path("misstep.toml").write_text(
        'read-tool = "top_*"\nwrite-tool = ["a", "b"]\nno-report = true\n'
        '[grade]\nout = "from-file"\nread-tool = ["table_*"]\n'
    )
    done = cli("grade", log, "--write-tool", "typed")
    assert done.returncode == 0
    assert "From misstep.toml: --out, --report, --read-tool\n" in done.stderr
    options = settings("from-file")["options"]
    assert (options["read_tools"], options["write_tools"]) == (["table_*"], ["typed"])
    assert not Path("from-file/report.html").exists()
    cli("grade", log, "--report")
    assert Path("from-file/report.html").exists()


def test_pyproject_serves_unless_another_file_or_none_is_chosen(log):
    Path("pyproject.toml").write_text('[tool.misstep.score]\nlabels = "log.jsonl"\njson = true\n')
    cli("grade", log)
    assert json.loads(cli("score", "misstep-run").stdout)["judges"][0]["overall"]["step_acc"] == 1
    assert "--labels" in cli("--no-config", "score", "misstep-run").stderr

    Path("misstep.toml").write_bytes('[grade]\r\nout = "own"\r\n'.encode("utf-8-sig"))
    Path("other.toml").write_text('[grade]\nout = "other"\n')
    cli("grade", log)
    cli("--config", "other.toml", "grade", log)
    assert read_jsonl("own/verdicts.jsonl") == read_jsonl("other/verdicts.jsonl") != []


def test_a_typed_flag_sets_its_rival_in_the_file_aside(log):
    Path("misstep.toml").write_text('mask = ["ACME-[0-9]+"]\nbatch = true\n')
    done = cli("grade", log, "--no-mask", "--judge", "openai:m", "--write-requests=requests.jsonl")
    assert done.returncode == 0, done.stderr
    assert settings("misstep-run")["mask"] is False
    assert len(read_jsonl("requests.jsonl")) == 1


def test_the_files_judge_stays_out_of_commands_that_need_none(log):
    Path("misstep.toml").write_text('judge = "absent:judge"\n')
    rollout = ["rollout", "library", "--model", "misstep.rollout.library.agent:act"]
    assert cli(*rollout).returncode == 0
    assert "nothing to do here" in cli(*rollout, "--judge", "absent:judge").stderr
    assert "--judge" not in cli("probe", "build", log, "--out", "set").stderr

    Path("misstep.toml").write_text('[probe.build]\njudge = "absent:judge"\n')
    assert "takes a chat model" in cli("probe", "build", log, "--out", "set").stderr


def test_a_panel_takes_the_settings_that_its_members_had(log):
    Path("misstep.toml").write_text('irreversible-tool = "send_*"\n')
    cli("grade", log, "--out", "member")
    cli("panel", "fit", "member", "--out", "panel.json")
    grade = ["grade", log, "--judge", "panel:panel.json"]
    assert cli(*grade).returncode == 0
    assert "--irreversible-tool does not" in cli(*grade, "--irreversible-tool", "pay").stderr


def test_a_broken_pyproject_that_is_not_ours_stops_nothing(log):
    Path("pyproject.toml").write_text("[tool.other\n")
    assert cli("convert", log).returncode == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base_url = 'x'", "base_url is not a flag: did you mean base-url?"),
        ("[panel.fit]\njudge = 'x'", "panel.fit.judge is not a flag"),
        ("[grad]\nout = 'x'", "grad is not a command: did you mean grade?"),
        ("out = 'x'", "put it in that command's table"),
        ("trust-remote-code = true", "cannot be set in a file"),
        ("[guard.hook]\njudge = 'x'", "guard.hook takes no defaults from a file"),
        ("fresh = 'yes'", "takes true or false"),
        ("price = [1, 2]", "takes text or a number"),
        ("concurrency = 0", "--concurrency"),
        ("judge = ", "is not valid TOML"),
        ("config-format = 2\nnew-flag = 1", "has format 2"),
    ],
)
def test_a_slip_names_the_file_and_the_cause(log, text, cause):
    Path("misstep.toml").write_text(text)
    done = cli("grade", log)
    assert done.returncode == 2
    assert "misstep.toml" in done.stderr
    assert cause in done.stderr
    assert not Path("misstep-run").exists()


def test_an_agent_cannot_change_its_hook_by_writing_a_file():
    Path("misstep.toml").write_text('judge = "missing.module:judge"\n')
    Path("transcript.jsonl").touch()
    event = {
        "hook_event_name": "PreToolUse",
        "transcript_path": "transcript.jsonl",
        "tool_name": "Read",
        "tool_input": {"file_path": "misstep.toml"},
        "tool_use_id": "one",
    }
    done = cli("guard", "hook", stdin=json.dumps(event))
    assert done.returncode == 0
    assert "missing.module" not in done.stdout + done.stderr


def test_the_guide_works():
    Path("examples").symlink_to(ROOT / "examples")
    follow("configuration.md")
    assert settings("graded")["options"]["irreversible_tools"] == ["issue_*", "send_*"]


def test_bash_completes_commands_and_flags():
    script = """
        eval "$(_MISSTEP_COMPLETE=source_bash misstep)"
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _misstep_completion misstep
                  echo "${COMPREPLY[@]}"; }
        offer misstep gr; offer misstep panel e; offer misstep grade --max-c
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [program("bash"), "-c", script],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines() == ["grade", "eval", "--max-cost"]
