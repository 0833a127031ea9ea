"""Shapes that no reader knows. One that could hold dialogue refuses its record, by name.

Reading it as text or as nothing would get labels for steps that the judge never saw.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from misstep.core.errors import RecordError
from misstep.readers.shapes import Json, as_text, fields, objects, role_of, type_of

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_KIND_FIELDS = ("type", "kind", "part_kind", "content_type", "$type")

# Fields and types are known by their words, so `toolCalls` and `tool_calls` are one.
_CALLS = {"call", "calls", "toolcall", "toolcalls", "use", "uses", "invocation", "invocations"}
_CALLS |= {"invoke", "action", "actions", "command", "commands"}
_RESULTS = {"result", "results", "output", "outputs", "observation", "observations", "stdout"}
_SPEECH = {"text", "content", "message", "msg", "reply", "response", "answer", "utterance"}
_SPEECH |= {"speech", "said", "says"}
_PAYLOADS = {"value", "body", "data", "payload", "items", "parts", "blocks", "contents"}
_NAMES = {"name", "tool", "function", "fn", "action", "method", "op"}
_CALL_FIELDS = {("tool",), ("tool", "name"), ("function", "name"), ("command",)}
_ARGUMENTS = {"arguments", "args", "kwargs", "params", "parameters", "input", "inputs"}
_EXCHANGES = {*_CALLS, *_RESULTS, "request", "requests", "response", "responses"}
_CALL_WORDS = {*_EXCHANGES, *_NAMES, *_ARGUMENTS}
_BOOKKEEPING = {
    *("id", "ids", "uuid", "type", "kind", "role", "name", "source", "index", "status", "state"),
    *("time", "timestamp", "at", "ms", "created", "date", "model", "provider", "version", "phase"),
    *("usage", "tokens", "cost", "reason", "signature", "metadata", "meta", "logprobs", "control"),
    *("annotations", "citations", "sources", "details", "metrics", "stats", "options", "caller"),
    *("labels", "scores", "feedback", "tags", "resolution", "config", "settings", "fields"),
}
# A field with one of these is never what the agent did, however much it looks like it.
_ASIDE = {"encrypted", "filter", "safety", "expected", "available", "suggested", "allowed"}


def unreadable(what: str, shape: object) -> RecordError:
    return RecordError(f"no reader understands {what}{shape_of(shape)}")


def shape_of(value: object) -> str:
    """To end a sentence about the value."""
    given = fields(value)
    kind = next((given[key] for key in _KIND_FIELDS if given.get(key)), None)
    named = f"type {kind!r:.60}; " if kind else ""
    names = ", ".join(map(str, list(given)[:10])) or "none"
    return f" ({named}fields: {names:.160})"


def check_part(part: Json, what: str = "a part") -> None:
    """For something unknown in a place where dialogue stands. Only an empty one is harmless."""
    filled = part.get("name") or any(_has_text(value) for _, value in _unread(part))
    if filled or not _kind_words(part).isdisjoint({"tool", *_CALLS}):
        raise unreadable(what, part)


def check_object(content: Json, *, by_agent: bool) -> None:
    """For content that is an object: a structured request or answer, unless it has parts."""
    has_parts = any(objects(content.get(key)) for key in ("parts", "blocks", "content"))
    if holds_call(content) or (by_agent and (has_parts or _kind_words(content))):
        raise unreadable("content", content)


def check_event(event: Json, place: str) -> None:
    if seems_dialogue(event):
        raise RecordError(f"{place}: {unreadable('an event', event)}")


def seems_dialogue(event: Json) -> bool:
    """Logs gain new kinds of bookkeeping all the time, so an unknown event must show a sign."""
    named = not _kind_words(event).isdisjoint(
        {"assistant", "tool", "function", *_CALLS, *_RESULTS, *_SPEECH}
    )
    body = event | fields(event.get("data")) | fields(event.get("payload"))
    filled = any(_is_payload(key, value) for key, value in _unread(body, ("data", "payload")))
    spoken = any(role_of(each) in ("assistant", "tool") for each in _objects_in(event))
    return (named and filled) or spoken or holds_call(event)


def check_empty(raw: Json, what: str, read: Collection[str] = ()) -> None:
    """For a message, call or result in which a reader found nothing: it may be in another field."""
    for key, value in _unread(raw, read):
        if _is_payload(key, value) or (isinstance(value, dict | list) and _has_text(value)):
            raise unreadable(f"`{key:.60}` in {what}", raw)


def check_silent(raw: Json, read: Collection[str]) -> None:
    """The same for a whole message. Beside an empty `content`, one word is taken for a label."""
    check_empty(raw, "a message", read)
    for key, value in _unread(raw, read):
        if isinstance(value, str) and (" " in value.strip() or (value and "content" not in raw)):
            raise unreadable(f"`{key:.60}` in a message", raw)


def check_no_calls(raw: Json, read: Collection[str]) -> None:
    """For a message in which a reader found no call and no result."""
    rest = {key: raw[key] for key in raw if key not in read and _may_be_of_a_call(key, raw[key])}
    if not rest:
        return
    by_agent = role_of(raw) not in ("user", "system", "developer")
    for key, value in rest.items():
        is_listed = (
            by_agent and not _is_bookkeeping(key) and any(map(_has_calls_form, objects(value)))
        )
        is_named = by_agent and _words(key) in _CALL_FIELDS and _has_text(value)
        if is_listed or is_named or _names_a_call(key, value) or holds_call(value):
            raise unreadable(f"`{key!s:.60}` in a message", raw)
    if by_agent and _is_call(rest):
        raise unreadable("the call in a message", raw)


def _may_be_of_a_call(key: str, value: object) -> bool:
    """Most fields are ids, numbers or counts of tokens, and are passed over quickly."""
    if isinstance(value, str):
        return _last_word(key) in _CALL_WORDS and not _is_aside(key)
    return isinstance(value, dict | list) and key != "usage" and not _is_aside(key)


def check_no_results(raw: Json) -> None:
    """For a step in a run with no result, since some logs keep results beside their calls."""
    for holder in (raw, *objects(raw.get("tool_calls")), *objects(raw.get("content"))):
        for key, value in _unread(holder):
            if value and _last_word(key) in _RESULTS:
                raise unreadable(f"`{key:.60}` in a step", holder)


def holds_call(value: object) -> bool:
    """Whether a tool call or a tool's result seems to be anywhere within."""
    for each in _objects_in(value):
        if keys := [
            key for key in each if _last_word(key) in _CALL_WORDS and each[key] is not None
        ]:
            named = (key for key in keys if not _is_bookkeeping(key))
            if _is_call(each) or any(_names_a_call(key, each[key]) for key in named):
                return True
    return False


def _is_call(value: Json) -> bool:
    has_name = any(isinstance(v, str) and _is_one_of(k, _NAMES) for k, v in value.items())
    given = [v for k, v in value.items() if v is not None and _is_one_of(k, _ARGUMENTS)]
    is_definition = "description" in value or any("properties" in fields(v) for v in given)
    return has_name and bool(given) and not is_definition


def _has_calls_form(item: Json) -> bool:
    """Whatever its fields are called, a call has a name and an object of arguments."""
    return type_of(item) != "function" and {str, dict} <= set(map(type, item.values()))


def _is_one_of(key: object, words: Collection[str]) -> bool:
    """`name` and `tool_name` are a call's, but `model_name` is not."""
    return _last_word(key) in words and all(w in _NAMES or w in _CALLS for w in _words(key)[:-1])


def _names_a_call(key: object, value: object) -> bool:
    words = _words(key)
    last = _last_word(key)
    of_a_tool = not {"tool", "function"}.isdisjoint(words[:-1])
    if of_a_tool and last in _EXCHANGES:
        return _has_text(value)
    return last in _CALLS and bool(fields(value) or objects(value)) and _has_text(value)


def _is_payload(key: str, value: object) -> bool:
    last = _last_word(key)
    known = any(last in words for words in (_CALLS, _RESULTS, _SPEECH, _PAYLOADS, _ARGUMENTS))
    return known and (_has_text(value) or bool(fields(value)) or _is_result(key, value))


def _is_result(key: str, value: object) -> bool:
    return _words(key) in (("result",), ("results",), ("output",)) and value not in ("", [], {})


def _unread(raw: Json, read: Collection[str] = ()) -> Iterator[tuple[str, object]]:
    for key, value in raw.items():
        if value is not None and key not in read and not _is_bookkeeping(key):
            yield str(key), value


@lru_cache(maxsize=4096)
def _is_bookkeeping(key: object) -> bool:
    return _last_word(key) in _BOOKKEEPING or "extra" in _words(key) or _is_aside(key)


@lru_cache(maxsize=4096)
def _is_aside(key: object) -> bool:
    return not _ASIDE.isdisjoint(_words(key))


def _objects_in(value: object) -> Iterator[Json]:
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict):
            yield each
            waiting += [
                inner
                for key, inner in each.items()
                if isinstance(inner, dict | list) and not _is_bookkeeping(key)
            ]
        elif isinstance(each, list):
            waiting += each


def _has_text(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(value.strip())


def _kind_words(value: Json) -> set[str]:
    return {word for key in _KIND_FIELDS for word in _words(as_text(value.get(key)))}


@lru_cache(maxsize=4096)
def _last_word(key: object) -> str:
    return words[-1] if (words := _words(key)) else ""


@lru_cache(maxsize=4096)
def _words(key: object) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(str(key)[:100]))
