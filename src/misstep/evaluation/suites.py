"""What sets each benchmark apart: its records, what its judges see, and its result files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.datasets import DataSet, dataset
from misstep.evaluation.layouts import Files, agentprocessbench_files, processbench_files
from misstep.metrics.pairs import Pair
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR, Protocol
from misstep.readers.formats import agentprocessbench, processbench
from misstep.readers.formats.base import Format


@dataclass(frozen=True, kw_only=True)
class Suite:
    title: str
    protocol: Protocol
    format: Format[Trajectory]
    fields: str
    """What one of its records holds, for a user whose data has none."""
    homes: tuple[str, ...]
    """Where the runs lie in a folder that also holds other things, as its repository does."""
    official_reference: tuple[str, ...] = ()
    """What its judges see beyond the messages and tools."""
    prediction_files: Callable[[Sequence[Pair], str], Files]

    @property
    def name(self) -> str:
        return self.protocol.name

    @property
    def data(self) -> DataSet:
        return dataset(self.name)

    @property
    def first_error_only(self) -> bool:
        return self.protocol is FIRST_ERROR


_ALL = (
    Suite(
        title="AgentProcessBench",
        protocol=EVERY_STEP,
        format=agentprocessbench.FORMAT,
        fields="`messages`, `data_source`, `query_index`, `sample_index` and `step_labels`",
        homes=("data/AgentProcessBench", "trajectories"),
        official_reference=("question", "task_description"),
        prediction_files=agentprocessbench_files,
    ),
    Suite(
        title="ProcessBench",
        protocol=FIRST_ERROR,
        format=processbench.FORMAT,
        fields="`problem`, `steps` and `label`",
        homes=("dataset", "cases"),
        prediction_files=processbench_files,
    ),
)
SUITES = {each.name: each for each in _ALL}


def suite_named(name: str) -> Suite:
    if name.lower() not in SUITES:
        raise MisstepError(f"unknown benchmark {name!r}: choose {' or '.join(SUITES)}")
    return SUITES[name.lower()]
