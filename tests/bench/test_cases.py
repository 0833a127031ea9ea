import re
from collections import Counter
from itertools import pairwise

import pytest

from misstep.core.errors import MisstepError
from misstep.evaluation.cases import load_cases
from misstep.evaluation.suites import SUITES
from tests.bench.support import MATHS, agent_folder, agent_run, bench, case, maths_folder
from tests.support import write_jsonl

AGENTS, SOLUTIONS = SUITES["agentprocessbench"], SUITES["processbench"]


def ids(*arguments, **options):
    return {run.record_id for run in load_cases(*arguments, **options).runs}


@pytest.mark.parametrize("layout", ["{}.jsonl", "{}/test.jsonl", "data/AgentProcessBench/{}.jsonl"])
def test_each_layout_is_read_without_its_labels_and_results(tmp_path, layout):
    agent_folder(tmp_path, layout)
    bare = {key: value for key, value in agent_run("tau2", 9).items() if key != "messages"}
    write_jsonl(tmp_path / "tau2__judge.jsonl", [bare])
    cases = load_cases(AGENTS, tmp_path)
    assert (len(cases.runs), cases.subsets, cases.skipped) == (8, ["hotpotqa", "tau2"], [])


def test_results_are_not_cases_and_a_repeat_counts_once(tmp_path):
    folder = maths_folder(tmp_path / "maths")
    write_jsonl(folder / "math_error.jsonl", [case("math", 77, 1) | {"prediction": 1}])
    write_jsonl(folder / "more.jsonl", [case("math", 0, 0)])
    cases = load_cases(SOLUTIONS, folder)
    assert len(cases.runs) == 40
    assert [each.source for each in cases.skipped] == ["more.jsonl:1"]


def test_limits_are_nested_and_balanced(tmp_path):
    folder = maths_folder(tmp_path / "maths")
    chosen = [ids(SOLUTIONS, folder, limit=limit) for limit in range(1, 41)]
    assert [len(each) for each in chosen] == list(range(1, 41))
    assert all(smaller < larger for smaller, larger in pairwise(chosen))
    kinds = Counter((each[:-2], int(each[-1]) < 6) for each in chosen[15])
    assert kinds == {(subset, faulty): 2 for subset in MATHS for faulty in (True, False)}
    assert ids(SOLUTIONS, folder, limit=16, seed=1) != chosen[15]
    assert ids(SOLUTIONS, folder, limit=99) == chosen[-1]


def test_unusable_data_is_explained(tmp_path):
    maths, agents = maths_folder(tmp_path / "maths"), agent_folder(tmp_path / "agents")
    (tmp_path / "empty").mkdir()
    unlabelled = write_jsonl("bare.jsonl", [agent_run("tau2", 0) | {"step_labels": None}])
    for suite, path, subsets, words in [
        (AGENTS, maths, (), "run `misstep bench processbench`"),
        (SOLUTIONS, agents / "tau2.jsonl", (), "run `misstep bench agentprocessbench`"),
        (SOLUTIONS, tmp_path / "empty", (), "each has `problem`, `steps` and `label`"),
        (SOLUTIONS, tmp_path / "absent", (), "no such file"),
        (AGENTS, unlabelled, (), "no `step_labels`"),
        (AGENTS, agents, ["bfcl"], "no subset 'bfcl', only hotpotqa, tau2"),
    ]:
        with pytest.raises(MisstepError, match=re.escape(words)):
            load_cases(suite, path, subsets=subsets)


@pytest.mark.parametrize(
    ("path", "count", "unpinned"),
    [
        ("agentprocessbench", 200, ["hotpotqa.jsonl"]),
        ("agentprocessbench/trajectories/hotpotqa.jsonl", 200, ["hotpotqa.jsonl"]),
        ("processbench", 3400, []),
        ("processbench/cases/gsm8k.json", 400, []),
    ],
)
def test_the_public_data(data, path, count, unpinned):
    cases = load_cases(SUITES[path.partition("/")[0]], data / path)
    assert (len(cases.runs), cases.unpinned, cases.skipped) == (count, unpinned, [])


def test_real_cases_stand_beside_the_published_figures(data):
    card = bench("processbench", data / "processbench", "--limit", 16)
    assert list(card["setting"]["departures"]) == ["limit", "role"]
    assert "o1-mini" in [entry["name"] for entry in card["published"]]
