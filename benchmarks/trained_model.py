"""The figures of training in docs/figures.md.

MISSTEP_TEST_DATA=DIR python -m benchmarks.trained_model planted|development|hotpotqa OUT
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import misstep
from benchmarks.planted import wordings
from benchmarks.planted.aligned import KINDS, labelled_pairs, tools_of
from benchmarks.planted.edits import Run
from misstep.judges.prm.trained import Classifier, Encoder, message_line
from misstep.models.local import Checkpoint
from misstep.readers import as_trajectories
from misstep.training.splits import is_held_out

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
WINDOW = 128
TRAINING_PAIRS, TEST_PAIRS = 150, 60
ORDINARY_STEPS = 700
PLANTED_FLAGS = f"--context-window {WINDOW} --epochs 1 --learning-rate 1e-4 --test-share 0"
HOTPOTQA_FLAGS = "--context-window 192 --epochs 2 --learning-rate 1e-4 --test-share 0.3"


def hosts(data: Path) -> dict[str, list[Run]]:
    """Successful runs, by their tasks' part."""
    runs = [run.to_dict() for run in misstep.read(data / "tau2-runs") if run.meta["reward"] == 1]
    domains = {run["dataset"] for run in runs}
    tools = {name: tools_of([run for run in runs if run["dataset"] == name]) for name in domains}
    parts: dict[str, list[Run]] = {"training": [], "development": [], "test": []}
    for run in runs:
        is_test, is_unseen = (is_held_out(run["task_id"], share) for share in (0.25, 0.4))
        part = "test" if is_test else "development" if is_unseen else "training"
        parts[part].append(run | {"tools": tools[run["dataset"]]})
    return parts


def development_wordings() -> tuple[wordings.Wordings, wordings.Wordings]:
    """To train on, and to choose settings on. Neither has a wording that the test uses."""
    lists = [
        [each for each in ours if each not in theirs]
        for ours, theirs in zip(*map(wordings.load, ("development", "held_out")), strict=True)
    ]
    taught = ([each for at, each in enumerate(one) if at % 5] for one in lists)
    return wordings.Wordings(*taught), wordings.Wordings(*(one[::5] for one in lists))


def planted(runs: Sequence[Run], words: wordings.Wordings, each: int) -> list[Run]:
    pairs = (pair for kind in KINDS for pair in islice(labelled_pairs(kind, runs, words), each))
    return [run for pair in pairs for run in pair]


def ordinary(runs: Sequence[Run]) -> list[Run]:
    """Untouched steps, as good ones. A model that sees only twins calls most real steps errors."""
    steps = [
        (run, at)
        for run in runs
        for at, message in enumerate(run["messages"])
        if message["role"] == "assistant"
    ]
    return [
        {name: run[name] for name in ("task_id", "tools")}
        | {"record_id": f"ordinary-{n}", "messages": run["messages"][: at + 1]}
        | {"step_labels": {at: 1}}
        for n, (run, at) in enumerate(Random(0).sample(steps, ORDINARY_STEPS))
    ]


def train(runs: Path, out: Path, flags: str) -> None:
    command = ["misstep", "train", str(runs), "--model", MODEL, "--out", str(out), *flags.split()]
    subprocess.run([sys.executable, "-m", *command], check=True)


def model_scores(folder: Path, runs: Sequence[Run]) -> list[float]:
    """Through the judge's own encoder and classifier, on the labelled steps only."""
    model = Classifier.load(Checkpoint(str(folder)))
    items = [
        model.encoder.encode(window)
        for run in as_trajectories(runs)
        for _, window in model.encoder.windows(run, run.step_labels)
    ]
    return [chances[-1] for chances in model.probabilities(items, 16)]


def baseline_scores(seen: Sequence[Run], unseen: Sequence[Run]) -> dict[str, np.ndarray]:
    encoder = Encoder(Checkpoint(MODEL).tokenizer(), WINDOW)

    def window(run):
        [(_, (past, step))] = encoder.windows(run, run.step_labels)
        return f"{past}\n{step}"

    def bag():
        counts = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True)
        return make_pipeline(counts, LogisticRegression(C=10, max_iter=1000))

    baselines = {
        "position": (lambda run: [len(run.messages)], HistGradientBoostingClassifier()),
        "words of step": (lambda run: message_line(run.messages[-1]), bag()),
        "words of window": (window, bag()),
    }
    known, asked = list(as_trajectories(seen)), list(as_trajectories(unseen))
    return {
        name: model.fit(list(map(view, known)), is_fault(seen)).predict_proba(
            list(map(view, asked))
        )[:, 1]
        for name, (view, model) in baselines.items()
    }


def is_fault(runs: Sequence[Run]) -> np.ndarray:
    return np.array([-1 in run["step_labels"].values() for run in runs])


def print_aurocs(runs: Sequence[Run], scores: dict[str, np.ndarray]) -> None:
    truth = is_fault(runs)
    kinds = np.array([run["meta"]["fault"] for run in runs])
    tasks = np.array([run["task_id"] for run in runs])
    print(f"{len(runs) // 2} pairs from {len(set(tasks))} tasks\n| Fault |", " | ".join(scores))
    for kind, rows in ({kind: kinds == kind for kind in KINDS} | {"all": kinds != ""}).items():
        figures = (f"{roc_auc_score(truth[rows], each[rows]):.3f}" for each in scores.values())
        print(f"| {kind} |", " | ".join(figures), "|")
    names, task_of = np.unique(tasks, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), 1000)
    resampled = [roc_auc_score(truth, scores["model"], sample_weight=w[task_of]) for w in draws]
    print("95% interval over tasks:", np.percentile(resampled, [2.5, 97.5]).round(3))
    alarms = scores["model"] > 0.5
    print(f"At 0.5: {alarms[truth].mean():.1%} of faults, {alarms[~truth].mean():.1%} of twins")


def print_false_alarms(folder: Path, runs: Sequence[Run]) -> None:
    """On one untouched successful run of each task."""
    verdicts = misstep.grade({run["task_id"]: run for run in runs}.values(), f"prm:{folder}")
    if failed := [verdict.error for verdict in verdicts if verdict.status != "done"]:
        sys.exit(f"{len(failed)} runs are unscored: {failed[0]}")
    labels = [label for verdict in verdicts for label in verdict.step_labels.values()]
    print(f"Untouched runs: {labels.count(-1)} of {len(labels)} steps labelled -1")


def main(task: str, out: Path) -> None:
    data = Path(os.environ["MISSTEP_TEST_DATA"])
    if task == "hotpotqa":
        runs = data / "agentprocessbench/trajectories/hotpotqa.jsonl"
        return train(runs, out / "hotpotqa", HOTPOTQA_FLAGS)
    parts, (taught, kept_back) = hosts(data), development_wordings()
    seen = planted(parts["training"], taught, TRAINING_PAIRS) + ordinary(parts["training"])
    out.mkdir(parents=True, exist_ok=True)
    (out / "planted.jsonl").write_text("".join(json.dumps(run) + "\n" for run in seen))
    train(out / "planted.jsonl", out / "planted", PLANTED_FLAGS)
    if task == "development":
        unseen = planted(parts["development"], kept_back, TEST_PAIRS // 2)
    else:
        unseen = planted(parts["test"], wordings.load("held_out"), TEST_PAIRS)
    scores = {"model": np.array(model_scores(out / "planted", unseen))}
    print_aurocs(unseen, scores | baseline_scores(seen, unseen))
    return print_false_alarms(out / "planted", parts["test" if task == "planted" else task])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
