"""A session's events, in order and once each, over as many sockets as it takes."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from antiphon.clients.errors import ClientError, ConnectionFailed, ServerError
from antiphon.clients.events import DISCONNECTED, RECONNECTED, Event, server_error
from antiphon.clients.server import KEY_REFUSED, address, authorization, duplex_url, is_local

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 4.0
_HEARTBEAT_S = 30
_MAX_EVENT_BYTES = 16 * 2**20
_ENDINGS = ("session.closed", "session.expired", "session.replaced")


class Connection:
    """`setup_events` gives the events that set a new session up: its settings, then its history."""

    def __init__(
        self,
        url: str,
        setup_events: Callable[[], list[Event]],
        *,
        api_key: str | None,
        timeout_s: float,
        reconnect_s: float,
        replay_history: bool,
        call_id: str | None = None,
    ) -> None:
        self._url = duplex_url(url)
        if call_id is not None:
            self._url += ("&" if "?" in self._url else "?") + urlencode({"call_id": call_id})
        self._setup_events = setup_events
        self._headers = authorization(api_key)
        self._timeout_s = timeout_s
        self._reconnect_s = reconnect_s
        self._replay_history = replay_history
        self._socket: ClientConnection | None = None  # Only while it can be written to.
        self._newest_socket: ClientConnection | None = None
        self._settled = asyncio.Event()  # Clear only while there is a socket to wait for.
        self._settled.set()
        self._session_id = ""
        self._token: str | None = None
        self._last_seq = 0
        self._leaving = False
        self._is_sideband = call_id is not None

    @property
    def attached(self) -> bool:
        return self._socket is not None

    async def open(self) -> list[Event]:
        """Starts a session, and returns the server's greeting."""
        update, *items = self._setup_events()
        if self._is_sideband and self._session_id:
            items = []  # The call has gone on meanwhile, and still has its history.
        socket, greeting = await self._handshake(update, "session.updated")
        created = greeting[0]
        self._session_id, self._token = created["session"]["id"], created.get("resume_token")
        self._last_seq = greeting[-1].get("server_event_seq", 0)
        with suppress(ConnectionClosed):  # The reader will find out.
            for item in items:
                await socket.send(_encoded(item))
        self._attach(socket)
        return greeting

    async def send(self, event: Event) -> None:
        """Waits out a reconnection."""
        while True:
            if socket := self._socket:
                try:
                    await socket.send(_encoded(event))
                    return
                except ConnectionClosed:
                    self._detach(socket)
            elif self._settled.is_set():
                raise ConnectionFailed("the call is not open")
            await self._settled.wait()

    async def events(self) -> AsyncIterator[Event]:
        """Ends after a hang-up. Raises `ClientError` if the call ends in any other way."""
        while socket := self._newest_socket:
            async for event in self._read(socket):
                yield event
                # Either side may end a call that the client has only attached to.
                expected = self._leaving or self._is_sideband or is_hang_up(event)
                if event["type"] in _ENDINGS and expected:
                    return
                if _outlives_session(event):
                    self._token = None
                    break
                if event["type"] in _ENDINGS:
                    reason = event.get("reason") or event["type"].removeprefix("session.")
                    raise ConnectionFailed(f"the server ended the session: {reason}")
            if self._leaving:
                return
            self._detach(socket)
            await socket.close()
            yield {"type": DISCONNECTED}
            greeting = await self._reconnect()
            yield {"type": RECONNECTED, "resumed": greeting[0]["type"] == "session.resumed"}
            for event in greeting:
                yield event

    async def keep_alive(self) -> None:
        """Lets the server trim its journal, and tells it that a quiet client is still there."""
        acknowledged, beat_at = 0, time.monotonic()
        while True:
            await asyncio.sleep(1)
            # Not waiting for a socket: the number would mean nothing to a new session.
            if (socket := self._socket) and self._last_seq not in (0, acknowledged):
                acknowledged = self._last_seq
                ack = {"type": "session.event_ack", "server_event_seq": acknowledged}
                with suppress(ConnectionClosed):
                    await socket.send(json.dumps(ack))
            if time.monotonic() - beat_at >= _HEARTBEAT_S:
                beat_at = time.monotonic()
                await self.send({"type": "session.heartbeat"})

    async def leave(self, **how: object) -> None:
        """Frees the server's slot now; a socket that just closes is waited for."""
        self._leaving = True
        if self._socket:
            with suppress(ConnectionClosed):
                await self._socket.send(_encoded({"type": "session.close", **how}))

    async def close(self) -> None:
        self._socket = None
        self._settled.set()
        if self._newest_socket:
            await self._newest_socket.close()

    def _attach(self, socket: ClientConnection) -> None:
        self._socket = self._newest_socket = socket
        self._settled.set()

    def _detach(self, socket: ClientConnection) -> None:
        if self._socket is socket:
            self._socket = None
            self._settled.clear()

    async def _read(self, socket: ClientConnection) -> AsyncIterator[Event]:
        with suppress(ConnectionClosed):
            async for frame in socket:
                event = _parse(frame)
                if (seq := event.get("server_event_seq")) is not None:
                    if seq <= self._last_seq:
                        continue
                    self._last_seq = seq
                yield event

    async def _reconnect(self) -> list[Event]:
        deadline, pause = time.monotonic() + self._reconnect_s, _FIRST_RETRY_S
        cause = "the socket closed"
        while time.monotonic() < deadline:
            try:
                if self._token and (resumed := await self._resume()):
                    return resumed
                if not self._replay_history:
                    cause = "the session is gone"
                    break
                return await self.open()
            except ClientError as error:
                cause = str(error)
                if isinstance(error, ServerError) and error.code != "resource_exhausted":
                    break
            # Jitter keeps the callers of a dead server from all coming back at once.
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_RETRY_S)
        raise ConnectionFailed(f"the connection was lost: {cause}")

    async def _resume(self) -> list[Event] | None:
        """None if the server no longer has the session."""
        request = {
            "type": "session.resume",
            "session_id": self._session_id,
            "resume_token": self._token,
            "last_received_server_event_seq": self._last_seq,
        }
        try:
            socket, resumed = await self._handshake(request, "session.resumed")
        except ServerError:
            self._token = None
            return None
        self._token = resumed[-1]["resume_token"]
        self._attach(socket)
        return resumed

    async def _handshake(self, request: Event, until: str) -> tuple[ClientConnection, list[Event]]:
        socket = await dial(self._url, self._headers, self._timeout_s)
        greeting: list[Event] = []
        try:
            async with asyncio.timeout(self._timeout_s):
                with suppress(ConnectionClosed):  # A full server says so and closes first.
                    await socket.send(_encoded(request))
                while not greeting or greeting[-1]["type"] != until:
                    greeting.append(_parse(await socket.recv()))
                    if greeting[-1]["type"] in ("error", "session.resync_required"):
                        raise server_error(greeting[-1])
            return socket, greeting
        except BaseException as error:
            socket.transport.abort()
            if isinstance(error, ConnectionClosed | TimeoutError):
                raise ConnectionFailed(f"{address(self._url)} did not start a session") from error
            raise


async def dial(url: str, headers: dict[str, str], timeout_s: float) -> ClientConnection:
    where = address(url)
    try:
        return await connect(
            url,
            additional_headers=headers,
            proxy=None if is_local(url) else True,
            compression=None,
            max_size=_MAX_EVENT_BYTES,
            open_timeout=timeout_s,
            ping_interval=5,
            ping_timeout=10,
            close_timeout=1,
        )
    except InvalidStatus as error:
        status = error.response.status_code
        if status == 401:
            raise ServerError(KEY_REFUSED, "invalid_api_key") from error
        hint = ": it is starting or shutting down" if status == 503 else ""
        raise ConnectionFailed(f"{where} refused the call with HTTP {status}{hint}") from error
    except ConnectionRefusedError as error:
        raise ConnectionFailed(f"cannot reach {where}: is `antiphon serve` running?") from error
    except (OSError, WebSocketException) as error:
        raise ConnectionFailed(f"cannot reach {where}: {error}") from error


_HANG_UPS = ("client_close", "transferred", "voicemail", "rejected")


def is_hang_up(event: Event) -> bool:
    """An agent that the server runs may end the call too."""
    return bool(event["type"] == "session.closed" and event.get("reason") in _HANG_UPS)


def _outlives_session(event: Event) -> bool:
    """Whether this session is finished, though the conversation could go on in another."""
    if event["type"] == "session.closed":
        return event.get("reason") == "server_shutdown"
    return bool(event["type"] == "session.resync_required")


def _encoded(event: Event) -> str:
    try:
        return json.dumps(event, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ClientError(f"{event.get('type')} cannot be sent: {error}") from error


def _parse(frame: str | bytes) -> Event:
    with suppress(ValueError):
        event = json.loads(frame)
        if isinstance(event, dict) and "type" in event:
            return event
    raise ConnectionFailed("the server sent something that is not a realtime event")
