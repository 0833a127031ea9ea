"""Whether a call reads, writes, or does what cannot be undone."""

import re
from collections.abc import Mapping
from enum import Enum
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from misstep.coding.shell import command_in, commands_of
from misstep.core.words import name_words, word_set
from misstep.judges.base import JudgeOptions


class Effect(Enum):
    READ = "read"
    UNKNOWN = "unknown"
    """Nothing tells, so it may have changed something."""
    WRITE = "write"
    IRREVERSIBLE = "irreversible"


_READS = word_set(
    "get list search find read fetch lookup look query retrieve view show describe check inspect "
    "browse visit calculate calc compute count estimate compare validate verify think grep glob "
    "ls cat head tail wc diff pwd du display preview screenshot snapshot summarize summarise "
    "analyze analyse poll is has"
)
CREATES = word_set("create add new insert register make generate put write save upsert mkdir touch")
_WRITES = CREATES | word_set(
    "update set edit modify change patch replace rename move mv copy cp enable disable toggle "
    "start stop suspend resume assign upload apply commit install close lock unlock mark archive "
    "restore undo revert rollback schedule reschedule activate deactivate append reset grant "
    "restart reboot freeze approve reject subscribe unsubscribe"
)
_IRREVERSIBLES = word_set(
    "delete remove rm rmdir drop destroy purge erase wipe truncate terminate kill revoke cancel "
    "send post publish pay charge refund transfer withdraw purchase buy sell book place exchange "
    "return deploy merge invite"
)
_AS_OFTEN_NOUNS = word_set("book post exchange place return refund transfer charge schedule new")
_ENDS_THE_RUN = word_set(
    "finish finished final submit done complete completion answer respond reply terminate stop "
    "exit end handoff escalate delegate ask output"
)

_SEARCH_COMMAND = re.compile(r"(?:git )?(?:[efpz]?grep|rg|ag|ack|which|command -v)\b")
_DESTRUCTIVE_COMMAND = re.compile(
    r"(?:rm|shred|mkfs|git (?:push|clean|reset --hard)|kubectl delete"
    r"|terraform destroy|npm publish)\b"
)
_DESTRUCTIVE_SQL = re.compile(r"(?:drop (?:table|database)|delete from|truncate table)\b", re.I)
_WRITING_SQL = re.compile(r"insert into|update \S{1,80} set|(?:alter|create) table", re.I)


def effect_of(
    name: str, arguments: Mapping[str, Any], annotations: Mapping[str, Any], options: JudgeOptions
) -> Effect:
    """The user's settings have the last word, and annotations are trusted over names."""
    for patterns, effect in (
        (options.irreversible_tools, Effect.IRREVERSIBLE),
        (options.write_tools, Effect.WRITE),
        (options.read_tools, Effect.READ),
    ):
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return effect
    if annotations.get("readOnlyHint") is True:
        return Effect.READ
    if isinstance(destructive := annotations.get("destructiveHint"), bool):
        return Effect.IRREVERSIBLE if destructive else Effect.WRITE
    guess = _by_statement(arguments) or _by_name(name)
    # A conversation that is handed over can be handed back. Money cannot.
    if _hands_over(name) and not _has_amount(arguments):
        guess = Effect.WRITE
    if guess is Effect.UNKNOWN:
        guess = _by_command(command_in(arguments))
    if annotations.get("readOnlyHint") is False and guess is not Effect.IRREVERSIBLE:
        return Effect.WRITE
    return guess


@lru_cache(maxsize=1024)
def tool_words(name: str) -> tuple[str, ...]:
    """The words of a tool's own name, without its server's or namespace's."""
    return tuple(name_words(name.rpartition("__")[2].rpartition(".")[2]))


def ends_the_run(name: str) -> bool:
    """Whether a tool delivers the answer or hands the conversation over."""
    words = tool_words(name)
    speaks = words[-1:] in (("user",), ("human",)) and words[0] in ("send", "message", "notify")
    ending = not _ENDS_THE_RUN.isdisjoint(words) and _by_name(name) is not Effect.READ
    return _hands_over(name) or speaks or ending


def ends_in_search(command: str) -> bool:
    """Whether a command line's exit status is that of a search."""
    if not (commands := commands_of(command)):
        return False
    # Whatever comes before `&&` may be what failed.
    guarded = any(one.then == "&&" and not one.reads for one in commands)
    return bool(_SEARCH_COMMAND.match(commands[-1].text)) and not guarded


def _hands_over(name: str) -> bool:
    return tool_words(name)[:2] in (("transfer", "to"), ("hand", "off"), ("transfer", "back"))


def _has_amount(arguments: Mapping[str, Any]) -> bool:
    return any(
        type(value) in (int, float) or "amount" in key.lower() for key, value in arguments.items()
    )


@lru_cache(maxsize=1024)
def _by_name(name: str) -> Effect:
    words = tool_words(name)
    if words[-1:] and words[-1] in ("search", "lookup", "status", "details", "info", "rate"):
        # In `book_search` and `refund_status` the first word is a noun.
        words = (*(word for word in words if word not in _AS_OFTEN_NOUNS), "get")
    if "and" in words or "or" in words:
        words = tuple(word for word in words if word not in _READS) + words
    for word in words:
        if word in _READS:
            return Effect.READ
        if word in _WRITES:
            return Effect.WRITE
        if word in _IRREVERSIBLES:
            return Effect.IRREVERSIBLE
    return Effect.UNKNOWN


def _by_statement(arguments: Mapping[str, Any]) -> Effect | None:
    statement = arguments.get("sql") or arguments.get("statement") or arguments.get("query")
    if not isinstance(statement, str):
        return None
    if _DESTRUCTIVE_SQL.match(statement.lstrip()):
        return Effect.IRREVERSIBLE
    return Effect.WRITE if _WRITING_SQL.match(statement.lstrip()) else None


def _by_command(command: str) -> Effect:
    commands = commands_of(command)
    if any(_DESTRUCTIVE_COMMAND.match(one.text) for one in commands):
        return Effect.IRREVERSIBLE
    return Effect.READ if commands and all(one.reads for one in commands) else Effect.UNKNOWN
