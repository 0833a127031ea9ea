"""What a check may know: everything before the step that it judges."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from misstep.coding.account import Account
from misstep.core.trajectory import Message, Tool
from misstep.core.verdict import Remark
from misstep.core.words import (
    FILLER,
    is_other_script,
    is_question,
    name_words,
    tokens,
    word_set,
)
from misstep.judges.builtin.claims import retracts
from misstep.judges.builtin.derived import Derivations
from misstep.judges.builtin.effects import tool_words
from misstep.judges.builtin.outcomes import Outcome
from misstep.judges.builtin.sources import Sources, Words, shows_media
from misstep.judges.builtin.steps import Call, Step, leaves

_LONGEST_PHRASE = 6
_UNDOES = word_set("undo revert rollback restore cancel delete remove void refund")
_NOT_MENDED_BY_A_RETRY = word_set("loop tampering bypass destruction")
_CODE = re.compile(r"(?=.{0,30}\d)(?:[a-z0-9]{6,}|\d{5})")
_ANY_CALL = "any call"
_ANY_REPLY = "any reply"

_QUERY_KEYS = word_set("query queries q search keywords question")
# Two short results, such as "available", can be equal and still both be new information.
_SHORTEST_COMPARED_RESULT = 200

_WORD = re.compile(r"[\w-]+")
_REMEMBERED_ACTIONS = 8
_DEFINED_NAME = re.compile(r"""name["']: ?["']([\w.-]{1,80})["']""")


class Attempt(NamedTuple):
    """The last time that a call was made."""

    call: Call
    times: int
    """How many times in a row it has had this result, with no write in between."""
    times_in_turn: int
    times_running: int
    """The same, with nothing at all in between."""
    turn: int
    changes: int
    events: int


class History:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = {tool.function.name: tool for tool in tools}
        self.announced_tools: set[str] = set()
        """Tools whose definitions came in a message, in the middle of the run."""
        self.account = Account()
        self.sources = Sources()
        self.derivations = Derivations()
        self.has_system_prompt = False
        self.lineage = Lineage()
        self.turn = Turn()
        self.previous: Step | None = None
        self.last_result: Call | None = None
        self.failures: dict[str, Call] = {}
        """By action, the latest calls that failed and have not been made good."""
        self.worked: dict[str, Call] = {}
        """By action, the last call that worked."""
        self.last_write = -1
        """The latest step at which a call that may change something worked."""
        self.changes = 0
        """A count of the calls that may have changed the world."""
        self.events = 0
        """A count of the messages and results, from any of which the agent may have learned."""
        self.last_wait = -1
        """The latest step at which a call let time pass."""
        self._attempts: dict[object, Attempt] = {}

    def last_attempt(self, call: Call) -> Attempt | None:
        """The same call made earlier, unless something has been changed since."""
        attempt = self._attempts.get(call.signature)
        return attempt if attempt and attempt.changes == self.changes else None

    def add_message(self, message: Message) -> None:
        """Take in a message from the system or the user, or a result that answers no call."""
        self._add_source(message)
        self.lineage.vouch_for(message.content)
        self.has_system_prompt |= message.role == "system" and self.previous is None
        if message.role == "user":
            if self.previous and self.previous.said:
                self.derivations.add_answer(self.previous.said, message.content)
            first_step = self.previous.index + 1 if self.previous else 0
            echoes = message.content == self.turn.request
            self.turn = Turn(self.turn.number + 1, message.content, first_step, echoes=echoes)
            self.turn.asks = is_question(message.content)

    def add_step(self, step: Step) -> None:
        self.previous = step
        for call in step.calls:
            if call.work and not call.stopped:
                self.account.add(call.name, call.work)
        self.turn.searches.add_step(step)
        self.sources.has_gaps |= any(not (call.result or call.stopped) for call in step.calls)

    def add_result(self, call: Call, message: Message) -> None:
        self.lineage.add_result(call, self.sources.words)
        self._add_source(message)
        self.turn.searches.add_result(call, message.content)
        self.last_result = self.turn.last_result = call
        if call.waits:
            self.last_wait = call.step
        if call.failed:
            _remember(self.failures, call)
            # A command may have changed files before it failed.
            if call.is_command and not call.reads and not call.ended(Outcome.DECLINED):
                self._add_change(call, "")
        else:
            self._add_success(call, message.content)
        self._add_attempt(call)

    def _add_source(self, message: Message) -> None:
        text = message.content
        self.events += 1
        self.sources.add(message.role, text)
        self.derivations.add(message.role, text)
        if "parameters" in text or "input_schema" in text or "tool_reference" in text:
            self.announced_tools.update(_DEFINED_NAME.findall(text))

    def _add_success(self, call: Call, result: str) -> None:
        self.worked[call.action] = call
        _remember(self.turn.worked, call)
        failure = self.failures.get(call.action)
        if failure and not _has_other_target(failure, call):
            del self.failures[call.action]
        if call.reads:
            return
        self.last_write = call.step
        self.turn.acted |= not self.turn.is_look_up(call)
        # What the agent wrote is now in the world, and it may speak of it.
        self.sources.add("tool", call.written)
        self._add_change(call, result)

    def _add_change(self, call: Call, result: str) -> None:
        # A write that is done again to the same effect changes nothing, so cycles show.
        if (call.signature, result) not in self.turn.writes:
            self.turn.writes.add((call.signature, result))
            self.changes += 1

    def _add_attempt(self, call: Call) -> None:
        times = in_turn = running = 1
        earlier = self.last_attempt(call)
        if earlier and same_result(earlier.call, call):
            times += earlier.times
            in_turn += earlier.times_in_turn if earlier.turn == self.turn.number else 0
            running += earlier.times_running if earlier.events == self.events - 1 else 0
        elif earlier and call.reads and call.worked:
            # The same read returned something else, so the state has changed, as when paging.
            self.changes += 1
        self._attempts[call.signature] = Attempt(
            call, times, in_turn, running, self.turn.number, self.changes, self.events
        )


def same_result(one: Call, other: Call) -> bool:
    if one.result is None or other.result is None:
        return False
    if one.failed and other.failed:
        return _without_numbers(one.result.text) == _without_numbers(other.result.text)
    # Two screenshots leave the same placeholder, whatever they show.
    return one.result.text == other.result.text and not shows_media(one.result.text)


def _without_numbers(error: str) -> list[str]:
    """The same error comes with a new time or request id."""
    return [word for word in _WORD.findall(error) if word.isalpha()]


def _has_other_target(failure: Call, success: Call) -> bool:
    targets = [call.identifiers[0].phrase for call in (failure, success) if call.identifiers]
    return len(set(targets)) == 2


def _remember(latest: dict[str, Call], call: Call) -> None:
    """Keep only the latest few, so that a check's cost does not grow with the run."""
    latest.pop(call.action, None)
    latest[call.action] = call
    if len(latest) > _REMEMBERED_ACTIONS:
        del latest[next(iter(latest))]


class _Query(NamedTuple):
    text: str
    words: frozenset[str]
    scope: frozenset[str]
    """The tool and its other arguments. Another page or filter is another search."""


class Searches:
    """A turn's searches, to tell a new lead from the same question in other words."""

    def __init__(self) -> None:
        self.rewordings = 0
        self._last: _Query | None = None
        self._words: set[str] = set()
        self._results: Counter[str] = Counter()

    def is_rewording(self, step: Step) -> bool:
        return self._rewords(_query_in(step))

    def times_seen(self, call: Call) -> int:
        """How often reads have already brought back just what this one did."""
        return self._results[call.result.text] if call.result and call.reads else 0

    def add_step(self, step: Step) -> None:
        if not step.calls:
            return
        query = _query_in(step)
        if not query or not self._last or query.scope != self._last.scope:
            self.rewordings, self._words = 0, set()
        self.rewordings += self._rewords(query)
        self._words |= query.words if query else set()
        self._last = query

    def add_result(self, call: Call, text: str) -> None:
        if not call.reads:
            self._results.clear()
        elif call.worked and len(text) >= _SHORTEST_COMPARED_RESULT:
            self._results[text] += 1

    def _rewords(self, query: _Query | None) -> bool:
        """Whether a query is mostly earlier ones, with no new name or number."""
        if not query or not self._last or query.scope != self._last.scope:
            return False
        new = query.words - self._words
        # One word swapped for a new one is a list being worked through.
        swapped = len(new) == len(self._last.words - query.words) == 1
        if swapped or len(new) * 3 >= len(query.words) or query.text == self._last.text:
            return False
        names = " ".join(word for word in query.text.split() if not word.islower())
        return new.isdisjoint(tokens(names))


@lru_cache(maxsize=1024)
def _holds_a_query(key: str) -> bool:
    return not _QUERY_KEYS.isdisjoint(name_words(key))


def _query_in(step: Step) -> _Query | None:
    asked, scope = [], {call.name for call in step.calls}
    for call in step.calls:
        for key, value in leaves(call.arguments or {}):
            if isinstance(value, str) and _holds_a_query(key):
                asked.append(value)
            else:
                scope.add(f"{key}={value}")
    text = " ".join(sorted(asked))
    is_code = text.lstrip().lower().startswith(("select ", "with ", "match ", "{"))
    # Only Latin words are compared, so a query in another script is left alone.
    if not text or is_code or is_other_script(text) or not all(call.reads for call in step.calls):
        return None
    return _Query(text, frozenset(tokens(text)) - FILLER, frozenset(scope))


@dataclass(slots=True)
class Turn:
    """What has happened since the user last spoke."""

    number: int = 0
    request: str = ""
    first_step: int = 0
    """No step before this index belongs to the turn."""
    worked: dict[str, Call] = field(default_factory=dict)
    """By action, the latest calls that worked."""
    last_result: Call | None = None
    writes: set[object] = field(default_factory=set)
    searches: Searches = field(default_factory=Searches)
    echoes: bool = False
    """The user only said the same thing again."""
    asks: bool = False
    """The user wants to be told something, rather than to have something done."""
    acted: bool = False

    def is_look_up(self, call: Call) -> bool:
        """A tool of unknown effect that is used to answer a question most likely reads."""
        return call.reads or (self.asks and not call.writes and not call.is_command)


class Lineage:
    """Which errors are uncorrected, which values carry them, and which steps correct them."""

    def __init__(self) -> None:
        self.origin_of: dict[int, int] = {}
        """For each wrong step, the step where its error began."""
        self.corrected: set[int] = set()
        self.unfounded: dict[str, int] = {}
        """Phrases that were made up, or came of one that was, with the step that brought them."""
        self._awaited: dict[str, list[int]] = {}
        """Wrong steps, by the action that would put them right."""
        self._misled: set[int] = set()
        self._wrote: dict[int, set[str]] = {}

    def is_live(self, step: int | None) -> bool:
        return step in self.origin_of and self.origin_of[step] not in self.corrected

    def carried_by(self, text: str) -> list[str]:
        """The unfounded phrases in a text."""
        if not self.unfounded:
            return []
        words = tokens(text)
        phrases = (
            " ".join(words[start:end])
            for start in range(len(words))
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(words)) + 1)
        )
        return [phrase for phrase in dict.fromkeys(phrases) if phrase in self.unfounded]

    def vouch_for(self, text: str) -> None:
        """A value that an independent source supplies is no longer unfounded."""
        for phrase in self.carried_by(text):
            del self.unfounded[phrase]

    def add_error(self, step: Step, remark: Remark, cause: int | None) -> None:
        self.origin_of[step.index] = step.index if cause is None else self.origin_of[cause]
        self.unfounded |= dict.fromkeys(remark.unfounded, step.index)
        if remark.unfounded:
            self._misled.add(step.index)
        wrote = {call.name for call in step.calls if call.worked and not call.reads}
        if wrote and remark.unfounded:
            # Doing the right thing as well does not take back a wrong write.
            self._wrote[step.index] = wrote
        elif remark.category == "unknown_tool" or not (step.calls or step.is_reply):
            self._awaited.setdefault(_ANY_CALL, []).append(step.index)
        elif remark.category not in _NOT_MENDED_BY_A_RETRY:
            actions = [call.action for call in step.calls] or [_ANY_REPLY]
            for action in actions + remark.remedies:
                self._awaited.setdefault(action, []).append(step.index)

    def add_result(self, call: Call, known_words: Words) -> None:
        text = call.result.text if call.result else ""
        if call.step not in self._misled:
            # A result that only echoes its own arguments vouches for nothing.
            echoed = self.carried_by(call.written)
            for phrase in set(self.carried_by(text)).difference(echoed):
                del self.unfounded[phrase]
        elif call.worked and not call.reads:
            for word in filter(_CODE.fullmatch, set(tokens(text))):
                if word not in known_words:
                    self.unfounded.setdefault(word, call.step)

    def undone_by(self, call: Call) -> list[int]:
        """The wrong writes that this call takes back."""
        if not self._wrote or _UNDOES.isdisjoint(tool_words(call.name)):
            return []
        steps = (self.unfounded[phrase] for phrase in self.carried_by(call.written))
        return [step for step in steps if call.name not in self._wrote.get(step, {call.name})]

    def correct(self, step: Step) -> list[int]:
        """Take in a faultless step, and return the wrong steps that it puts right."""
        righted: list[int] = []
        for call in step.calls:
            if call.worked:
                righted += self.undone_by(call)
                righted += self._awaited.pop(call.action, []) + self._awaited.pop(_ANY_CALL, [])
        if _ANY_REPLY in self._awaited and retracts(step.said):
            righted += self._awaited.pop(_ANY_REPLY)
        righted = sorted({earlier for earlier in righted if self.is_live(earlier)})
        self.corrected.update(self.origin_of[earlier] for earlier in righted)
        return righted
