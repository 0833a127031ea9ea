"""Traces, whose model calls each repeat the history, turned back into conversations.

A format names its records' traces and translates them to `Span`s. All the rest is done here.
"""

from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.formats.chat import with_steps
from misstep.readers.ids import task_of
from misstep.readers.records import Record
from misstep.readers.shapes import Json
from misstep.readers.speakers import name_by_source
from misstep.readers.traces.agents import trace_runs
from misstep.readers.traces.span import Trace

Split = Callable[[Json], Iterable[tuple[str, Json]]]
"""The pieces of traces in a record, each after its trace's id."""
Join = Callable[[str, list[Json]], Trace]

_KEPT_IN_MEMORY = 16 << 20
_NO_MODEL_CALL = "no trace in it has a model call, so there is no step to judge"


def runs(records: Iterable[Record], split: Split, join: Join) -> Iterator[Record]:
    """A record for each agent of each trace. A service's other traces are passed over."""
    first, found = None, False
    for record in _whole_traces(records, split):
        first = first or record
        try:
            if record.fault:
                raise RecordError(record.fault)
            agents = [record._replace(value=run) for run in trace_runs(join(*record.value))]
        except RecordError as error:
            about = f"trace {record.value[0]:.80}: " if record.value else ""
            agents = [record.failed(f"{about}{error}")]
        found = found or bool(agents)
        yield from agents
    if not found:
        yield Record(None, first.line if first else 1, fault=_NO_MODEL_CALL)


def parse(fields: Json) -> Trajectory:
    rest = dict(fields)
    speakers = rest.pop("speakers")
    run = name_by_source(with_steps(Trajectory(**rest)), speakers)
    # A trace's id is random, so it cannot tell which runs attempt the same task.
    run.task_id = "" if run.parent_id else task_of(run) or ""
    return run


def _whole_traces(records: Iterable[Record], split: Split) -> Iterator[Record]:
    """Spans come in any order, so all wait for the end of the file: on disk, if it is large."""
    traces: dict[str, tuple[Record, list[int]]] = {}
    with SpooledTemporaryFile(_KEPT_IN_MEMORY) as spool:
        size = 0
        for record in records:
            try:
                for trace_id, piece in split(record.value):
                    line = jsonio.dumps(piece) + b"\n"
                    if trace_id not in traces:
                        traces[trace_id] = record._replace(value=None), []
                    traces[trace_id][1].append(size)
                    size += spool.write(line)
            except RecordError as error:
                yield record.failed(error)
            except OSError as error:
                yield record.failed(f"cannot sort spans in TMPDIR: {error}")
                return
        for trace_id, (record, offsets) in traces.items():
            pieces = []
            for offset in offsets:
                spool.seek(offset)
                pieces.append(jsonio.loads(spool.readline()))
            yield record._replace(value=(trace_id, pieces))
