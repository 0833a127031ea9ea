"""Step-wise rows: a `prompt`, its `completions`, and a label for each."""

import re

from misstep.core.errors import RecordError, check_format
from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_list, as_text

_NEWEST_EXPORT = 1
_SPEAKER = re.compile(r"(?:\A|\n)(Tools|System|User|Result|Error|Assistant|Call): ")
_SIGNATURE = re.compile(r"([^\s(,]+)\(([^)]*)\)")
_TRUTHS = {"true": 1, "false": -1}


def _parse(record: Json) -> Trajectory:
    rest = dict(record)
    prompt = as_text(rest.pop("prompt"))
    completions = list(map(as_text, as_list(rest.pop("completions"), "`completions`")))
    labels = [_two_way(label) for label in as_list(rest.pop("labels"), "`labels`")]
    steps = list(range(1, len(completions) + 1))
    run: Json = {"messages": [_message("user", prompt)]}
    run["messages"] += (_message("assistant", text) for text in completions)
    if rest.get("kind") == "stepwise":
        check_format("the row", rest.get("format"), _NEWEST_EXPORT)
        labels = as_list(rest.pop("step_labels", None), "`step_labels`") or labels
        exported = as_list(rest.pop("steps", None), "`steps`")
        unfolded, ends = _unfolded(prompt, completions)
        if ends == exported:
            run, steps = unfolded, ends
        elif any(message.get("tool_calls") for message in unfolded["messages"]):
            raise RecordError("its messages cannot be told apart: use the run that it was made of")
    if len(labels) != len(steps):
        raise RecordError(f"it has {len(steps)} completions, but {len(labels)} labels")
    step_labels = dict(zip(map(str, steps), labels, strict=True))
    return chat.parse(rest | run | {"step_labels": step_labels}, tags="executed")


def _two_way(label: object) -> int | None:
    """These labels say only whether a step is right, so 0 is false, not neutral."""
    text = as_text(label).strip().lower()
    if text not in _TRUTHS and text not in ("", "1", "1.0", "0", "0.0"):
        raise RecordError(f"`labels` should be true or false, not {label!r:.40}")
    return _TRUTHS.get(text, 1 if text.startswith("1") else -1) if text else None


def _unfolded(prompt: str, completions: list[str]) -> tuple[Json, list[int]]:
    """An agent's run from the text that `misstep export` made of it, and where each part ends.

    A model must be trained on runs in the form in which it will judge them.
    """
    messages: list[Json] = []
    tools: list[Json] = []
    ends = []
    for number, text in enumerate([prompt, *completions]):
        opening, *parts = _SPEAKER.split(text)
        before = len(messages)
        if opening or not parts:
            messages.append(_message("assistant" if number else "user", opening))
        for speaker, said in zip(parts[::2], parts[1::2], strict=True):
            if speaker == "Tools":
                tools += (_tool(*signature) for signature in _SIGNATURE.findall(said))
            elif speaker == "Call":
                if len(messages) == before or messages[-1]["role"] != "assistant":
                    messages.append(_message("assistant", ""))
                name, _, arguments = said.removesuffix(")").partition("(")
                call = {"type": "function", "function": {"name": name, "arguments": arguments}}
                messages[-1].setdefault("tool_calls", []).append(call)
            elif speaker in ("Result", "Error"):
                messages.append(_message("tool", said) | {"is_error": speaker == "Error" or None})
            else:
                messages.append(_message(speaker.lower(), said))
        ends.append(len(messages) - 1)
    return {"messages": messages, "tools": tools}, ends[1:]


def _message(role: str, content: str) -> Json:
    return {"role": role, "content": content}


def _tool(name: str, parameters: str) -> Json:
    properties: Json = {key: {} for key in parameters.split(", ") if key}
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"properties": properties}},
    }


FORMAT = Format(lambda record: record.keys() >= {"prompt", "completions", "labels"}, _parse)
