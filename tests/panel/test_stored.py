"""Files that another release of Misstep wrote."""

import json
from pathlib import Path

import pytest

from tests.support import cli, say, user, write_jsonl

pytestmark = pytest.mark.slow


def graded():
    write_jsonl("log.jsonl", [{"messages": [user("Hello"), say("Hi")]}])
    assert cli("grade", "log.jsonl", "--out", "run").returncode == 0


def test_newer_run_settings_are_not_called_damaged():
    graded()
    Path("run/run.json").write_text(json.dumps({"format": 99, "judge": {"name": "builtin"}}))
    done = cli("panel", "fit", "run", "--out", "panel.json")
    assert done.returncode == 2
    assert "format 99" in done.stderr


def test_calling_a_panel_imports_no_fitting_library():
    graded()
    cli("panel", "fit", "run", "--out", "panel.json")
    flags = ("--judge", "panel:panel.json", "--out", "again")
    done = cli("grade", "log.jsonl", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "misstep.panels.chain" in done.stderr
    assert "sklearn" not in done.stderr


def test_a_members_unknown_setting_is_named():
    graded()
    cli("panel", "fit", "run", "--out", "panel.json")
    panel = json.loads(Path("panel.json").read_text())
    panel["members"][0]["options"] = {"patience": 3}
    Path("panel.json").write_text(json.dumps(panel))
    done = cli("grade", "log.jsonl", "--judge", "panel:panel.json", "--out", "again")
    assert done.returncode == 2
    assert "patience" in done.stderr
