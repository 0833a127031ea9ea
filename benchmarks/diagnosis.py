"""How much `misstep diagnose` explains, and how often it explains what never went wrong.

    python -m benchmarks.diagnosis [--runs N]

Prints a Markdown table. It needs MISSTEP_TEST_DATA. With --runs, it also times that many runs.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from msgspec.structs import replace

import misstep
from misstep.core import jsonio
from misstep.diagnosis.job import Options, diagnosed

WRONG_WRITES = ("extra_action", "wrong_arguments")
CORE = ("airline", "retail")


def diagnoses(runs):
    with diagnosed(((run, None) for run in runs), Options()) as found:
        return {each.record_id: each for _, each in found.diagnoses()}


def blind(runs):
    return [replace(run, reference=None) for run in runs]


def wrongly_explained(runs):
    """Each passing run is relabelled as failed once, while its task's other runs stay as they are.

    Only those with another passing run count, as contrast must be silent about the rest.
    """
    tasks = defaultdict(list)
    for run in runs:
        if run.final_label == 1:
            tasks[run.task_id].append(run)
    tasks = [own for own in tasks.values() if len(own) > 1]
    found = {}
    for turn in range(max(map(len, tasks), default=0)):
        relabelled = [
            replace(run, final_label=-1) if place == turn else run
            for own in tasks
            for place, run in enumerate(own)
        ]
        found |= diagnoses(relabelled)
    return list(found.values())


def share(chosen, holds):
    hits = sum(map(holds, chosen))
    return f"{hits:,} of {len(chosen):,} ({hits / max(len(chosen), 1):.1%})"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def quality(data):
    runs = list(misstep.read(data / "tau2-runs"))
    dataset = {run.record_id: run.dataset for run in runs}
    full, contrasted = diagnoses(runs), diagnoses(blind(runs))
    relabelled = wrongly_explained(blind(runs))

    def of(found, names):
        return [each for each in found if dataset[each.record_id] in names]

    def is_explained(each):
        return each.status == "explained"

    for names, targets in ((CORE, ("90%", "85%", "95%", "at most 3%")), (("telecom",), [""] * 4)):
        name = " and ".join(names)
        row(
            f"Failed {name} runs explained",
            targets[0],
            share(of(full.values(), names), is_explained),
        )
        paired = [each for each in of(contrasted.values(), names) if each.passing_runs]
        what = "The same with no expected actions, where the task has a passing run"
        row(what, targets[1], share(paired, is_explained))
        both = [
            each
            for each in paired
            if (each.basis, full[each.record_id].basis) == ("contrast", "expected")
            if each.kind in WRONG_WRITES and full[each.record_id].kind in WRONG_WRITES
        ]
        same = share(both, lambda each: each.step == full[each.record_id].step)
        row("Both bases find a wrong write, and at the same step", targets[2], same)
        wrong = share(of(relabelled, names), lambda each: each.basis == "contrast")
        row("Passing runs, relabelled as failed, that contrast explains", targets[3], wrong)
    coding = wrongly_explained(list(misstep.read(data / "tb1-claude-code")))
    row("The same on Terminal-Bench", "at most 3%", share(coding, lambda e: e.basis == "contrast"))
    airline = list(filter(is_explained, of(full.values(), ["airline"])))
    top = dict(Counter(each.pattern for each in airline).most_common(10))
    row(
        "Explained airline failures in the top ten patterns",
        "70%",
        share(airline, lambda e: e.pattern in top),
    )
    agentrx(data / "agentrx")


def agentrx(folder):
    """Its `step_number` counts from 1."""
    found = {each.task_id: each for each in diagnoses(misstep.read(folder / "runs.json")).values()}
    causes, marked = {}, {}
    for run in json.loads((folder / "failures.json").read_text()):
        steps = {each["failure_id"]: each["step_number"] - 1 for each in run["failures"]}
        causes[str(run["trajectory_id"])] = steps[run["root_cause"]["failure_id"]]
        marked[str(run["trajectory_id"])] = steps.values()
    row("AgentRx: explained", "", share(causes, lambda task: found[task].step is not None))
    for what, holds in {
        "at people's root cause": lambda task: found[task].step == causes[task],
        "within two messages of it": lambda task: abs((found[task].step or -9) - causes[task]) <= 2,
        "at any step that they marked": lambda task: found[task].step in marked[task],
    }.items():
        row(f"AgentRx: {what}", "", share(causes, holds))


def speed(data, count):
    """Copies of the airline runs under new tasks, shuffled so that a task's trials lie apart."""
    runs = [run for run in misstep.read(data / "tau2-runs") if run.dataset == "airline"]
    numbers = list(range(count))
    Random(0).shuffle(numbers)
    with TemporaryDirectory() as folder:
        with Path(folder, "runs.jsonl").open("wb") as log:
            for number in numbers:
                copy, place = divmod(number, len(runs))
                ids = {"record_id": f"run-{number}", "task_id": f"{runs[place].task_id}:{copy}"}
                log.write(jsonio.dumps(replace(runs[place], **ids)) + b"\n")
        (ours, megabytes), (theirs, _) = (timed(name, folder) for name in ("diagnose", "grade"))
    row(f"Memory for {count:,} runs, in any order", "under 300 MB", f"{megabytes:.0f} MB")
    measured = f"{theirs / ours:.2f} times: {ours:.0f} s against {theirs:.0f} s"
    row("Speed, beside `grade` with the built-in judge", "half", measured)


def timed(name, folder):
    command = [sys.executable, "-m", "misstep", name, "runs.jsonl", "--out", name]
    # Through a small process, since a child's peak starts at its parent's size.
    script = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.monotonic()
    kilobytes = subprocess.check_output([sys.executable, "-c", script, *command], cwd=folder)
    return time.monotonic() - started, int(kilobytes) * 1024 / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=0, help="time this many runs; 100000 in docs")
    parser.add_argument("--only-speed", action="store_true")
    asked = parser.parse_args()
    DATA = Path(os.environ.get("MISSTEP_TEST_DATA") or sys.exit("set MISSTEP_TEST_DATA"))
    print("| Measure | Target | Measured |\n|---|---|---|", flush=True)
    if not asked.only_speed:
        quality(DATA)
    if asked.runs:
        speed(DATA, asked.runs)
