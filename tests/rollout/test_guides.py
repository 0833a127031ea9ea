from pathlib import Path

import pytest

from tests.guides import follow
from tests.support import ROOT, read_jsonl

pytestmark = pytest.mark.slow

# In place of a reader at the browser.
REVIEWING = """
from tests.review.serving import serving
with serving("graded") as server:
    person = server.person("A")
    for _ in range(3):
        person.finish(person.draw())
"""
PAYER = """
def one(messages, tools):
    call = {"name": "pay", "arguments": {"payee": "landlord", "amount": 40}}
    return "Paid." if messages[-1]["role"] == "tool" else {"tool_calls": [call]}
two = one
"""


def test_the_guide_to_measuring_a_judge():
    Path("reviewing.py").write_text(REVIEWING)
    reviewing = f"PYTHONPATH='{ROOT}' python reviewing.py"
    follow("judge-research.md", replace={"misstep review graded": reviewing})
    runs, verdicts = read_jsonl("rollouts/rollouts.jsonl"), read_jsonl("graded/verdicts.jsonl")
    assert [run["record_id"] for run in runs] == [verdict["record_id"] for verdict in verdicts]
    assert len(runs) == 48
    assert len({run["task_id"] for run in read_jsonl("best.jsonl")}) == 12


def test_the_guide_to_an_evaluation_set():
    said = follow("evaluation-set.md").output
    assert "failures explained" in said
    assert "Pass rate" in said
    assert len(read_jsonl("before/rollouts.jsonl")) == len(read_jsonl("misstep-run/verdicts.jsonl"))


def test_the_guide():
    Path("payer.py").write_text(PAYER)
    follow("rollouts.md", replace={"openai:MODEL": "payer:one", "anthropic:MODEL": "payer:two"})
    assert [run["final_label"] for run in read_jsonl("bank/rollouts.jsonl")] == [1] * 4 + [-1] * 4
    assert len(read_jsonl("searched/rollouts.jsonl")) == 2
