"""What the rules in benchmarks/rules find on real runs, and how quickly.

    python -m benchmarks.policy_rules

It needs MISSTEP_TEST_DATA. The rules were written, and drafted, against the even tasks.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import misstep
from benchmarks.diagnosis import WRONG_WRITES, diagnoses
from benchmarks.guard import agentrx_labels

RULES = Path(__file__).with_name("rules")
AIRLINE, RETAIL = RULES / "tau2-airline.toml", RULES / "tau2-retail.toml"
DRAFTED = RULES / "tau2-airline-drafted.toml"


def halves(runs):
    for parity, name in enumerate(("even tasks", "odd tasks")):
        yield name, [run for run in runs if int(run.task_id.rpartition(":")[2]) % 2 == parity]


def share(hits, total):
    return f"{hits} of {total} ({hits / total:.1%})" if total else "none"


def breaches(verdict):
    return [s for s, found in verdict.steps.items() if found.rule and verdict.step_labels[s] == -1]


def marked(title, runs, rules):
    pairs = list(zip(runs, misstep.grade(runs, rules=rules), strict=True))
    failed, passed = (
        [bool(breaches(verdict)) for run, verdict in pairs if run.final_label == label]
        for label in (-1, 1)
    )
    print(f"| {title} | {share(sum(failed), len(failed))} | {share(sum(passed), len(passed))} |")


def replayed(title, runs):
    """The first wrong write is the one that the task's expected actions show."""
    with TemporaryDirectory() as folder:
        logs = Path(folder, "runs.jsonl")
        logs.write_text("".join(json.dumps(run.to_dict()) + "\n" for run in runs))
        summary = json.loads(command("guard", "replay", logs, "--rules", AIRLINE, "--json"))
    blocks = {
        (one["record_id"], one["step"]) for one in summary["flagged"] if one["action"] == "block"
    }
    failed = list(diagnoses(runs).values())
    wrong = [each for each in failed if each.kind in WRONG_WRITES]
    stopped = sum((each.record_id, each.step) in blocks for each in wrong)
    print(
        f"{title}: the first wrong write is blocked in {share(stopped, len(failed))} failed runs; "
        f"{len(wrong)} have one. Passing runs with a block: "
        f"{summary['successful_runs']['runs_blocked']}"
    )


def command(*words):
    line = [sys.executable, "-m", "misstep", *map(str, words)]
    return subprocess.run(line, capture_output=True, check=True).stdout


def guard_times(runs):
    guard, times, of_writes = misstep.Guard(rules=AIRLINE), [], []
    for run in runs:
        messages = run.for_judge().to_dict()["messages"]
        for step in run.steps:
            start = time.perf_counter()
            guard.check(messages[: step + 1])
            times.append(1000 * (time.perf_counter() - start))
            names = [call.function.name for call in run.messages[step].tool_calls]
            if any(name.startswith(("book", "cancel", "update", "send")) for name in names):
                of_writes.append(times[-1])
    for name, own in (("checks", times), ("of them on writes", of_writes)):
        cuts = statistics.quantiles(own, n=100)
        print(f"{len(own):,} {name}: median {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms")


def grading_times(paths):
    for name, flags in (("without rules", ()), ("with rules", ("--rules", AIRLINE))):
        times = []
        for _ in range(3):
            with TemporaryDirectory() as out:
                start = time.perf_counter()
                command("grade", *paths, "--out", out, *flags)
                times.append(time.perf_counter() - start)
        print(f"Grading {name}: {statistics.median(times):.1f} s")


def main():
    data = Path(os.environ["MISSTEP_TEST_DATA"])
    paths = sorted(data.glob("tau2-runs/airline_*"))
    airline = list(misstep.read(*paths))
    retail = list(misstep.read(*data.glob("tau2-runs/retail_*")))
    print("| Rules and runs | Failed runs marked | Passed runs marked |\n|---|---|---|")
    for title, runs, rules in (
        ("Airline", airline, AIRLINE),
        ("Airline, drafted", airline, DRAFTED),
        ("Retail", retail, RETAIL),
    ):
        for half, own in halves(runs):
            marked(f"{title}, {half}", own, rules)
    agentrx = list(misstep.read(data / "agentrx/runs.json"))
    marked("Retail rules, AgentRx", agentrx, RETAIL)
    faults = {
        (row["record_id"], step) for row in agentrx_labels(data) for step in row["step_labels"]
    }
    found = {
        (v.record_id, step) for v in misstep.grade(agentrx, rules=RETAIL) for step in breaches(v)
    }
    print(f"AgentRx: {len(found & faults)} of people's {len(faults)} failure steps are breaches")
    for half, own in halves(airline):
        replayed(f"Guard, {half}", own)
    guard_times(airline)
    grading_times(paths)


if __name__ == "__main__":
    main()
