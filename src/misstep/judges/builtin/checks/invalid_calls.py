"""Calls that cannot run as written: to an unknown tool, or with bad arguments."""

import re
from contextlib import suppress

from misstep.core import jsonio
from misstep.core.verdict import Remark
from misstep.core.words import brief, marked_answer, quote
from misstep.judges.builtin.history import History
from misstep.judges.builtin.schemas import violation
from misstep.judges.builtin.steps import Call, Step

_MEANT_AS_JSON = re.compile(r"""\s*(?:```json|\{\s*(?:["']|\w+:)|"\w+":)""")


def unknown_tool(step: Step, history: History) -> Remark | None:
    """A call to a tool that the agent was never given."""
    if not history.tools:
        return None
    for call in step.calls:
        if call.name not in history.tools and call.name not in history.announced_tools:
            return Remark(
                "unknown_tool",
                f"Calls `{brief(call.name)}`, which is not among its tools.",
                [quote(step.index, call.name), *(call.quoted_result() if call.failed else [])],
            )
    return None


def bad_arguments(step: Step, history: History) -> Remark | None:
    """A call that does not parse, or that breaks its tool's schema."""
    for call in step.calls:
        if fault := _fault(call, history):
            evidence = [call.quoted(), *(call.quoted_result() if call.failed else [])]
            return Remark("bad_arguments", f"The call to `{brief(call.name)}` {fault}.", evidence)
    if not step.calls and (written := _garbled_call(step)):
        reason = "Writes a tool call as text that does not parse, so nothing ran."
        return Remark("bad_arguments", reason, [quote(step.index, written)])
    return None


def _fault(call: Call, history: History) -> str | None:
    tool = history.tools.get(call.name)
    schema = (tool and tool.function.parameters) or {}
    declared = schema.get("properties")
    if call.arguments is None:
        # Some tools take free text, such as a patch.
        earlier = history.worked.get(call.action)
        takes_json = (
            declared or _MEANT_AS_JSON.match(call.written) or (earlier and earlier.arguments)
        )
        return "has arguments that do not parse as a JSON object" if takes_json else None
    if schema and (broken := violation(call.arguments, schema)):
        return f"breaks its schema: {broken}"
    # A schema allows extra arguments by default, so only the tool's complaint proves the fault.
    if call.failed and call.result and isinstance(declared, dict):
        for name in call.arguments:
            if name not in declared and any(f"{q}{name}{q}" in call.result.text for q in "'`"):
                return f"passes `{brief(name)}`, which the tool does not take"
    return None


def _garbled_call(step: Step) -> str | None:
    before, tag, rest = step.said.partition("<tool_call>")
    only_shown = before.count("`") % 2 == 1
    if not tag or only_shown or marked_answer(step.said) or _was_answered(step):
        return None
    body = rest.partition("</tool_call>")[0]
    # Some models write their calls in XML.
    if "<function" in body or "<arg_key>" in body:
        return None
    with suppress(ValueError):
        if isinstance(jsonio.loads(body), dict | list):
            return None
    return tag + body


def _was_answered(step: Step) -> bool:
    """Whether the harness understood the text: it replied with more than a complaint."""
    reply = step.following
    if reply is None or reply.role == "assistant":
        return False
    if reply.role != "tool" and "<tool_response>" not in reply.content:
        return False
    complaint = re.search(r"tool.call|error|invalid|pars(?:e|ing)", reply.content[:200].lower())
    return not complaint and not reply.is_error
