"""Reading questions and answers."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from misstep.core.errors import MisstepError
from misstep.datasets import DATASETS, sha256_of
from misstep.metrics.rouge import Rouge, rouge
from misstep.probes.aptbench import TASKS
from misstep.probes.folder import in_training_order
from misstep.probes.loading import load_questions
from misstep.probes.question import RULES
from tests.loopback import Loopback, Reply
from tests.probes.scripted import PREFIX, write_task
from tests.support import cli, write_jsonl

ROOT = Path("apt")


@pytest.mark.parametrize(
    ("kind", "output", "answer"),
    [
        ("choice", " **C**) since", "C"),
        ("choice", "b\nmore", "b"),
        ("choice", "B\n", None),
        ("choice", "BAD) or (D)", "D"),
        ("command", "cd a; ls\n```", "cd a"),
        ("command", "\ncd a; ls\n", "cd a; ls"),
        ("text", " Oslo ] or [Bergen]", "Oslo"),
        ("text", "Oslo", None),
        ("citation", "A,C)", "A,C"),
        ("line", "cd a; ls\nmore", "cd a; ls"),
    ],
)
def test_answer_rules(kind, output, answer):
    assert RULES[kind].extract(output) == answer


@given(st.lists(st.sampled_from(["A", "b", "ls", ")", "]", ";", "*", " ", "\n"]), max_size=9))
def test_stopping_early_never_changes_an_answer(pieces):
    for rule in RULES.values():
        for length in range(len(pieces)):
            if rule.decided(start := "".join(pieces[:length])):
                assert rule.extract(start) == rule.extract("".join(pieces))


def test_an_answer_is_decided_at_its_end():
    ends = {"choice": "B)", "citation": "A,B)", "command": "ls\n", "text": "x]", "line": "a;b\n"}
    for kind, output in ends.items():
        assert RULES[kind].decided(output)
        assert not RULES[kind].decided(output[:-1])


@pytest.mark.parametrize("gap", ["\n", " "])
@pytest.mark.parametrize("count", [2, 7])
def test_options_are_found_and_can_be_moved(gap, count):
    options = [f"f(A)\n  + g(C) * {n}" for n in range(count)]
    choices = gap.join(
        f"({letter}) {text}" for letter, text in zip("ABCDEFG", options, strict=False)
    )
    write_task(ROOT, "issue_fix/locate", [{"choices": f" {choices}\n", "answer": "B"}])
    [question] = load_questions(ROOT)
    assert question.options == options
    turned = question.reordered([*range(1, count), 0])
    assert (turned.answer, turned.options[0]) == ("A", options[1])
    assert f"(A) {options[1]}{gap}(B) " in turned.text
    assert turned.reordered([count - 1, *range(count - 1)]) == question


def test_a_placeholder_inside_a_row_is_left_alone():
    write_task(ROOT, "issue_fix/locate", [{"issue_statement": r" echo $CHOICES$ \1 "}])
    [question] = load_questions(ROOT)
    assert question.text[: question.shared] == PREFIX
    assert question.own_text.startswith("echo $CHOICES$ \\1\n(A) ")


def test_repeated_ids_are_told_apart_and_samples_are_nested():
    write_task(ROOT, "env_setup/action", [{"uuid": "x#2"}, *[{"uuid": "x"}] * 19])
    few, more, whole = ({q.id for q in load_questions(ROOT).limited(n)} for n in (3, 9, None))
    assert (len(few), len(more), len(whole)) == (3, 9, 20)
    assert few < more


def test_the_former_folder_of_issue_fix_action_is_read():
    write_task(ROOT, "issue_fix/action", [{}])
    (ROOT / "data/issue_fix/action").rename(ROOT / "data/issue_fix/tool_call")
    assert list(load_questions(ROOT, ["issue_fix/tool_call"]).tasks) == ["issue_fix/action"]


def test_bad_lines_of_a_stored_set_are_named():
    good = {"question": "Which?", "options": ["x", "y"], "answer": 1}
    faults = [
        ({"answer": 2}, "from 0 to 1"),
        ({"answer": "B"}, "index into"),
        ({"answer": True}, "answer"),
        ({"options": ["x"], "answer": 0}, "at least 2"),
        ({"options": None, "answer": "two\nlines"}, "no output can give"),
        ({"format": 2}, "upgrade"),
    ]
    found = load_questions(write_jsonl("q.jsonl", [good, *(good | f for f, _ in faults)]))
    [question] = found
    assert question.text == "Which?\n(A) x\n(B) y\nThe answer is ("
    assert question.answer == "B"
    for line, (skipped, (_, words)) in enumerate(zip(found.skipped, faults, strict=True), 2):
        assert skipped.source == f"q.jsonl:{line}"
        assert words in skipped.cause


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        (["env_setup/acton"], "did you mean env_setup/action"),
        (["env_setup/plan"], "plan/input_data.jsonl: no such file"),
        (["issue_fix"], "no questions to ask .*it has no `trajs`"),
    ],
)
def test_a_task_that_cannot_be_read_says_why(tasks, words):
    for name in ("env_setup/action", "issue_fix/plan"):
        write_task(ROOT, name, [{}])
    write_jsonl(ROOT / TASKS["issue_fix/plan"].data_file(), [{"answer": "A"}])
    with pytest.raises(MisstepError, match=words):
        load_questions(ROOT, tasks)


def test_rouge_reads_words_and_chinese_characters():
    assert rouge("the red fox.", "the red fox") == Rouge(1, 1, 1)
    assert rouge("北京大学", "南京大学") == Rouge(3 / 4, 2 / 3, 3 / 4)
    assert rouge("c b a", "a b c") == Rouge(1, 0, 1 / 3)
    assert rouge("a a a b", "a b") == Rouge(1, 2 / 3, 1)
    assert rouge("", "a") == Rouge(0, 0, 0)


def test_training_steps_are_read_from_names():
    names = ["hf:a/checkpoint-900/", "hf:misstep7/iter_0000040", "hf:x-7B-step1.5k-tokens4B"]
    assert [each.step for each in in_training_order(names)] == [40, 900, 1500]
    assert [each.step for each in in_training_order([names[0], "hf:misstep7"])] == [900, None]


def test_the_real_prompts_have_exactly_these_placeholders(data):
    for task in TASKS.values():
        text = (data / "aptbench" / task.prompt_file()).read_text("utf-8")
        assert sorted(re.findall(r"\$([A-Z_]+)\$", text)) == sorted(task.fields)


def test_every_real_row_is_a_question(data):
    found = load_questions(data / "aptbench")
    assert not found.skipped
    assert len({question.id for question in found.tasks["deepresearch/summ_ans_en"]}) == 212
    assert {len(each.options) for each in found if each.kind == "choice"} == {2, 3, 4, 6, 7}
    assert sum(each.answer_index is None for each in found.tasks["issue_fix/locate"]) == 10


def test_the_whole_set_comes_from_a_mirror(data, monkeypatch):
    files = DATASETS["aptbench"].files
    listed = {file.path for file in files}
    assert listed == {path for t in TASKS.values() for path in (t.prompt_file(), t.data_file())}
    write_task(ROOT, "issue_fix/action", [{}])
    stand_in = ROOT / TASKS["issue_fix/action"].data_file()
    with Loopback() as mirror:
        monkeypatch.setenv("MISSTEP_DATA_MIRROR", mirror.url)
        for file in files:
            source = data / "aptbench" / file.path if file.sha256 else stand_in
            assert file.sha256 in (None, sha256_of(source))
            page = f"/v1/aptbench/{file.other_path or file.path}"
            mirror.pages[page] = Reply(body=source.read_bytes())
        assert cli("data", "download", "aptbench").returncode == 0
        verified = cli("data", "verify")
    assert (verified.returncode, verified.stdout.count("unchecked")) == (0, 11)
    assert len(load_questions(None, ["issue_fix/action"])) == 1
