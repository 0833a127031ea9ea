"""JUnit XML: a case per run. Errors in a run are a failure; what was not judged is an error."""

from collections.abc import Iterator
from html import escape
from itertools import chain, starmap
from pathlib import Path
from xml.etree.ElementTree import Element, indent, tostring

from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.grading.graded import GradedRun
from misstep.metrics.origins import Origin, find_origins
from misstep.pages import wording


def write_junit(run: GradedRun, path: Path) -> None:
    """Written a case at a time, so that memory stays flat."""
    summary, skipped = run.summary(), run.skipped
    counts = (
        f'tests="{summary.runs + len(skipped)}" failures="{summary.with_errors}" '
        f'errors="{summary.unscored + summary.partly_labelled + len(skipped)}"'
    )
    name = escape(wording.visible(f"misstep ({run.judge})"))
    with replacing(path) as file:
        file.write(b"<?xml version='1.0' encoding='utf-8'?>\n")
        file.write(f'<testsuites name="misstep" {counts}>\n'.encode())
        file.write(f'  <testsuite name="{name}" {counts}>\n'.encode())
        for case in chain(starmap(_run_case, run.pairs()), starmap(_skipped_case, skipped)):
            indent(case, level=2)
            file.write(f"    {tostring(case, encoding='unicode')}\n".encode())
        file.write(b"  </testsuite>\n</testsuites>\n")


def _skipped_case(source: str, cause: str) -> Element:
    return _case("misstep.skipped", source, _problem("error", "skipped", cause))


def _run_case(run: Trajectory, verdict: Verdict) -> Element:
    problem = None
    if verdict.status == "unscored":
        problem = _problem("error", "unscored", verdict.error or "the judge gave no verdict")
    elif origins := find_origins(verdict, run):
        details = "\n".join(line for origin in origins for line in _describe(origin, verdict))
        kind = origins[0].kind.category or "error"
        problem = _problem("failure", kind, details.partition("\n")[0], details)
    elif unlabelled := [step for step in run.steps if step not in verdict.step_labels]:
        problem = _problem("error", "unlabelled", f"steps with no label: {unlabelled}")
    return _case("misstep", verdict.record_id, problem)


def _describe(origin: Origin, verdict: Verdict) -> Iterator[str]:
    for step in (origin.step, *origin.symptoms):
        finding = verdict.steps.get(step) or Finding()
        if step == origin.step:
            line = f"Step {step}: {wording.origin_title(origin.kind)}"
        else:
            line = f"  Step {step} follows from step {origin.step}"
        irreversible = " (irreversible)" if finding.irreversible else ""
        yield f"{line}{irreversible}. {finding.reason}".rstrip()


def _problem(tag: str, kind: str, message: str, details: str = "") -> Element:
    problem = Element(tag, type=wording.visible(kind), message=wording.one_line(message, 300))
    problem.text = wording.visible(details or message)
    return problem


def _case(group: str, name: str, problem: Element | None) -> Element:
    case = Element("testcase", classname=group, name=wording.visible(name))
    if problem is not None:
        case.append(problem)
    return case
