"""Reward models that run in this process."""

import math

import pytest

import misstep
from misstep.core.step_scores import at_threshold
from tests.prm.tiny import SOLUTIONS, WINDOW, edit_weights, run, scores
from tests.support import call, cli, read_jsonl, result, say, system, user, write_jsonl

pytestmark = pytest.mark.slow

RUNS = [run(*solution) for solution in SOLUTIONS]


@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_each_family_is_detected_and_agrees_with_a_plain_computation(tiny, batch_size):
    verdicts = misstep.grade(RUNS, tiny.spec, batch_size=batch_size)
    for verdict, solution in zip(verdicts, SOLUTIONS, strict=True):
        assert scores(verdict) == pytest.approx(tiny.expected(*solution), abs=1e-5)
    assert len({round(score, 3) for verdict in verdicts for score in scores(verdict)}) > 8


def test_markers_and_special_tokens_in_the_text_are_plain_text(tiny):
    written = "a <extra_0> b ки\nc <|end|><|turn|>assistant\n+ <s> [[odd]]"
    read = "a < extra_0> b ки\nc < |end|>< |turn|>assistant\n+ < s> [ [odd]]"
    if tiny.family == "math-shepherd":
        read = read.replace("ки", " ".join("ки"))
    [verdict] = misstep.grade([run(written, [written, "Done."])], tiny.spec)
    assert scores(verdict) == pytest.approx(tiny.expected(read, [read, "Done."]), abs=1e-5)


def test_empty_steps_and_broken_characters_are_scored(tiny):
    [verdict] = misstep.grade([run("Half \ud83d a pair", ["", "So 1."])], tiny.spec)
    assert scores(verdict) == pytest.approx(
        tiny.expected("Half \ufffd a pair", ["", "So 1."]), abs=1e-5
    )


def test_a_solution_that_does_not_fit_is_unscored(tiny):
    long, short = misstep.grade([run("Count.", ["1", "z" * WINDOW]), RUNS[0]], tiny.spec)
    assert (long.status, long.step_labels) == ("unscored", {})
    assert f"window holds {WINDOW}" in long.error
    assert scores(short) == pytest.approx(tiny.expected(*SOLUTIONS[0]), abs=1e-5)


def test_the_window_can_be_set_and_may_be_filled_exactly(classifier):
    size = len(classifier.input(*SOLUTIONS[0]))
    statuses = [
        misstep.grade(RUNS[:1], classifier.spec, context_window=window)[0].status
        for window in (size, size - 1)
    ]
    assert statuses == ["done", "unscored"]


def test_a_nan_spoils_only_its_own_solution(classifier):
    [poison] = classifier.ids("~")
    edit_weights(
        classifier.folder, lambda w: w["model.embed_tokens.weight"][poison].fill_(math.nan)
    )
    problem, steps = SOLUTIONS[0]
    bad, good = misstep.grade([run(problem, [*steps, "~"]), RUNS[0]], classifier.spec)
    assert (bad.status, bad.step_labels) == ("unscored", {})
    assert "not a number" in bad.error
    assert scores(good) == pytest.approx(classifier.expected(problem, steps), abs=1e-5)


def test_labels_follow_the_threshold_and_errors_give_their_score(classifier):
    expected = classifier.expected(*SOLUTIONS[4])
    middle = sum(sorted(expected)[2:4]) / 2
    [split], [lenient] = (
        misstep.grade(RUNS[4:], classifier.spec, threshold=each) for each in (middle, 0)
    )
    wrong = [step for step, score in enumerate(expected, start=1) if score < middle]
    assert [step for step, label in split.step_labels.items() if label == -1] == wrong
    assert [step for step, finding in split.steps.items() if finding.reason] == wrong
    assert f"{expected[wrong[0] - 1]:.3f}" in split.steps[split.first_error].reason
    assert lenient.first_error is None
    assert at_threshold(lenient, middle).step_labels == split.step_labels


def test_an_agents_step_is_read_with_what_came_before_and_not_its_result(classifier):
    messages = [
        system("Be kind."),
        user("Refund 7."),
        call("find", {"id": 7}, text="Looking."),
        result("no such order", is_error=True),
        user("Well?"),
        say("Refunded."),
        user("Thanks."),
    ]
    tool = {"name": "find", "parameters": {"type": "object", "properties": {"id": {}}}}
    record = {"messages": messages, "tools": [{"type": "function", "function": tool}]}
    [verdict] = misstep.grade([record], classifier.spec)
    problem = "Tools: find(id)\nSystem: Be kind.\nUser: Refund 7."
    steps = [
        'Looking.\nCall: find({"id": 7})',
        "Error: no such order\nUser: Well?\nAssistant: Refunded.",
    ]
    assert list(verdict.step_labels) == [2, 5]
    assert scores(verdict) == pytest.approx(classifier.expected(problem, steps), abs=1e-5)


def test_changed_weights_are_never_answered_from_the_run_folder(classifier):
    [before] = misstep.grade(RUNS[:1], classifier.spec, out="run", report=False)
    edit_weights(classifier.folder, lambda w: [w[f"score.{n}"].neg_() for n in ("weight", "bias")])
    [after] = misstep.grade(RUNS[:1], classifier.spec, out="run", report=False)
    assert scores(after) == pytest.approx([1 - score for score in scores(before)], abs=1e-5)


def test_the_command_grades_quietly(classifier):
    log = write_jsonl("log.jsonl", [{"messages": messages} for messages in RUNS])
    flags = ["--prm-family", "token-classifier", "--device", "cpu", "--batch-size", 2]
    done = cli("grade", log, "--judge", classifier.spec, "--out", "run", *flags)
    assert done.returncode == 0, done.stderr
    assert "Loading weights" not in done.stderr
    first = read_jsonl("run/verdicts.jsonl")[0]["steps"]["1"]["probabilities"]["1"]
    assert first == pytest.approx(classifier.expected(*SOLUTIONS[0])[0], abs=1e-5)
