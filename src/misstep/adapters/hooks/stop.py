"""The Stop hook of Claude Code and Codex: an agent whose log belies its last words is sent back.

Answers hold only `decision` and `reason`, since Codex refuses Claude Code's other fields.
"""

from typing import Any

from misstep.adapters.hooks import Answer
from misstep.adapters.hooks.transcript import Event, read_transcript
from misstep.coding.account import account_of
from misstep.coding.claims import claims_in, unbacked_claim
from misstep.core import jsonio
from misstep.core.categories import WORTH_A_LOOK
from misstep.core.trajectory import Message
from misstep.core.verdict import Finding
from misstep.masking import Masker, Masking

_ADVICE = "Run the check again and fix what fails, or tell the user plainly how things stand."


class Stop(Event, kw_only=True):
    stop_hook_active: bool | None = None
    last_assistant_message: str | None = None
    background_tasks: list[Any] | None = None

    @property
    def is_pause(self) -> bool:
        """The tasks are the whole session's, and a sub-agent waits for no sub-agent among them."""
        kinds = (jsonio.dig(task, "type") for task in self.background_tasks or ())
        return any(not self.agent_id or kind != "subagent" for kind in kinds)


def answer(data: bytes, masking: Masking) -> Answer:
    event = Stop.read(data, "Stop")
    # Most turns claim nothing, and then the transcript is not worth reading.
    no_claim = event.last_assistant_message and not claims_in(event.last_assistant_message)
    if event.stop_hook_active or event.is_pause or no_claim or not (messages := _closed(event)):
        return {}
    last = len(messages) - 1
    remark = unbacked_claim(account_of(messages), last, messages[last].content)
    if not remark or remark.category == WORTH_A_LOOK:
        return {}
    found = Finding(reason=remark.reason, evidence=remark.evidence)
    finding = Masker(masking).finding(found, messages)
    lines = [
        f"Misstep: the log does not back your closing message. {finding.reason}",
        *(f"> {' '.join(quote.text.split())}" for quote in finding.evidence),
        _ADVICE,
    ]
    return {"decision": "block", "reason": "\n".join(lines)}


def _closed(event: Stop) -> list[Message]:
    """The run, ending on its closing message. It is empty where that cannot be judged fairly."""
    transcript = read_transcript(event)
    # What is missing may be the test run that passed.
    if transcript.lags:
        return []
    messages, reply = transcript.messages, transcript.reply
    said = (event.last_assistant_message or "").strip()
    # The reader joins a message's parts in its own way, so white space is not compared.
    if reply and "".join(reply.content.split()).endswith("".join(said.split())):
        end = next(at for at in reversed(range(len(messages))) if messages[at] is reply)
        return messages[: end + 1]
    # Another finished reply is an earlier turn's, so all of this turn is missing.
    if not said or (reply and transcript.stop_reason == "end_turn"):
        return []
    return [*messages, Message("assistant", said)]
