"""The private channel by which a process reaches the calls and the agents of the others.

Each request is one WebSocket. Its first message names a service. A question gets one answer, and
a relay goes on to carry a client's frames. No process keeps a list of the others' calls, so nothing
is left to tidy up when one dies.

A client has passed the access rules of the process that it reached, and is not checked again here.
So the channel takes only those who know the listener's own random token.
"""

import hmac
import json
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, Protocol

import anyio
from starlette.websockets import WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect, unix_connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection, serve, unix_serve
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.http11 import Request, Response

from antiphon.realtime.errors import WireError
from antiphon.realtime.http.socket import BROKEN, NORMAL, SERVER_ERROR, Transport, pump

log = logging.getLogger(__name__)

_ANSWER_S = 2.0
_ANNOUNCE_EVERY_S = 5.0
_OPTIONS: dict[str, Any] = {"compression": None, "max_size": None, "close_timeout": _ANSWER_S}


@dataclass(frozen=True)
class Address:
    place: str
    """The path of a Unix socket, or a host if there is a port."""
    port: int | None
    token: str


class Directory(Protocol):
    """Where the processes of one server learn of each other. Nobody else may be able to read it."""

    @property
    def place(self) -> Path | str:
        """Where to listen: a private folder, or this node's address."""

    async def add(self, address: Address) -> None: ...

    async def remove(self, address: Address) -> None: ...

    async def addresses(self) -> list[Address]: ...


class Siblings:
    """The other processes of this server. Without a directory there are none."""

    def __init__(self, directory: Directory | None = None, write_timeout_s: float = 10) -> None:
        self.answers: dict[str, Callable[..., Awaitable[Any]]] = {}
        """The questions that this process answers, by name. Arguments and results are JSON."""
        self.relays: dict[str, Callable[..., Awaitable[None]]] = {}
        """The same for relays. These get the client's socket as their first argument."""
        self._directory = directory
        self._write_timeout_s = write_timeout_s
        self._token = secrets.token_urlsafe(32)

    @property
    def exist(self) -> bool:
        return self._directory is not None

    async def find(self, question: str, *arguments: Any) -> tuple[Address, float] | None:
        """Asks all, and returns the one whose answer is the least number, with that answer."""
        return min(await self.ask_all(question, *arguments), key=lambda each: each[1], default=None)

    async def ask_all(self, question: str, *arguments: Any) -> list[tuple[Address, float]]:
        found: list[tuple[Address, float]] = []

        async def ask_one(address: Address) -> None:
            if (answer := await self.ask(address, question, *arguments)) is not None:
                found.append((address, answer))

        if self._directory:
            async with anyio.create_task_group() as tasks:
                for address in await self._directory.addresses():
                    if address.token != self._token:
                        tasks.start_soon(ask_one, address)
        return found

    async def ask(
        self, address: Address, question: str, *arguments: Any, wait_s: float = _ANSWER_S
    ) -> Any:
        """None if that process has died, or does not answer in time. Raises its WireError."""
        answer = error = None
        with anyio.move_on_after(wait_s), suppress(OSError, WebSocketException):
            async with await self._open(address, question, arguments) as connection:
                answer, error = json.loads(await connection.recv())
        if error:
            raise WireError(*error)
        return answer

    async def relay(self, client: Transport, address: Address, name: str, *arguments: Any) -> None:
        """Passes frames both ways until either end closes, and passes on how it did."""
        try:
            connection = await self._open(address, name, arguments)
        except (OSError, WebSocketException):
            return await client.close(SERVER_ERROR, "internal_error")
        owner = _Link(connection, timeout_s=None)

        async def to_owner() -> None:
            try:
                frame = await client.read()
            except WebSocketDisconnect as disconnect:
                if disconnect.code == NORMAL:
                    await owner.close(NORMAL, "")
                raise
            # If the owner has closed, its last frames and its reason are still to be passed on.
            with suppress(ConnectionClosed):
                await connection.send(frame)

        async def to_client() -> None:
            while True:
                try:
                    text = await owner.read()
                except WebSocketDisconnect as end:
                    died = end.code == BROKEN
                    return await client.close(SERVER_ERROR if died else end.code, end.reason)
                await client.write(str(text))

        try:
            await pump(to_owner, to_client)
        finally:
            connection.transport.abort()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        if (directory := self._directory) is None:
            yield
            return
        options: dict[str, Any] = _OPTIONS | {"process_request": self._check_token}
        if isinstance(place := directory.place, Path):
            path = str(place / f"{os.getpid()}.socket")
            server = await unix_serve(self._serve, path, **options)
            address = Address(path, None, self._token)
        else:
            server = await serve(self._serve, place, 0, **options)
            address = Address(place, next(iter(server.sockets)).getsockname()[1], self._token)

        async def stay_listed() -> None:
            # Another process strikes this one off if it once fails to reach it.
            while True:
                await anyio.sleep(_ANNOUNCE_EVERY_S)
                await directory.add(address)

        try:
            await directory.add(address)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stay_listed)
                yield
                tasks.cancel_scope.cancel()
        finally:
            server.close()

    async def _open(self, address: Address, name: str, arguments: object) -> ClientConnection:
        assert self._directory
        options: dict[str, Any] = _OPTIONS | {
            "additional_headers": {"Authorization": address.token},
            "open_timeout": _ANSWER_S / 2,
        }
        try:
            if address.port is None:
                connection = await unix_connect(address.place, **options)
            else:
                options |= {"host": address.place, "port": address.port, "proxy": None}
                connection = await connect("ws://sibling", **options)
        except (OSError, WebSocketException) as error:
            # One that is only slow stays listed, unless its whole node may have gone.
            if address.port is not None or not isinstance(error, TimeoutError):
                await self._directory.remove(address)
            log.info("another process of this server cannot be reached: %r", error)
            raise
        await connection.send(json.dumps([name, arguments]))
        return connection

    def _check_token(self, connection: ServerConnection, request: Request) -> Response | None:
        offered = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if hmac.compare_digest(offered, self._token.encode()):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    async def _serve(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed, WebSocketDisconnect):
            name, arguments = json.loads(await connection.recv())
            if name in self.relays:
                try:
                    await self.relays[name](_Link(connection, self._write_timeout_s), *arguments)
                finally:
                    # A socket that was not closed on purpose must not look as if it had been.
                    connection.transport.abort()
            else:
                await connection.send(json.dumps(await self._answer(name, arguments)))

    async def _answer(self, name: str, arguments: list[Any]) -> tuple[Any, object]:
        try:
            return await self.answers[name](*arguments), None
        except WireError as error:
            return None, (error.code, str(error), error.param, error.status)


class _Link:
    """One end of a relay, as a `Transport`."""

    def __init__(self, connection: Connection, timeout_s: float | None) -> None:
        self._connection = connection
        self._timeout_s = timeout_s

    async def read(self) -> str | bytes:
        # Frames that have piled up would otherwise be read with no turn for any other call.
        await anyio.lowlevel.checkpoint()
        try:
            return await self._connection.recv()
        except ConnectionClosed as closed:
            code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (BROKEN, "")
            raise WebSocketDisconnect(code, reason) from None

    async def write(self, text: str) -> None:
        with anyio.move_on_after(self._timeout_s), suppress(ConnectionClosed):
            return await self._connection.send(text)
        raise WebSocketDisconnect(BROKEN)

    async def close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(self._timeout_s):
            await self._connection.close(code, reason)
