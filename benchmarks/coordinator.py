"""What one run costs the command itself under --ray, in CPU time and on disk.

Larger jobs are multiplication. At 1 ms and 14 kB of store a run, ten million runs take 2.8 hours
of one core and 140 GB. At an assumed 3,350 tokens a run, the model is the first limit: 56 hours at
10 million tokens a minute, or 465 GPU-hours at 20,000 a second. The command is the second, as it
feeds about 170 such GPUs.
"""

import os
import secrets
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scale import HOTPOTQA, write_runs

FEW, MANY = 1000, 5000
JUDGE = """
from misstep import Finding, Verdict

def judge(run):
    found = dict.fromkeys(run.steps, Finding(reason="As long as a model's reason. " * 5))
    return Verdict(step_labels=dict.fromkeys(run.steps, 1), steps=found)
"""


def cpu_seconds(command: list[str], env: dict[str, str]) -> float:
    """The cluster's processes are not this command's children, so they do not count."""
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return usage.ru_utime + usage.ru_stime


def main(folder: Path) -> None:
    real = Path(os.environ["MISSTEP_TEST_DATA"], HOTPOTQA)
    (folder / "own.py").write_text(JUDGE)
    env = os.environ | {
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    start = [sys.executable, "-m", "tests.cluster.nodes"]
    with subprocess.Popen(start, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as nodes:
        address, spent = nodes.stdout.readline().decode().strip(), []
        for count in (FEW, MANY):
            log, out = write_runs(real, count, folder / "log.jsonl"), folder / f"run-{count}"
            flags = f"--judge {folder}/own.py:judge --ray {address} --concurrency 256 --out {out}"
            command = [sys.executable, "-m", "misstep", "grade", str(log), "--no-report"]
            spent.append(cpu_seconds(command + flags.split(), env))
    print(f"CPU of the command: {(spent[1] - spent[0]) / (MANY - FEW) * 1000:.2f} ms a run")
    for path in (log, out / "store.sqlite", out / "verdicts.jsonl"):
        print(f"{path.name}: {path.stat().st_size / MANY / 1000:.1f} kB a run")


if __name__ == "__main__":
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
