"""Connections on which no request comes, and those that come as the server stops."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress

import anyio
import pytest
import uvicorn
from uvicorn.server import ServerState

from antiphon.realtime.http import listener
from antiphon.realtime.http.uvicorn_protocol import CallProtocol
from tests.realtime.http.test_access import self_signed
from tests.realtime.sockets import dial, eventually, serving

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform == "win32", reason="its event loop does the accepting itself"),
]
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"


@pytest.mark.parametrize(
    ("first", "then", "tls"),
    [
        (b"", b"", False),
        (b"", b"", True),
        (HEALTH + b"X-Slow: ", b"a", False),
        (HEALTH + b"\r\n" + HEALTH + b"X-Slow: ", b"a", False),
        (HEALTH + b"Content-Length: 99999\r\n\r\n", b"a", False),
    ],
)
async def test_a_connection_whose_request_never_comes_is_closed(
    first, then, tls, monkeypatch, tmp_path
):
    monkeypatch.setattr(listener, "REQUEST_S", 0.3)
    async with (
        serving(tls_cert=self_signed(tmp_path / "server.pem") if tls else None) as server,
        await anyio.connect_tcp("127.0.0.1", server.port) as stream,
    ):
        await stream.send(first)
        with anyio.fail_after(4), suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            while True:
                with anyio.move_on_after(0.05):
                    await stream.receive()
                await stream.send(then)


async def test_silent_connections_give_way_to_callers_and_a_quiet_call_stays(monkeypatch):
    monkeypatch.setattr(listener, "MOST_WAITING", 8)
    async with serving() as server, dial(server.url) as caller, AsyncExitStack() as silent:
        for _ in range(40):
            await silent.enter_async_context(await anyio.connect_tcp("127.0.0.1", server.port))
        assert (await server.http("GET", "/health")).status_code == 200
        await eventually(lambda: len(server.connections()) <= 9, within_s=5)
        assert (await caller.reply(modalities=["text"]))["status"] == "completed"


async def test_a_handshake_that_meets_the_shutdown_gets_the_apps_own_refusal():
    async def refuse(scope, receive, send):
        protocol.shutdown()
        await send({"type": "websocket.http.response.start", "status": 503, "headers": []})
        await send({"type": "websocket.http.response.body", "body": b""})

    protocol = CallProtocol(uvicorn.Config(refuse, log_config=None), ServerState(), {})
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: protocol, "127.0.0.1", 0) as server:
        with pytest.raises(Exception, match="HTTP 503"):
            async with dial(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"):
                pass
