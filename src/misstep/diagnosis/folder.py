"""A diagnosis from files to files: logs or run folders in, and a folder out."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, replacing
from misstep.core.text import read_named
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.diagnosis.job import Diagnosed, Graded
from misstep.diagnosis.page import write_page
from misstep.diagnosis.records import PATTERNS_FORMAT, StoredPatterns
from misstep.diagnosis.summaries import as_markdown
from misstep.grading.settings import check_masking, is_run_folder
from misstep.labelling.sources import graded_runs
from misstep.masking import Masker
from misstep.readers import Reading
from misstep.readers.scan import OnSkip
from misstep.readers.selection import SINCE_NEEDS_FILES, Selection

DIAGNOSES = "diagnoses.jsonl"
MARKDOWN = "patterns.md"
PATTERNS = "patterns.json"


def read_cases(
    inputs: Sequence[str],
    format: str | None,
    selection: Selection,
    masker: Masker,
    on_skip: OnSkip,
    note: Callable[[str], None],
) -> Iterator[Graded]:
    """The chosen runs, each with the verdict that a run folder has on it."""
    folders = [Path(given) for given in inputs if is_run_folder(Path(given))]
    logs = [given for given in inputs if Path(given) not in folders]
    reading = Reading(logs, format, on_skip) if logs else None
    verdicts: dict[str, Verdict] = {}
    if folders and selection.since is not None:
        raise MisstepError(SINCE_NEEDS_FILES)
    for folder in folders:
        check_masking(folder, masker)

    def runs() -> Iterator[Trajectory]:
        for folder in folders:
            for run, verdict in graded_runs(folder):
                # The built-in judge is asked again, which is free and keeps memory flat.
                if verdict and (
                    verdict.judge != "builtin" or any(f.rule for f in verdict.steps.values())
                ):
                    verdicts[run.record_id] = verdict
                yield run
        if reading:
            yield from reading
            for text in reading.notes():
                note(text)

    chosen = selection.apply(runs(), note, reading)
    return ((run, verdicts.pop(run.record_id, None)) for run in chosen)


def page_in(out: Path) -> Path:
    """A run folder has a report of its own."""
    return out / ("diagnosis.html" if (out / RUN_STORE).exists() else "report.html")


def read_patterns(given: Path) -> StoredPatterns:
    """From a diagnosis's folder, or from the file itself."""
    path = given / PATTERNS if given.is_dir() else given
    try:
        text = read_named(path, "patterns file").encode()
        return jsonio.decode_stored(text, StoredPatterns, path, PATTERNS_FORMAT)
    except ValueError as error:
        raise MisstepError(f"{path} is not what `misstep diagnose` writes: {error}") from None


def is_diagnosis(given: Path) -> bool:
    return given.name == PATTERNS or ((given / PATTERNS).is_file() and not is_run_folder(given))


def save_patterns(found: Diagnosed, out: Path) -> None:
    summary = found.summary
    passed = summary.pass_rates.passed if summary.has_outcomes else summary.runs - summary.failed
    stored = StoredPatterns(
        passed=passed, failed=summary.failed, patterns=summary.patterns, naming=found.naming
    )
    with replacing(out / PATTERNS) as file:
        file.write(jsonio.pretty(stored))


def write_folder(
    found: Diagnosed, out: Path, *, report: bool, markdown: Path | None
) -> dict[str, Path]:
    """Returns the files, by their titles."""
    written = {"Diagnoses": out / DIAGNOSES, "Markdown": markdown or out / MARKDOWN}
    with replacing(out / DIAGNOSES) as file:
        file.writelines(jsonio.dumps(each) + b"\n" for _, each in found.diagnoses())
    save_patterns(found, out)
    for path in dict.fromkeys([out / MARKDOWN, written["Markdown"]]):
        with replacing(path) as file:
            file.write(as_markdown(found))
    if report:
        write_page(found, written.setdefault("Report", page_in(out)))
    else:
        page_in(out).unlink(missing_ok=True)  # It would pose as this diagnosis's.
    return written
