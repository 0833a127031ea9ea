"""The demo and the notebook, run as a user would. pytest collects the example tests itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from examples import shop
from tests.guides import follow
from tests.support import ROOT, write_jsonl

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
SLOW_JOB = """import time

def slow(run):
    time.sleep(0.05)
    return dict.fromkeys(run.steps, 1)

misstep.grade(runs, slow, concurrency=1);"""


def test_the_readme_shows_what_the_demo_prints():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    demo = ["sh", EXAMPLES / "demo.sh"]
    said = subprocess.check_output(demo, env=os.environ | {"PATH": path}, encoding="utf-8")
    shown = re.search(r"(?s)```text\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
    words = " ".join(said.split())
    assert [
        line for line in shown.splitlines() if " ".join(line.strip(" …").split()) not in words
    ] == []
    assert Path("misstep-demo/graded/report.html").exists()


def test_the_python_page():
    Path("logs").mkdir()
    write_jsonl("logs/runs.jsonl", shop.runs())
    assert follow("python.md").output.startswith("21 A101:0")


def test_the_notebook_runs_in_a_real_kernel_and_a_long_job_shows_progress():
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(SLOW_JOB))
    displayed = []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            displayed.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    Client(notebook, timeout=120, resources={"metadata": {"path": EXAMPLES}}).execute()
    html = "\n".join(displayed)
    for text in ("Wrong amount in refund_order</td>", "#d6363c", "second is better than first"):
        assert text in html
    assert re.search(r'<progress value="\d+" max="40">', html)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    assert [each.text for each in outputs if each.output_type == "stream"] == []
