"""What `publish` prints. Its lists may be as long as the run, so none is kept in memory."""

import sys
import time
from collections.abc import Iterable
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile

from misstep.cli.output import tell
from misstep.core import jsonio
from misstep.publishing.scores import Labels, Score, Scorer
from misstep.publishing.service import Refusal, Sender

_KEPT_IN_MEMORY = 1 << 20
_SECONDS_BETWEEN_LINES = 15


class Account:
    def __init__(self, *, as_json: bool, dry_run: bool) -> None:
        self._as_json = as_json
        self._dry_run = dry_run
        self._items = SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        self._count = 0
        self._last_line = time.monotonic()

    def listed(self, scores: Iterable[Score]) -> None:
        for score in scores:
            self._add(score)
            if not self._as_json:
                target = f"span {score.span_id}" if score.span_id else f"trace {score.trace_id}"
                line = f"{target}  {score.name}  {score.label}  {' '.join(score.reason.split())}"
                print("".join(filter(str.isprintable, line)).rstrip())

    def refused(self, refusal: Refusal) -> None:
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

    def close(self, service: str, url: str, scores: Scorer, sender: Sender, labels: Labels) -> None:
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
