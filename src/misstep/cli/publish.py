from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, tell
from misstep.core.errors import FatalServiceError, MisstepError, check_above_zero


class To(StrEnum):
    otel = "otel"
    phoenix = "phoenix"
    langfuse = "langfuse"


class Annotator(StrEnum):
    code = "code"
    llm = "llm"


@flags.with_flags(masking=flags.MASKING)
def publish(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder or a review folder.")],
    *,
    to: Annotated[To, Option(help="The service that holds the traces.")],
    endpoint: Annotated[
        str | None,
        Option(metavar="URL", help="The service's address.  [default: from its usual variable]"),
    ] = None,
    people: Annotated[
        bool, Option("--people", help="Send a run folder's review, not its judge's verdicts.")
    ] = False,
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="Whose scores they are.  [default: the judge, or people]"
        ),
    ] = None,
    annotator: Annotated[
        Annotator | None, Option(help="Whether a judge of your own is code or asks a model.")
    ] = None,
    deadline: Annotated[
        float, Option(metavar="SECONDS", help="For one request with its retries.")
    ] = 120,
    dry_run: Annotated[bool, Option("--dry-run", help="List the scores; send nothing.")] = False,
    json: flags.Json = False,
    masking: bool | tuple[str, ...],
) -> None:
    """Send step labels back to their spans, in OpenTelemetry, Phoenix or Langfuse."""
    import asyncio

    from misstep.cli.publish_output import Account
    from misstep.labelling.store import is_review_folder
    from misstep.masking import Masker
    from misstep.publishing.langfuse import Langfuse
    from misstep.publishing.otel import OpenTelemetry
    from misstep.publishing.phoenix import Phoenix
    from misstep.publishing.scores import Scorer, open_labels
    from misstep.publishing.service import Sender, Service

    check_above_zero(deadline=deadline)
    labels = open_labels(folder, people=people)
    services: dict[To, type[Service]] = {
        To.otel: OpenTelemetry,
        To.phoenix: Phoenix,
        To.langfuse: Langfuse,
    }
    service = services[to](endpoint)
    if annotator and labels.kind not in (None, annotator.upper()):
        raise MisstepError(f"these labels are known to be {labels.kind}: leave out --annotator")
    if annotator:
        labels = labels._replace(kind="LLM" if annotator is Annotator.llm else "CODE")
    if service.needs_kind and not labels.kind:
        raise MisstepError(
            f"{service.title} records whether code or a model made a label, and that is not "
            f"known of {labels.name}: give --annotator code or --annotator llm"
        )
    if labels.kind != "HUMAN" and is_review_folder(folder):
        tell("note: these are the judge's verdicts; --people sends the review's labels")
    labels = labels._replace(name=name or labels.name)
    scores = Scorer(labels, Masker(masking), service.knows, service.address.scrub_reply)

    account = Account(as_json=json, dry_run=dry_run)
    sender = Sender(service, account.refused)
    try:
        if dry_run:
            account.listed(scores)
        else:
            asyncio.run(sender.send(scores, deadline, lambda: account.progress(sender.sent)))
    except FatalServiceError as error:
        raise FatalServiceError(f"{error}\nScores sent before that: {sender.sent:,}.") from None
    left_out = labels.left_out
    if not scores.runs:
        advice = "Grade traces that were exported from the service itself."
        notes = [*left_out.notes(), advice] if left_out.steps_without_span else left_out.notes()
        raise MisstepError(" ".join([f"no step in {folder} has both a label and a span.", *notes]))
    account.close(to.value, service.address.url, scores, sender, labels)
    incomplete = sender.failed or left_out.unscored_runs or left_out.steps_without_span
    raise typer.Exit(Exit.INCOMPLETE if incomplete else Exit.DONE)
