"""The LLM judge's and `diagnose --judge`'s figures, again, from a large model's stored labels.

    python -m benchmarks.model_judge

It needs MISSTEP_TEST_DATA. `model_labels.json` holds model-labelled answers, without their text.
"""

import json
import os
from pathlib import Path

import misstep
from benchmarks.policy_rules import share
from misstep.evaluation import attribution
from misstep.pages.tables import print_tables

LABELS = json.loads(Path(__file__).with_name("model_labels.json").read_text(encoding="utf-8"))


def verdicts(name):
    """Each run's labels are kept as one character for each step."""
    return {id: ["-0+".index(mark) - 1 for mark in marks] for id, marks in LABELS[name].items()}


def hotpotqa(data):
    runs = list(misstep.read(data / "agentprocessbench/trajectories/hotpotqa.jsonl"))
    for rubric in ("first rubric", "built-in rubric"):
        given = verdicts(f"hotpotqa, {rubric}")
        own = [run for run in runs if run.record_id in given]
        labels = (dict(zip(run.steps, given[run.record_id], strict=True)) for run in own)
        judged = [
            misstep.Verdict(record_id=run.record_id, step_labels=each)
            for run, each in zip(own, labels, strict=True)
        ]
        overall = misstep.score(judged, own)["judges"][0]["overall"]
        figures = {name: overall[name] for name in ("step_acc", "first_error_acc")}
        print(f"hotpotqa, {len(own)} runs, {rubric}: {figures}")


def tau2(data):
    given = verdicts("tau2")
    outcomes = {run.record_id: run.final_label for run in misstep.read(data / "tau2-runs")}
    for outcome, name in ((-1, "failed"), (1, "passed")):
        own = [labels for id, labels in given.items() if outcomes[id] == outcome]
        print(f"tau2, {name} runs marked: {share(sum(-1 in each for each in own), len(own))}")


def decisive_steps(data):
    for title, answers in LABELS["decisive steps"].items():
        name = title.partition(",")[0]
        failures = attribution.load_failures(name, data / name, print)
        named = {
            run.record_id: attribution.attributed(run, *answers[run.record_id])
            for run, _ in failures
        }
        card = attribution.AttributionCard(
            benchmark=title,
            judge="model",
            first_error="first error" in title,
            subsets=attribution.score_subsets(failures, named),
        )
        print_tables([attribution.attribution_table(card)])


def main():
    data = Path(os.environ["MISSTEP_TEST_DATA"])
    hotpotqa(data)
    tau2(data)
    for name, (found, dropped) in LABELS["quotes found and dropped"].items():
        print(f"{name}, quotes found: {share(found, found + dropped)}")
    for name, rights in LABELS["second readings"].items():
        print(f"{name}, right by a second reading: {share(sum(rights.values()), len(rights))}")
    decisive_steps(data)


if __name__ == "__main__":
    main()
