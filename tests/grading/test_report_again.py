"""`misstep report` writes the pages from what a folder stores."""

from pathlib import Path

import pytest

from tests.probes import scripted
from tests.support import ROOT, cli

pytestmark = pytest.mark.slow

RUNS = ROOT / "examples/runs.jsonl"


def test_it_writes_what_grade_wrote():
    outputs = ("--junit", "junit.xml", "--markdown", "summary.md")
    graded = cli("grade", RUNS, "--out", "run", *outputs)
    files = {path: path.read_bytes() for path in map(Path, ["run/report.html", *outputs[1::2]])}
    for path in files:
        path.unlink()
    again = cli("report", "run", *outputs)
    assert {path: path.read_bytes() for path in files} == files
    assert again.stdout == graded.stdout.replace("Verdicts: run/verdicts.jsonl\n", "")


def test_the_patterns_that_were_masked_must_be_given_again():
    cli("grade", RUNS, "--out", "run", "--no-report", "--mask", "refund")
    refused = cli("report", "run")
    assert (refused.returncode, "give the same patterns" in refused.stderr) == (2, True)
    assert not Path("run/report.html").exists()
    assert cli("report", "run", "--mask", "refund").returncode == 0


def test_anything_but_a_run_folder_is_refused_and_nothing_is_made():
    refused = cli("report", "nowhere")
    assert (refused.returncode, "not a run folder" in refused.stderr) == (2, True)
    assert not Path("nowhere").exists()


def test_a_probes_page_is_written_again():
    with scripted.base_model(lambda prompt, model: "A)") as server:
        scripted.probe(server, scripted.write_choices(4), "--out", "probed")
    page = Path("probed/report.html")
    written = page.read_bytes()
    page.unlink()
    assert (cli("report", "probed").returncode, page.read_bytes()) == (0, written)
