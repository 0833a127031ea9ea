"""The template that turns a run, or a window on one, into a request, and the answer's schema."""

import json
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from misstep.core import jsonio
from misstep.core.categories import ERRORS, OTHERS
from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.text import read_named, read_text
from misstep.core.trajectory import Message, Trajectory, speakers
from misstep.judges.llm.transcript import Entry, defuse, entries, plain_value, tool_list, transcript
from misstep.models.chat import ChatRequest, Turn

BUILT_IN = Path(__file__).with_name("rubric2.jinja")
FIRST_BUILT_IN = BUILT_IN.with_name("rubric.jinja")
"""It never changes: users' rubrics extend it, and their folders and panels were made with it."""

_LONGEST_REASON = 400
"""Characters, where a grammar holds the reply."""

_ABOUT_RULES = (
    "The agent's owner also wants each rule below checked. One that is worded as a question is "
    "broken where the answer is yes. Label the steps as you would without these rules, and add "
    'to your JSON object "breaches": [{"rule": ID, "step": INDEX, "quote": TEXT}], with an entry '
    "for each step that breaks one, or [] if none does. Copy the quote exactly from that step."
)

Sentences = tuple[tuple[str, str], ...]

_LABEL = {"type": "integer", "enum": [-1, 0, 1]}
_INTEGER = {"type": "integer"}
_TEXT = {"type": "string"}


class Case:
    """A run, with the texts that all of its prompts share made once."""

    def __init__(self, run: Trajectory) -> None:
        self.run = run
        self.steps = run.steps
        self.entries = entries(run.messages)
        self.latest: tuple[Rubric, Window, ChatRequest] | None = None
        """A window is measured and then sent, and is written only once for both."""

    @cached_property
    def variables(self) -> dict[str, Any]:
        reference = self.run.reference
        return {
            "tool_list": tool_list(self.run.tools),
            "tools": msgspec.to_builtins(self.run.tools),
            "reference_text": defuse(plain_value(reference)) if reference else "",
            "reference": reference or {},
            "speakers": list(map(defuse, speakers(self.run))),
            "errors": ERRORS,
            "others": OTHERS,
        }


class Window(NamedTuple):
    """What one request shows of a run, and the steps that it asks about."""

    shown: Sequence[Entry]
    steps: Sequence[int]
    findings: str = ""

    @property
    def shortened(self) -> list[int]:
        return [entry.position for entry in self.shown if entry.is_shortened]


class Rubric:
    def __init__(
        self,
        path: str | Path | None = None,
        sentences: Sentences = (),
        schema: dict[str, Any] | None = None,
    ) -> None:
        self._sentences, self._schema = sentences, schema or SCHEMA
        self._path = Path(path or BUILT_IN)
        self.text = read_named(self._path, "rubric")
        self._template = Template(self._path, self.text, BUILT_IN, FIRST_BUILT_IN)
        self._try_out()

    @property
    def digest(self) -> str:
        return jsonio.digest([self.text, self._schema])[:16]

    def request(self, case: Case, window: Window) -> ChatRequest:
        if not case.latest or case.latest[:2] != (self, window):
            request = self._template.request(_variables(case, window), self._schema)
            case.latest = self, window, _with_rules(request, self._sentences)
        return case.latest[2]

    def _try_out(self) -> None:
        """Find a template's faults before any request is paid for."""
        answer = "the-only-step"
        case = Case(Trajectory(messages=[Message("user", "Hello"), Message("assistant", answer)]))
        window = Window(case.entries, case.steps)
        self._template.check_variables(_variables(case, window).keys())
        try:
            text = self.request(case, window).text
        except UnscoredError as error:
            # It may need what only real runs have, such as a field of their reference.
            if self._template.used & {"reference", "tools", "messages"}:
                return
            raise MisstepError(str(error)) from None
        if answer not in text:
            raise MisstepError(
                f"the rubric {self._path} never shows the run: add {{{{ transcript }}}} to it"
            )


def _with_rules(request: ChatRequest, sentences: Sentences) -> ChatRequest:
    """Added here and not in the template, so that a user's own rubric asks about them too."""
    if not sentences:
        return request
    rules = "\n".join(f"- {id}: {defuse(' '.join(says.split()))}" for id, says in sentences)
    return msgspec.structs.replace(
        request,
        system=f"{request.system}\n\n{_ABOUT_RULES}\n{rules}".strip(),
        schema=request.schema and _with_breaches(request.schema),
    )


def _with_breaches(schema: dict[str, Any]) -> dict[str, Any]:
    breach = strict_object(rule=_TEXT, step=_INTEGER, quote=_TEXT)
    breaches = {"type": "array", "items": breach}
    return schema | strict_object(**schema["properties"], breaches=breaches)


def _variables(case: Case, window: Window) -> dict[str, Any]:
    return case.variables | {
        "transcript": transcript(window.shown),
        "messages": [msgspec.to_builtins(entry.message) for entry in window.shown],
        "indices": [entry.position for entry in window.shown],
        "steps": list(window.steps),
        "findings": window.findings,
        "is_partial": len(window.shown) < len(case.entries) or bool(window.shortened),
        "is_last": not window.steps or window.steps[-1] == case.steps[-1],
    }


class Template:
    """Its output is the user's message. It may also set `system`, `structured` and `quotes`."""

    def __init__(self, path: Path, text: str, *bases: Path) -> None:
        self._path = path
        environment = ImmutableSandboxedEnvironment(
            loader=jinja2.DictLoader({base.name: read_text(base) for base in bases}),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["json"] = _json
        try:
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            where = f"{path}:{error.lineno}"
            raise MisstepError(f"the rubric does not parse at {where}: {error.message}") from None
        self.used = meta.find_undeclared_variables(environment.parse(text))

    def check_variables(self, known: Set[str]) -> None:
        if unknown := self.used - known - {"system", "structured", "quotes"}:
            raise MisstepError(
                f"the rubric {self._path} uses {', '.join(sorted(unknown))}, but the variables "
                f"are {', '.join(sorted(known))}"
            )

    def request(
        self, variables: Mapping[str, Any], schema: dict[str, Any] | None = None
    ) -> ChatRequest:
        try:
            module = self._template.make_module(dict(variables))
        except Exception as error:  # noqa: BLE001  A template can raise whatever Python can.
            cause = f"{type(error).__name__}: {error}"
            raise UnscoredError(f"the rubric {self._path} failed: {cause}") from None
        if schema and getattr(module, "quotes", False):
            schema = _SCHEMA_WITH_QUOTES
        return ChatRequest(
            system=str(getattr(module, "system", "")).strip(),
            turns=(Turn("user", str(module).strip()),),
            schema=schema if getattr(module, "structured", True) else None,
        )


def _json(value: object, indent: int | None = None) -> str:
    """Unlike Jinja's `tojson`, this keeps the order of keys and escapes nothing for HTML."""
    return defuse(json.dumps(value, ensure_ascii=False, indent=indent))


def strict_object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _step(index: Any, reason: Any, category: Any, **more: Any) -> dict[str, Any]:
    """The reason comes before the label, so that the label can follow from it."""
    return strict_object(
        step=index,
        reason=reason,
        label=_LABEL,
        category=category,
        cause={"type": ["integer", "null"]},
        irreversible={"type": "boolean"},
        **more,
    )


def _answer(steps: dict[str, Any], text: Any = _TEXT) -> dict[str, Any]:
    return strict_object(steps={"type": "array", **steps}, final_reason=text, final_label=_LABEL)


def _quoting(text: Any, **bounds: int) -> dict[str, Any]:
    return {"quotes": {"type": "array", "items": text, **bounds}, "policy": text, "fix": text}


# The same for every run, because services cache it with the prompt. They bill it too, so naming
# the categories is left to the rubric.
SCHEMA = _answer({"items": _step(_INTEGER, _TEXT, _TEXT)})
_SCHEMA_WITH_QUOTES = _answer({"items": _step(_INTEGER, _TEXT, _TEXT, **_quoting(_TEXT))})


def grammar(schema: dict[str, Any], steps: Sequence[int]) -> dict[str, Any]:
    """The schema, narrowed so that any reply that follows it ends, and labels just these steps."""
    reason, category = {"$ref": "#/$defs/reason"}, {"$ref": "#/$defs/category"}
    has_quotes = "quotes" in schema["properties"]["steps"]["items"]["properties"]
    more = _quoting(reason, maxItems=2) if has_quotes else {}
    # A small model would fill in quotes for sound steps too, and take three times as long.
    required = {"required": list(_step(None, None, None)["properties"])}
    each = [_step({"const": step}, reason, category, **more) | required for step in steps]
    shared = {
        "reason": _TEXT | {"maxLength": _LONGEST_REASON},
        "category": _TEXT | {"enum": [*ERRORS, *OTHERS, "none"]},
    }
    answer = _answer({"prefixItems": each}, reason)
    has_rules = "breaches" in schema["properties"]
    return (_with_breaches(answer) if has_rules else answer) | {"$defs": shared}
