"""AgentProcessBench's records, in all four subsets' shapes."""

from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id

SUBSETS = ("hotpotqa", "gaia_dev", "bfcl", "tau2")

# In tau2 these hold the simulated user's script, which the agent never saw.
_HIDDEN_FIELDS = ("question", "task_description")


def subset_of(data_source: str) -> str:
    return next((subset for subset in SUBSETS if subset in data_source), data_source)


def _recognises(record: Json) -> bool:
    return record.keys() >= {"messages", "data_source", "query_index", "sample_index"}


def identified(run: Trajectory) -> Trajectory:
    """Fill in the ids that the benchmark's files hold only in parts."""
    data_source = as_id(run.meta.get("data_source"))
    if data_source and run.query_index is not None and run.sample_index is not None:
        task = f"{data_source}:{run.query_index}"
        run.task_id = run.task_id or task
        run.record_id = run.record_id or f"{task}:{run.sample_index}"
        run.dataset = run.dataset or subset_of(data_source)
    return run


def _parse(record: Json) -> Trajectory:
    # Its labels are for the messages as they stand, stray tags and all.
    run = identified(chat.parse(record, tags="executed"))
    hidden = {name: run.meta.pop(name) for name in _HIDDEN_FIELDS if run.meta.get(name)}
    run.reference = (hidden | (run.reference or {})) or None
    return run


FORMAT = Format(_recognises, _parse)
