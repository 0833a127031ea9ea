"""Input that is too large, too deep or too odd is refused, and costs no more than itself."""

import gzip
import json
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import misstep
from misstep.core.errors import MisstepError, RecordError
from misstep.readers import Reading, limits
from misstep.readers.files import find_files
from misstep.readers.formats import chat
from misstep.readers.scan import UNEXPECTED, Formats, Scan
from tests.readers.saved import as_lines, as_zip, as_zstd
from tests.support import COMMAND, cli, say, write_jsonl

pytestmark = pytest.mark.slow

MIB = limits.MIB
RUN = {"messages": [say("fine")]}
GOOD = as_lines([RUN])


def convert_within(mebibytes, name):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")
    done = subprocess.run(
        [*COMMAND, "convert", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MIB,) * 2),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize(("pack", "filler"), [(gzip.compress, b"x"), (as_zstd, b"\n")])
def test_a_bomb_is_refused_after_the_runs_before_it(pack, filler):
    Path("bomb").write_bytes(pack(GOOD) + pack(filler * MIB) * 10_000)
    done = convert_within(600, "bomb")
    assert (done.returncode, done.stdout.count("\n")) == (3, 1)
    assert "500 times its size, which is the limit, so the rest of the file" in done.stderr


@pytest.mark.parametrize(
    ("cap", "cause"), [(900, "a line is over the limit of 512 MiB"), (250, "not enough memory")]
)
def test_an_endless_line_is_refused(cap, cause):
    with Path("log.jsonl").open("wb") as file:
        file.write(GOOD)
        file.truncate(20_000 * MIB)
    done = convert_within(cap, "log.jsonl")
    assert (done.returncode, done.stdout.count("\n")) == (3, 1)
    assert cause in done.stderr
    assert "the rest of the file is not read" in done.stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (json.dumps([RUN] * 20_000, indent=1).encode(), "not JSON lines is over the limit"),
        (as_zip({"header.json": " " * 600_000}, 0), "header.json: it is over the limit"),
        (as_zip({f"{n}.json": " " * 2**20 for n in range(3)}), "unpacks to over"),
    ],
    ids=["document", "member", "archive"],
)
def test_documents_and_archives_have_limits_too(data, cause, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 500_000)
    monkeypatch.setattr(limits, "FREE_BYTES", 10_000)
    Path("log").write_bytes(data)
    with pytest.raises(MisstepError, match=cause):
        list(Reading(["log"]))


@pytest.mark.parametrize(("depth", "runs"), [(200, 2), (201, 1), (100_000, 1)])
def test_nesting_is_limited(depth, runs):
    inner = b"[" * (depth - 1) + b"0" + b"]" * (depth - 1)
    Path("log.jsonl").write_bytes(GOOD + GOOD.replace(b"{", b'{"deep": %s, ' % inner, 1))
    reading = Reading(["log.jsonl"])
    assert len(list(reading)) == runs
    assert [skipped.cause for skipped in reading.skipped] == [limits.TOO_DEEP] * (2 - runs)


def test_a_file_of_another_kind_is_told_once_with_what_is_supported():
    write_jsonl("log.jsonl", [{"level": "info", f"n{n}": n} for n in range(500)])
    reading = Reading(["log.jsonl"])
    with pytest.raises(MisstepError, match=r"1 and 499 more: .*fields: level, n0.*tau-bench"):
        list(reading)
    assert len(reading.skipped) == 1


def test_stray_records_among_runs_are_each_told_but_the_formats_only_once():
    reading = Reading([write_jsonl("log.jsonl", [{"a": 1}, RUN, {"b": 1}])])
    assert len(list(reading)) == 1
    assert ["formats tried" in skipped.cause for skipped in reading.skipped] == [True, False]


def test_a_record_that_fits_two_formats_says_which_field_was_read():
    both = RUN | {"conversations": [{"from": "gpt", "value": "other"}]}
    reading = Reading([write_jsonl("log.jsonl", [both, RUN | {"id": "a"}])])
    assert [run.messages[0].content for run in reading] == ["fine", "fine"]
    assert reading.notes() == ["runs read from `messages`, though they have `conversations` too: 1"]


def test_endless_rubbish_is_given_up_on_and_its_count_stays_true(monkeypatch):
    monkeypatch.setattr(limits, "FAULTS_IN_A_ROW", 12_000)
    Path("log.jsonl").write_bytes(GOOD + b"1\n" * 20_000 + GOOD)
    told = []
    reading = Reading(["log.jsonl"], on_skip=told.append)
    assert len(list(reading)) == 1
    assert len(reading.skipped) == 12_001
    assert "limit of 12,000 unreadable records in a row is passed, so the rest" in told[-1].cause
    assert len(set(reading.skipped)) == 10_001


def test_many_bad_lines_give_a_few_warnings_and_are_all_counted():
    Path("log.jsonl").write_bytes(GOOD + b"1\n" * limits.FAULTS_IN_A_ROW + GOOD)
    with pytest.warns(UserWarning, match="skipped") as told:
        assert len(list(misstep.read("log.jsonl"))) == 2
    assert (len(told), str(told[-1].message)) == (11, "skipped 99,990 more, 100,000 records in all")


@pytest.mark.parametrize("command", ["convert", "grade --fail-on error"])
def test_a_command_counts_what_it_does_not_list_but_tells_every_lost_rest(command):
    Path("a.jsonl").write_bytes((GOOD + b"1\n") * 30)
    Path("b.json").write_text("[\n" + json.dumps(RUN) + ",\n" + '{"a": x},\n' * 300 + "]")
    done = cli(*command.split(), "a.jsonl", "b.json")
    assert done.returncode == (3 if command == "convert" else 1)
    assert done.stderr.count("skipped a.jsonl") == 10
    assert "skipped 220 more, 231 records in all" in done.stderr
    assert "limit of 200 unreadable records in one document is passed, so the rest" in done.stderr


def test_a_limit_is_told_of_a_file_that_looked_unrelated(monkeypatch):
    monkeypatch.setattr(limits, "FAULTS_IN_A_ROW", 5)
    Path("a.jsonl").write_bytes(GOOD)
    Path("b.jsonl").write_bytes(b'{"level": 1}\n' * 6 + GOOD)
    reading = Reading(["."])
    assert (len(list(reading)), reading.skipped) == (1, [])
    assert reading.notes()[-1].startswith("b.jsonl:6: the limit of 5 unreadable records")


def test_a_limit_in_a_one_line_array_says_that_later_items_are_lost():
    Path("log.json").write_bytes(b'[%b, {"a": %b}, %b]' % (GOOD[:-1], b"[" * 10**5, GOOD[:-1]))
    reading = Reading(["log.json"])
    assert len(list(reading)) == 1
    assert "200 levels); any later items of the array are not read" in reading.skipped[0].cause


def checked(record):
    return record | {"ratio": 1 / record["n"]}


@pytest.mark.parametrize(
    "faulty",
    [
        {"recognises": checked},
        {"parse": lambda record: chat.parse(checked(record))},
        {"runs": lambda records: (r._replace(value=checked(r.value)) for r in records)},
    ],
    ids=lambda faulty: next(iter(faulty)),
)
def test_a_bug_in_a_format_costs_only_its_record(faulty):
    files = find_files([write_jsonl("log.jsonl", [RUN | {"n": n} for n in (1, 0, 2)])])
    scan = Scan(Formats((replace(chat.FORMAT, **faulty),), ""))
    assert [where for where, _ in scan.read(files)] == ["log.jsonl:1", "log.jsonl:3"]
    assert list(map(str, scan.skipped)) == [
        f"log.jsonl:2: {UNEXPECTED} (ZeroDivisionError('division by zero'))"
    ]


def test_a_callers_refusal_is_not_taken_for_a_formats_bug():
    def refuse(skipped):
        raise RecordError(str(skipped))

    reading = Reading([write_jsonl("log.jsonl", [say("a"), 1, say("b")])], on_skip=refuse)
    with pytest.raises(RecordError, match=r"^log\.jsonl:2: a record should be"):
        list(reading)
