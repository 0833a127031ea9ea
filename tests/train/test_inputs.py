"""Where the labels come from."""

from pathlib import Path

import pytest

import misstep
from misstep.core.errors import MisstepError
from misstep.judges.prm.trained import Encoder, message_line, tool_line
from misstep.readers import Reading
from tests.labels import reviews
from tests.support import call, result, say, system, user, write_jsonl
from tests.train import support
from tests.train.support import refund, refunds, trained

pytestmark = pytest.mark.slow

ALL = ["--test-share", 0]


def rated(*ratings, chosen=None, human=None):
    completions = [{"text": text, "rating": rating, "flagged": None} for text, rating in ratings]
    return {"completions": completions, "chosen_completion": chosen, "human_completion": human}


def prm800k(*steps, finish="found_error", **fields):
    question = {"problem": "What is 2 + 2?", "ground_truth_answer": "4"}
    return {"question": question, "label": {"steps": steps, "finish_reason": finish}} | fields


def read(*rows):
    reading = Reading([write_jsonl("rows.jsonl", rows)])
    runs = [([each.content for each in run.messages[1:]], run.step_labels) for run in reading]
    return runs, [each.cause for each in reading.skipped]


PHASE_1 = prm800k(
    rated(("bad", -1), human={"text": "mine", "rating": None, "source": "human"}),
    rated(("idle", 0), ("4", 1), ("unrated", None), chosen=1),
    finish="solution",
)
PHASE_2 = prm800k(rated(("so", 0), chosen=0), rated(("5", -1), ("four", 1)))


def test_each_rating_of_prm800k_counts_once():
    assert read(PHASE_1)[0] == [
        (["mine", "4"], {1: 1, 2: 1}),
        (["bad"], {1: -1}),
        (["mine", "idle"], {2: 0}),
    ]
    assert read(PHASE_2)[0] == [(["so"], {1: 0}), (["so", "5"], {2: -1}), (["so", "four"], {2: 1})]


def test_doubtful_rows_of_prm800k_give_no_label():
    step, flagged = rated(("5", -1), chosen=0), rated(("5", -1), chosen=0)
    flagged["completions"][0]["flagged"] = True
    doubtful = [prm800k(flagged), prm800k(step, finish="bad_problem")]
    doubtful += [prm800k(step, is_quality_control_question=True)]

    runs, skipped = read(*doubtful, prm800k(rated(("5", -1), chosen=3)))

    assert runs == [(["5"], {})] * 3
    assert skipped == ["`chosen_completion` is 3, of 1 completions"]


def test_maths_is_two_way_and_one_problem_is_one_task(quick):
    record = trained(write_jsonl("rows.jsonl", [PHASE_1, PHASE_2]), *quick, *ALL)

    train = record["data"]["train"]
    assert record["settings"]["neutral"] == "good"
    assert (train["steps"], train["labelled_by"]) == ({"-1": 2, "1": 5}, {"person": 6})
    assert len(train["tasks"]) == 1


def test_stepwise_rows_are_true_or_false():
    row = {"prompt": "2 + 2?", "completions": ["Result: 4", "5"]}

    runs, skipped = read(
        *(row | {"labels": each} for each in ([True, False], [1, 0], [1], [1, -1]))
    )

    assert runs == [(["Result: 4", "5"], {1: 1, 2: -1})] * 2
    assert skipped == [
        "it has 2 completions, but 1 labels",
        "`labels` should be true or false, not -1",
    ]


def test_an_exported_run_is_read_as_it_will_be_judged():
    schema = {"properties": {"id": {}, "why": {}}}
    tools = [{"type": "function", "function": {"name": "find", "parameters": schema}}]
    messages = [
        system("Be kind."),
        user("Refund\n7."),
        call("find", {"id": "(7)"}, text="Looking."),
    ]
    messages += [result("none", is_error=True), call("find"), result("a\nb"), say("Done.")]
    run = {"messages": messages, "tools": tools, "step_labels": {"2": 0, "6": -1}}
    logs = write_jsonl("runs.jsonl", [run])
    assert support.run("export", "stepwise", logs, "--out", "rows", *ALL).exit_code == 0

    before, after = (
        ([*map(tool_line, each.tools), *map(message_line, each.messages)], each.step_labels)
        for path in (logs, "rows/train.jsonl")
        for each in misstep.read(path)
    )

    assert before == after


def test_a_review_is_people_and_a_verdict_is_a_model(quick):
    work = {id: [reviews.labelling("ann", (1, 0, -1))] for id in "ab"}
    reviews.review(Path("review"), work)
    logs = write_jsonl("runs.jsonl", refunds(2))

    def last_is_wrong(run):
        if run.record_id == "10:0":
            return misstep.Verdict.unscored("no reply")
        return misstep.Verdict(step_labels={1: 1, 3: -1})

    misstep.grade(refunds(2), last_is_wrong, out="graded", report=False)

    def learnt(*arguments, status=0):
        train = trained(*arguments, *quick, *ALL, "--fresh", status=status)["data"]["train"]
        return train["labelled_by"], train["steps"]

    assert learnt("review") == ({"person": 2}, {"-1": 2, "0": 2, "1": 2})
    for source in (
        ["graded"],
        [logs, "--verdicts", "graded"],
        [logs, "--labels", "graded/verdicts.jsonl"],
    ):
        assert learnt(*source, status=3) == ({"model": 5}, {"-1": 5, "1": 5})


def test_a_secret_is_never_learnt(quick, monkeypatch):
    key, shown, encode = "hunter2hunter2", [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *a: shown.append(a[1].step) or encode(*a))
    runs = [refund(1, 1), refund(1, -1)]
    runs[0]["messages"][3] = say(key)

    trained(write_jsonl("runs.jsonl", runs), *quick, *ALL, "--mask", key)

    assert len(shown) == 4
    assert "hunter" not in "".join(shown)


@pytest.mark.parametrize(
    ("labels", "message"), [(None, "has step labels"), ({"1": 1}, r"no error \(-1\)")]
)
def test_data_that_can_teach_nothing_is_refused(labels, message, quick):
    logs = write_jsonl("runs.jsonl", [refund(1, 1) | {"step_labels": labels}])
    with pytest.raises(MisstepError, match=message):
        trained(logs, *quick, *ALL)
