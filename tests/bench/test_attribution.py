"""`bench who-and-when` and `bench agentrx`."""

import json
from pathlib import Path

import pytest

from tests.batches.support import command
from tests.diagnosis.test_model import cause
from tests.llm.support import answer, asked_steps, step
from tests.loopback import Loopback


def team_runs(*steps):
    """In each, the Planner has the even messages and the Coder the odd ones."""
    Path("data").mkdir()
    for number, at in enumerate(steps):
        history = [
            {"role": "assistant", "name": ["Planner", "Coder"][n % 2], "content": f"Sum {number}."}
            for n in range(14)
        ]
        record = {
            "question": f"Sum {number}.",
            "question_ID": f"q{number}",
            "history": history,
            "ground_truth": "SECRET answer",
            "mistake_step": str(at),
            "mistake_agent": history[at]["name"],
            "mistake_reason": "SECRET reason",
        }
        Path(f"data/{number}.json").write_text(json.dumps(record))


def bench(name, data, script, *flags, status=0):
    with Loopback(script) as server:
        judge = ["--judge", "openai:m", "--base-url", server.url]
        done = command("bench", name, "--data", data, "--json", *judge, *flags)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)["subsets"], server.requests


def rights(subset, field="right"):
    return [subset[measure][field] for measure in ("step", "near_step", "agent")]


def test_steps_are_compared_as_integers_and_the_answers_are_hidden():
    team_runs(1, 12, 12, 10)
    [scores], requests = bench("who-and-when", "data", cause(12))
    assert rights(scores) == rights(scores, "constant") == [2, 3, 3]
    assert scores["step"]["interval"] == pytest.approx([0.15, 0.85], abs=0.001)
    assert len(requests) == 4
    assert not any("SECRET" in each.text for each in requests)


def test_no_answer_is_a_miss():
    team_runs(1, 3)
    [scores], _ = bench("who-and-when", "data", "No.", status=3)
    assert (scores["runs"], scores["unanswered"], rights(scores)) == (2, 2, [0, 0, 0])


def test_the_first_error_can_be_scored_in_its_place():
    def script(request):
        return answer(*(step(n, -1 if n >= 3 else 1) for n in asked_steps(request)))

    team_runs(3, 4)
    [scores], _ = bench("who-and-when", "data", script, "--first-error")
    assert rights(scores) == [1, 2, 1]


@pytest.mark.parametrize(
    ("name", "folder", "sizes", "constant"),
    [
        ("who-and-when", "who-and-when", {"generated": 28, "hand-crafted": 28, "all": 56}, 6),
        ("agentrx", "agentrx", {"tau-bench": 29}, 4),
        ("agentrx", "agentrx-magentic", {"magentic-one": 22}, 5),
    ],
)
def test_every_public_run_finds_its_label(data, name, folder, sizes, constant):
    subsets, _ = bench(name, data / folder, cause(1), "--no-report")
    assert {each["subset"]: each["runs"] for each in subsets} == sizes
    assert subsets[0]["step"]["constant"] == constant


def test_it_says_where_the_data_is():
    done = command("bench", "agentrx")
    assert done.returncode == 2
    assert "microsoft/AgentRx" in done.stderr
