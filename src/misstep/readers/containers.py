"""From a file to its records: text, a zip archive or Parquet. Its first bytes tell which."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any, cast

from misstep.core import jsonio
from misstep.core.errors import RecordError, missing_extra
from misstep.core.skips import REST_LEFT
from misstep.readers import limits, streams
from misstep.readers.files import InputFile
from misstep.readers.records import Record, read_records, starts_as_json
from misstep.readers.shapes import Json
from misstep.readers.tables import find_header, row_record, table_records

ARCHIVE_MEMBER = "(archive member)"
"""The field that holds a member's name. Its value is under `content`."""

_ZIP_MAGIC = b"PK\x03\x04"

_FIRST_MEMBER = "header.json"
_ZSTANDARD = 93

_PARQUET_MAGIC = b"PAR1"

_BATCH_ROWS = 32


def file_records(file: InputFile) -> Iterator[Record]:
    """Never raises: where the file stops being readable, the last record has a `fault`."""
    for place, part in enumerate(file.parts, 1):
        yield from (record._replace(line=place) for record in file_records(part))
    if file.parts:
        return
    line = 0
    try:
        for record in _records(file):
            line = record.line
            too_deep = limits.is_too_deep(record.value)
            yield record.failed(limits.TOO_DEEP) if too_deep else record
    except RecordError as error:
        fault = str(error)
    except OSError as error:
        fault = f"cannot be read: {error.strerror or error}"
    except MemoryError:
        fault = f"{limits.NO_MEMORY}; {REST_LEFT}"
    else:
        return
    yield Record(None, line + 1, fault=fault)


def _records(file: InputFile) -> Iterator[Record]:
    with ExitStack() as stack:
        stream = stack.enter_context(file.path.open("rb")) if file.path else sys.stdin.buffer
        first, blocks = streams.peek(streams.blocks_of(cast(io.BufferedIOBase, stream)))
        head, blocks = streams.peek(streams.unpacked(blocks))
        if read := {_ZIP_MAGIC: _archive_records, _PARQUET_MAGIC: _parquet_records}.get(head[:4]):
            can_seek = head == first and stream.seekable()
            yield from read(stream if can_seek else _copy(blocks, stack))
        else:
            yield from _text_records(streams.whole_lines(streams.as_utf8(blocks)), file)


def _copy(blocks: Iterator[bytes], stack: ExitStack) -> IO[bytes]:
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
    copy.writelines(blocks)
    return copy


def _text_records(blocks: Iterator[bytes], file: InputFile) -> Iterator[Record]:
    head = next(blocks, b"")
    if not starts_as_json(head):
        head, blocks = streams.peek(chain([head], blocks), 2**16)
        if header := find_header(head, surely_a_table=file.looks_like_a_table):
            return table_records(blocks, header)
        return read_records(blocks, prose=file.may_be_prose)
    return read_records(chain([head], blocks), prose=file.may_be_prose)


def _archive_records(stream: IO[bytes]) -> Iterator[Record]:
    """A record for each JSON member, as in Inspect's `.eval`. Its line is its place, from 1."""
    with _open_archive(stream) as archive:
        # A member that was written again replaces the earlier one.
        members = {member.filename: member for member in archive.infolist()}
        names = [name for name in members if name.lower().endswith(".json")]
        if "[Content_Types].xml" in members or "content.xml" in members:
            raise RecordError("it is a workbook: save its sheet as CSV")
        if not names:
            raise RecordError("the zip archive is not an Inspect log: unpack it first")
        limits.check_expansion(stream.seek(0, 2), sum(members[name].file_size for name in names))
        for place, name in enumerate(sorted(names, key=lambda name: name != _FIRST_MEMBER), 1):
            try:
                content = _member_content(archive, members[name])
            except RecordError as error:
                yield Record(None, place, fault=f"{name}: {error}")
            else:
                yield Record({ARCHIVE_MEMBER: name, "content": content}, place)


def _open_archive(stream: IO[bytes]) -> Any:
    import zipfile

    try:
        archive = zipfile.ZipFile(stream)
        packed_as = {member.compress_type for member in archive.infolist()}
        if sys.version_info < (3, 14) and _ZSTANDARD in packed_as:
            from backports.zstd import zipfile as newer

            return newer.ZipFile(stream)
    except Exception as error:  # noqa: BLE001 - damage surfaces as many kinds of exception
        raise RecordError(f"the zip archive is damaged or cut off ({error})") from None
    return archive


def _member_content(archive: Any, member: Any) -> object:
    if member.file_size > limits.RECORD_BYTES:
        raise RecordError(limits.too_large("it", "it is not read"))
    try:
        with archive.open(member) as stream:
            return jsonio.loads(stream.read(member.file_size))
    except MemoryError:
        raise RecordError(limits.NO_MEMORY) from None
    except Exception as error:  # noqa: BLE001 - as above
        raise RecordError(f"it is damaged ({error})") from None


def _parquet_records(stream: IO[bytes]) -> Iterator[Record]:
    """A record's line is its row, from 1."""
    try:
        import pyarrow
    except ImportError:
        raise RecordError(missing_extra("Parquet needs pyarrow", "parquet")) from None
    try:
        for number, row in enumerate(_parquet_rows(stream), 1):
            yield Record(row_record(row), number)
    except MemoryError:
        raise  # pyarrow's own is an `ArrowException` too.
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise RecordError(f"the Parquet data is damaged or cut off ({error!s:.200})") from None


def _parquet_rows(stream: IO[bytes]) -> Iterator[Json]:
    from pyarrow import parquet

    size = stream.seek(0, 2)
    table = parquet.ParquetFile(stream, buffer_size=limits.MIB, pre_buffer=False)
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    limits.check_expansion(size, sum(group.total_byte_size for group in groups))
    for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
        if batch.nbytes > limits.RECORD_BYTES:
            raise RecordError(limits.too_large(f"a batch of {_BATCH_ROWS} rows"))
        columns = map(_column_values, batch.columns)
        for cells in zip(*columns, strict=True):
            yield dict(zip(batch.schema.names, cells, strict=True))


def _column_values(column: Any) -> list[object]:
    from pyarrow import types

    # Python's own times cannot hold nanoseconds.
    readable = column.cast("string") if types.is_timestamp(column.type) else column
    values: list[object] = readable.to_pylist(maps_as_pydicts="lossy")
    return values
