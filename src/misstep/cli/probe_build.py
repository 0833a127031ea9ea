from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from misstep.cli import flags
from misstep.cli.output import Exit, tell
from misstep.core.errors import MisstepError
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions

if TYPE_CHECKING:
    from misstep.models.meter import Meter
    from misstep.probes.build.degrading import Degrader

_GRADING_ONLY = ("rubric", "votes", "critic", "threshold", "prm_family", "batch_size")
_MODEL_AND_TOOL_OPTIONS = flags.JUDGE_OPTIONS._replace(
    flags={
        name: flag for name, flag in flags.JUDGE_OPTIONS.flags.items() if name not in _GRADING_ONLY
    }
)


@flags.with_flags(options=_MODEL_AND_TOOL_OPTIONS)
def build(
    inputs: flags.Inputs,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for questions.jsonl.")],
    format: flags.InputFormat = None,
    verdicts: Annotated[
        str | None,
        Option("--verdicts", metavar="VERDICTS", help="Ask only about steps that these label +1."),
    ] = None,
    assume_success: Annotated[
        bool, Option("--assume-success", help="Use runs whose success is unknown.")
    ] = False,
    judge: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="A chat model to write distractors and check the questions: openai:MODEL, "
            "anthropic:MODEL or hf:NAME_OR_PATH.",
        ),
    ] = None,
    seed: flags.Seed = 0,
    limit: Annotated[
        int, Option(min=1, metavar="N", help="The most questions of each task.")
    ] = 500,
    prompt_tokens: Annotated[
        int, Option(min=1024, metavar="TOKENS", help="The window that prompts should fit.")
    ] = 8192,
    concurrency: flags.Concurrency = DEFAULT_CONCURRENCY,
    max_cost: flags.MaxCost = None,
    options: JudgeOptions,
) -> None:
    """Make few-shot questions from successful runs.

    `misstep review DIR` checks them. A rebuild keeps the decisions about unchanged questions.
    """
    from misstep.cli.reading import announced, only_one, open_inputs, read_recorded
    from misstep.masking import Masker
    from misstep.models.meter import Meter
    from misstep.pages.tables import print_tables
    from misstep.probes.build import Builder
    from misstep.probes.build.rollouts import sort_runs
    from misstep.probes.build.summary import build_table, review_notes, run_notes
    from misstep.probes.reviews import Reviews
    from misstep.probes.stored import QUESTIONS_FILE, write_questions

    meter = Meter(max_cost)
    degrader = _degrader(judge, options, meter, concurrency) if judge else None
    # A broken review must stop the build before it costs anything.
    reviews = Reviews(out / QUESTIONS_FILE)
    judges, _, skipped = read_recorded([verdicts] if verdicts else [], None)
    reading = open_inputs(inputs, format)
    labelled = only_one(judges).verdicts if judges else None
    masked = map(Masker(options.mask).run, announced(reading))
    runs = sort_runs(masked, labelled, options, accept_unknown=assume_success)
    tell("\n".join(run_notes(runs, accepted_unknown=assume_success)))
    if not runs.successes:
        raise MisstepError("no run is known to be successful, so there is nothing to ask about")

    kinds = Builder(seed, prompt_tokens, limit, degrader).build(runs.successes)
    unfinished = _report_model(degrader, meter) if degrader else False
    if too_long := sum(each.too_long for each in kinds):
        tell(f"note: questions whose evidence did not fit --prompt-tokens: {too_long:,}")
    questions = [question for each in kinds for question in each.questions]
    if not questions:
        raise MisstepError(
            "these runs give no question with one clear answer; add runs of more tasks, "
            "with tool calls or short final answers"
        )
    write_questions(out / QUESTIONS_FILE, questions)
    print_tables([build_table(kinds)])
    print(f"Questions: {out / QUESTIONS_FILE}")
    for note in review_notes(reviews, questions):
        tell(note)
    raise typer.Exit(Exit.INCOMPLETE if skipped or reading.skipped or unfinished else Exit.DONE)


def _degrader(spec: str, options: JudgeOptions, meter: "Meter", concurrency: int) -> "Degrader":
    from misstep.judges.llm.client import chat_client
    from misstep.probes.build.degrading import Degrader

    if not spec.startswith(("openai:", "anthropic:", "hf:")):
        raise MisstepError(
            f"--judge {spec}: writing distractors takes a chat model, as in openai:MODEL, "
            "anthropic:MODEL or hf:NAME_OR_PATH; leave it out to use none"
        )
    return Degrader(chat_client(spec, options, meter), concurrency)


def _report_model(degrader: "Degrader", meter: "Meter") -> bool:
    """Returns whether running again could give more questions."""
    from misstep.cli.progress import usage_text

    tell(f"Used {usage_text(meter)}.")
    for reason, count in degrader.dropped.items():
        tell(f"questions dropped because {reason}: {count:,}")
    if degrader.first_failure:
        tell(f"The first failure: {degrader.first_failure}")
    return degrader.first_failure is not None
