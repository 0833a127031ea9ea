"""How often the steps that a review offers to carry a first error to were labelled -1 by people.

MISSTEP_TEST_DATA=path/to/data python -m benchmarks.carried_errors
"""

import os
from pathlib import Path

from misstep.core.labels import first_error
from misstep.judges.builtin.dependents import dependents
from misstep.readers import Reading


def main():
    later = []
    for run in Reading([Path(os.environ["MISSTEP_TEST_DATA"], "agentprocessbench/trajectories")]):
        if (first := first_error(run.step_labels)) is not None:
            offered = dependents(run).get(first, [])
            later += [
                (s in offered, each == -1) for s, each in run.step_labels.items() if s > first
            ]
    offered, wrong = map(sum, zip(*later, strict=True))
    print(f"{len(later)} steps follow a first error, and {wrong} of them are wrong")
    print(f"{offered} are offered, and {sum(map(all, later))} of them are wrong")


if __name__ == "__main__":
    main()
