"""The tools of an MCP server, through the official SDK."""

import asyncio
import logging
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TextIO

from misstep.core import jsonio
from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError, missing_extra
from misstep.core.trajectory import FunctionDefinition, Tool
from misstep.masking import Masker
from misstep.rollout.tools import Result, RunnableTool, failure

_MOST_PAGES = 100
_SILENCE = logging.NullHandler()


class Server(NamedTuple):
    tools: list[RunnableTool]
    instructions: str


def _is_url(server: object) -> bool:
    return isinstance(server, str) and server.startswith(("http://", "https://"))


@asynccontextmanager
async def connected(server: object, deadline: float) -> AsyncIterator[Server]:
    """`server` is a URL, a command, or anything else that the SDK's client takes."""
    try:
        from mcp import Client
    except ImportError:
        raise MisstepError(missing_extra("an MCP server needs the MCP SDK", "mcp")) from None
    # Its log would print a traceback for each failure that is reported here.
    logging.getLogger("mcp").addHandler(_SILENCE)
    problem: Exception | None = None
    stage = "did not start"
    with TemporaryFile("w+", errors="replace") as log:
        client = Client(_transport(server, log), validate_tool_results=False)
        try:
            async with asyncio.timeout(deadline) as start, client:
                tools = await _tools(client, partial(_call, client, deadline, _is_url(server)))
                start.reschedule(None)
                stage = "failed"
                try:
                    yield Server(tools, client.instructions or "")
                except Exception as error:  # noqa: BLE001 - the SDK would wrap it in a group
                    problem = error
        except Exception as error:  # noqa: BLE001 - transports raise many unrelated kinds
            problem = problem or _LostError(f"{stage}: {_root_cause(error)}")
        if isinstance(problem, _LostError):
            log.seek(0)
            last = " ".join(log.read().strip().split("\n")[-1:])[-300:]
            said = f"the MCP server {problem}" + (f". It last wrote: {last}" if last else "")
            raise UnscoredError(Masker(True).text(said))
    if problem:
        raise problem


class _LostError(UnscoredError):
    """The server cannot be reached, so what it would have answered is unknown."""


def _transport(server: Any, log: TextIO) -> Any:
    from mcp import StdioServerParameters, stdio_client

    if not _is_url(server) and isinstance(server, str | list | tuple):
        try:
            words = shlex.split(server) if isinstance(server, str) else list(map(os.fspath, server))
        except (TypeError, ValueError) as error:
            raise MisstepError(f"the MCP server's command cannot be read: {error}") from None
        program, *arguments = words or [""]
        if not shutil.which(program):
            raise FatalServiceError(f"cannot start the MCP server: there is no program {program!r}")
        server = StdioServerParameters(command=program, args=arguments)
    return stdio_client(server, log) if isinstance(server, StdioServerParameters) else server


async def _tools(client: Any, call: Callable[..., Awaitable[Result]]) -> list[RunnableTool]:
    tools, cursor = [], None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations and tool.annotations.model_dump(
                by_alias=True, exclude_none=True
            )
            function = FunctionDefinition(tool.name, tool.description or "", tool.input_schema)
            run = partial(call, tool.name)
            tools.append(RunnableTool(Tool(function, hints or {}), run))
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools goes on for over {_MOST_PAGES} pages")


async def _call(
    client: Any, deadline: float, over_http: bool, name: str, arguments: dict[str, Any]
) -> Result:
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS

    try:
        async with asyncio.timeout(deadline):
            result = await client.call_tool(name, arguments)
    except Exception as error:  # noqa: BLE001 - as above
        # Over HTTP, a gateway's failure has the same codes as a tool that raised.
        if isinstance(error, MCPError) and (
            error.code == INVALID_PARAMS if over_http else error.code != CONNECTION_CLOSED
        ):
            return failure(error.message)
        raise _LostError(f"failed in {name}: {_root_cause(error)}") from None
    text = "\n".join(map(_block_text, result.content))
    if not text and result.structured_content is not None:
        text = jsonio.dumps(result.structured_content).decode()
    return Result(text, bool(result.is_error))


def _block_text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if isinstance(text, str) else f"[{getattr(block, 'uri', block.type)}]"


def _root_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "no answer in time (--deadline)"
    return str(error) or type(error).__name__
