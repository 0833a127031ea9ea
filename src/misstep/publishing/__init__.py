"""Sending labels back to the service that holds the traces."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.masking import Masker
from misstep.publishing.langfuse import Langfuse
from misstep.publishing.otel import OpenTelemetry
from misstep.publishing.phoenix import Phoenix
from misstep.publishing.scores import Scorer, open_labels
from misstep.publishing.service import Refusal, Sender, Service

SERVICES: dict[str, type[Service]] = {
    "otel": OpenTelemetry,
    "phoenix": Phoenix,
    "langfuse": Langfuse,
}


class Publication:
    """One folder's labels, for one service. Go through `scores` or `send` them, once."""

    def __init__(
        self,
        folder: Path,
        to: str,
        *,
        endpoint: str | None,
        people: bool,
        name: str | None,
        annotator: str | None,
        masking: bool | tuple[str, ...],
        on_refusal: Callable[[Refusal], None],
    ) -> None:
        labels = open_labels(folder, people=people)
        service = SERVICES[to](endpoint)
        if annotator and labels.kind not in (None, annotator.upper()):
            raise MisstepError(f"these labels are known to be {labels.kind}: leave out --annotator")
        if annotator:
            labels = labels._replace(kind="LLM" if annotator == "llm" else "CODE")
        if service.needs_kind and not labels.kind:
            raise MisstepError(
                f"{service.title} records whether code or a model made a label, and that is not "
                f"known of {labels.name}: give --annotator code or --annotator llm"
            )
        self._folder = folder
        self.url = service.address.url
        self.labels = labels._replace(name=name or labels.name)
        self.scores = Scorer(
            self.labels, Masker(masking), service.knows, service.address.scrub_reply
        )
        self.sender = Sender(service, on_refusal)

    def send(self, deadline: float, on_progress: Callable[[int], None]) -> None:
        try:
            asyncio.run(self.sender.send(self.scores, deadline, on_progress))
        except FatalServiceError as error:
            sent = self.sender.sent
            raise FatalServiceError(f"{error}\nScores sent before that: {sent:,}.") from None

    def check_not_empty(self) -> None:
        if self.scores.runs:
            return
        notes = self.labels.left_out.notes()
        if self.labels.left_out.steps_without_span:
            notes.append("Grade traces that were exported from the service itself.")
        empty = f"no step in {self._folder} has both a label and a span."
        raise MisstepError(" ".join([empty, *notes]))

    @property
    def is_incomplete(self) -> bool:
        left_out = self.labels.left_out
        return bool(self.sender.failed or left_out.unscored_runs or left_out.steps_without_span)
