"""A tool that is an address. It gets the arguments as a JSON body, and nowhere else."""

from collections.abc import Sequence
from typing import Any

import httpx

from antiphon.engine.llm.base import Message
from antiphon.engine.runtime.http import read_start
from antiphon.realtime.agents.schema import ToolTable, revealed
from antiphon.realtime.calls.served import RunTool, ToolFailure


def http_tool(table: ToolTable, client: httpx.AsyncClient) -> RunTool:
    assert table.url
    url = table.url.get_secret_value()
    headers = httpx.Headers({"User-Agent": "antiphon"})
    headers.update(revealed(table.headers))

    async def run(arguments: dict[str, Any], said: Sequence[Message]) -> str:
        # Built apart from the client, which would add the cookies from another caller's request.
        request = httpx.Request("POST", url, json=arguments, headers=headers)
        try:
            # A redirect is not followed, since it leads where the operator has not named.
            response = await client.send(request, stream=True, follow_redirects=False)
            try:
                if not response.is_success:
                    raise ToolFailure(f"the tool answered with status {response.status_code}")
                body = await read_start(response)
            finally:
                await response.aclose()
        except httpx.HTTPError as error:
            raise ToolFailure(f"the tool cannot be reached ({type(error).__name__})") from None
        return body.decode(response.encoding or "utf-8", "replace").strip() or "Done."

    return run


def schema_of(parameters: dict[str, Any] | None) -> dict[str, Any]:
    """Takes a whole JSON Schema, or just its properties, each a schema or a description."""
    if parameters and parameters.get("type") == "object":
        return parameters
    properties = {
        name: {"type": "string", "description": value} if isinstance(value, str) else value
        for name, value in (parameters or {}).items()
    }
    required = [
        name
        for name, value in properties.items()
        if not (isinstance(value, dict) and "default" in value)
    ]
    return {"type": "object", "properties": properties, "required": required}
