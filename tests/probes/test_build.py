import json
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.probes.agent_runs import (
    FAREWELL,
    SCRIPT,
    build,
    coding,
    library,
    loan,
    of_task,
    right,
    search,
    wrong,
)
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

TASKS = range(16)
RUNS = [library(task) for task in TASKS]


def test_prompts_hold_only_the_past_and_examples_from_other_tasks():
    runs = [*RUNS, *(library(task, 1, chosen=3, outcome=-1) for task in TASKS)]
    done, questions = build(runs)
    assert done.returncode == 0
    by_id = {run["record_id"]: run for run in RUNS}
    for each in questions:
        source = each["source"]
        messages = by_id[source["record_id"]]["messages"]
        assert messages[source["step"]]["role"] == "assistant"
        calls_before = sum("tool_calls" in message for message in messages[: source["step"]])
        assert each["question"].count("Agent calls") == calls_before
        assert each["question"].count("Result:") == calls_before
        assert not re.search(f"{FAREWELL}|{SCRIPT}", json.dumps(each))
        cases = re.findall(r"Case (\d+)", each["prefix"])
        assert cases
        assert source["task_id"] not in {f"t{case}" for case in cases}
    assert len({(q["task"], q["prefix"]) for q in questions}) == len({q["task"] for q in questions})

    cited = of_task(questions, "atomic/cite")[0]
    assert loan(int(cited["source"]["task_id"][1:]), 0) in right(cited)
    for each in of_task(questions, "action/complete_call"):
        assert re.fullmatch(r'\w+_id="\w+"\)', each["answer"])
    assert cli("probe", "audit", "--data", "set").returncode == 0


def test_each_tool_is_right_as_often_as_chance_would_have_it():
    _, questions = build([library(task, typo=task > 15) for task in range(40)])
    for task in ("planning/next_step", "atomic/recover"):
        lead = Counter()
        for each in of_task(questions, task):
            lead.update(dict.fromkeys(each["options"], 12 // len(each["options"])))
            lead[right(each)] -= 12
        assert set(lead.values()) == {0}


def test_a_plan_runs_to_the_users_next_turn():
    runs = json.loads(json.dumps(RUNS))
    for run in runs:
        del run["messages"][8:10]
    for each in of_task(build(runs)[1], "planning/overall_plan"):
        called = runs[int(each["source"]["task_id"][1:])]["messages"][8]["tool_calls"][0]
        assert right(each) == f"get_member, then get_loan, then {called['function']['name']}"


def test_failed_rollouts_give_distractors_and_successful_ones_never_do():
    others = [library(task, 2, chosen=2) for task in TASKS]
    for run in others:
        function = run["messages"][10]["tool_calls"][0]["function"]
        function["arguments"] = function["arguments"].replace("LN", "ln")
    failed = [library(task, 3, chosen=4, outcome=-1) for task in TASKS]
    _, questions = build([*RUNS, *(library(task, 1) for task in TASKS), *others, *failed])
    for each in of_task(questions, "action/arguments"):
        task, offered = int(each["source"]["task_id"][1:]), " ".join(wrong(each)).upper()
        assert loan(task, 4) in offered
        assert loan(task, 2) not in offered
        assert all(re.search(r"LN\d+", option)[0] in each["question"] for option in each["options"])
    reads = [q for q in of_task(questions, "planning/next_step") if q["source"]["step"] == 4]
    assert {right(each) for each in reads} == {"get_loan"}
    assert all(each["options"].count("get_loan") == 1 for each in reads)


def test_a_step_that_could_come_in_either_order_is_no_distractor():
    runs = json.loads(json.dumps(RUNS))
    for task, run in enumerate(runs):
        second = json.loads(json.dumps(run["messages"][10:12]))
        name = runs[(task + 1) % 4]["messages"][10]["tool_calls"][0]["function"]["name"]
        second[0]["tool_calls"][0]["function"]["name"] = name
        run["messages"][12:12] = second
    asked = of_task(build(runs)[1], "planning/next_step")
    firsts = [each for each in asked if each["source"]["step"] == 10]
    assert firsts
    for each in firsts:
        following = runs[int(each["source"]["task_id"][1:])]["messages"][12]["tool_calls"][0]
        assert following["function"]["name"] not in each["options"]


def test_unknown_success_needs_a_flag_or_verdicts():
    runs = [run | {"final_label": None} for run in RUNS]
    refused, _ = build(runs)
    assert refused.returncode == 2
    assert "--assume-success" in refused.stderr
    assert not Path("set").exists()
    assert build(runs, "--assume-success")[1]

    labels = {"2": 1, "4": 0, "6": -1, "8": 0, "10": 1, "12": 1}
    verdicts = [
        {"record_id": f"{task}:0", "step_labels": labels, "final_label": 1 if task < 12 else -1}
        for task in TASKS
    ]
    _, questions = build(runs, "--verdicts", write_jsonl("verdicts.jsonl", verdicts))
    assert {each["source"]["step"] for each in questions} == {2, 10}
    assert max(int(each["source"]["task_id"][1:]) for each in questions) < 12


def test_a_faultless_run_of_unknown_outcome_stands_in_where_its_task_has_no_success():
    runs = [
        library(t) | {"record_id": f"{t}:{n}", "final_label": None} for t in TASKS for n in "ab"
    ]
    good = dict.fromkeys(range(2, 13, 2), 1)
    verdicts = [{"record_id": f"{t}:a", "step_labels": good} for t in TASKS]
    verdicts += [{"record_id": f"{t}:b", "step_labels": good | {6: -1}} for t in TASKS[1:]]
    verdicts += [{"record_id": "0:b", "step_labels": good, "final_label": 1}]
    done, questions = build(runs, "--verdicts", write_jsonl("verdicts.jsonl", verdicts))
    assert f"no known success: {len(TASKS) - 1}." in done.stderr
    assert f"success is unknown: {len(TASKS)}." in done.stderr
    asked = {each["source"]["record_id"] for each in questions}
    assert asked - {"0:b"}
    assert asked <= {"0:b", *(f"{t}:a" for t in TASKS[1:])}


def test_a_seed_gives_the_same_bytes_in_any_process():
    runs = [*RUNS, *map(search, range(6)), *map(coding, range(6))]
    for out, seed, hashes in (("a", 1, "1"), ("b", 1, "2"), ("c", 2, "1")):
        build(runs, "--seed", seed, out=out, env={"PYTHONHASHSEED": hashes})
    a, b, c = (Path(out, "questions.jsonl").read_bytes() for out in "abc")
    assert a == b != c


def test_a_long_run_is_shortened_and_says_so():
    policy = "Always be polite to every member. " * 2000
    done, questions = build([library(t, policy=policy) for t in TASKS], "--prompt-tokens", 2048)
    assert done.returncode == 0, done.stderr
    assert Counter(q["task"] for q in questions) == Counter(q["task"] for q in build(RUNS)[1])
    assert of_task(questions, "action/arguments")
    for each in questions:
        assert "left out ...]" in each["question"]
        assert "Case" in each["question"]
        assert len((each["prefix"] + each["question"]).split()) < 2048


def test_search_runs_give_answers_evidence_and_citations():
    _, questions = build(map(search, range(8)))
    for each in of_task(questions, "action/final_answer"):
        assert each["answer"] == f"Ada{each['source']['task_id'][1:]}"
    for each in of_task(questions, "atomic/locate_evidence") + of_task(questions, "atomic/cite"):
        assert ["weaver" in option for option in each["options"]].count(True) == 1
        assert "weaver" in right(each)


def test_coding_runs_give_files_fixes_tests_and_commands():
    runs = []
    for task in range(6):
        runs += [coding(task), coding(task, 1, fix=f"b + a  # {task}", check="is 3")]
        runs += [coding(task, 2, fix="a+b", check="==3", outcome=-1)]
        runs += [coding(task, 3, fix="a * b", check="== 2", outcome=-1)]
    _, questions = build(runs)
    for each in of_task(questions, "atomic/locate_file"):
        assert right(each).startswith("src/sum")
        assert all(option.startswith("src/other") for option in wrong(each))
    for task, mistake in (("atomic/fix_patch", "a * b"), ("atomic/test_patch", "== 2")):
        for each in of_task(questions, task):
            assert [mistake in option for option in wrong(each)] == [True]
    assert "$ cat" in {each["cue"] for each in of_task(questions, "action/complete_call")}


def test_each_file_of_real_runs_gives_enough_questions_and_no_shortcut(data):
    pooled = []
    for file in sorted((data / "tau2-runs").glob("*.gz")):
        assert cli("probe", "build", file, "--out", "set", timeout=300).returncode == 0
        choices = [each for each in read_jsonl("set/questions.jsonl") if "options" in each]
        assert len(choices) >= 150, file.name
        pooled += choices
    assert len(pooled) >= 6 * 150
    audit = cli("probe", "audit", "--data", write_jsonl("all.jsonl", pooled), "--json")
    figures = json.loads(audit.stdout)["pooled"]
    assert figures["best_shortcut"] - figures["chance"] < 0.05
