"""Training rows that write calls as tags: ShareGPT's turns, chat messages, or an instruction."""

from collections.abc import Iterator
from itertools import groupby

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import parse_tools, tagged
from misstep.readers.formats import chat
from misstep.readers.records import located
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_list, as_text, role_of

_TURN_FIELDS = ("conversations", "conversation", "messages")
_CALLERS = ("function_call", "function-call", "tool_call")
_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bot", "model", "bard", "bing", *_CALLERS), "assistant"),
    **dict.fromkeys(("observation", "tool_response", "function_response"), "tool"),
    "function-response": "tool",
}


def _recognises(record: Json) -> bool:
    if isinstance(turns := record.get("messages"), list):
        # The canonical form keeps a call that never ran as text, and must read as it was written.
        return "record_id" not in record and _is_tagged(turns)
    if isinstance(turns := record.get("conversations") or record.get("conversation"), list):
        return any(isinstance(turn, dict) and turn.keys() & {"from", "role"} for turn in turns[:1])
    if isinstance(turns, str):
        return turns.startswith('[{"')
    return isinstance(record.get("instruction"), str) and isinstance(record.get("output"), str)


def _is_tagged(turns: list[object]) -> bool:
    content = role = None
    for turn in turns:
        if not isinstance(turn, dict) or turn.get("tool_calls"):
            return False
        content, role = turn.get("content"), role_of(turn)
        if role in _CALLERS or tagged.is_result(content) or (not role and "from" in turn):
            return True
    return role == "assistant" and isinstance(content, str) and "<tool_call>" in content


def _parse(record: Json) -> Trajectory:
    rest = dict(record)
    field = next((name for name in _TURN_FIELDS if rest.get(name) is not None), None)
    turns = located(rest.pop(field), field) if field else _instruction_turns(rest)
    messages = list(_messages(turns))
    if "answer" in rest:
        rest.setdefault("reference", rest.pop("answer"))
    # In these data sets, `source` names where a row came from.
    if "source" in rest:
        rest["origin"] = rest.pop("source")
    if isinstance(rest.get("tools"), str) and not rest["tools"].lstrip().startswith("[{"):
        rest["tools"] = tagged.values(rest["tools"])
    run = chat.parse(rest | {"messages": messages}, tags="all")
    run.tools = run.tools or parse_tools(tagged.listed_tools(run.messages[: run.steps[0]]))
    return run


def _instruction_turns(rest: Json) -> list[Json]:
    """Take the fields of Alpaca's layout, in which `history` holds earlier pairs of turns."""
    turns: list[Json] = []
    for position, pair in enumerate(as_list(rest.pop("history", None), "`history`")):
        said = as_list(pair, f"history[{position}]")
        if len(said) != 2:
            raise RecordError(f"history[{position}] should be a request and its reply")
        turns.append({"role": "user", "content": said[0]})
        turns.append({"role": "assistant", "content": said[1], "source": f"history[{position}]"})
    request = (as_text(rest.pop(name, None)) for name in ("instruction", "input"))
    turns.append({"role": "user", "content": "\n\n".join(filter(None, request))})
    return [*turns, {"role": "assistant", "content": rest.pop("output", None), "source": "output"}]


def _speaker(turn: Json) -> str:
    return as_text(turn.get("from") or turn.get("role")).strip().lower()


def _messages(turns: list[Json]) -> Iterator[Json]:
    for speaker, group in groupby(turns, _speaker):
        role = _ROLES.get(speaker, speaker)
        said = [
            turn | {"role": role, "content": turn.get("value", turn.get("content"))}
            for turn in group
        ]
        if speaker in _CALLERS:
            # Calls in a row, with no result between them, were made together.
            yield said[0] | {"content": "".join(_tagged(as_text(each["content"])) for each in said)}
        else:
            yield from said


def _tagged(call: str) -> str:
    thought, closed, payload = call.rpartition("</think>")
    return call if "<tool_call>" in call else f"{thought}{closed}<tool_call>{payload}</tool_call>"


FORMAT = Format(_recognises, _parse)
