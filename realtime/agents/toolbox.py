"""Gathers an agent's tools, from each table of its file that gives some."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx
from anyio.abc import TaskGroup
from jsonschema import Draft202012Validator, SchemaError

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import Knowledge, Message
from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.engine.runtime.http import service_client
from antiphon.realtime.agents.file import AgentFile, Place
from antiphon.realtime.agents.http_tool import http_tool, schema_of
from antiphon.realtime.agents.python_tool import PythonTool
from antiphon.realtime.agents.thinker import thinker_tool
from antiphon.realtime.calls.agent import MAX_TEXT, FunctionTool
from antiphon.realtime.calls.served import (
    Goodbye,
    HandOff,
    Press,
    RunTool,
    Secret,
    ServerTool,
    ToolFailure,
    ToolResult,
    Transfer,
)
from antiphon.realtime.calls.telephone import KEYS


@dataclass(frozen=True)
class Services:
    """What lasts as long as the server does."""

    client: httpx.AsyncClient
    tasks: TaskGroup
    stack: AsyncExitStack


async def open_tools(
    file: AgentFile, services: Services, instructions: str, knowledge: Knowledge | None
) -> dict[str, ServerTool]:
    table = file.table
    tools: dict[str, ServerTool] = {}

    def add(place: Place, tool: ServerTool) -> None:
        if (name := tool.declaration.name) in tools:
            raise file.mistake(place, f"there are two tools named {name}; rename or drop one")
        tools[name] = replace(tool, run=partial(_run_discreetly, file, tool))

    for index in range(len(table.tool)):
        add(("tool", index, "name"), _own_tool(file, index, services.client))
    for index in range(len(table.mcp)):
        async for tool in _mcp_tools(file, index, services.tasks):
            add(("mcp", index), tool)
    if thinker := table.thinker:
        url = thinker.url.get_secret_value()
        client = service_client("thinker", url, thinker.api_key, thinker.timeout_s)
        endpoint = Endpoint(client, thinker.model, flag="thinker")
        await services.stack.enter_async_context(aclosing(endpoint))
        add(("thinker",), thinker_tool(thinker, endpoint, instructions, knowledge))
    for index, handoff in enumerate(table.handoff):
        target = file.beside(handoff.to)
        name = "transfer_to_" + re.sub(r"\W", "_", target.stem, flags=re.ASCII)[:50]
        result = HandOff(str(target.resolve()))
        add(("handoff", index), _fixed(name, handoff.description, result))
    # The file fixes each number. The model chooses only among them, whatever a caller names.
    for index, transfer in enumerate(table.transfer):
        put_through = Transfer(transfer.to, transfer.say, transfer.apology)
        tool = _fixed(f"transfer_to_{transfer.name}", transfer.description, put_through)
        add(("transfer", index), tool)
    if table.press_keys:
        add(("press_keys",), _keypad())
    if table.goodbye:
        about = "Hang up, when the caller says goodbye."
        add(("goodbye",), _fixed("end_call", about, Goodbye(table.goodbye)))
    return tools


async def _run_discreetly(
    file: AgentFile, tool: ServerTool, arguments: dict[str, Any], said: Sequence[Message]
) -> ToolResult:
    result = await tool.run(arguments, said)
    return file.without_secrets(result) if isinstance(result, str) else result


def _fixed(name: str, description: str, result: ToolResult) -> ServerTool:
    async def run(arguments: dict[str, Any], said: Sequence[Message]) -> ToolResult:
        return result

    return ServerTool(FunctionTool(name=name, description=description), run)


def _keypad() -> ServerTool:
    async def run(arguments: dict[str, Any], said: Sequence[Message]) -> ToolResult:
        if not re.fullmatch(KEYS, arguments["keys"]):
            raise ToolFailure("give only digits, * and #")
        return Press(arguments["keys"])

    about = "Press keys on the telephone's keypad, to choose from a menu or to give an extension."
    keys = {"keys": {"type": "string", "description": "Digits, * and #."}}
    parameters = {"type": "object", "properties": keys, "required": ["keys"]}
    return ServerTool(
        FunctionTool(name="press_keys", description=about, parameters=parameters), run
    )


def _own_tool(file: AgentFile, index: int, client: httpx.AsyncClient) -> ServerTool:
    table = file.table.tool[index]
    description = table.description
    run: RunTool
    if table.python:
        try:
            function = PythonTool(table.python, file.path.parent)
        except Exception as error:  # The operator's module may raise anything.
            cause = file.without_secrets(f"{type(error).__name__}: {error}")
            raise file.mistake(("tool", index, "python"), f"cannot load it; {cause}") from None
        run, schema = function.run, function.schema
        if not (description := description or function.description):
            raise file.mistake(
                ("tool", index), "add a description, or give the function a docstring"
            )
        if table.secret and table.secret.argument not in schema["properties"]:
            mend = "the function has no argument of that name"
            raise file.mistake(("tool", index, "secret", "argument"), mend)
    else:
        run, schema = http_tool(table, client), schema_of(table.parameters)
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            mend = f"this is not a JSON Schema: {error.message}"
            raise file.mistake(("tool", index, "parameters"), mend) from None
    secret = Secret(**table.secret.model_dump()) if table.secret else None
    declaration = FunctionTool(
        name=table.name,
        description=description,
        parameters=_without(schema, secret.argument) if secret else schema,
        confirm=table.confirm or None,
    )
    return ServerTool(declaration, run, table.timeout_s, secret)


def _without(schema: dict[str, Any], argument: str) -> dict[str, Any]:
    properties = {k: v for k, v in schema.get("properties", {}).items() if k != argument}
    required = [name for name in schema.get("required", ()) if name != argument]
    return schema | {"properties": properties, "required": required}


async def _mcp_tools(file: AgentFile, index: int, tasks: TaskGroup) -> AsyncIterator[ServerTool]:
    table = file.table.mcp[index]
    try:
        from antiphon.realtime.agents.mcp_server import McpServer
    except ImportError:
        raise file.mistake(("mcp", index), "needs an extra: pip install 'antiphon[mcp]'") from None
    server = McpServer(table, file.path.parent, f"MCP server {index + 1} of {file.name}")
    try:
        await tasks.start(server.keep_running)
    except SetupError as error:
        raise file.mistake(("mcp", index, "url" if table.url else "command"), error) from None
    names = [tool.name for tool in server.tools]
    for key, named in (("tools", table.tools or ()), ("confirm", table.confirm)):
        if unknown := next((name for name in named if name not in names), None):
            mend = f"the server has no tool {unknown}; it has: {', '.join(names)}"
            raise file.mistake(("mcp", index, key), mend)
    for tool in server.tools:
        if table.tools is None or tool.name in table.tools:
            only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
            declaration = FunctionTool(
                name=tool.name,
                description=(tool.description or "")[:MAX_TEXT],
                parameters=tool.input_schema,
                confirm=table.confirm.get(tool.name, not only_reads) or None,
            )
            yield ServerTool(declaration, partial(server.call, tool.name), table.timeout_s)
