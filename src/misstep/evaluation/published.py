"""Figures from the benchmarks' papers, to stand beside a user's own."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean

from msgspec.structs import replace

from misstep.core.trajectory import Trajectory
from misstep.metrics.protocols import EVERY_STEP, Protocol, Scores

# In the papers' order, which for ProcessBench is from easy to hard. The numbers are their sizes.
SUBSETS = {
    "agentprocessbench": {"hotpotqa": 250, "gaia_dev": 250, "bfcl": 250, "tau2": 250},
    "processbench": {"gsm8k": 400, "math": 1000, "olympiadbench": 1000, "omnimath": 1000},
}

_LABELLED_STEPS = {"hotpotqa": 734, "gaia_dev": 1628, "bfcl": 2590, "tau2": 3557}

_OFFICIAL_ID = re.compile(
    r"\w*(hotpotqa|gaia_dev|bfcl|tau2)\w*:\d+:\d|(gsm8k|math|olympiadbench|omnimath)-\d+"
)

# arXiv 2603.14465: StepAcc and FirstErrAcc on each subset, then overall.
_AGENTPROCESSBENCH = {
    "Gemini-3-Flash-Preview-Thinking": (
        (75.75, 70.4),
        (79.73, 65.2),
        (81.81, 64.0),
        (83.47, 63.6),
        (81.58, 65.8),
    ),
    "Kimi-K2.5-Thinking": (
        (70.57, 68.4),
        (66.58, 58.0),
        (79.77, 57.6),
        (78.35, 65.6),
        (75.86, 62.4),
    ),
    "GPT-5.2": ((72.07, 69.6), (66.34, 54.4), (71.62, 52.8), (70.26, 56.4), (70.08, 58.3)),
    "Qwen3-30B-A3B-Thinking-2507": (
        (70.03, 64.8),
        (53.13, 46.4),
        (73.17, 35.2),
        (71.86, 61.6),
        (68.52, 52.0),
    ),
    "Llama-3.2-3B-Instruct": (
        (44.28, 58.4),
        (22.54, 27.6),
        (37.72, 23.6),
        (37.59, 40.4),
        (35.33, 37.5),
    ),
}

# arXiv 2412.06559: F1 on each subset, then the mean. The 72B model's figures came out later.
_PROCESSBENCH = {
    "o1-mini": (93.2, 88.9, 87.2, 82.4, 87.9),
    "Qwen2.5-Math-PRM-72B": (87.3, 80.6, 74.3, 71.1, 78.3),
    "QwQ-32B-Preview": (88.0, 78.7, 57.8, 61.3, 71.5),
    "GPT-4o": (79.2, 63.6, 51.4, 53.5, 61.9),
    "Qwen2.5-Math-7B-PRM800K": (68.2, 62.6, 50.7, 44.3, 56.5),
    "Math-Shepherd-PRM-7B": (47.9, 29.5, 24.8, 23.8, 31.5),
}


def is_benchmark(protocol: Protocol, runs: Sequence[Trajectory]) -> bool:
    """Whether labels are the public benchmark's own, and not just scored in its way."""
    subsets = SUBSETS[protocol.name]
    return all(run.dataset in subsets and _OFFICIAL_ID.fullmatch(run.record_id) for run in runs)


def task_family(run: Trajectory) -> str:
    """The run's task, or one name for tasks that are reported to share their text."""
    from_tau2 = run.dataset == "tau2" and _OFFICIAL_ID.fullmatch(run.record_id)
    return "tau2:34" if from_tau2 and run.query_index in (34, *range(39, 50)) else run.task_id


def published(
    protocol: Protocol, scored: Collection[str]
) -> dict[str, tuple[Scores, dict[str, Scores]]]:
    """By judge: the figures over the subsets that were scored, and on each of them."""
    sizes = SUBSETS[protocol.name]
    table = {}
    for judge, (*parts, overall) in _figures(protocol).items():
        subsets = {
            name: _scores(part, sizes[name])
            for name, part in zip(sizes, parts, strict=True)
            if name in scored
        }
        whole = overall if len(subsets) == len(sizes) else _combined(subsets, overall)
        table[judge] = (_scores(whole, sum(sizes[name] for name in subsets)), subsets)
    return table


def _figures(protocol: Protocol) -> dict[str, list[dict[str, float]]]:
    """By judge: each subset's rates by metric, then the overall ones."""
    if protocol is not EVERY_STEP:
        return {judge: [{"f1": f1 / 100} for f1 in row] for judge, row in _PROCESSBENCH.items()}
    return {
        judge: [{"step_acc": steps / 100, "first_error_acc": first / 100} for steps, first in row]
        for judge, row in _AGENTPROCESSBENCH.items()
    }


def _combined(subsets: dict[str, Scores], metrics: Collection[str]) -> dict[str, float]:
    """StepAcc is pooled over steps. F1 is a plain mean, as is FirstErrAcc over equal subsets."""
    return {
        metric: fmean(
            [getattr(scores, metric) for scores in subsets.values()],
            [_LABELLED_STEPS[name] if metric == "step_acc" else 1 for name in subsets],
        )
        for metric in metrics
    }


def _scores(rates: dict[str, float], runs: int) -> Scores:
    return replace(Scores(runs=runs), **{name: round(rate, 4) for name, rate in rates.items()})
