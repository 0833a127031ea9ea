import json
from random import Random

import pytest

from tests.support import cli, write_jsonl

pytestmark = pytest.mark.slow


def audited(rows):
    done = cli("probe", "audit", "--data", write_jsonl("set.jsonl", rows), "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def word(random):
    return "".join(random.choices("abcdefghijklmnop", k=6))


def choices(task, options_of, count=60):
    """`options_of` gives the right option first. Its place then goes round the letters."""
    random = Random(task)
    for n in range(count):
        right, *options = options_of(random)
        options.insert(n % 4, right)
        yield {"task": task, "question": f"Which, {n}?", "options": options, "answer": n % 4}


def edited(random):
    right = [word(random) for _ in range(3)]
    edits = ([*right[:n], word(random), *right[n + 1 :]] for n in range(3))
    return [" ".join(each) for each in (right, *edits)]


def odd_one_out(random):
    shared = word(random)
    return [f"{word(random)} {word(random)}", *(f"{shared} {word(random)}" for _ in range(3))]


PLANTED = {
    "longest": lambda r: [word(r) + "x", word(r), word(r), word(r)],
    "shortest": lambda r: [word(r)[1:], word(r), word(r), word(r)],
    "most central": edited,
    "least central": odd_one_out,
    "classifier": lambda r: [f"{w} {word(r)}" for w in ("surely", word(r), word(r), word(r))],
}


def test_each_planted_shortcut_is_found_and_a_fair_task_has_none():
    def fair(random):
        return [word(random) for _ in range(4)]

    rows = [row for name, options in PLANTED.items() for row in choices(name, options)]
    rows += [row | {"answer": 2} for row in choices("commonest letter", fair)]
    result = audited([*rows, *choices("fair", fair)])
    fair = result["tasks"].pop("fair")
    assert result["tasks"].keys() == {*PLANTED, "commonest letter"}
    for name, task in result["tasks"].items():
        assert (task["shortcut_name"], task["best_shortcut"], task["chance"]) == (name, 1, 0.25)
    assert fair["guessers"]["longest"] == 0.25, "a tie of all four is worth a quarter"
    assert fair["chance"] <= fair["best_shortcut"] < fair["luck"] < 0.45
    assert result["pooled"]["n"] == 7 * 60


def test_the_classifier_is_not_tested_on_what_it_has_seen():
    def fresh(random):
        return [word(random) for _ in range(4)]

    copies = list(choices("copies", fresh, 20)) * 5
    kin = [
        row | {"question": f"Wording {n} of {task}?", "source": {"task_id": str(task)}}
        for task, row in enumerate(choices("kin", fresh, 20))
        for n in range(5)
    ]
    tasks = audited(copies + kin)["tasks"]
    assert [task["guessers"]["classifier"] for task in tasks.values()] == [0.25, 0.25]
    assert [task["duplicates"] for task in tasks.values()] == [80, 0]


def test_answers_in_the_prompt_and_other_flaws_are_counted():
    tasks = audited(
        [
            {"task": "text", "question": "It is Oslo. Where?", "answer": "Oslo"},
            {"task": "text", "question": "Is nothing there?", "answer": "no"},
            {"task": "text", "prefix": "Rome\n", "question": "Where?", "answer": "Rome"},
            {"task": "pick", "question": "A red one?", "options": ["red", "tan"], "answer": 0},
            {"task": "pick", "question": "red or tan?", "options": ["red", "tan"], "answer": 0},
            {"task": "pick", "question": "red or tan?", "options": ["tan", "red"], "answer": 1},
            {"task": "pick", "question": "Which?", "options": ["tan", "tan"], "answer": 1},
        ]
    )["tasks"]
    text, pick = tasks["text"], tasks["pick"]
    assert (text["answer_in_prompt"], text["chance"], text["best_shortcut"]) == (1, None, None)
    assert (pick["answer_in_prompt"], pick["duplicates"], pick["repeated_options"]) == (1, 1, 1)


def test_the_table_marks_a_shortcut():
    rows = write_jsonl("set.jsonl", choices("edited", edited))
    line = cli("probe", "audit", "--data", rows).stdout.split("\n")[2]
    assert line.split()[:3] == ["edited", "most", "central"]
    assert line.endswith("shortcut")


def test_the_known_shortcuts_in_aptbench_are_found(data):
    tasks = json.loads(cli("probe", "audit", "--data", data / "aptbench", "--json").stdout)["tasks"]
    known = {
        "issue_fix/locate": (26.1, 40.8),
        "deepresearch/plan_zh": (16.7, 41.3),
        "env_setup/error": (17.1, 35.9),
    }
    for name, figures in known.items():
        found = tasks[name]["chance"], tasks[name]["guessers"]["most central"]
        assert tuple(round(100 * each, 1) for each in found) == figures
    assert tasks["issue_fix/locate"]["shortcut_name"] == "most central"
    assert tasks["issue_fix/locate"]["no_right_option"] == 10
    assert tasks["deepresearch/summ_ans_en"]["duplicates"] == 212 - 161
