"""The tools of one rollout. Whatever the agent does wrong with them comes back as a result."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, cast

import docstring_parser
from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import FunctionDefinition, Message, Tool, ToolCall
from misstep.rollout.user_code import Caller, UserCodeError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Result(NamedTuple):
    text: str
    failed: bool = False

    def answering(self, call: ToolCall) -> Message:
        name, failed = call.function.name, self.failed or None
        return Message("tool", self.text, tool_call_id=call.id, name=name, is_error=failed)


def failure(reason: str) -> Result:
    return Result(f"Error: {reason}", failed=True)


class RunnableTool(NamedTuple):
    definition: Tool
    run: Callable[[dict[str, Any]], Awaitable[Result]]


class Toolbox:
    def __init__(self, tools: Iterable[RunnableTool]) -> None:
        self._tools: dict[str, RunnableTool] = {}
        for tool in tools:
            name = tool.definition.function.name
            if self._tools.setdefault(name, tool) is not tool:
                raise MisstepError(f"the environment has two tools named {name!r}: keep one")
        self.definitions = [tool.definition for tool in self._tools.values()]

    async def run(self, call: ToolCall) -> Result:
        name, text = call.function.name, call.function.arguments
        if name not in self._tools:
            return failure(f"there is no tool {name!r}. The tools are: {', '.join(self._tools)}.")
        try:
            arguments = jsonio.loads(text.strip() or "{}")
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            return failure(f"the arguments must be one JSON object, not: {text[:500]}")
        return await self._tools[name].run(arguments)


def function_tool(
    function: Callable[..., Any], annotations: dict[str, bool], caller: Caller
) -> RunnableTool:
    """Pydantic reads the function's signature, and docstring_parser its descriptions."""
    name = getattr(function, "__name__", "")
    if not inspect.isroutine(function) or not _NAME.fullmatch(name):
        raise MisstepError(
            f"{function!r:.80} cannot be a tool: give a function or method with a plain name"
        )

    @wraps(function)  # Only for a plain function does pydantic find hints that are written as text.
    def plain(*given: Any, **named: Any) -> Any:
        return function(*given, **named)

    try:
        # Given arguments, this checks them against the signature and then makes the call.
        checked: TypeAdapter[Any] = TypeAdapter(cast(Any, plain))
        schema = checked.json_schema(schema_generator=_WithoutTitles)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise MisstepError(
            f"the tool {name} needs parameters whose types JSON can hold: {reason}"
        ) from error
    if schema.get("type") != "object":
        raise MisstepError(f"the tool {name} must take its arguments by name, with no * or /")
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name]["description"] = parameter.description
    paragraphs = [docstring.short_description, docstring.long_description]
    description = "\n\n".join(filter(None, paragraphs))

    async def run(arguments: dict[str, Any]) -> Result:
        try:
            value = await caller.call(f"the tool {name}", checked.validate_python, arguments)
        except UserCodeError as error:
            return failure(_reason(error.cause))
        return Result(_text(value))

    return RunnableTool(Tool(FunctionDefinition(name, description, schema), annotations), run)


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats its field's name, and is paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return jsonio.dumps(to_jsonable_python(value, fallback=str)).decode()
    except ValueError:  # Such as bytes that are no text, or a value that holds itself.
        return str(value)


def _reason(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return f"invalid arguments. {'; '.join(faults)}"
    # Other errors need their type: a KeyError's message is only the key.
    is_plain = type(error) in (ValueError, Exception) and str(error)
    return str(error) if is_plain else f"{type(error).__name__}: {error}"
