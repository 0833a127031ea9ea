"""What the Claude Code hook says on real sessions, call by call, and how long one call takes.

python -m benchmarks.guard_hook FOLDER_OF_SESSIONS
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from misstep import Guard
from misstep.adapters._claude_code import answer, read_event
from tests.adapters.claude import event, replayed, session_of, uses

TIMES = 5


def replay(folder, scratch):
    for lags in (False, True):
        counts = Counter()
        for path in sorted(folder.glob("*.jsonl")):
            for given in replayed(path, scratch, lags=lags):
                reply = answer(read_event(json.dumps(given).encode()), Guard())
                decided = reply.get("hookSpecificOutput", {}).get("permissionDecision")
                counts[decided or ("warn" if reply else "no objection")] += 1
                if reply:
                    print(f"  {path.name} {given['tool_name']}: {json.dumps(reply)}")
        print("transcript", "lags:" if lags else "holds the call:", dict(counts))


def cpu_seconds(command, given):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(command, input=json.dumps(given), text=True, capture_output=True, check=True)
    return used() - before


def speed(scratch):
    command = [sys.executable, "-m", "misstep", "guard", "hook"]
    source = Path(json.decoder.__file__).read_text(encoding="utf-8")[:4000]
    for reads in (10, 5000):
        past = [("Read", {"file_path": f"{n}.py"}, f"# {n}\n{source}") for n in range(reads)]
        for name, call in (
            ("passed", ("Bash", {"command": "make"})),
            ("denied", ("mcp__shop__cancel_order", {"order_id": "W9999999"})),
        ):
            path = session_of(scratch / "long.jsonl", past, uses(*call))
            times = [cpu_seconds(command, event(path, *call)) for _ in range(TIMES)]
            size = path.stat().st_size / 1e6
            print(f"{size:.2f} MB, {name}: {statistics.median(times):.2f} CPU s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        replay(Path(sys.argv[1]), Path(scratch))
        speed(Path(scratch))
