"""The real server on a loopback port, with scripted stages, and callers on real sockets."""

import base64
from contextlib import asynccontextmanager, suppress

import anyio
import httpx
import numpy as np
import psutil
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from antiphon.realtime.server import serve
from antiphon.realtime.settings import ServerSettings
from tests.doubles.caller import GA, Caller, Server
from tests.doubles.stages import Script, tones

OLD_DUPLEX = "/v1/duplex"
BETA = {"OpenAI-Beta": "realtime=v1"}
# Replies are sent at once, and not at the pace of playback.
UNPACED = {"lead_ms": 30_000}


class SocketCaller(Caller):
    """Adds what only a real socket has."""

    socket = None

    def until(self, kind, count=1, within_s=20):
        return super().until(kind, count, within_s)

    async def closed(self):
        await eventually(lambda: self.close_code)
        return self.close_code

    def cut(self):
        """The connection breaks, with no closing handshake."""
        self.socket.transport.abort()

    async def speak(self, text):
        """A whole turn in one append."""
        await self.append(turn(text, self.rate))

    async def retrieve(self, item_id):
        kind = "conversation.item.retrieve"
        return (await self.request(kind, f"{kind}d", item_id=item_id))["item"]

    async def update(self, **session):
        return (await self.request("session.update", "session.updated", session=session))["session"]

    async def reply(self, **response):
        done = await self.request("response.create", "response.done", response=response)
        return done["response"]

    async def caught_up(self):
        """Returns once the server has dealt with everything sent so far."""
        await self.request("input_audio_buffer.clear", "input_audio_buffer.cleared")

    def audio(self, kind="response.output_audio.delta"):
        return b"".join(base64.b64decode(event["delta"]) for event in self.seen(kind))

    async def pump_out(self):
        with suppress(ConnectionClosed):
            while (message := await self.next_frame())["type"] != "websocket.disconnect":
                if "text" in message:
                    await self.socket.send(message["text"])
            await self.socket.close(message["code"])

    async def pump_in(self):
        with suppress(ConnectionClosed):
            async for text in self.socket:
                assert len(text.encode()) < 2**20, "larger than some clients accept"
                await self.take_frame({"type": "websocket.send", "text": text})
        self.close_code = self.socket.close_code


class SocketServer(Server):
    def __init__(self, listening):
        super().__init__(listening.app)
        self.port = listening.port
        self.url = f"ws://127.0.0.1:{self.port}"

    async def http(self, method, path, **options):
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            return await client.request(method, f"http://127.0.0.1:{self.port}{path}", **options)

    def connections(self):
        """The sockets that the server has accepted and still holds."""
        held = psutil.Process().net_connections()
        return [c for c in held if c.laddr.port == self.port and c.status != psutil.CONN_LISTEN]

    def connect(self, path=GA, headers=(), **options):
        return dial(self.url, path, headers, **options)

    def call(self, path=GA, headers=(), microphone=False, **session):
        return super().call(path, headers, microphone, **{"turn_taking": UNPACED} | session)


@asynccontextmanager
async def dial(url, path=GA, headers=(), strict=True, **options):
    is_ga = "duplex" not in path and "events=beta" not in path and "OpenAI-Beta" not in headers
    caller = SocketCaller(path, strict=strict and is_ga)
    caller.socket = await connect(url + path, additional_headers=headers, proxy=None, **options)
    try:
        async with anyio.create_task_group() as caller.tasks:
            caller.tasks.start_soon(caller.pump_in)
            caller.tasks.start_soon(caller.pump_out)
            yield caller
            if caller.reading:
                await caller.socket.close()
            caller.tasks.cancel_scope.cancel()
    finally:
        caller.cut()


@asynccontextmanager
async def serving(script=None, wait=True, **settings):
    async with anyio.create_task_group() as tasks:
        load = (script or Script()).load
        chosen = ServerSettings(**{"port": 0} | settings)
        server = SocketServer(await tasks.start(serve, chosen, load))
        await eventually(lambda: server.app.state.switchboard or not wait)
        yield server
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def calling(script=None, path=GA, headers=(), **session):
    async with serving(script) as server, server.call(path, headers, **session) as caller:
        caller.server = server
        yield caller


async def eventually(condition, within_s=20):
    with anyio.fail_after(within_s):
        while not condition():
            await anyio.sleep(0.005)


def turn(text, rate):
    """Speech from 1 s on, with a second of silence after it."""
    return np.pad(tones(text, rate), rate)


def in_order(types, *wanted):
    remaining = iter(types)
    return all(kind in remaining for kind in wanted)


def data_url(data):
    return f"data:audio/wav;base64,{base64.b64encode(data).decode()}"
