"""Users' text files, as editors and shells save them."""

from pathlib import Path

import pytest

from misstep.core.text import encoding_of, read_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_unicode_encoding_reads_alike(encoding):
    Path("note.txt").write_bytes("Écume\r\n€5 模型\n".encode(encoding))
    assert read_text(Path("note.txt")) == "Écume\n€5 模型\n"


@pytest.mark.parametrize("opening", [b"\0\0\0\0", b'\0\0{"', b"{\0\0\0"])
def test_zeros_left_by_a_crash_are_not_taken_for_an_encoding(opening):
    assert encoding_of(opening) == "utf-8"
