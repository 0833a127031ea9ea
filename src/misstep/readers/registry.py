"""The formats of logs that Misstep reads: its own, and those that other packages add."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.readers.formats import (
    adk,
    agentprocessbench,
    agents_trace,
    atif,
    autogen,
    chat,
    claude_code,
    codex,
    codex_exec,
    copilot,
    cursor,
    cursor_cli,
    gemini_api,
    gemini_cli,
    inspect_log,
    langchain,
    langfuse,
    langsmith,
    opencode,
    openhands,
    otel,
    pi,
    prm800k,
    processbench,
    request_log,
    responses,
    sharegpt,
    solution,
    stepwise,
    swe_agent,
    tau_bench,
    who_and_when,
)
from misstep.readers.records import Record
from misstep.readers.scan import Format, Formats
from misstep.readers.shapes import Json, kind_of

_CHAT_ENVELOPES = (chat.FORMAT, request_log.FORMAT, chat.BARE_MESSAGES)

# By the name that `--format` takes. Detection tries them in this order, the most specific first.
FORMATS: dict[str, tuple[Format[Trajectory], ...]] = {
    "agentprocessbench": (agentprocessbench.FORMAT,),
    "tau-bench": (tau_bench.FORMAT,),
    "who-and-when": (who_and_when.FORMAT,),
    "autogen": (autogen.FORMAT,),
    "atif": (atif.VERSION_1, atif.VERSION_2),
    "cursor": (cursor.FORMAT, cursor_cli.FORMAT),
    "claude-code": (claude_code.FORMAT,),
    "codex": (codex.FORMAT, codex_exec.FORMAT),
    "copilot": (copilot.FORMAT,),
    "opencode": (opencode.FORMAT,),
    "pi": (pi.FORMAT,),
    "otel": (otel.FORMAT,),
    "langfuse": (langfuse.FORMAT,),
    "langchain": (langsmith.FORMAT, langchain.STATE, langchain.MESSAGES, chat.FORMAT),
    "inspect": (inspect_log.FORMAT,),
    "openhands": (openhands.FORMAT,),
    "swe-agent": (swe_agent.FORMAT, chat.BARE_MESSAGES),
    "gemini": (gemini_cli.FORMAT, adk.FORMAT, gemini_api.FORMAT, chat.BARE_MESSAGES),
    "sharegpt": (sharegpt.FORMAT, chat.FORMAT),
    "openai-responses": (
        agents_trace.FORMAT,
        responses.SESSION_TABLE,
        responses.FORMAT,
        *_CHAT_ENVELOPES,
    ),
    "canonical": (chat.FORMAT,),
    "openai-chat": _CHAT_ENVELOPES,
    "anthropic": _CHAT_ENVELOPES,
    "bedrock": _CHAT_ENVELOPES,
    "processbench": (processbench.FORMAT,),
    "prm800k": (prm800k.FORMAT,),
    "stepwise": (stepwise.FORMAT,),
    "solution": (solution.FORMAT,),
}

_USUAL_FIELDS = {*Trajectory.__struct_fields__, "id", "model", "system", "reward", "metadata"}

_BY_MESSAGES = (langchain.STATE, sharegpt.FORMAT, autogen.FORMAT)

_PLUGIN_GROUP = "misstep.readers"


def _is_usual(record: Json) -> bool:
    """Most records are plain chat, and need not be shown to every format on the way there."""
    if "messages" not in record or not record.keys() <= _USUAL_FIELDS:
        return False
    # Only these go by what the messages hold.
    return not any(each.recognises(record) for each in _BY_MESSAGES)


@cache
def _all_formats() -> dict[str, tuple[Format[Trajectory], ...]]:
    """Other packages' readers come first, so that one can claim records that we would misread."""
    return _plugin_formats() | FORMATS


@cache
def run_formats(name: str | None = None) -> Formats[Trajectory]:
    known = _all_formats()
    if name is not None and name not in known:
        raise MisstepError(f"unknown format {name!r}; choose one of: {', '.join(sorted(known))}")
    names = list(known) if name is None else [name]
    listed = [format for each in names for format in known[each]]
    if name == "autogen":
        listed = [autogen.ANY_CHAT]
    elif name is None:
        listed.insert(len(known) - len(FORMATS), replace(chat.FORMAT, recognises=_is_usual))
    # A general envelope stands under several names, and is tried at the last of them.
    choices = reversed(dict.fromkeys(reversed(listed)))
    tried = ", ".join(sorted(names))
    return Formats(tuple(choices), f"most runs have `messages`; formats tried: {tried}")


def _plugin_formats() -> dict[str, tuple[Format[Trajectory], ...]]:
    """By the name of the entry point."""
    from importlib.metadata import entry_points

    formats: dict[str, tuple[Format[Trajectory], ...]] = {}
    for point in sorted(entry_points(group=_PLUGIN_GROUP), key=lambda point: point.name):
        if point.name in FORMATS:
            _warn(point.name, "is left out, because a built-in format has that name")
            continue
        try:
            plugin = _Plugin(point.name, point.load())
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a plugin may raise anything
            _warn(point.name, f"is left out, because it failed to load ({error!r:.200})")
        else:
            formats[point.name] = (Format(plugin.recognises, chat.parse, plugin.runs),)
    return formats


class _Plugin:
    """Another package's reader: a function from a record to its runs, or to None."""

    def __init__(self, name: str, read: Callable[[Json], Any]) -> None:
        self._name = name
        self._read = read
        self._warned = False

    def recognises(self, record: Json) -> bool:
        return self._runs_in(record) is not None

    def runs(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            for run in self._runs_in(record.value) or ():
                fault = f"the reader {self._name!r} gave {kind_of(run)} in place of a run"
                yield record._replace(value=run, fault=None if isinstance(run, dict) else fault)

    def _runs_in(self, record: Json) -> list[Any] | None:
        try:
            found = self._read(record)
            if found is None:
                return None
            runs = [found] if isinstance(found, dict) else list(found)
            return [msgspec.to_builtins(run, str_keys=True) for run in runs] or None
        except Exception as error:  # noqa: BLE001 - as above
            if not self._warned:
                _warn(self._name, f"failed, and such records are left to others ({error!r:.200})")
            self._warned = True
            return None


def _warn(name: str, what: str) -> None:
    logging.getLogger(__name__).warning("the reader %r %s", name, what)
