"""`assert_run`: one assertion about an agent's run, for any test runner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from misstep.api.grading import Warnings, job_from, warn
from misstep.api.notebook import Mark, RunView, notes_on
from misstep.core.concurrency import run_blocking
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory, exchanges, with_plain_data
from misstep.core.verdict import Finding, Verdict
from misstep.diagnosis.actions import ARGUMENT_KEYS, Action, expected_action
from misstep.grading.job import Input, grade
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.steps import read_call
from misstep.masking import Masker
from misstep.metrics.origins import find_origins
from misstep.pages.wording import one_line
from misstep.readers import as_trajectories
from misstep.readers.files import StrPath

Match = Literal["exact", "any_order", "subset"]

_BEFORE, _AFTER = 2, 1

# pytest and unittest then leave this module's frames out of a failure.
__tracebackhide__ = __unittest = True


class _Fault(NamedTuple):
    step: int | None
    reason: str


def assert_run(
    run: Trajectory | dict[str, Any] | list[Any],
    *,
    judge: object = "builtin",
    rules: StrPath | None = None,
    calls: Sequence[str | Mapping[str, Any]] | None = None,
    match: Match = "exact",
    **options: Any,
) -> None:
    """Assert that a run has no error, keeps the rules and makes the expected calls.

    Args:
        run: A list of messages, a record in any format that `read` takes, or a `Trajectory`.
        judge: As in `grade`. None checks only `rules` and `calls`.
        rules: The path of a rules file.
        calls: The expected tool calls. Each is a tool's name, or `{"name": ..., "arguments": ...}`.
            Only the arguments that you list are compared, with `==`.
        match: "exact" wants these calls and no others, in this order. "any_order" drops the order,
            and "subset" allows other calls too.
        **options: Any other keyword of `grade`, such as `tools` or `base_url`.

    Raises:
        AssertionError: With the step, the reason and the messages around it. A run that the judge
            leaves unscored fails too.
    """
    if match not in ("exact", "any_order", "subset"):
        raise MisstepError(f"match={match!r}: give 'exact', 'any_order' or 'subset'")
    if isinstance(calls, str | Mapping):
        raise MisstepError("calls should be a list, even of one")
    if not (judge or rules or options.get("rule") or calls is not None):
        raise MisstepError("with no judge, no rules and no calls, there is nothing to assert")
    if "fail_on" in options:
        raise MisstepError("`fail_on` is an option of `grade`, and not of `assert_run`")
    wanted = None if calls is None else list(map(_expected, calls))
    [parsed] = as_trajectories([run], options.pop("format", None))
    job = job_from(judge or _no_opinion, rules=rules, **options)
    if job.rulebook and (unchecked := job.rulebook.put_to([job.judge], job.options)[1]):
        raise MisstepError(unchecked)
    verdicts = run_blocking(grade(Input([parsed]), job, _Quiet())).verdicts
    verdict = verdicts[0] if verdicts else Verdict.unscored("the options left it unjudged")
    for id, result in (verdict.rules or {}).items():
        if result.undecided:
            warn(f"the rule {id} is undecided: {result.why}")
    masker, whole = Masker(job.options.mask), with_plain_data(parsed)
    shown, said = masker.pair(whole, verdict)
    faults = list(_errors(shown, said))
    for step, reason in () if wanted is None else _unmet(parsed, wanted, match):
        # Only the whole run shows which of a call's values are secrets.
        faults.append(_Fault(step, masker.verdict(Verdict.unscored(reason), whole).error or ""))
    if faults:
        errors = {step: Mark(label) for step, label in said.step_labels.items() if label == -1}
        raise AssertionError(_described(faults, RunView(shown, errors)))


def _expected(call: str | Mapping[str, Any]) -> Action:
    """A misspelt key must not leave the arguments unchecked."""
    known = {"name", "tool", "function", "id", "type", *ARGUMENT_KEYS}
    if isinstance(call, Mapping) and (unknown := call.keys() - known):
        raise MisstepError(f"an expected call has a `name` and `arguments`, not {min(unknown)!r}")
    return expected_action(call)


def _no_opinion(run: Trajectory) -> dict[int, int]:
    return dict.fromkeys(run.steps, 0)


class _Quiet(Warnings):
    def warn(self, text: str) -> None:
        """That a rule never applied says nothing of one run, and the rest ends as unscored."""


def _errors(run: Trajectory, verdict: Verdict) -> Iterator[_Fault]:
    if verdict.status == "unscored":
        yield _Fault(None, f"The run is unscored: {verdict.error}")
    elif origins := find_origins(verdict):
        for origin in origins:
            notes = notes_on(verdict.steps.get(origin.step, Finding()))
            yield _Fault(origin.step, " ".join(notes) or "The judge labels it -1.")
    elif unlabelled := [step for step in run.steps if step not in verdict.step_labels]:
        yield _Fault(unlabelled[0], "The judge gave it no label.")


def _unmet(run: Trajectory, wanted: list[Action], match: Match) -> Iterator[_Fault]:
    read = (read_call(step, call, {}, JudgeOptions()) for step, call, _ in exchanges(run.messages))
    made = [Action(call.name, call.arguments or {}, call.step) for call in read]
    pairs = _paired(made, wanted)
    missing = [each for at, each in enumerate(wanted) if at not in pairs.values()]
    extra = [each for at, each in enumerate(made) if at not in pairs]
    for want in missing:
        if instead := next((each for each in extra if each.tool == want.tool), None):
            extra = [each for each in extra if each is not instead]
            yield _Fault(instead.step, f"Expected {_text(want)}, but it calls {_text(instead)}.")
        else:
            yield _Fault(run.steps[-1], f"The run ends with no call of {_text(want)}.")
    if match != "subset":
        yield from (_Fault(each.step, f"{_text(each)} is not expected.") for each in extra)
    if match == "exact" and len(pairs) == len(made) == len(wanted):
        for call, want in [pair for pair in zip(made, wanted, strict=True) if not _fits(*pair)][:1]:
            yield _Fault(call.step, f"Out of order: expected {_text(want)} before {_text(call)}.")


def _paired(made: list[Action], wanted: list[Action]) -> dict[int, int]:
    """As many as can be: a bare name must not use up the only call that a later one fits."""
    from scipy.optimize import linear_sum_assignment

    fits = [[_fits(call, want) for want in wanted] for call in made]
    rows, columns = linear_sum_assignment(fits, maximize=True) if made and wanted else ((), ())
    return {row: column for row, column in zip(rows, columns, strict=True) if fits[row][column]}


def _fits(call: Action, want: Action) -> bool:
    given = call.arguments
    same = (name in given and value == given[name] for name, value in want.arguments.items())
    return call.tool == want.tool and all(same)


def _text(action: Action) -> str:
    listed = ", ".join(f"{name}={value!r}" for name, value in action.arguments.items())
    return f"{action.tool}({listed})"


def _described(faults: list[_Fault], view: RunView) -> str:
    blocks = []
    for step, reason in sorted(faults, key=lambda fault: fault.step or 0):
        if step is None:
            blocks.append(one_line(reason, 2000))
            continue
        near = range(max(step - _BEFORE, 0), min(step + _AFTER + 1, len(view.run.messages)))
        lines = (
            f"{'>' if at == step else ' '}{line}"
            for at, line in zip(near, view.lines(near, longest=300), strict=True)
        )
        blocks.append("\n".join([f"Step {step}: {one_line(reason, 2000)}", *lines]))
    return "\n\n".join(blocks)
