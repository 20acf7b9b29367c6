"""One MCP server, which all calls share. It needs the `mcp` extra."""

import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskStatus
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import Message
from antiphon.realtime.agents.schema import McpTable, revealed
from antiphon.realtime.calls.served import ToolFailure

log = logging.getLogger(__name__)
# The package logs whole addresses and messages, which may hold a key or the caller's words.
logging.getLogger("mcp").setLevel(logging.CRITICAL)

_START_S = 60
_CHECK_EVERY_S = 5
_RESTART_WAIT_S = 15
_FIRST_RETRY_S = 0.5
_LAST_RETRY_S = 30


class McpServer:
    """Owns the connection, and makes a new one whenever it breaks."""

    def __init__(self, table: McpTable, folder: Path, label: str) -> None:
        self.tools: list[types.Tool] = []
        self._table = table
        self._folder = folder
        self._label = label
        self._client: Client | None = None
        self._connected = anyio.Event()
        self._in_doubt = anyio.Event()

    async def keep_running(self, task_status: TaskStatus[None]) -> None:
        """Reports that it has started once it has the tools, or else raises SetupError."""
        started = False
        retry_s = _FIRST_RETRY_S
        while True:
            try:
                with anyio.fail_after(_START_S) as starting:
                    async with self._connect() as client:
                        tools = await _all_tools(client)
                        starting.deadline = float("inf")
                        # A server that comes back with more tools is not trusted with them.
                        if not started:
                            self.tools, started = tools, True
                            task_status.started()
                        retry_s = _FIRST_RETRY_S
                        await self._serve(client)
            except Exception as error:
                if not started:
                    raise SetupError(f"the server did not start: {_cause(error)}") from None
                log.warning("%s is down (%s); starting it again", self._label, _cause(error))
            await anyio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def _serve(self, client: Client) -> None:
        """Raises once the server has gone. The package tells of that only when it is next used."""
        self._client = client
        self._connected.set()
        try:
            while True:
                with anyio.move_on_after(_CHECK_EVERY_S):
                    await self._in_doubt.wait()
                self._in_doubt = anyio.Event()
                await client.list_tools(cache_mode="bypass")
        finally:
            self._client = None
            self._connected = anyio.Event()

    async def call(self, name: str, arguments: dict[str, Any], said: Sequence[Message]) -> str:
        """A call that fails is not repeated, since the server may have acted on it."""
        with anyio.move_on_after(_RESTART_WAIT_S):
            await self._connected.wait()
        if (client := self._client) is None:
            raise ToolFailure("the tool's server is down")
        try:
            result = await client.call_tool(name, arguments)
        except MCPError as error:
            self._in_doubt.set()
            raise ToolFailure(f"the tool's server failed: {_cause(error)}") from None
        text = "\n".join(
            each.text for each in result.content if isinstance(each, types.TextContent)
        )
        if result.is_error:
            return json.dumps({"error": text or "the tool failed"}, ensure_ascii=False)
        fields = result.structured_content
        return text or (json.dumps(fields, ensure_ascii=False) if fields else "Done.")

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        table = self._table
        async with AsyncExitStack() as stack:
            if table.url:
                http = httpx2.AsyncClient(headers=revealed(table.headers), timeout=None)
                await stack.enter_async_context(http)
                url = table.url.get_secret_value()
                client = Client(streamable_http_client(url, http_client=http))
            else:
                program, *words = (word.get_secret_value() for word in table.command or ())
                # The package passes on only a few plain variables, such as PATH, beside these.
                env = revealed(table.env)
                client = Client(
                    StdioServerParameters(command=program, args=words, env=env, cwd=self._folder)
                )
            yield await stack.enter_async_context(client)


async def _all_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _cause(error: BaseException) -> str:
    """Leaves out the error's own message, which may quote an address with a key in it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError):
        closed = error.code == types.CONNECTION_CLOSED
        return "it closed the connection" if closed else f"error {error.code}"
    return (error.strerror if isinstance(error, OSError) else None) or type(error).__name__
