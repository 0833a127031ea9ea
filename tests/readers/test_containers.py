"""Tables, archives, packed files and folders."""

import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import pyarrow
import pytest

import misstep
from misstep.core.errors import MisstepError
from misstep.readers import Reading
from misstep.readers.containers import ARCHIVE_MEMBER, file_records
from misstep.readers.files import find_files
from tests.readers.saved import RUNS, as_csv, as_lines, as_parquet, as_zip, as_zstd
from tests.support import say, user

LINES, TABLE = as_lines(RUNS), as_csv(RUNS)
SAVED = {
    "log.jsonl.zst": as_zstd(LINES),
    "frames.zst": b"".join(map(as_zstd, LINES.splitlines(keepends=True))),
    "LOG.JSONL.GZ": gzip.compress(LINES),
    "log.Traj": LINES,
    "utf-32.json": LINES.decode().encode("utf-32"),
    "log.parquet": as_parquet(RUNS),
    "text.parquet": as_parquet([run | {"messages": json.dumps(run["messages"])} for run in RUNS]),
    "log.parquet.gz": gzip.compress(as_parquet(RUNS)),
    "log.csv": TABLE.encode(),
    "log.CSV.zst": as_zstd(TABLE.encode("utf-8-sig")),
    "pandas.csv": as_csv(RUNS, spell=repr).encode(),
    "excel.csv": ("sep=;\r\nRuns;;\r\n;;\r\n" + as_csv(RUNS, spell=repr, delimiter=";")).encode(
        "cp1252"
    ),
    "mac.csv": TABLE.replace("\r\n", "\r\r").encode(),
    "headings.csv": TABLE.replace("record_id,messages", "Record ID,Messages ").encode(),
    "log.tsv": as_csv(RUNS, delimiter="\t").encode("utf-16"),
    "really-json.csv": LINES,
}


def read(*paths):
    return [run.to_dict() | {"source": None} for run in misstep.read(*paths, strict=True)]


@pytest.fixture
def clean():
    Path("clean.jsonl").write_bytes(LINES)
    return read("clean.jsonl")


@pytest.mark.parametrize("name", SAVED)
def test_each_container_reads_the_same_from_a_file_a_folder_and_a_pipe(name, clean, monkeypatch):
    Path("logs").mkdir()
    Path("logs", name).write_bytes(SAVED[name])
    pipe = io.BytesIO(SAVED[name])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert read(f"logs/{name}") == read("logs") == read("-") == clean


def test_parquets_own_types_become_json():
    columns = {
        "at": pyarrow.array([1], pyarrow.timestamp("ns")),
        "step_labels": pyarrow.array([[(0, -1)]], pyarrow.map_(pyarrow.int8(), pyarrow.int8())),
        "image": pyarrow.array([b"\xff\xd8"]),
        "reward": pyarrow.array([float("nan")]),
    }
    Path("log.parquet").write_bytes(as_parquet([{"messages": [say("Hi")]}], **columns))
    (run,) = misstep.read("log.parquet", strict=True)
    assert (run.step_labels, run.final_label) == ({0: -1}, None)
    assert run.meta == {"at": "1970-01-01 00:00:00.000000001", "image": "[binary data: 2 bytes]"}


def test_parquet_without_its_extra_names_the_install_command(monkeypatch):
    Path("log.parquet").write_bytes(SAVED["log.parquet"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MisstepError, match=r'pip install "\.\[parquet\]"'):
        read("log.parquet")


def test_a_long_cell_is_read_and_a_bad_row_costs_only_itself():
    long = as_csv([{"id": "a", "messages": [say("x" * 200_000)]}])
    Path("log.csv").write_text(long + 'b,"[]",extra\nc,"[{""role\n')
    reading = Reading(["log.csv"])
    assert [len(run.messages[0].content) for run in reading] == [200_000]
    assert [skipped.source for skipped in reading.skipped] == ["log.csv:3", "log.csv:4"]


def test_prose_with_commas_is_not_a_table():
    Path("sum.txt").write_text("Count emails, messages, calls\n\nThere are 3.")
    assert read("sum.txt")[0]["messages"][1]["content"] == "There are 3."


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, 93], ids=["deflate", "Zstandard"])
def test_an_archive_gives_its_header_first_and_a_bad_member_costs_only_itself(compression):
    members = {"a.json": "[1]", "b.json": "{", "c.png": "", "header.json": "{}"}
    Path("log.eval").write_bytes(as_zip(members, compression))
    header, sound, bad = file_records(*find_files(["log.eval"]))
    assert header.value == {ARCHIVE_MEMBER: "header.json", "content": {}}
    assert sound.value == {ARCHIVE_MEMBER: "a.json", "content": [1]}
    assert bad.fault.startswith("b.json: it is damaged")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SAVED["log.jsonl.zst"][:-9], "Zstandard data is damaged or cut off"),
        (SAVED["log.parquet"][:-9], "Parquet data is damaged or cut off"),
        (as_zip({"header.json": "{}"})[:-30], "zip archive is damaged or cut off"),
        (as_zip({"[Content_Types].xml": ""}), "save its sheet as CSV"),
    ],
    ids=["Zstandard", "Parquet", "zip", "workbook"],
)
def test_an_unreadable_container_says_why(data, cause):
    Path("log").write_bytes(data)
    with pytest.raises(MisstepError, match=cause):
        read("log")


@pytest.mark.parametrize("name", ["event-{:05}-ab12.json", "{}.json"])
def test_a_folder_with_a_file_for_each_event_is_one_log(name):
    for session in ("a", "b"):
        Path(session, "events").mkdir(parents=True)
        for number in range(12):
            message = (say if number % 2 else user)(f"{session}{number}")
            Path(session, "events", name.format(number)).write_text(json.dumps(message, indent=1))
    texts = [[message.content for message in run.messages] for run in misstep.read(".")]
    assert texts == [[f"{session}{number}" for number in range(12)] for session in "ab"]


def test_a_folders_unrelated_tables_are_only_counted():
    Path("log.jsonl").write_bytes(LINES)
    Path("prices.csv").write_text("item,price\ntea,1\ncake,2,50\ncake,2,50\n")
    Path("prices.parquet").write_bytes(as_parquet([{"item": "tea"}]))
    reading = Reading(["."])
    assert (len(list(reading)), reading.skipped) == (2, [])
    assert reading.notes() == ["files passed over because they hold no runs: 2"]
