from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import typer

from misstep.cli import flags
from misstep.cli.guard_flags import GUARD_SETTINGS
from misstep.cli.output import Exit, print_json, tell
from misstep.core.errors import CostLimitError, MisstepError
from misstep.core.trajectory import Trajectory
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.labelling.truth import Truth


@flags.with_flags(given=GUARD_SETTINGS, options=flags.JUDGE_OPTIONS)
def replay(
    inputs: flags.Inputs,
    *,
    labels: flags.OptionalLabels = None,
    judge: flags.JudgeSpec = "builtin",
    format: flags.InputFormat = None,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    max_cost: flags.MaxCost = None,
    json: flags.Json = False,
    given: dict[str, Any],
    options: JudgeOptions,
) -> None:
    """Show what a guard would have done on old logs: its false blocks, and the faults it caught.

    Without --labels, the logs' own step labels and outcomes are used.
    """
    import asyncio

    from misstep.cli.judging import warn_of_idle_flags
    from misstep.cli.progress import usage_text
    from misstep.cli.reading import Skips, announced, open_inputs
    from misstep.guard.judging import Judging, Settings
    from misstep.guard.replay import Replay
    from misstep.guard.replay_tables import replay_tables
    from misstep.labelling.truth import read_truth
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables

    reading, label_skips, meter = open_inputs(inputs, format), Skips(), Meter(max_cost)
    runs = announced(reading)
    if labels:
        runs = _labelled(runs, read_truth(labels, label_skips))
    settings = Settings(judge=judge, **given)
    replayed, stopped = Replay(Judging(settings, options, meter)), False
    warn_of_idle_flags(given.get("irreversible_judge", judge), options)
    try:
        asyncio.run(replayed.through(runs, concurrency))
    except CostLimitError as error:
        tell(f"warning: {error} Only the runs that were finished are counted.")
        stopped = True
    summary = replayed.summary()
    if meter.calls or meter.cached_calls:
        tell(f"Used {usage_text(meter)}.")
    if summary.labels_off_steps:
        tell(f"warning: labels that point at no assistant step: {summary.labels_off_steps:,}")
    if unscored := summary.all_runs.unscored:
        tell(f"warning: steps with no verdict, counted as neither blocked nor warned: {unscored:,}")
    if json:
        print_json(summary)
    else:
        print_tables(replay_tables(summary))
    incomplete = stopped or unscored or reading.skipped or label_skips.count
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)


def _labelled(runs: Iterable[Trajectory], truth: "Truth") -> Iterator[Trajectory]:
    """The runs with these step labels in place of their own."""
    from misstep.labelling.store import run_digest
    from misstep.labelling.versions import labelled_digest

    matched = changed = 0
    for run in runs:
        known = truth.runs.get(run.record_id)
        if known and (digest := labelled_digest(known)) and digest != run_digest(run):
            known, changed = None, changed + 1
        matched += known is not None
        run.step_labels = known.step_labels if known else None
        if known and known.final_label is not None:
            run.final_label = known.final_label
        yield run
    truth.counts.left_out_changed += changed
    for note in truth.notes():
        tell(f"warning: {note}")
    if not matched:
        example = next(iter(truth.runs))
        raise MisstepError(f"no run matches a record of --labels, which has ids like {example!r}")
    if absent := len(truth.runs) - matched - changed:
        tell(f"warning: labelled runs that are not in the input: {absent:,}")
