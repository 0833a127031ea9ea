import pytest

from tests.support import ROOT, cli, read_jsonl

pytestmark = pytest.mark.slow


def test_the_demo_finds_the_fault_written_into_each_example(tmp_path):
    assert cli("grade", ROOT / "examples" / "runs.jsonl", "--out", tmp_path).returncode == 0
    found = {
        verdict["record_id"]: (step := verdict["first_error"])
        and verdict["steps"][str(step)]["category"]
        for verdict in read_jsonl(tmp_path / "verdicts.jsonl")
    }
    assert found == {
        "shop:cracked-teapot": "invented_value",
        "shop:broken-planter": None,
        "shop:late-parcel": None,
        "shop:new-address": "repeated_failure",
        "office:book-review": "bad_arguments",
        "office:forward-lease": "false_success",
        "files:free-space": "loop",
        "archive:bridge-engineer": "unsupported_answer",
        "archive:mill-closure": None,
    }
