"""The listening socket. It closes connections on which no request comes.

Each connection takes a file descriptor, and a process may have as few as 1,024. Connections that
send nothing, or a byte now and then, would otherwise use them up and lock every caller out. This
works on the bare sockets, so it also covers a TLS handshake that is never finished.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from starlette.types import ASGIApp, Receive, Scope, Send

REQUEST_S = 10.0
"""How long a connection may take to send the headers of its next request."""
MOST_WAITING = 256


class Listener(socket.socket):
    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self.should_accept: Callable[[], bool] = lambda: True
        """Lets a worker leave a connection to another one on the same port."""
        self.on_accept: Callable[[], None] = lambda: None
        self._by_address = WeakValueDictionary[tuple[str, int], socket.socket]()
        self._waiting: dict[socket.socket, asyncio.TimerHandle] = {}
        """The connections that have no request in progress, oldest first."""
        self._latest_request: dict[socket.socket, object] = {}

    def connections(self) -> int:
        return sum(each.fileno() >= 0 for each in self._by_address.values())

    def accept(self) -> tuple[socket.socket, Any]:
        if not self.should_accept():
            raise BlockingIOError
        if len(self._waiting) >= MOST_WAITING:
            closed = (each for each in self._waiting if each.fileno() < 0)
            self._hang_up(next(closed, next(iter(self._waiting))))
            # This ends asyncio's round of accepting, so it frees that descriptor before the next.
            raise BlockingIOError
        connection, address = super().accept()
        self._by_address[address[:2]] = connection
        self._start_waiting(connection)
        self.on_accept()
        return connection, address

    def watching(self, app: ASGIApp) -> ASGIApp:
        """Wraps the app, to learn when each connection's requests begin and end."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            connection = self._by_address.get(scope.get("client") or ("", 0))
            if connection is None:
                return await app(scope, receive, send)
            # A connection's next request can begin before the task of its last one has returned.
            self._stop_waiting(connection)
            latest = self._latest_request[connection] = object()
            try:
                return await app(scope, receive, send)
            finally:
                if self._latest_request.get(connection) is latest:
                    del self._latest_request[connection]
                    self._start_waiting(connection)

        return watched

    def _start_waiting(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._waiting[connection] = loop.call_later(REQUEST_S, self._hang_up, connection)

    def _stop_waiting(self, connection: socket.socket) -> None:
        if timer := self._waiting.pop(connection, None):
            timer.cancel()

    def _hang_up(self, connection: socket.socket) -> None:
        """asyncio sees the end of the input, sends what it still holds, and closes the socket."""
        self._stop_waiting(connection)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RD)
