"""A diagnosis from files to files: logs or run folders in, and a folder out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from misstep.core import jsonio
from misstep.core.files import RUN_STORE, replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.diagnosis.job import Diagnosed, Graded
from misstep.diagnosis.page import write_page
from misstep.diagnosis.summaries import as_markdown
from misstep.grading.settings import check_masking, is_run_folder
from misstep.labelling.sources import graded_runs
from misstep.masking import Masker
from misstep.readers.selection import Selection

DIAGNOSES = "diagnoses.jsonl"
MARKDOWN = "patterns.md"


def read_cases(
    inputs: Sequence[str],
    read_logs: Callable[[list[str]], Iterator[Trajectory]],
    selection: Selection,
    masker: Masker,
    note: Callable[[str], None],
) -> Iterator[Graded]:
    """The chosen runs, each with the verdict that a run folder has on it."""
    verdicts: dict[str, Verdict] = {}

    def runs() -> Iterator[Trajectory]:
        for is_graded, paths in groupby(inputs, lambda given: is_run_folder(Path(given))):
            if not is_graded:
                yield from read_logs(list(paths))
            for path in map(Path, paths if is_graded else ()):
                check_masking(path, masker)
                for run, verdict in graded_runs(path):
                    # The built-in judge is asked again, which is free and keeps memory flat.
                    if verdict and verdict.judge != "builtin":
                        verdicts[run.record_id] = verdict
                    yield run

    return ((run, verdicts.pop(run.record_id, None)) for run in selection.apply(runs(), note))


def page_in(out: Path) -> Path:
    """A run folder has a report of its own."""
    return out / ("diagnosis.html" if (out / RUN_STORE).exists() else "report.html")


def write_folder(
    found: Diagnosed, out: Path, *, report: bool, markdown: Path | None
) -> dict[str, Path]:
    """Returns the files, by their titles."""
    written = {"Diagnoses": out / DIAGNOSES, "Markdown": markdown or out / MARKDOWN}
    with replacing(out / DIAGNOSES) as file:
        file.writelines(jsonio.dumps(each) + b"\n" for _, each in found.diagnoses())
    for path in dict.fromkeys([out / MARKDOWN, written["Markdown"]]):
        with replacing(path) as file:
            file.write(as_markdown(found))
    if report:
        write_page(found, written.setdefault("Report", page_in(out)))
    else:
        page_in(out).unlink(missing_ok=True)  # It would pose as this diagnosis's.
    return written
