"""The guard's figures: `MISSTEP_TEST_DATA=DIR python -m benchmarks.guard [PART...]`.

The parts are planted, held-out, speed and agentrx. For tau2-runs, use `misstep guard replay`.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from anthropic.types import TextBlock, ToolUseBlock

import misstep
from benchmarks import builtin_judge
from benchmarks.planted import PLANTERS, wordings
from benchmarks.planted.edits import Message, Run, sites
from benchmarks.planted.plot import Plot, Twins
from benchmarks.planted.wordings import Wordings

IN_CALLS = [
    kind
    for kind, (_, category) in PLANTERS.items()
    if category not in ("false_success", "unsupported_answer", "no_answer")
]
LENGTH = 200
TRIES = 1500


class Planted(NamedTuple):
    pairs: int
    blocked: int
    warned: int
    twins_blocked: int
    twins_warned: int


def in_writes(kind: str, hosts: Sequence[Run], words: Wordings) -> Iterator[Twins]:
    """Pairs at random writes. The planter's own list says what writes, never the guard."""
    rng = Random(kind)
    planter, _ = PLANTERS[kind]
    plots = [Plot(host, site, words, rng) for host in hosts for site in sites(host)]
    writes = [plot for plot in plots if plot.writes]
    return filter(None, map(planter, rng.choices(writes, k=TRIES) if writes else ()))


def planted(kind: str, sources: Sequence[Sequence[Run]], words: Wordings, each: int) -> Planted:
    guard = misstep.Guard()

    def action(run: Run, step: int) -> str:
        return guard.check(run["messages"][: step + 1], tools=run["tools"]).action

    pairs = [one for hosts in sources for one in islice(in_writes(kind, hosts, words), each)]
    faults = [action(pair.faulty, max(pair.labels)) for pair in pairs]
    twins = [{action(pair.clean, step) for step in pair.sound} for pair in pairs]
    return Planted(
        len(pairs),
        faults.count("block"),
        faults.count("warn"),
        sum("block" in actions for actions in twins),
        sum(actions - {"allow"} == {"warn"} for actions in twins),
    )


def print_planted(data: Path, part: str) -> None:
    runs = builtin_judge.load(data)[part == "held_out"]
    words = wordings.load(part)
    sources = builtin_judge.hosts(runs, words)
    rows = {
        kind: planted(kind, sources, words, builtin_judge.PAIRS_PER_SOURCE) for kind in IN_CALLS
    }
    rows["all"] = Planted(*map(sum, zip(*rows.values(), strict=True)))
    print(f"Faults planted in writes, {part}: pairs, blocked, warned, and so for their twins")
    for kind, (pairs, *counts) in rows.items():
        print(f"  {kind:22}{pairs:5}" + "".join(f"{count / pairs:8.1%}" for count in counts))


def long_runs(data: Path, count: int) -> tuple[list[list[Message]], list[dict[str, Any]]]:
    """Retail conversations joined end to end under one policy, and the tools that they have."""
    runs = [run.to_dict() for run in misstep.read(data / "tau2-runs/retail_gpt41.json.gz")]
    following, joined = cycle(runs), []
    for _ in range(count):
        messages = runs[0]["messages"][:1]
        while len(messages) < LENGTH + 20:
            messages += next(following)["messages"][1:]
        joined.append([{k: v for k, v in one.items() if k != "source"} for one in messages])
    return joined, runs[0]["tools"] or _tools_from_calls(joined)


def _tools_from_calls(runs: list[list[Message]]) -> list[dict[str, Any]]:
    """The logs have no definitions, and a check without a schema would be too cheap."""
    calls = [call["function"] for run in runs for one in run for call in one.get("tool_calls", ())]
    examples = {call["name"]: json.loads(call["arguments"]) for call in calls}
    types = {str: "string", list: "array"}
    return [
        {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {key: {"type": types[type(given[key])]} for key in given},
                "required": list(given),
            },
        }
        for name, given in examples.items()
    ]


def as_anthropic(message: Message) -> Message:
    """With the SDK's own blocks, as a loop that appends `response.content` has them."""
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if message["role"] != "assistant":
        return message
    blocks: list[object] = [TextBlock(type="text", text=message["content"])]
    for call in message.get("tool_calls", ()):
        name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append(ToolUseBlock(type="tool_use", id=call["id"], name=name, input=given))
    return {"role": "assistant", "content": blocks}


def as_responses(message: Message) -> list[Message]:
    if message["role"] == "tool":
        result = {"call_id": message["tool_call_id"], "output": message["content"]}
        return [{"type": "function_call_output", **result}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    return calls or [{"role": message["role"], "content": message["content"]}]


def _timed(guard: misstep.Guard, messages: list[Message]) -> tuple[float, float]:
    """Milliseconds by the wall clock, and of CPU time."""
    wall, cpu = time.perf_counter(), time.thread_time()
    guard.check(messages)
    return 1000 * (time.perf_counter() - wall), 1000 * (time.thread_time() - cpu)


FORMS: dict[str, Callable[[Message], list[Message]]] = {
    "OpenAI chat dicts": lambda message: [message],
    "Responses items": as_responses,
    "Anthropic objects": lambda message: [as_anthropic(message)],
}


def _checks(run: list[Message], form: str) -> Iterator[tuple[int, list[Message]]]:
    """What a loop would pass at each of the last steps, with the run's length at that step."""
    so_far: list[Message] = []
    for length, message in enumerate(run[: LENGTH + 20], 1):
        so_far += FORMS[form](message)
        if message["role"] == "assistant" and length >= LENGTH - 40:
            yield length, so_far


def _times(runs: list[list[Message]], tools: object, form: str) -> dict[str, list[Any]]:
    guard = misstep.Guard(tools)
    times: dict[str, list[Any]] = {"live loop": [], "cold": []}
    for run in runs:
        for length, messages in _checks(run, form):
            took = _timed(guard, messages)
            # The first checks only bring the guard up to date.
            if length >= LENGTH - 20:
                times["live loop"].append(took)
            if abs(length - LENGTH) < 3:
                times["cold"].append(_timed(misstep.Guard(tools), messages))
    return times


def print_speed(data: Path) -> None:
    runs, tools = long_runs(data, 20)
    # Or a check would be charged with collecting the benchmark's own data.
    gc.freeze()
    print(f"A check at {LENGTH - 20} to {LENGTH + 20} messages, in ms")
    print(f"{'checks':>37}{'median':>8}{'p99':>8}{'CPU median':>12}{'CPU p99':>9}")
    for form in FORMS:
        for name, found in _times(runs, tools, form).items():
            (median, cpu_median), (p99, cpu_p99) = np.percentile(found, [50, 99], axis=0)
            figures = f"{len(found):5}{median:8.2f}{p99:8.2f}{cpu_median:12.2f}{cpu_p99:9.2f}"
            print(f"  {form:19}{name:11}{figures}")


def agentrx_labels(data: Path) -> list[dict[str, Any]]:
    """Its failure steps as -1. It counts messages from 1, and calls no other step sound."""
    ids = {run.task_id: run.record_id for run in misstep.read(data / "agentrx/runs.json")}
    return [
        {
            "record_id": ids[str(run["trajectory_id"])],
            "step_labels": {failure["step_number"] - 1: -1 for failure in run["failures"]},
        }
        for run in json.loads((data / "agentrx/failures.json").read_text(encoding="utf-8"))
    ]


def print_agentrx(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.jsonl")
        labels.write_text("".join(f"{json.dumps(row)}\n" for row in agentrx_labels(data)))
        command = ["guard", "replay", data / "agentrx/runs.json", "--labels", labels]
        subprocess.run([sys.executable, "-m", "misstep", *command], check=True)


PARTS: dict[str, Callable[[Path], None]] = {
    "planted": lambda data: print_planted(data, "development"),
    "held-out": lambda data: print_planted(data, "held_out"),
    "speed": print_speed,
    "agentrx": print_agentrx,
}


def main() -> None:
    if not (data := os.environ.get("MISSTEP_TEST_DATA")):
        sys.exit("Set MISSTEP_TEST_DATA to the folder of public data sets.")
    for name in sys.argv[1:] or PARTS:
        PARTS[name](Path(data))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
