"""`misstep rules`: getting from a policy to rules that can be trusted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, tell
from misstep.judges.base import JudgeOptions

if TYPE_CHECKING:
    from misstep.policies.trial import Trial
    from misstep.readers.selection import Selection

app = typer.Typer(no_args_is_help=True, help="Draft rules from a policy, and test them on runs.")

_RUNS_TRIED = 1000


@app.command("test")
@flags.with_flags(selection=flags.SELECTION, masking=flags.MASKING)
def try_out(
    file: Annotated[Path, Argument(metavar="FILE", help="The rules.")],
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUT]", help="Logs. With none, only the examples.")
    ] = None,
    *,
    format: flags.InputFormat = None,
    json: flags.Json = False,
    selection: "Selection",
    masking: bool | tuple[str, ...],
) -> None:
    """Show how often each rule applied, was broken and was undecided, and run its examples.

    Exit status: 0 done, 1 an example failed, 2 unusable input, 3 some records were skipped.
    """
    from misstep.cli.reading import announced, open_inputs, tell_note
    from misstep.judges.rules.rulebook import Rulebook
    from misstep.masking import Masker
    from misstep.policies.trial import try_rules

    rulebook, reading = Rulebook.load(file), open_inputs(inputs, format) if inputs else None
    runs = selection.apply(announced(reading), tell_note, reading) if reading else ()
    trial = try_rules(rulebook, runs, Masker(masking))
    if json:
        print_json(trial)
    else:
        _print(trial)
        if not (trial.runs or trial.examples):
            print(f"{file} loads. It has no examples: give logs to try it on.")
    if trial.wrong_examples:
        raise typer.Exit(Exit.GATE_FAILED)
    raise typer.Exit(Exit.INCOMPLETE if reading and reading.skipped else Exit.DONE)


@app.command()
@flags.with_flags(selection=flags.SELECTION, options=flags.CHAT_OPTIONS, files=flags.REQUEST_FILES)
def draft(
    inputs: flags.Inputs,
    *,
    judge: Annotated[str, Option(metavar="SPEC", help="The chat model that writes the rules.")],
    out: Annotated[Path, Option(metavar="FILE", help="Never replaced once you have edited it.")],
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="[default: the runs' commonest system prompt]")
    ] = None,
    format: flags.InputFormat = None,
    dry_run: flags.DryRun = False,
    max_cost: flags.MaxCost = None,
    selection: "Selection",
    options: JudgeOptions,
    files: dict[str, Any],
) -> None:
    """Have a model turn a policy into rules, try them on the runs, and repair them.

    Exit status: 0 done, 2 unusable input or service, 3 some records were skipped, or a reply is
    still to come.
    """
    from dataclasses import replace

    from misstep.cli.grade import Terminal, exit_waiting
    from misstep.cli.progress import usage_text
    from misstep.cli.reading import announced, open_inputs, tell_note
    from misstep.core.concurrency import run_blocking
    from misstep.core.errors import DeferredError
    from misstep.grading.errands import run_errand
    from misstep.grading.job import Job
    from misstep.masking import Masker
    from misstep.models.meter import Meter
    from misstep.pages.wording import one_line
    from misstep.policies.drafting import MOST_REPAIRS, Drafter
    from misstep.policies.writing import check_unedited, save_draft

    check_unedited(out)
    reading, meter = open_inputs(inputs, format), Meter(max_cost)
    selection = replace(selection, sample=selection.sample or _RUNS_TRIED)
    runs = list(selection.apply(announced(reading), tell_note, reading))
    drafter = Drafter(runs, policy, Masker(options.mask))
    job = Job(
        judge=judge, options=options, max_cost=max_cost, meter=meter, **({} if dry_run else files)
    )
    if dry_run:
        run_blocking(run_errand(drafter.estimate, job, Terminal()))
        print(f"Estimate for the first draft: {usage_text(meter)}.")
        print(f"Each of up to {MOST_REPAIRS} repairs costs a little more than that.")
        return
    try:
        done = run_blocking(run_errand(drafter.draft, job, Terminal()))
    except DeferredError:
        exit_waiting("the draft", 1, job, as_json=False)
    save_draft(done.text, out)
    tell(f"Used {usage_text(meter)}.")
    for problem in done.problems:
        tell_note(one_line(problem, 400))
    _print(done.trial)
    print(f"Rules: {out}. These figures are from the runs that they were repaired on.")
    raise typer.Exit(Exit.INCOMPLETE if reading.skipped else Exit.DONE)


def _print(trial: "Trial") -> None:
    from misstep.pages.tables import print_tables
    from misstep.policies.trial import trial_lines, trial_tables

    print_tables(trial_tables(trial))
    print("\n".join(trial_lines(trial)).strip("\n"))
