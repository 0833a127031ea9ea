"""What a back end is. It speaks one wire format, and knows nothing of retries, cache or cost.

It learns from a server's errors which optional fields that server refuses.
"""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Set
from contextlib import suppress
from typing import Any, ClassVar
from uuid import uuid4

from msgspec.structs import replace

from misstep.core.jsonio import dumps, loads, printable
from misstep.core.trajectory import FunctionCall, Tool, ToolCall
from misstep.models.chat import ChatRequest, Reply, Settings
from misstep.models.connection import Connection
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind

log = logging.getLogger("misstep")

_CAPS = {"max_tokens", "max_completion_tokens"}
_CAP_TOO_HIGH = re.compile(
    r"max_\w*tokens.*(too large|greater than|at most|less than|range|exceed|\d > \d|<=)", re.I
)
_REPLY_FORMATS = {"grammar", "json_schema", "json_object"}
CACHE_HINTS = {"cache_control", "prompt_cache"}
_UNEXPLAINED = re.compile(
    r"^bad request|unsupported|not supported|unrecogni[sz]ed|unknown (name|field|param)"
    r"|extra (input|field)|invalid (param|argument)|no reason given",
    re.I,
)


class Backend(ABC):
    maker: ClassVar[str]
    """The provider in the price table whose model names this format usually carries."""
    needs_cap: ClassVar[bool]
    path: ClassVar[str]
    optional: ClassVar[dict[str, str]]
    """Each feature that a server may refuse, and a pattern for errors that blame it."""

    def __init__(
        self, model: str, settings: Settings, endpoint: Endpoint, headers: dict[str, str]
    ) -> None:
        self.model = model
        self.settings = settings
        self.endpoint = endpoint
        self.connection = Connection(endpoint, headers)
        self._refused: set[str] = set()
        self._taken: set[str] = set()
        self._highest_cap: int | None = None

    @abstractmethod
    def features(self, request: ChatRequest, cap: int | None) -> list[list[str]]:
        """The optional features to ask for, each with its stand-ins, best first."""

    @abstractmethod
    def write(self, request: ChatRequest, cap: int | None, features: list[str]) -> dict[str, Any]:
        """The request's body, with just these optional features."""

    @abstractmethod
    def read(self, body: Any) -> Reply:
        """What a body of any shape says, even one that also holds an error."""

    @abstractmethod
    async def reported_window(self) -> int | None:
        """Ask the service about the model. The answer may also show what kind of server it is."""

    def path_for(self, features: list[str]) -> str:
        return self.path

    @property
    def lessons(self) -> tuple[list[str], int | None]:
        """The features that the server has refused, and the highest cap that it takes."""
        return sorted(self._refused), self._highest_cap

    def recall(self, refused: list[str], highest_cap: int | None) -> None:
        """Take up an earlier process's `lessons`."""
        self._refused, self._highest_cap = set(refused), highest_cap

    def usable(
        self, request: ChatRequest, cap: int | None, suspects: Set[str] = frozenset()
    ) -> tuple[int | None, list[str]]:
        """The cap and the features to `write` with, as far as the server is known to take them."""
        cap = min(cap, self._highest_cap or cap) if cap else None
        left = (
            [name for name in choices if name not in self._refused | suspects]
            for choices in self.features(request, cap)
        )
        return cap, [names[0] for names in left if names]

    async def send(self, request: ChatRequest, cap: int | None) -> Reply:
        """One call, reworded for as long as the server names something that it will not take."""
        suspects: set[str] = set()
        while True:
            cap, features = self.usable(request, cap, suspects)
            body = self.write(request, cap, features)
            response = await self.connection.post(self.path_for(features), body)
            reply = self.read(response.body)
            if not response.failure:
                self._taken.update(features)
                self._refused |= suspects - self._taken
                return reply
            if not reply.usage.output:
                if self.learn(response.failure, features, cap):
                    continue
                if more := self._suspects(response.failure, features):
                    suspects |= more
                    continue
            return replace(reply, failure=response.failure)

    def _suspects(self, failure: Failure, features: list[str]) -> Set[str]:
        """What a refusal that names nothing is worth one more try without."""
        if failure.kind is not Kind.REJECTED or not _UNEXPLAINED.search(failure.message):
            return set()
        untried = set(features) - self._taken
        return next((kind for kind in ({"prompt_cache"}, _REPLY_FORMATS) if kind & untried), set())

    def learn(self, failure: Failure, features: list[str], cap: int | None) -> bool:
        """Whether the failure shows a better way to ask. Each lesson is kept for later calls."""
        # Some servers answer a field that they cannot parse with a 500.
        if failure.kind not in (Kind.REJECTED, Kind.DENIED) and failure.status not in (500, 501):
            return False
        if cap and _CAP_TOO_HIGH.search(failure.message):
            numbers = map(int, re.findall(r"(?<![\w.-])\d{3,9}\b(?!-)", failure.message))
            highest = max((number for number in numbers if number < cap), default=None)
            if highest and highest != self._highest_cap:
                log.warning("%s writes at most %d tokens in a reply.", self.model, highest)
                self._highest_cap = highest
            return bool(highest)
        blamed = self._blamed(failure.parameter, features) or self._blamed(str(failure), features)
        if blamed in _CAPS and self._refused | {blamed} >= _CAPS:
            return False  # A cap may change its name, but to drop it would lift the cost limit.
        if blamed and blamed not in self._refused:
            self._refused.add(blamed)
            # Only the loss of a setting that the user chose deserves a warning.
            level = logging.WARNING if blamed in Settings.__struct_fields__ else logging.INFO
            log.log(level, "%s refuses %s, so it is left out: %s", self.model, blamed, failure)
        return bool(blamed)

    def _blamed(self, words: str, features: list[str]) -> str | None:
        """The feature named first: an error may go on to name others as advice."""
        found = {name: re.search(self.optional[name], words, re.I) for name in features}
        places = {name: match.start() for name, match in found.items() if match}
        return min(places, key=places.__getitem__, default=None)


def joined_text(content: Any) -> str:
    """The text of a string or a list of blocks, without the blocks that hold thinking."""
    if isinstance(content, list):
        blocks = (b for b in content if isinstance(b, dict) and b.get("type") == "text")
        return "".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
    return content if isinstance(content, str) else ""


def read_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    """Some servers give no id, or give the arguments already parsed."""
    text = arguments if isinstance(arguments, str) else dumps(arguments or {}).decode()
    return ToolCall(str(id or f"call_{uuid4().hex[:16]}"), FunctionCall(str(name or ""), text))


def sendable_arguments(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a conversation that holds broken arguments, even their own model's."""
    with suppress(ValueError):
        if isinstance(arguments := loads(call.function.arguments), dict):
            return arguments
    return {}


def declared(tool: Tool, schema_field: str) -> dict[str, Any]:
    function = tool.function
    return {
        "name": function.name,
        "description": printable(function.description),
        schema_field: function.parameters or {"type": "object", "properties": {}},
    }


def objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
