"""Runs' messages as a page holds them. `static/runs.js` reads them back."""

import base64
import gzip
import hashlib
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory, exchanges, run_name, speakers
from misstep.pages import wording

TRANSCRIPTS = "(transcripts)"
"""What a template holds where `Texts.write_into` is to put them."""

# What a message costs the browser, in characters.
_MESSAGE_SIZE = 80

_COMPRESSION = 4
_AS_GZIP = 31
_PIECE_BYTES = 2**19

_TASK_LENGTH = 140
# Fewer that open alike are more likely one task, reworded by a simulated user.
_TASKS_TO_A_PREAMBLE = 10


class Call(Struct):
    name: str
    arguments: int
    result: int | None
    """The position of the message that answers it."""


class Entry(Struct, omit_defaults=True):
    """A message. Its texts are places in the table of texts."""

    role: str
    text: int
    calls: list[Call] = []
    reasoning: int | None = None
    name: str | None = None
    failed: bool | None = None
    guessed: bool | None = None
    state: str | None = None
    source: str | None = None
    """Where the log has a step."""


class Conversation(Struct):
    messages: list[Entry]
    tools: int | None


class Texts:
    """Holds each distinct text once, and only compressed: a thread compresses them as they come."""

    def __init__(self) -> None:
        self.size = 0
        """In characters, with a charge for each message."""
        self._by_digest: dict[bytes, int] = {}
        self._piece = bytearray(b'{"texts":[')
        self._gzip = zlib.compressobj(_COMPRESSION, wbits=_AS_GZIP)
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._packed: list[Future[bytes]] = []

    def add(self, run: Trajectory) -> Conversation:
        entries = [
            Entry(
                message.role,
                self._place(message.content),
                reasoning=self._place(message.reasoning) if message.reasoning else None,
                name=message.name,
                failed=message.is_error,
                guessed=message.guessed,
                state=message.session_state,
                source=message.source if message.role == "assistant" else None,
            )
            for message in run.messages
        ]
        for step, call, result in exchanges(run.messages):
            arguments = self._place(call.function.arguments)
            entries[step].calls.append(Call(call.function.name, arguments, result))
        self.size += _MESSAGE_SIZE * len(entries)
        tools = jsonio.dumps([tool.function for tool in run.tools]).decode()
        return Conversation(entries, self._place(tools) if run.tools else None)

    def write_into(self, page: bytes, transcripts: object, path: Path) -> None:
        """Write the page, with the texts and `transcripts` in the place of `TRANSCRIPTS`."""
        # They are most of the page, and its last part. They need no template and no copy.
        before, _, after = page.rpartition(TRANSCRIPTS.encode())
        with replacing(path) as file:
            file.write(before)
            file.writelines(self.packed_with(transcripts))
            file.write(after)

    def packed_with(self, transcripts: object) -> Iterator[bytes]:
        """What `pack` would make of `texts` and `transcripts`, a piece at a time."""
        pieces = [piece.result() for piece in self._packed]
        gzip = self._gzip.copy()
        ending = self._piece + b'],"transcripts":%b}' % jsonio.dumps(transcripts)
        spare = b""
        for piece in (*pieces, gzip.compress(ending), gzip.flush()):
            # Base64 takes three bytes at a time, and pads whatever is over.
            data = spare + piece
            whole = len(data) - len(data) % 3
            spare = data[whole:]
            yield base64.b64encode(data[:whole])
        yield base64.b64encode(spare)

    def _place(self, text: str) -> int:
        written = jsonio.dumps(text)
        known = len(self._by_digest)
        place = self._by_digest.setdefault(hashlib.sha256(written).digest(), known)
        if place == known:
            self.size += len(text)
            self._piece += b"," + written if known else written
            if len(self._piece) > _PIECE_BYTES:
                self._compress()
        return place

    def _compress(self) -> None:
        if self._packed:
            # Pieces would otherwise pile up in memory.
            self._packed[-1].result()
        self._packed.append(self._thread.submit(self._gzip.compress, self._piece))
        self._piece = bytearray()


def pack(data: Any) -> str:
    """JSON, gzipped and in Base64, so that the browser skips over it until it is wanted."""
    return base64.b64encode(gzip.compress(jsonio.dumps(data), _COMPRESSION, mtime=0)).decode()


def task_of(run: Trajectory) -> str:
    # In some teams it is an agent that states the task.
    opening = run.messages[run.steps[0]].content if speakers(run) else ""
    return next((message.content for message in run.messages if message.role == "user"), opening)


def task_previews(tasks: Collection[str]) -> dict[str, str]:
    """A line for each task. Tasks that share a long preamble are shown from where they part."""
    previews = {}
    for _, group in groupby(sorted(set(tasks)), key=lambda task: task[:_TASK_LENGTH]):
        alike = list(group)
        # In sorted order, what the first and the last share is what they all share.
        pairs = zip(alike[0].split(" "), alike[-1].split(" "), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        is_preamble = shared and len(alike) >= _TASKS_TO_A_PREAMBLE
        for task in alike:
            rest = f"… {task.split(' ', shared)[-1]}" if is_preamble else task
            previews[task] = wording.one_line(rest, _TASK_LENGTH)
    return previews


def facts_of(run: Trajectory) -> dict[str, str]:
    # The rest of `meta` stays out: a log may keep answers or secrets there.
    facts: dict[str, Any] = {
        "Task": run.task_id if run.task_id != run.record_id else None,
        "Id": run.record_id if run_name(run) != run.record_id else None,
        "Started by": run.parent_id,
        "Model": run.meta.get("model"),
        "Source": run.source,
    }
    return {name: wording.one_line(str(value)) for name, value in facts.items() if value}
