"""The panels' figures in docs/figures.md that no single command prints.

MISSTEP_TEST_DATA=path/to/data python -m benchmarks.panel_figures

Why the panel has its form, on the nine judges: the reasons' words, and choosing the labels and the
first error together, each add about 2 points of FirstErrAcc. Trees add nothing to the linear model,
nor does reliability inferred without labels (Dawid and Skene), which alone is below the mean vote.
"""

import os
from pathlib import Path

import numpy as np

from misstep.evaluation.best_of_n import select, selection_tables
from misstep.evaluation.error_rate import corrected_rate
from misstep.evaluation.inputs import Inputs
from misstep.pages.tables import print_tables
from misstep.panels.evaluation import Evaluator, evaluation_tables
from misstep.panels.fitting import PanelOptions
from misstep.readers.labels import read_labels
from misstep.readers.predictions import read_judges

BEST = "Gemini-3-Flash-Preview-Thinking"
SMALL = "Qwen3-30B-A3B-Thinking-2507"
DRAWS = 2000


def panels(judges, labels):
    members = {
        "The 9 API judges": [name for name in judges if not name.startswith(("Qwen", "Llama"))],
        "Three judges": [BEST, "Kimi-K2.5-Thinking", "GPT-5.2-Chat"],
        "One judge": [SMALL],
        "A cascade": [SMALL, BEST],
    }
    for title, names in members.items():
        cheap = [SMALL] if title == "A cascade" else []
        chosen = Inputs([judges[name].path for name in names], [labels])
        evaluator = Evaluator(chosen, PanelOptions(cheap=cheap))
        print(f"==== {title}\n")
        print_tables(evaluation_tables(evaluator.evaluate(learning_curve=not cheap)))
        out_of_fold = Inputs(evaluator.verdicts, [labels])
        print_tables(selection_tables(select(out_of_fold, None, seed=0))[1:])


def interval_coverage(judge, labels):
    """Draw tasks from the benchmark as from a population whose true rate is known."""
    runs = list(labels.values())
    truths = np.array([-1 in run.step_labels.values() for run in runs], dtype=float)
    guesses = np.array([judge.verdicts[run.record_id].first_error is not None for run in runs])
    by_task = np.argsort([run.task_id for run in runs], kind="stable").reshape(200, 5)
    print(f"==== Error rate by {judge.name}: {guesses.mean():.1%}, truly {truths.mean():.1%}")
    random = np.random.default_rng(0)
    for labelled in (20, 50, 100, 200):
        found = {"corrected": [], "labels alone": []}
        for _ in range(DRAWS):
            drawn = by_task[random.integers(200, size=200)].ravel()
            known = np.where(random.permutation(1000) < labelled, truths[drawn], np.nan)
            for name, guess in zip(found, (guesses[drawn] * 1.0, np.zeros(1000)), strict=True):
                found[name].append(corrected_rate(guess, known, np.arange(1000) // 5).interval)
        for name, intervals in found.items():
            low, high = np.array(intervals).T
            covered = np.mean((low <= truths.mean()) & (truths.mean() <= high))
            print(
                f"{labelled} labels, {name}: covers {covered:.1%}, {np.mean(high - low):.1%} wide"
            )


def main():
    folder = Path(os.environ["MISSTEP_TEST_DATA"], "agentprocessbench")
    labels = read_labels([folder / "labels"])
    judges = {judge.name: judge for judge in read_judges([folder / "predictions"])}
    interval_coverage(judges[BEST], labels)
    panels(judges, folder / "labels")


if __name__ == "__main__":
    main()
