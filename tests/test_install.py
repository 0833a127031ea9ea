"""Each way of installing gives a command that works outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.loopback import Loopback
from tests.support import ROOT, missing, read_jsonl, say, write_jsonl

pytestmark = pytest.mark.slow


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel():
    # By way of the source distribution, so that it is checked too.
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    return [next(Path("dist").glob("*.whl"))]


def folder():
    return ["--no-deps", ROOT]


def git_url():
    if not (ROOT / ".git").exists():
        missing("this copy is not a git clone")
    return ["--no-deps", f"git+{ROOT.as_uri()}"]


@pytest.mark.parametrize("source", [wheel, folder, git_url])
def test_the_installed_command_grades_and_reports(source, tmp_path):
    home = tmp_path / "env"
    venv.create(home, symlinks=True)
    what = source()
    run(sys.executable, "-m", "pip", "--python", home, "install", "--no-compile", *what)
    if "--no-deps" in what:
        # The wheel proves the list of dependencies. The others borrow them, to save time.
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(home) in run(home / "bin/python", "-c", "import misstep; print(misstep.__file__)")

    run(home / "bin/misstep", "grade", ROOT / "examples/runs.jsonl")
    assert "<script" in Path("misstep-run/report.html").read_text(encoding="utf-8")
    log = write_jsonl("log.jsonl", [{"messages": [say("Hello")]}])
    with Loopback('{"step_labels": {"0": 0}, "final_label": 1}') as server:
        run(home / "bin/misstep", "grade", log, "--judge", "openai:m", "--base-url", server.url)
    assert read_jsonl("misstep-run/verdicts.jsonl")[0]["step_labels"] == {"0": 0}
