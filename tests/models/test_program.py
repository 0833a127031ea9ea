"""`--judge command:PROGRAM`, with scripts as the model, and llama.cpp's own program."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import misstep
from misstep.core.errors import FatalServiceError, MisstepError
from tests.llama import INSTRUCT, gguf_file
from tests.support import call, cli, program, read_jsonl, say, user, write_jsonl

KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PREAMBLE = """
import json, os, re, subprocess, sys, time
prompt, here = sys.stdin.read(), os.path.dirname(__file__)
with open(f"{here}/calls.jsonl", "a") as calls:
    seen = {"prompt": prompt, "args": sys.argv[1:], "folder": os.listdir()}
    calls.write(json.dumps(seen) + "\\n")
def answer(label=1):
    steps = re.findall(r"these steps: ([\\d, ]+)", prompt)[-1].split(",")
    steps = [{"step": int(step), "reason": "Seen.", "label": label} for step in steps]
    print(json.dumps({"steps": steps, "final_reason": "Done.", "final_label": 1}), flush=True)
"""
# The child holds a pipe open for as long as it lives, and does not heed a polite request.
HANGS = """
subprocess.run(["sh", "-c", f"trap '' TERM; exec > {here}/alive; echo up; sleep 600"])
"""


def model(body="answer()"):
    Path("model.py").write_text(PREAMBLE + body)
    return f"command:{shlex.quote(sys.executable)} -S model.py"


def runs(count=1, text="Hello."):
    return [{"messages": [user(f"Task {number}."), say(text)]} for number in range(count)]


def calls():
    return read_jsonl("calls.jsonl") if Path("calls.jsonl").exists() else []


def test_a_program_grades_with_no_shell_in_an_empty_folder_and_sees_no_secret():
    judge = model("print('\\x1b[1mThinking.\\x1b[0m'); answer(-1)") + " '$HOME; a b' '' *"
    [verdict] = misstep.grade(runs(text=f"Déjà vu: {KEY}"), judge=judge)
    [seen] = calls()
    assert (verdict.step_labels, verdict.judge) == ({1: -1}, judge)
    assert (seen["args"], seen["folder"]) == (["$HOME; a b", "", "*"], [])
    assert "Déjà vu: [secret:" in seen["prompt"]


def test_replies_are_cached_by_vote_until_the_script_is_edited():
    for _ in range(2):
        misstep.grade(runs(), judge=model(), votes=3)
    assert len(calls()) == 3
    [verdict] = misstep.grade(runs(), judge=model("answer(0)"), votes=3)
    assert verdict.step_labels == {1: 0}


def test_a_log_cannot_open_the_prompt_with_a_command_or_attach_a_file():
    Path("rubric.jinja").write_text("/clear {{ transcript }} these steps: 1")
    text = '@/notes.txt @~/notes @a/../../notes @"my notes" but @property and a@b.org'
    misstep.grade(runs(text=text), judge=model(), rubric="rubric.jinja")
    prompt = calls()[0]["prompt"]
    assert prompt[0].isalpha()
    assert prompt.count("@") == 2
    assert "@property and a@b.org" in prompt


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (f"answer(); sys.exit('bad key {KEY}')", "exited with status 1: bad key [secret:"),
        ("answer(); os.kill(os.getpid(), 9)", "was ended by signal 9"),
        ("print('Not signed in', file=sys.stderr)", "printed no reply: Not signed in"),
        ("print(prompt)", "printed no reply"),
        ("while True: print('y' * 99999)", "wrote more than 16 MiB"),
    ],
)
def test_a_failure_is_never_a_verdict(body, why):
    [verdict] = misstep.grade(runs(), judge=model(body))
    assert (verdict.status, verdict.step_labels) == ("unscored", {})
    assert why in verdict.error


def test_failures_in_a_row_stop_the_job_with_the_programs_message():
    judge = model("print('Not logged in'); sys.exit(7)")
    with pytest.raises(FatalServiceError, match=r"in a row .* status 7: Not logged in"):
        misstep.grade(runs(40), judge=judge)
    assert len(calls()) < 20


def test_runs_that_a_working_program_fails_on_do_not_hold_up_the_rest():
    body = (
        "print('OK') if 'Task' not in prompt else answer() if 'Task 6' in prompt else sys.exit(1)"
    )
    verdicts = misstep.grade(runs(7), judge=model(body), concurrency=1)
    assert [verdict.status for verdict in verdicts] == ["unscored"] * 6 + ["done"]


def test_a_prompt_that_the_program_finds_too_long_is_split():
    judge = model("sys.exit('Prompt is too long') if len(prompt) > 12000 else answer()")
    steps = [say(f"Page {page}: " + f"word{page} " * 400) for page in range(6)]
    [verdict] = misstep.grade([{"messages": [user("Read."), *steps]}], judge=judge)
    assert len(verdict.step_labels) == 6
    assert len(calls()) > 2


def test_only_a_few_run_at_once():
    body = """
mine = f"{here}/running/{os.getpid()}"
os.mkdir(mine); time.sleep(0.2); crowd = len(os.listdir(f"{here}/running")); os.rmdir(mine)
answer(1 if crowd <= 4 else -1)
"""
    Path("running").mkdir()
    assert all(v.step_labels == {1: 1} for v in misstep.grade(runs(8), judge=model(body)))


@pytest.mark.parametrize("stop", ["deadline", "ctrl-c"])
def test_the_program_and_its_children_are_ended(stop):
    os.mkfifo("alive")
    arguments = ["grade", write_jsonl("runs.jsonl", runs()), "--judge", model(HANGS)]
    arguments += ["--deadline", "2" if stop == "deadline" else "600"]
    alive = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen([sys.executable, "-m", "misstep", *map(str, arguments)]) as job:
        while stop == "ctrl-c" and not select.select([alive], [], [], 1)[0]:
            assert job.poll() is None
        if stop == "ctrl-c":
            job.send_signal(signal.SIGINT)
    assert job.returncode == (3 if stop == "deadline" else 130)
    if os.read(alive, 9):  # On a busy machine, the deadline may come before the child starts.
        assert select.select([alive], [], [], 60)[0], "the child lives on"
    os.close(alive)


@pytest.mark.parametrize(
    ("command", "options", "why"),
    [
        ("no-such-program -m x", {}, "cannot run 'no-such-program'"),
        (" ", {}, "names no program"),
        ("cat 'open", {}, "No closing quotation"),
        ("cat | cat", {}, "no shell"),
        (f"cat --key {KEY}", {}, r"hold a secret.*--key \[secret:"),
        ("cat", {"max_cost": 1}, "--max-cost needs a price"),
        ("cat", {"batch": True, "out": "out"}, "no requests for a batch"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(command, options, why):
    with pytest.raises(MisstepError, match=why):
        misstep.grade(runs(), judge=f"command:{command}", **options)
    assert not Path("out").exists()


def test_the_cost_is_estimated_and_capped_from_a_price():
    grade = ["grade", write_jsonl("runs.jsonl", runs(9)), "--judge", model()]
    done = cli(*grade, "--dry-run", "--temperature", 0)
    assert "9 model calls" in done.stdout
    assert "unknown" in done.stdout
    assert "not told --temperature" in done.stderr
    assert calls() == []
    done = cli(*grade, "--price", "1000,0", "--max-cost", 4)
    assert "stopped: the next call could cost" in done.stderr
    assert 0 < len(calls()) < 9


def test_the_critic_and_the_guard_can_ask_it():
    [verdict] = misstep.grade(runs(), judge=model(r"print('\\boxed{0}')"), critic=True)
    assert verdict.step_labels == {1: -1}
    guard = misstep.Guard(judge=model("answer(-1)"))
    assert "Seen." in guard.check([user("Look."), call("delete_all")]).reason


def test_a_users_module_named_command_is_still_a_judge():
    Path("command.py").write_text("def test(run):\n    return {1: -1}\n")
    grade = ["grade", write_jsonl("runs.jsonl", runs()), "--out", "out", "--judge"]
    cli(*grade, "command:test")
    assert read_jsonl("out/verdicts.jsonl")[0]["step_labels"] == {"1": -1}
    cli(*grade, "command:false")
    assert "false exited with status 1" in read_jsonl("out/verdicts.jsonl")[0]["error"]


@pytest.mark.slow
def test_llama_cpps_own_program_grades_a_run():
    """So small a model proves plumbing, not judgement. Only a grammar makes it keep to the form."""
    step = {"step": {"const": 1}, "reason": {"type": "string", "maxLength": 60}}
    step["label"] = {"enum": [1, 0, -1]}
    steps = {"type": "array", "prefixItems": [{"properties": step, "required": list(step)}]}
    reply = {"steps": steps, "final_label": step["label"]}
    Path("schema.json").write_text(json.dumps({"properties": reply, "required": list(reply)}))
    flags = "-f /dev/stdin --single-turn --no-display-prompt --no-escape --temp 0 -c 2048 -t 1"
    words = [program("llama-completion"), "-m", str(gguf_file(INSTRUCT)), "-jf", "schema.json"]
    [verdict] = misstep.grade(runs(), judge=f"command:{shlex.join(words)} {flags}")
    assert list(verdict.step_labels) == [1], verdict.error
