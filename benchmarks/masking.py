"""What masking costs, and how often it fires on public runs."""

import os
import sys
import time
from pathlib import Path

from misstep.core import jsonio
from misstep.masking import Masker
from misstep.masking.texts import MASK
from misstep.readers import Reading

SETS = ("agentprocessbench/trajectories", "processbench", "tau2-runs", "traces")


def main(data: Path) -> None:
    masker = Masker()
    masker.text("Compile the patterns first.")
    for name in SETS:
        runs = [run.for_judge(reference=True) for run in Reading([data / name])]
        started = time.process_time()
        masked = list(map(masker.run, runs))
        seconds = time.process_time() - started
        masks = [set(MASK.findall(jsonio.dumps(run).decode())) for run in masked]
        megabytes = len(jsonio.dumps(runs)) / 1e6
        print(
            f"{name}: {len(runs):,} runs, {sum(map(bool, masks)):,} with a mask, "
            f"{len(set().union(*masks)):,} distinct masks, "
            f"{seconds / len(runs) * 1000:.2f} ms a run, {megabytes / seconds:.0f} MB/s"
        )


if __name__ == "__main__":
    main(Path(os.environ.get("MISSTEP_TEST_DATA") or sys.exit("set MISSTEP_TEST_DATA")))
