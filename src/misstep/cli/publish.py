"""`misstep publish`."""

import sys
import time
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from misstep.cli import flags
from misstep.cli.output import Exit, tell
from misstep.core import jsonio
from misstep.core.errors import check_above_zero

if TYPE_CHECKING:
    from misstep.publishing import Publication
    from misstep.publishing.scores import Score
    from misstep.publishing.service import Refusal

_KEPT_IN_MEMORY = 1 << 20
_SECONDS_BETWEEN_LINES = 15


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
    from misstep.labelling.store import is_review_folder
    from misstep.publishing import Publication

    check_above_zero(deadline=deadline)
    printer = _Printer(as_json=json, dry_run=dry_run)
    publication = Publication(
        folder,
        to,
        endpoint=endpoint,
        people=people,
        name=name,
        annotator=annotator,
        masking=masking,
        on_refusal=printer.refused,
    )
    if publication.labels.kind != "HUMAN" and is_review_folder(folder):
        tell("note: these are the judge's verdicts; --people sends the review's labels")
    if dry_run:
        printer.listed(publication.scores)
    else:
        publication.send(deadline, printer.progress)
    publication.check_not_empty()
    printer.summary(to.value, publication)
    raise typer.Exit(Exit.INCOMPLETE if publication.is_incomplete else Exit.DONE)


class _Printer:
    """Its lists may be as long as the folder, so none is kept in memory."""

    def __init__(self, *, as_json: bool, dry_run: bool) -> None:
        self._as_json = as_json
        self._dry_run = dry_run
        self._items = SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        self._count = 0
        self._last_line = time.monotonic()

    def listed(self, scores: Iterable["Score"]) -> None:
        for score in scores:
            self._add(score)
            if not self._as_json:
                target = f"span {score.span_id}" if score.span_id else f"trace {score.trace_id}"
                line = f"{target}  {score.name}  {score.label}  {' '.join(score.reason.split())}"
                print("".join(filter(str.isprintable, line)).rstrip())

    def refused(self, refusal: "Refusal") -> None:
        scores, cause, only = refusal
        if only:
            among = f"{len(scores)} from {scores[0].place} to {scores[-1].place}"
            tell(f"failed {only} of the {among}; the service does not say which: {cause}")
        for score in scores:
            names = ("name", "record_id", "step", "trace_id", "span_id")
            where = {name: getattr(score, name) for name in names}
            self._add(where | {"cause": cause, "certain": not only})
            if not only:
                tell(f"failed {score.place}: {cause}")

    def progress(self, sent: int) -> None:
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            tell(f"{sent:,} sent")

    def summary(self, service: str, publication: "Publication") -> None:
        url, labels = publication.url, publication.labels
        scores, sender = publication.scores, publication.sender
        if self._as_json:
            summary: dict[str, object] = {
                "service": service,
                "url": url,
                "name": scores.name,
                "annotator_kind": labels.kind,
                "dry_run": self._dry_run,
                "runs": scores.runs,
                "sent": sender.sent,
                "failed": sender.failed,
                "left_out": labels.left_out,
            }
            self._print_document(summary, "scores" if self._dry_run else "failures")
            return
        verb, count = ("Would send", self._count) if self._dry_run else ("Sent", sender.sent)
        print(f"{verb} to {url}: {count:,} scores, from {scores.runs:,} runs.")
        if sender.failed:
            print(f"Failed: {sender.failed:,}.")
        if notes := labels.left_out.notes():
            print("Left out.", *notes)

    def _add(self, item: object) -> None:
        if self._as_json:
            self._items.write((b",\n    " if self._count else b"\n    ") + jsonio.dumps(item))
        self._count += 1

    def _print_document(self, summary: dict[str, object], list_name: str) -> None:
        opening, _, ending = jsonio.pretty(summary | {list_name: []}).rpartition(b"]")
        self._items.seek(0)
        sys.stdout.buffer.write(opening)
        copyfileobj(self._items, sys.stdout.buffer)
        sys.stdout.buffer.write((b"\n  ]" if self._count else b"]") + ending)
