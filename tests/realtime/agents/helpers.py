"""Agents' files, and a small web service for their tools and reports."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from textwrap import dedent

import anyio
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from antiphon.engine.llm.base import ToolCall


def written(folder, text, name="hotel.toml", tools=""):
    if tools:
        (folder / "tools.py").write_text(dedent(tools))
    (folder / name).write_text(dedent(text).lstrip())
    return folder / name


def call_of(name, call_id="c1", **arguments):
    return [ToolCall(call_id, name, json.dumps(arguments))]


def results(script):
    return [text for role, text in script.llm.prompt() if role == "tool"]


@dataclass
class Service:
    url: str
    status: int = 200
    answer: str = "Three rooms are free."
    headers: str = ""
    requests: list = field(default_factory=list)
    """Each as its path, its headers and its body."""

    async def handle(self, stream):
        async with stream:
            reader = BufferedByteReceiveStream(stream)
            first, *lines = (await reader.receive_until(b"\r\n\r\n", 65536)).decode().split("\r\n")
            headers = {k.lower(): v for k, _, v in (line.partition(": ") for line in lines)}
            body = await reader.receive_exactly(int(headers["content-length"]))
            self.requests.append((first.split()[1], headers, body))
            head = f"HTTP/1.1 {self.status} X\r\n{self.headers}Connection: close\r\n\r\n"
            await stream.send((head + self.answer).encode())


@asynccontextmanager
async def web_service(**fields):
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    service = Service(f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}", **fields)
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, service.handle)
        yield service
        tasks.cancel_scope.cancel()
