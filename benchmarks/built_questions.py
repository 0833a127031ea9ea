"""The figures in docs/figures.md: yields, shortcuts, and cues that the audit does not try.

Usage: python benchmarks/built_questions.py DATA_FOLDER [--seed N]
"""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from misstep.judges.base import JudgeOptions
from misstep.pages.tables import Table, percent, print_tables
from misstep.probes.audit import audit_set, audit_tables, credit
from misstep.probes.build import Builder
from misstep.probes.build.rollouts import sort_runs
from misstep.probes.loading import load_questions
from misstep.probes.question import Question
from misstep.readers import Reading

Tasks = dict[str, list[Question]]


def build(paths: Sequence[Path], seed: int) -> Tasks:
    runs = sort_runs(Reading(paths), None, JudgeOptions(), accept_unknown=False)
    kinds = Builder(seed, window=8192, limit=500).build(runs.successes)
    return {k.task: [each.asked() for each in k.questions] for k in kinds if k.questions}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def familiar(run: str, option: str) -> float:
    return len(words(option) & words(run)) / max(len(words(option)), 1)


def accuracy(questions: list[Question], score: Callable[[str, str], float]) -> str:
    earned = []
    for each in questions:
        run = each.text[each.shared : each.spans[0][0]]
        scores = np.array([score(run, option) for option in each.options])
        earned.append(credit(scores)[each.answer_index])
    return percent(float(np.mean(earned)))


def word_matching(tasks: Tasks) -> Table:
    scores = (familiar, lambda run, option: -familiar(run, option))
    rows = [
        (name, *(accuracy(questions, score) for score in scores))
        for name, questions in tasks.items()
        if questions[0].spans
    ]
    return Table("Guessers that match words", ("Task", "Most in prompt", "Fewest in prompt"), rows)


def show(title: str, tasks: Tasks) -> None:
    print(f"== {title}\n")
    print_tables([*audit_tables(audit_set(tasks, pool=True)), word_matching(tasks)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    files = sorted((given.data / "tau2-runs").glob("*.gz"))
    joined: Tasks = {}
    rows = []
    for file in files:
        tasks = build([file], given.seed)
        pooled = audit_set(tasks, pool=True).pooled
        assert pooled
        others = sum(map(len, tasks.values())) - pooled.n
        figures = percent(pooled.chance), percent(pooled.best_shortcut)
        rows.append((file.name, str(pooled.n), str(others), *figures))
        for name, questions in tasks.items():
            joined.setdefault(name, []).extend(questions)
    header = ("File", "Choices", "Completions", "Chance", "Best shortcut")
    print_tables([Table("One file at a time", header, rows)])
    show("The six sets joined", joined)
    show("One set from all six files", build(files, given.seed))
    show("hotpotqa", build([given.data / "agentprocessbench/trajectories"], given.seed))
    official = load_questions(given.data / "aptbench").tasks
    print_tables(audit_tables(audit_set(official, pool=False)))


if __name__ == "__main__":
    main()
