import json
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from misstep import MisstepError
from misstep.cli.guard import app
from tests.adapters.claude import decided, event, session_of

CLAUDE, CODEX = Path(".claude/settings.json"), Path(".codex/hooks.json")


def install(*flags):
    return CliRunner().invoke(app, ["install", *flags], catch_exceptions=False).stderr


def save(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")


def hooks_in(path):
    return json.loads(path.read_bytes())["hooks"]


def entry(command):
    return {"hooks": [{"type": "command", "command": command}]}


def test_the_command_runs_with_no_path_and_whatever_the_project_holds(tmp_path):
    assert "/hooks" in install()
    (before,), (stop,) = hooks_in(CLAUDE).values()
    assert "PowerShell" in before["matcher"].split("|")
    assert hooks_in(CODEX) == {"Stop": [stop]}
    Path("msgspec.py").write_text("raise SystemExit(2)")
    given = event(session_of(tmp_path / "s.jsonl", []), "cancel_order", {"order_id": "W9999999"})
    command = f"PATH= {before['hooks'][0]['command']}"
    printed = subprocess.check_output(command, shell=True, input=json.dumps(given), text=True)
    assert decided(json.loads(printed)) == "deny"


def test_what_is_there_is_kept_and_a_second_run_changes_nothing():
    own = {"Stop": [entry("say done")], "PreToolUse": [entry("misstep guard hook --block read")]}
    save(CLAUDE, "\ufeff" + json.dumps({"env": {"WHO": "Zoë"}, "hooks": own}))
    install()
    assert '"WHO": "Zoë"' in CLAUDE.read_text(encoding="utf-8")
    hooks = hooks_in(CLAUDE)
    assert "misstep guard hook" in hooks["Stop"].pop()["hooks"][0]["command"]
    assert hooks == own
    save(CLAUDE, compact := json.dumps(json.loads(CLAUDE.read_bytes())))
    assert install().count("already") == 2
    assert CLAUDE.read_text() == compact


def test_a_python_that_is_gone_is_replaced():
    install("--for", "codex")
    command = hooks_in(CODEX)["Stop"][0]["hooks"][0]["command"]
    gone = "'/old env/python' -P -m misstep guard hook --no-mask"
    save(CODEX, json.dumps({"hooks": {"Stop": [entry(gone)]}}))
    install("--local")
    assert hooks_in(CODEX) == {"Stop": [entry(f"{command} --no-mask")]}
    assert [path.name for path in CLAUDE.parent.iterdir()] == ["settings.local.json"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n// mine\n"a": 1}', "line 2"),
        ("[]", "JSON object"),
        ('{"hooks": {"Stop": {}}}', "`hooks.Stop` must hold a JSON array"),
        ('{"a": 1, "a": 2}', "'a' is given twice"),
    ],
)
def test_a_file_that_cannot_be_read_stops_everything(text, cause):
    save(CODEX, text)
    with pytest.raises(MisstepError, match=f"hooks.json: .*{cause}"):
        install()
    assert CODEX.read_text() == text
    assert not CLAUDE.exists()
