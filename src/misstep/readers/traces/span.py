"""What every tracing service records, under one set of names, and the tree that spans form."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from misstep.core import jsonio
from misstep.readers.shapes import Json

Kind = Literal["model", "tool", "agent", "other"]

_SOURCE = "span "
_YEAR_5000 = 9.6e10


@dataclass(eq=False, slots=True)
class Span:
    id: str
    parent_id: str = ""
    kind: Kind = "other"
    name: str = ""
    start: float = 0
    end: float = 0
    input: Any = None
    """As logged, in any dialect, and perhaps as JSON text. So are the next three."""
    output: Any = None
    system: Any = None
    tools: Any = None
    model: str = ""
    call_id: str = ""
    """The call that a tool span ran."""
    error: str | None = None
    """What went wrong, if the span failed."""

    @property
    def source(self) -> str:
        return _SOURCE + self.id

    @property
    def started_at(self) -> str | None:
        """Logs count in seconds, or in thousandths of the unit before: only the size tells."""
        seconds = self.start
        while seconds > _YEAR_5000:
            seconds /= 1000
        if not seconds > 0:
            return None
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class Trace(NamedTuple):
    id: str
    spans: list[Span]
    meta: Json
    capture_help: str
    """How to make this service record prompts and replies."""


class Place(NamedTuple):
    """The nearest spans above a span."""

    tool: Span | None = None
    agent: Span | None = None
    wrapper: Span | None = None
    """A model span that records the same call as any model span here."""
    action: Span | None = None
    """A step of smolagents, whose output is what the model's code printed."""


@dataclass
class Tree:
    spans: list[Span]
    """In order of time."""
    places: dict[Span, Place]

    @classmethod
    def of(cls, spans: list[Span]) -> "Tree":
        ordered = sorted(spans, key=lambda span: (span.start, span.end))
        by_id = {span.id: span for span in ordered}
        places: dict[Span, Place] = {}
        for span in ordered:
            # Ancestors first, with no recursion: a tree may be deep, or a damaged one a loop.
            path: list[Span] = []
            above: Span | None = span
            while above and above not in places:
                places[above] = Place()
                path.append(above)
                above = by_id.get(above.parent_id)
            above = None if above in path else above
            for each in reversed(path):
                places[each] = _below(above, places[above]) if above else Place()
                above = each
        first = next((span for span in ordered if span.kind == "model"), None)
        if first and not first.system and first.parent_id in by_id:
            # An SDK that hides its requests gives the prompt to the span around them.
            first.system = fields(by_id[first.parent_id].input).get("system")
        return cls(ordered, places)

    def activity(self) -> list[Span]:
        """Each model call and tool run once, however many layers of instrumentation saw it."""
        layers: set[Span] = set()
        inner: dict[Span, list[Span]] = {}
        for span, place in self.places.items():
            if span.kind == "model" and place.wrapper:
                layers.add(place.wrapper)
                if not _failed(span):
                    inner.setdefault(place.wrapper, []).append(span)
            elif span.kind == "tool" and place.tool and _same_run(place.tool, span):
                layers.add(span)
                place.tool.call_id = place.tool.call_id or span.call_id
                place.tool.error = place.tool.error or span.error
                if place.tool.output is None:
                    place.tool.output = span.output
        for wrapper, calls in inner.items():
            _inherit(wrapper, sorted(calls, key=lambda span: span.start))
        return [
            span
            for span in self.spans
            if span not in layers
            and (span.kind == "tool" or (span.kind == "model" and not _failed(span)))
        ]


def span_id(source: str | None) -> str | None:
    """The inverse of `Span.source`. A span that was logged with no id has only a `#` and place."""
    if not source or not source.startswith(_SOURCE) or source.startswith(f"{_SOURCE}#"):
        return None
    return source.removeprefix(_SOURCE) or None


def decoded(value: Any) -> Any:
    """The value inside JSON text, which some services encode twice."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError):
                value = jsonio.loads(value)
    return value


def fields(value: object) -> Json:
    """Optional details: anything but an object counts as none."""
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def is_structured(payload: object) -> bool:
    """Whether it is more than text, or than messages that were each printed as text."""
    value = decoded(payload)
    listed = fields(value).get("messages")
    if isinstance(listed, list) and all(isinstance(decoded(each), str) for each in listed):
        return False
    return bool(value) and isinstance(value, dict | list)


def first_of(given: Json, *names: str) -> Any:
    return next((given[name] for name in names if given.get(name) not in (None, "")), None)


def _below(parent: Span, place: Place) -> Place:
    if parent.kind == "tool":
        return Place(parent, place.agent)
    if parent.kind == "agent":
        # A real call can hand over to an agent. A span that names no model only wraps one.
        wraps = place.wrapper and not place.wrapper.model
        return Place(place.tool, parent, place.wrapper if wraps else None)
    if parent.name.startswith("Step ") and "memory_step" in fields(parent.input):
        return place._replace(action=parent)
    return place._replace(wrapper=parent) if parent.kind == "model" else place


def _failed(call: Span) -> bool:
    return call.error is not None and not call.output


def _same_run(outer: Span, span: Span) -> bool:
    return outer.name == span.name and outer.id == span.parent_id


def _inherit(wrapper: Span, calls: list[Span]) -> None:
    """Often only one layer captures content, or one flattens it to text and loses the calls."""
    first, last = calls[0], calls[-1]
    flattened = not is_structured(first.input) and is_structured(wrapper.input)
    if first is last and flattened:
        first.input = wrapper.input
        if not is_structured(first.output) and is_structured(wrapper.output):
            first.output = wrapper.output
    first.input = first.input or wrapper.input
    last.output = last.output or wrapper.output
    for call in calls:
        call.system = call.system or wrapper.system
        call.tools = call.tools or wrapper.tools
        call.model = call.model or wrapper.model
