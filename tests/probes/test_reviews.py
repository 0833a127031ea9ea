"""Decisions about questions: how they are kept, and what the probe commands make of them."""

import json
from pathlib import Path

import pytest

from misstep.core.errors import MisstepError, RecordError
from misstep.probes.loading import load_questions
from misstep.probes.reviews import Correction, Edit, SetUnderReview, StaleEditError
from tests.probes.agent_runs import build, library, search
from tests.probes.scripted import base_model, probe, prompts, write_choices
from tests.support import cli, read_jsonl, write_jsonl

SET, LOG = Path("set.jsonl"), Path("set.reviews.jsonl")


def opened(path=SET):
    return SetUnderReview(Path(path), on_skip=pytest.fail)


def decide(questions, at, decision, person="Ada", revision=None, **correction):
    id = list(questions.questions)[at]
    revision = questions.reviews.revisions[id] if revision is None else revision
    fixed = Correction(**correction) if correction else None
    questions.decide(id, Edit(revision=revision, decision=decision, correction=fixed), person)


def decisions(path=SET):
    questions = opened(path)
    return [questions.decision(id) for id in questions.questions]


def test_run_and_audit_honour_decisions_and_ask_only_what_changed():
    questions = opened(write_choices(5))
    before = SET.read_bytes()
    with base_model(lambda *_: "A)") as server:
        assert probe(server, SET)["tasks"]["questions"]["score"] == 1
        asked = len(prompts(server))
        decide(questions, 0, "accepted")
        decide(questions, 1, "rejected")
        decide(questions, 2, "corrected", options=["right one", "wrong one", "wrong two"], answer=1)
        decide(questions, 3, "corrected", options=["no", "reworded"], answer=1)
        results = probe(server, SET)
    assert results["review"] == {"rejected": 1, "corrected": 2, "unreviewed": 0}
    assert [each["score"] for each in read_jsonl("run/answers.jsonl")] == [1, 0, 0, 1]
    assert prompts(server)[asked:] == ["item-3\n(A) no\n(B) reworded\nThe answer is ("]
    assert SET.read_bytes() == before

    done = cli("probe", "audit", "--data", SET, "--accepted-only", "--json")
    audit = json.loads(done.stdout)
    assert (audit["tasks"]["questions"]["n"], audit["review"]["unreviewed"]) == (3, 1)
    assert "rejected in review: 1 question" in done.stderr


def test_a_set_with_nothing_accepted_says_so():
    with pytest.raises(MisstepError, match=r"no questions to ask.*not yet reviewed: 2"):
        load_questions(write_choices(2), accepted_only=True)


def test_a_decision_follows_its_content_and_nothing_else():
    asked = {"id": 1, "question": "Which?", "options": ["x", "y"], "answer": 0}
    decide(opened(write_jsonl(SET, [asked])), 0, "rejected")
    same = {"id": 2, "prefix": "Other examples.", "options": ["y", "x"], "answer": 1}
    changes = [same, {"answer": 1}, {"options": ["x", "z"]}, {"question": "Who?"}, {"cue": "So ("}]
    write_jsonl(SET, [asked | change for change in changes])
    assert decisions() == ["rejected", *["undecided"] * 4]


def test_decisions_outlast_rebuilds_even_while_the_set_is_open():
    runs = [library(task) for task in range(8)]
    _, built = build(runs)
    questions = opened("set")
    assert list(questions.questions) == [each["id"] for each in built]
    decide(questions, 0, "rejected")
    assert "this set lacks: 1" in build(map(search, range(4)))[0].stderr
    questions.refresh()
    assert built[0]["id"] not in questions.questions
    assert "still apply: 1" in build(runs)[0].stderr
    assert load_questions(Path("set").rename("copy")).review.rejected == 1


def test_two_servers_cannot_overwrite_each_other_and_a_resend_is_no_conflict():
    one, other = opened(write_choices(1)), opened()
    decide(one, 0, "accepted", revision=0)
    decide(one, 0, "accepted", revision=0)
    with pytest.raises(StaleEditError, match="Ada changed"):
        decide(other, 0, "rejected", "Bo", revision=0)
    decide(other, 0, "undecided", "Bo", revision=1)
    assert [(each["by"], each["decision"]) for each in read_jsonl(LOG)] == [
        ("Ada", "accepted"),
        ("Bo", "undecided"),
    ]


def test_a_write_cut_short_anywhere_costs_no_saved_decision():
    questions = opened(write_choices(3))
    decide(questions, 0, "rejected")
    saved = len(LOG.read_bytes())
    decide(questions, 1, "accepted", "Zoë")
    whole = LOG.read_bytes()
    for size in (saved + 1, whole.index("ë".encode()) + 1, len(whole) - 2, len(whole) - 1):
        LOG.write_bytes(whole[:size])
        decide(opened(), 2, "accepted")
        second = "accepted" if size == len(whole) - 1 else "undecided"
        assert decisions() == ["rejected", second, "accepted"]


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_a_file_that_an_editor_saved_is_still_read(ending):
    questions = opened(write_choices(3))
    decide(questions, 0, "rejected")
    decide(questions, 1, "accepted")
    LOG.write_bytes(b"\xef\xbb\xbf" + LOG.read_bytes().replace(b"\n", ending))
    decide(questions, 2, "accepted")
    assert decisions() == ["rejected", "accepted", "accepted"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "upgrade Misstep"),
        ({"decision": "maybe"}, "mend or remove"),
        ({"decision": "corrected"}, "`correction` goes with"),
    ],
)
def test_a_review_that_cannot_be_read_stops_the_command(change, words):
    decide(opened(write_choices(2)), 0, "rejected")
    write_jsonl(LOG, [read_jsonl(LOG)[0] | change])
    with pytest.raises(MisstepError, match=f"set.reviews.jsonl:1.*{words}"):
        load_questions(SET)


@pytest.mark.parametrize(
    ("correction", "words"),
    [
        ({"options": ["x", "y"], "answer": 2}, "from 0 to 1"),
        ({"options": ["x", "y"], "answer": [0, 1]}, "no output can give"),
        ({"options": ["x", " x"], "answer": 0}, "the same"),
        ({"options": ["x", " "], "answer": 0}, "empty"),
        ({"options": [str(n) for n in range(27)], "answer": 0}, "length"),
        ({"answer": "x"}, "cannot turn"),
        ({}, "`correction` goes with"),
    ],
)
def test_an_unusable_correction_is_refused(correction, words):
    with pytest.raises(RecordError, match=words):
        decide(opened(write_choices(1)), 0, "corrected", **correction)
    assert not LOG.exists()
