"""Taking in lines of results, in any order and any condition."""

import logging
from collections import Counter
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from misstep.core import jsonio
from misstep.core.jsonio import dig
from misstep.grading.executors.batch.client import DeferringClient
from misstep.grading.executors.batch.ledger import Asked, Ledger
from misstep.grading.executors.batch.services import Outcome
from misstep.models.failures import Kind
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile

log = logging.getLogger("misstep")

MOST_BATCHES = 3
"""For one request that keeps failing or expiring."""

ADVICE = {
    Kind.BAD_KEY: "Check the key.",
    Kind.NO_CREDIT: "Add credit, or raise the account's limit.",
    Kind.NO_MODEL: "Check --judge.",
}


class Oddity(Enum):
    DAMAGED = "damaged, or not a batch's output"
    REQUEST = "a request, not a reply"
    FOREIGN = "for no request of this run folder"
    OTHER_SETTINGS = "for a request that was made with another judge, address or settings"
    REPEATED = "for a request that has its reply, which is kept"
    FAILED = "a failure, to be tried again"


class Intake:
    """Stores one source's replies, and says what else was there. Use it in a transaction."""

    def __init__(self, ledger: Ledger, clients: Mapping[str, DeferringClient]) -> None:
        self._ledger = ledger
        self._clients = clients
        self._oddities: Counter[Oddity] = Counter()
        self._first: dict[Oddity, str] = {}
        self._place = ""
        self.recognised = 0
        self.stop = ""
        """Why no further request can succeed, if a line showed that."""

    @property
    def saw_damage(self) -> bool:
        return Oddity.DAMAGED in self._oddities

    def read(self, path: Path) -> None:
        for record in file_records(InputFile(path, path.name)):
            self._place = record.place
            if record.fault:
                self._note(Oddity.DAMAGED, record.fault)
            else:
                self._take_line(record.value)

    def give_up_on(self, id: str, why: str) -> None:
        """Count a failure for a request of which the service said nothing."""
        if asked := self._ledger.asked(id):
            self._place = id
            self._take(id, asked, 500, {"error": why})

    def warn(self, source: object) -> None:
        for oddity, count in self._oddities.items():
            lines = "1 line is" if count == 1 else f"{count:,} lines are each"
            log.warning("%s: %s %s (%s)", source, lines, oddity.value, self._first[oddity])

    def _take_line(self, line: Any) -> None:
        id = dig(line, "custom_id")
        if not isinstance(id, str):
            self._note(Oddity.DAMAGED, "it has no custom_id")
        elif "body" in line and "response" not in line:
            self._note(Oddity.REQUEST)
        elif not (asked := self._ledger.asked(jsonio.printable(id))):
            self._note(Oddity.FOREIGN)
        elif asked.model not in self._clients:
            self._note(Oddity.OTHER_SETTINGS)
        elif not (result := self._clients[asked.model].service.result(line)):
            self._note(Oddity.DAMAGED, "it has no response and no error")
        else:
            self.recognised += 1
            self._take(id, asked, *result)

    def _take(self, id: str, asked: Asked, status: int, body: Any) -> None:
        client, ledger = self._clients[asked.model], self._ledger
        endpoint = client.service.endpoint
        outcome = Outcome.of(status, body, endpoint)
        failure = outcome.failure
        if asked.answered:
            if not failure:
                self._note(Oddity.REPEATED)
            return
        if failure and asked.batch is None and (asked.failures or ledger.reply(id)):
            return  # This failure has been counted.
        if cost := client.charge(outcome, asked.tokens):
            ledger.set_note("spent", (ledger.note("spent") or 0) + cost)
        stored = endpoint.scrub_reply(jsonio.dumps([status, body]).decode()).encode()
        if not failure:
            ledger.set_reply(id, stored, answered=True)
        elif failure.kind in ADVICE:
            self.stop = f"{client.name} could not be used: {failure}. {ADVICE[failure.kind]}"
        elif client.can_reword(outcome, asked.wording):
            ledger.take_back(id, failed=False)
        elif failure.kind in (Kind.LIMIT, Kind.FAULT) and asked.failures + 1 < MOST_BATCHES:
            ledger.take_back(id, failed=True)
            self._note(Oddity.FAILED, failure.message)
        else:
            ledger.set_reply(id, stored, answered=False)

    def _note(self, oddity: Oddity, detail: str = "") -> None:
        self._oddities[oddity] += 1
        self._first.setdefault(oddity, f"{self._place}: {detail}" if detail else self._place)
