"""How soon `misstep review` starts, and how quickly it answers ten people at once.

MISSTEP_TEST_DATA=path/to/data python -m benchmarks.review_speed [RUNS]
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace

import misstep
from misstep.core import jsonio
from misstep.core.verdict import Finding, Verdict
from misstep.readers import Reading
from tests.review.serving import serving

PEOPLE = 10
RUNS_EACH = 6
# Seconds between one person's labels: quicker than anyone can read a step.
PAUSE = 0.2


def write_logs(data, count, folder):
    inputs = [data / "tau2-runs", data / "agentprocessbench/trajectories"]
    folder.mkdir()
    with (folder / "runs.jsonl").open("wb") as file:
        for number, run in enumerate(islice(cycle(Reading(inputs)), count)):
            file.write(jsonio.dumps(replace(run, record_id=f"run-{number}").to_dict()) + b"\n")
        print(f"{count:,} runs, {file.tell() / 1e6:.0f} MB")


def write_run_folder(logs, folder):
    """With filler verdicts, since judging is not what is timed."""
    finding = Finding(reason="A sentence of the usual length, which says why. " * 2)

    async def filler(run):
        steps = dict.fromkeys(run.steps, finding)
        return Verdict(step_labels=dict.fromkeys(run.steps, 1), steps=steps)

    misstep.grade(misstep.read(logs), filler, out=folder, report=False)


def work(person, times):
    def timed(action, send, *arguments, **fields):
        start = time.perf_counter()
        result = send(*arguments, **fields)
        times[action].append(time.perf_counter() - start)
        return result

    for _ in range(RUNS_EACH):
        id = timed("next run", person.draw)
        run = timed("open a run", person.read, "run", id=id, suggestions=1)
        steps = {}
        for revision, step in enumerate(run["steps"]):
            time.sleep(PAUSE)
            steps[step] = {"label": 1}
            edit = {"steps": steps, "outcome": 1, "finished": step == run["steps"][-1]}
            saved = timed("save a label", person.save, "labelling", id, revision=revision, **edit)
            saved.raise_for_status()
        timed("progress", person.read, "progress")
        timed("list", person.read, "runs", state="todo")


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(title, path):
    start = time.perf_counter()
    with serving(path) as server:
        first = server.person("first")

        def tell(what):
            wall, cpu = time.perf_counter() - start, cpu_seconds(server.process)
            print(f"{title}: {what} after {wall:.1f} s ({cpu:.1f} s of CPU)")

        first.read("run", id=first.draw())
        tell("a random run is open")
        while first.read("session")["loading"]:
            time.sleep(0.1)
        tell("the list is complete")
        times = defaultdict(list)
        people = [server.person(f"person {number}") for number in range(PEOPLE)]
        with ThreadPoolExecutor(PEOPLE) as pool:
            list(pool.map(lambda person: work(person, times), people))
    for action, seconds in times.items():
        cuts = statistics.quantiles(seconds, n=20)
        print(f"  {action}: median {1000 * cuts[9]:.0f} ms, p95 {1000 * cuts[18]:.0f} ms")


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as scratch:
        logs, graded = Path(scratch, "logs"), Path(scratch, "graded")
        write_logs(Path(os.environ["MISSTEP_TEST_DATA"]), count, logs)
        write_run_folder(logs, graded)
        measure("Run folder", graded)
        measure("Ungraded logs", logs)


if __name__ == "__main__":
    main()
