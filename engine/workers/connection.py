"""The server's side of the protocol, for the life of one worker process."""

import itertools
import logging
import math
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from antiphon.engine.errors import InvalidInput, StageError
from antiphon.engine.workers.programs.wire import GREETING, LENGTHS, Message, pack, unpack

log = logging.getLogger(__name__)

_WATCH_EVERY_S = 0.2
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)
Order = float | Sequence[float]
"""A request's place in its lane: a deadline, or a priority and a deadline. A lane uses one form."""


class WorkerError(StageError):
    """`detail` may quote a caller, so it is only shown for a failure to start."""

    def __init__(self, message: str, detail: str, out_of_memory: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.out_of_memory = out_of_memory


@dataclass
class _Request:
    lane: str
    timeout_s: float
    replies: MemoryObjectSendStream[Message]


class Connection:
    """Owns the pipes to one worker process, and the requests that await its answers."""

    def __init__(self, name: str, process: Process, timeout_s: float) -> None:
        self.lost = anyio.Event()
        self._name = name
        self._process = process
        self._timeout_s = timeout_s
        self._numbers = itertools.count()
        self._open: dict[int, _Request] = {}
        """Until the worker ends them, even if cancelled: those too can hang a lane."""
        self._heard_at: dict[str, float] = {}
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)
        self._last_output: deque[bytes] = deque(maxlen=4)
        self._fate = "stopped"

    async def stream(
        self,
        method: str,
        args: dict[str, Any],
        payload: bytes = b"",
        *,
        lane: str = "main",
        due: Order = 0.0,
        timeout_s: float | None = None,
    ) -> AsyncGenerator[Message]:
        """The items of one request. Closing the generator cancels it.

        A slow reader does not hold the worker back, so a program must bound what it sends.
        """
        # Unbounded, since waiting for one reader would stall the replies to all the others.
        sender, replies = anyio.create_memory_object_stream[Message](math.inf)
        request = _Request(lane, timeout_s or self._timeout_s, sender)
        number = self._submit(request, method, args, payload, due)
        try:
            async for fields, data in replies:
                if "end" in fields:
                    self._raise_failure(fields)
                    return
                yield Message(fields["item"], data)
            raise self._loss()
        finally:
            replies.close()
            if number in self._open:
                self._outbox.send_nowait(pack({"id": number, "cancel": True}))

    async def call(
        self, method: str, args: dict[str, Any], payload: bytes = b"", **options: Any
    ) -> Message:
        """A request with one item."""
        async with aclosing(self.stream(method, args, payload, **options)) as items:
            (item,) = [item async for item in items]
        return item

    def post(
        self, method: str, args: dict[str, Any], *, lane: str = "main", due: Order = 0.0
    ) -> None:
        """A request that nobody waits for, so it can be made while being cancelled."""
        sender, replies = anyio.create_memory_object_stream[Message]()
        replies.close()
        self._submit(_Request(lane, self._timeout_s, sender), method, args, b"", due)

    async def run(self) -> None:
        """Moves frames until the worker exits or hangs, then fails what is still open."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write)
                tasks.start_soon(self._log_output)
                tasks.start_soon(self._watch, tasks.cancel_scope)
                await self._read()
                self._fate = "crashed"
                with anyio.move_on_after(1):
                    self._fate = f"crashed (exit status {await self._process.wait()})"
                tasks.cancel_scope.cancel()
        finally:
            self.lost.set()
            for request in self._open.values():
                request.replies.close()
            self._open.clear()
            self._outbox.close()
            self._unsent.close()

    def _submit(
        self, request: _Request, method: str, args: dict[str, Any], payload: bytes, due: Order
    ) -> int:
        number = next(self._numbers)
        if self.lost.is_set():
            request.replies.close()
            return number
        if not any(other.lane == request.lane for other in self._open.values()):
            self._heard_at[request.lane] = anyio.current_time()
        self._open[number] = request
        fields = {"id": number, "method": method, "lane": request.lane, "due": due, "args": args}
        self._outbox.send_nowait(pack(fields, payload))
        return number

    async def _write(self) -> None:
        """The only writer, so that a caller's cancellation never leaves half a frame."""
        assert self._process.stdin
        with suppress(*_GONE):
            async for frame in self._unsent:
                await self._process.stdin.send(frame)

    async def _read(self) -> None:
        assert self._process.stdout
        stream = BufferedByteReceiveStream(self._process.stdout)
        with suppress(*_GONE, anyio.DelimiterNotFound):
            # A wrapper script or a site hook may have printed before the worker took over.
            await stream.receive_until(GREETING, max_bytes=2**20)
            while True:
                lengths = LENGTHS.unpack(await stream.receive_exactly(LENGTHS.size))
                self._deliver(unpack(await stream.receive_exactly(sum(lengths)), lengths[0]))

    def _deliver(self, message: Message) -> None:
        request = self._open[message.fields["id"]]
        self._heard_at[request.lane] = anyio.current_time()
        with suppress(anyio.BrokenResourceError):
            request.replies.send_nowait(message)
        if "end" in message.fields:
            self._open.pop(message.fields["id"]).replies.close()

    async def _watch(self, scope: anyio.CancelScope) -> None:
        """Waiting in a busy lane is no hang. A lane that has work and says nothing is."""
        while True:
            await anyio.sleep(_WATCH_EVERY_S)
            for lane, heard_at in self._heard_at.items():
                limits = [each.timeout_s for each in self._open.values() if each.lane == lane]
                if limits and anyio.current_time() - heard_at > max(limits):
                    self._fate = f"gave no result within {max(limits):g} s"
                    scope.cancel()

    async def _log_output(self) -> None:
        assert self._process.stderr
        with suppress(*_GONE):
            async for output in self._process.stderr:
                self._last_output.append(output)
                log.debug("%s: %s", self._name, output.decode(errors="replace").rstrip())

    def _raise_failure(self, end: dict[str, Any]) -> None:
        if "refused" in end:
            raise InvalidInput(end["refused"])
        if "error" in end:
            kind = end["error"].partition(":")[0]
            log.error("the %s worker raised %s\n%s", self._name, kind, end["trace"].rstrip())
            log.debug("%s: %s", self._name, end["error"])
            what = "ran out of memory" if end["out_of_memory"] else f"raised {kind}"
            raise WorkerError(f"the {self._name} worker {what}", end["error"], end["out_of_memory"])

    def _loss(self) -> WorkerError:
        lines = b"".join(self._last_output).decode(errors="replace").strip().splitlines()
        detail = self._fate + (f"; its last output was {lines[-1][:300]!r}" if lines else "")
        # Nothing but the kernel's out-of-memory killer is likely to send signal 9.
        return WorkerError(f"the {self._name} worker {self._fate}", detail, "-9)" in self._fate)
