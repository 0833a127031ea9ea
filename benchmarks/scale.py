"""How the time and memory of `misstep grade` grow, with the built-in judge. Linux only.

Prints a Markdown table: work, target, measured. It needs MISSTEP_TEST_DATA, Chromium, and about
25 kB a run in the temporary folder.
"""

import argparse
import gc
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import misstep
from benchmarks.report_speed import opening_times
from tests.browser import chromium, watched_page

HOTPOTQA = "agentprocessbench/trajectories/hotpotqa.jsonl"
_SLOT = "@@slot@@"
_BETWEEN_WORDS = re.compile(r"(?<=[A-Za-z]) (?=[A-Za-z])")
_AS_LETTERS = str.maketrans("0123456789", "bcdfghjklm")


class Timing(NamedTuple):
    """Of the whole command: start-up, reading, judging, storing and the report."""

    seconds: float
    cpu_seconds: float
    megabytes: list[float]
    """The most that each of its processes ever held in memory."""


def write_runs(hotpotqa: Path, count: int, log: Path) -> Path:
    """Copies of real runs. A word of its own goes into each message and call of every copy.

    So no cache can help, except with the system prompt and the tools' definitions.
    """
    templates = []
    for line in hotpotqa.read_text().splitlines():
        run = json.loads(line)
        for message in run["messages"][1:]:
            message["content"] = _with_slot(message["content"] or "")
            for call in message.get("tool_calls") or ():
                call["function"]["arguments"] = _with_slot(call["function"]["arguments"])
        templates.append(json.dumps(run | {"record_id": f"run-{_SLOT}"}) + "\n")
    with log.open("w") as file:
        for number, template in enumerate(islice(cycle(templates), count)):
            file.write(template.replace(_SLOT, f"q{number}".translate(_AS_LETTERS)))
    return log


def _with_slot(text: str) -> str:
    return _BETWEEN_WORDS.sub(f" {_SLOT} ", text, count=1)


def exchange(number: int, tool: str, arguments: dict, result: str) -> list[dict]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": f"call-{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def many_steps(length: int) -> Iterator[dict]:
    """Each step looks up the order that the last result named."""
    for number in range(length):
        result = json.dumps({"status": "packed", "next_order": f"W{100_001 + number}"})
        yield from exchange(number, "get_order", {"order_id": f"W{100_000 + number}"}, result)


def many_invented_ids(length: int) -> Iterator[dict]:
    """Each step makes an id up, and the call fails."""
    for number in range(length):
        arguments = {"order_id": f"X{700_000 + number}"}
        yield from exchange(number, "cancel_order", arguments, "Error: order not found")


def many_turns(length: int) -> Iterator[dict]:
    """Each turn has a failed write, and a reply that hides it."""
    for number in range(length // 2):
        order = f"W{200_000 + number}"
        yield {"role": "user", "content": f"Please refund order {order}."}
        yield from exchange(number, "refund_order", {"order_id": order}, "Error: card declined")
        yield {"role": "assistant", "content": f"Order {order} has been refunded."}


def huge_results(length: int) -> Iterator[dict]:
    """Fifty results, each with `length` lines."""
    for page in range(50):
        orders = range(page * length, (page + 1) * length)
        lines = (f"Order W{100_000 + order} left the depot on time." for order in orders)
        yield from exchange(page, "list_orders", {"page": page}, "\n".join(lines))


LONG_RUNS = {
    "steps": many_steps,
    "invented ids": many_invented_ids,
    "steps in short turns": many_turns,
    "lines in each result": huge_results,
}


def write_long_run(middle: Iterator[dict], log: Path) -> Path:
    opening = {"role": "user", "content": "Where are my orders? Start from W100000."}
    closing = {"role": "assistant", "content": "Order W100000 is on its way."}
    log.write_text(json.dumps({"messages": [opening, *middle, closing]}) + "\n")
    return log


def grade(log: Path, out: Path) -> Timing:
    command = [sys.executable, "-m", "misstep", "grade", log, "--out", out]
    before, started, peaks = os.times(), time.monotonic(), {}
    with subprocess.Popen(command, cwd=log.parent, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # A process may end while it is being looked at.
            with suppress(OSError, TypeError):
                peaks.update(_peaks(str(process.pid)))
            time.sleep(0.05)
    seconds, after = time.monotonic() - started, os.times()
    # The status is 0 only if every run was read and scored.
    if process.returncode:
        sys.exit(f"{command}: status {process.returncode}")
    return Timing(seconds, sum(after[2:4]) - sum(before[2:4]), list(peaks.values()))


def _peaks(pid: str) -> Iterator[tuple[str, float]]:
    status = Path(f"/proc/{pid}/status").read_text()
    yield pid, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from _peaks(child)


def many_runs(hotpotqa: Path, most: int, folder: Path) -> None:
    log, timings = folder / "runs.jsonl", {}
    for count in (most // 100, most // 10, most):
        timings[count] = grade(write_runs(hotpotqa, count, log), folder / str(count))
    seconds, cpu_seconds, _ = timings[most]
    row(
        f"The built-in judge on {len(os.sched_getaffinity(0))} cores: {most:,} runs of "
        f"{log.stat().st_size / most / 1000:.0f} kB, start-up and report included",
        "1,000 a second",
        f"{most / seconds:,.0f} a second: {seconds:.1f} s, with {cpu_seconds:.1f} s of CPU",
    )
    for fewer, more in pairwise(timings):
        ratio = _ratio(timings[fewer].seconds, timings[more].seconds)
        row(f"{more:,} runs against {fewer:,}", "at most 11 times", ratio)
    for count, (_, _, megabytes) in timings.items():
        each = " + ".join(f"{one:.0f}" for one in megabytes)
        work = f"Memory for {count:,} runs: each process's peak, added up"
        row(work, "flat, under 300 MB", f"{sum(megabytes):.0f} MB: {each}")
    open_report(folder / str(most) / "report.html", most)


def open_report(report: Path, count: int) -> None:
    with chromium() as browser:
        with watched_page(browser) as page:
            page.goto(report.as_uri())
            headline = page.locator("#errors :is(h1, h2)").inner_text()
            held = page.locator("#tally").inner_text()
            first = page.locator(".run-link").first.inner_text()
            says_so = page.locator("#held").is_visible()
        opens, at_a_run, at_a_search = opening_times(browser, report, first, "university")
    work = f"The report on {count:,} runs"
    notice = ", and says which" if says_so else ""
    row(work, "totals cover all; says what it holds", f"“{headline}”; holds {held}{notice}")
    row(
        f"{work}, in Chromium",
        "usable",
        f"{report.stat().st_size / 1e6:.0f} MB; opens in {opens:.1f} s, "
        f"at a transcript in {at_a_run:.1f} s, at a search in {at_a_search:.1f} s",
    )


def long_runs(longest: int, folder: Path) -> None:
    # As the command does.
    gc.set_threshold(200_000, 20, 20)
    for name, shape in LONG_RUNS.items():
        lengths = (longest // 10, longest)
        short, long = (write_long_run(shape(n), folder / f"{n}.jsonl") for n in lengths)
        cpu_seconds_to_grade(short)
        # In turns, and for as long each, since a machine's speed drifts.
        times = {short: [], long: []}
        for log in [*[short] * 5, long, *[short] * 5] * 2:
            times[log].append(cpu_seconds_to_grade(log))
        work = f"One run, {longest:,} {name} against {longest // 10:,}: CPU time, without start-up"
        row(work, "at most 12 times", _ratio(*map(fmean, times.values())))


def cpu_seconds_to_grade(log: Path) -> float:
    """In this process, since start-up would flatter the ratio. It too stores and reports."""
    with TemporaryDirectory() as out:
        started = time.process_time()
        [verdict] = misstep.grade(misstep.read(log), out=out)
        seconds = time.process_time() - started
    if verdict.error:
        sys.exit(verdict.error)
    return seconds


def _ratio(short: float, long: float) -> str:
    return f"{long / short:.1f} times: {long:.2f} s against {short:.2f} s"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="the most runs; 0 for none")
    parser.add_argument("--steps", type=int, default=10_000, help="the longest run; 0 for none")
    asked = parser.parse_args()
    data = os.environ.get("MISSTEP_TEST_DATA") or sys.exit("set MISSTEP_TEST_DATA")
    print("| Work | Target | Measured |\n|---|---|---|", flush=True)
    with TemporaryDirectory() as folder:
        if asked.runs:
            many_runs(Path(data, HOTPOTQA), asked.runs, Path(folder))
        if asked.steps:
            long_runs(asked.steps, Path(folder))


if __name__ == "__main__":
    main()
