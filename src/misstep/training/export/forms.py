"""The file formats that rows are written in. None replaces an old file until it is whole."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from misstep.core import jsonio
from misstep.core.errors import MisstepError, missing_extra
from misstep.core.files import replacing

Columns = dict[str, str | list[str]]
"""Types as `datasets` names them. One in brackets is a list of that type."""

SHARED_COLUMNS: Columns = {
    "format": "int64",
    "kind": "string",
    "record_id": "string",
    "task_id": "string",
    "split_task": "string",
    "labelled_by": "string",
    "judge": "string",
}

Write = Callable[[dict[str, Any]], object]

IDS_SUFFIX = ".ids.jsonl"
_ROW_GROUP_BYTES = 32 * 2**20


def _line(value: object) -> bytes:
    """Arrow refuses half a surrogate pair, even as an escape."""
    try:
        return msgspec.json.encode(value) + b"\n"
    except UnicodeEncodeError:
        return jsonio.printable(json.dumps(value, ensure_ascii=False)).encode() + b"\n"


@contextmanager
def _jsonl(path: Path, columns: Columns) -> Iterator[Write]:
    with replacing(path) as file:
        yield lambda row: file.write(_line(row))


@contextmanager
def _openai(path: Path, columns: Columns) -> Iterator[Write]:
    """Only what the service documents. The rest of each row is on the same line of another file."""
    with replacing(path) as file, replacing(path.with_suffix(IDS_SUFFIX)) as ids:

        def write(row: dict[str, Any]) -> None:
            tools = jsonio.loads(row["tools"])
            file.write(_line({"messages": row["messages"]} | ({"tools": tools} if tools else {})))
            ids.write(_line({name: row[name] for name in SHARED_COLUMNS}))

        yield write


@contextmanager
def _parquet(path: Path, columns: Columns) -> Iterator[Write]:
    import pyarrow
    from pyarrow import parquet

    def typed(kind: str | list[str], json: Any) -> Any:
        if isinstance(kind, list):
            return pyarrow.list_(typed(kind[0], json))
        return json if kind == "json" else pyarrow.type_for_alias(kind)

    # As JSON, a message keeps its own keys. A struct would fill in the others with nulls.
    as_text, schema = (
        pyarrow.schema({name: typed(kind, json) for name, kind in columns.items()})
        for json in (pyarrow.string(), pyarrow.json_())
    )
    of_messages = [name for name, kind in columns.items() if kind == ["json"]]
    batch: list[dict[str, Any]] = []
    size = 0

    def flush() -> None:
        nonlocal size
        writer.write_table(pyarrow.Table.from_pylist(batch, as_text).cast(schema))
        batch.clear()
        size = 0

    def write(row: dict[str, Any]) -> None:
        nonlocal size
        row = jsonio.loads(line := _line(row))
        batch.append(row | {name: list(map(jsonio.dumps, row[name])) for name in of_messages})
        size += len(line)
        if size > _ROW_GROUP_BYTES:
            flush()

    with replacing(path) as file, parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        if batch:
            flush()


class Form(NamedTuple):
    suffix: str
    open: Callable[[Path, Columns], AbstractContextManager[Write]]


FORMS = {
    "jsonl": Form(".jsonl", _jsonl),
    "parquet": Form(".parquet", _parquet),
    "openai": Form(".jsonl", _openai),
}


def check_form(name: str, kind: str) -> None:
    if name == "openai" and kind != "chat":
        raise MisstepError(f"--to openai is for chat rows: write {kind} as jsonl or parquet")
    if name == "parquet":
        try:
            import pyarrow  # noqa: F401
        except ImportError:
            raise MisstepError(missing_extra("Parquet needs pyarrow", "parquet")) from None
