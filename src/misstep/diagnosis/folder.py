"""A diagnosis's folder."""

from pathlib import Path

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, replacing
from misstep.core.text import read_named
from misstep.diagnosis.job import Diagnosed
from misstep.diagnosis.page import write_page
from misstep.diagnosis.records import DIAGNOSIS_FORMAT, PATTERNS_FORMAT, Diagnosis, StoredPatterns
from misstep.diagnosis.summaries import as_markdown
from misstep.grading.settings import is_run_folder

DIAGNOSES = "diagnoses.jsonl"
MARKDOWN = "patterns.md"
PATTERNS = "patterns.json"


def page_in(out: Path) -> Path:
    """A run folder has a report of its own."""
    return out / ("diagnosis.html" if (out / RUN_STORE).exists() else "report.html")


def own_files(out: Path) -> list[Path]:
    return [out / DIAGNOSES, out / MARKDOWN, out / PATTERNS, page_in(out)]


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


def stored_patterns(found: Diagnosed) -> StoredPatterns:
    summary = found.summary
    return StoredPatterns(
        passed=summary.pass_rates.passed if summary.has_outcomes else summary.runs - summary.failed,
        failed=summary.failed,
        patterns=summary.patterns,
        naming=found.naming,
        totals=replace(summary, patterns=[]),
    )


def read_diagnoses(folder: Path) -> list[Diagnosis]:
    path = folder / DIAGNOSES
    lines = filter(bytes.strip, read_named(path, "diagnoses file").encode().splitlines())
    try:
        return [jsonio.decode_stored(line, Diagnosis, path, DIAGNOSIS_FORMAT) for line in lines]
    except ValueError as error:
        raise MisstepError(f"{path} is not what `misstep diagnose` writes: {error}") from None


def write_folder(
    found: Diagnosed, out: Path, *, report: bool, markdown: Path | None
) -> dict[str, Path]:
    """Returns the files, by their titles."""
    written = {"Diagnoses": out / DIAGNOSES, "Markdown": markdown or out / MARKDOWN}
    with replacing(out / DIAGNOSES) as file:
        file.writelines(jsonio.dumps(each) + b"\n" for _, each in found.diagnoses())
    with replacing(out / PATTERNS) as file:
        file.write(jsonio.pretty(stored_patterns(found)))
    for path in dict.fromkeys([out / MARKDOWN, written["Markdown"]]):
        with replacing(path) as file:
            file.write(as_markdown(found))
    if report:
        write_page(found, written.setdefault("Report", page_in(out)))
    else:
        page_in(out).unlink(missing_ok=True)  # It would pose as this diagnosis's.
    return written
