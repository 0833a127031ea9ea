"""Every format's real samples, saved again in the ways that people save them."""

import json
from pathlib import Path

import pytest

from misstep.core.errors import MisstepError
from misstep.readers import Reading
from misstep.readers.containers import file_records
from misstep.readers.files import find_files
from tests.readers.saved import as_csv, as_lines, as_parquet

pytestmark = pytest.mark.slow


def with_roles_in_capitals(value):
    if isinstance(value, list):
        return list(map(with_roles_in_capitals, value))
    if not isinstance(value, dict):
        return value
    return {
        name: each.upper()
        if name in ("role", "from")
        and each in ("user", "assistant", "system", "tool", "model", "gpt")
        else with_roles_in_capitals(each)
        for name, each in value.items()
    }


def as_text_columns(records):
    """As a data set has them. Parquet cannot hold a column of mixed types."""
    names = {name for record in records for name in record}
    kinds = {name: {type(record.get(name)) for record in records} - {type(None)} for name in names}
    nested = {name for name in names if kinds[name] & {list, dict} or len(kinds[name]) > 1}

    def cell(name, value):
        return (
            value if name not in nested or type(value) in (str, type(None)) else json.dumps(value)
        )

    return as_parquet([{name: cell(name, v) for name, v in r.items()} for r in records])


LAYOUTS = {
    "utf-16.json": lambda records: (
        as_lines(records).decode().replace("\n", "\r\n\r\n").encode("utf-16")
    ),
    "array.jsonl": lambda records: json.dumps(records).encode("utf-8-sig"),
    "indented.JSONL": lambda records: "".join(json.dumps(r, indent=1) for r in records).encode(),
    "sorted.jsonl": lambda records: json.dumps(records, sort_keys=True).encode(),
    "capitals.jsonl": lambda records: as_lines(with_roles_in_capitals(records)),
    "nan.jsonl": lambda records: as_lines(records).replace(b'": null', b'": NaN'),
    "torn.jsonl": lambda records: as_lines(records) + as_lines(records)[:25] + b"\0" * 99,
    "table.csv": lambda records: as_csv(records).encode(),
    "table.parquet": as_text_columns,
}


def outline(path):
    """Text may hold JSON that was respelt along with the file, so it is not compared."""
    try:
        return [
            [
                (message.role, bool(message.content), len(message.tool_calls))
                for message in run.messages
            ]
            for run in Reading([path])
        ]
    except MisstepError:
        return []


@pytest.fixture(scope="module")
def samples(data):
    files = [file for file in find_files([data / "traces"]) if "/" in file.name]
    return {
        file.name: ([record.value for record in file_records(file)], outline(file.path))
        for file in files
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_sample_reads_the_same(samples, layout):
    differing = []
    for name, (records, expected) in samples.items():
        # No table holds bare lists, an archive's members, or Claude Code's telling nulls.
        untabled = isinstance(records[0], list) or name.endswith((".eval", "catalogue.jsonl"))
        if layout.startswith("table") and untabled:
            continue
        Path(layout).write_bytes(LAYOUTS[layout](records))
        if outline(layout) != expected:
            differing.append(name)
    assert not differing, differing
