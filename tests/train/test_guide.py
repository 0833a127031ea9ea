"""The guide's example with a real model: a short version of benchmarks/trained_model.py."""

from itertools import chain, islice

import pytest
from sklearn.metrics import roc_auc_score

import misstep
from benchmarks.planted.aligned import labelled_pairs, tools_of
from benchmarks.trained_model import development_wordings, is_fault
from misstep.training.splits import is_held_out
from tests.guides import follow
from tests.support import write_jsonl

pytestmark = pytest.mark.slow


def planted(hosts, words, pairs):
    """Each call alone with the tools' definitions, which keeps the windows short."""
    runs = chain.from_iterable(islice(labelled_pairs("unknown tool", hosts, words), pairs))
    return [
        run | {"messages": run["messages"][-1:], "step_labels": {0: label}}
        for run in runs
        for label in run["step_labels"].values()
    ]


def test_a_real_model_learns_faults_that_it_finds_in_other_tasks_and_words(data):
    logs = misstep.read(data / "tau2-runs/airline_gpt41mini.json.gz")
    runs = [run.to_dict() for run in logs if run.meta["reward"] == 1]
    tools = tools_of(runs)
    hosts = {False: [], True: []}
    for run in runs:
        hosts[is_held_out(run["task_id"], 0.3)].append(run | {"tools": tools})
    taught, kept_back = development_wordings()
    write_jsonl("labelled.jsonl", planted(hosts[False], taught, 60))
    new = planted(hosts[True], kept_back, 20)
    write_jsonl("new.jsonl", new)

    shorter = "--context-window 64 --epochs 1 --batch-size 4 --test-share 0"
    done = follow("training.md", replace={"--context-window 128": shorter})

    scores = [verdict.steps[0].probabilities[-1] for verdict in done.names["verdicts"]]
    assert roc_auc_score(is_fault(new), scores) > 0.85
