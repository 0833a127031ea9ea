"""From a file's bytes to blocks of whole lines in UTF-8, however it was packed or encoded."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from misstep.core.errors import RecordError
from misstep.core.text import encoding_of
from misstep.readers import limits

_BLOCK_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"
# Parallel compressors open with a frame that readers skip.
_ZSTANDARD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")


def blocks_of(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """What has arrived, without waiting for a pipe to fill a block."""
    return iter(partial(stream.read1, _BLOCK_BYTES), b"")


def peek(blocks: Iterator[bytes], size: int = 4) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` opening bytes, if there are that many, and all the blocks again."""
    head = b""
    while len(head) < size and (block := next(blocks, None)) is not None:
        head += block
    return head, chain([head] if head else [], blocks)


def unpacked(blocks: Iterator[bytes]) -> Iterator[bytes]:
    head, blocks = peek(blocks)
    packed: Any = _Counted(blocks)
    if head.startswith(_GZIP_MAGIC):
        damage = (EOFError, gzip.BadGzipFile, zlib.error)
        return _unpacking(gzip.GzipFile(fileobj=packed, mode="rb"), packed, "gzip", damage)
    if head.startswith(_ZSTANDARD_MAGICS):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return _unpacking(zstd.ZstdFile(packed), packed, "Zstandard", (EOFError, zstd.ZstdError))
    return blocks


class _Counted:
    """Blocks as the file that a decompressor reads."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self._block.read(size)
        while len(data) < size and (block := next(self._blocks, None)):
            self._block = io.BytesIO(block)
            data += self._block.read(size - len(data))
        self.count += len(data)
        return data


def _unpacking(
    stream: io.BufferedIOBase, packed: _Counted, kind: str, damage: tuple[type[Exception], ...]
) -> Iterator[bytes]:
    size = 0
    try:
        for block in blocks_of(stream):
            size += len(block)
            limits.check_expansion(packed.count, size)
            yield block
    except damage as error:
        raise RecordError(f"the {kind} data is damaged or cut off ({error})") from None


def as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    head, blocks = peek(blocks)
    encoding = encoding_of(head)
    # UTF-8 is checked record by record, so that damage costs only one.
    if encoding.startswith("utf-8"):
        yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogatepass"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        raise RecordError(f"the text is damaged or cut off ({error})") from None


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, in blocks that end where a line does."""
    pending = io.BytesIO()
    for block in blocks:
        end = block.rfind(b"\n") + 1
        pending.write(block[:end] if end else block)
        if pending.tell() > limits.RECORD_BYTES:
            raise RecordError(limits.too_large("a line"))
        if end:
            yield pending.getvalue()
            pending = io.BytesIO()
            pending.write(block[end:])
    if pending.tell():
        yield pending.getvalue()


def lines_of(blocks: Iterable[bytes]) -> Iterator[bytes]:
    return chain.from_iterable(map(io.BytesIO, blocks))


def joined(blocks: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    for block in blocks:
        if whole.tell() + len(block) > limits.RECORD_BYTES:
            raise RecordError(limits.too_large("a document that is not JSON lines"))
        whole.write(block)
    return whole.getvalue()
