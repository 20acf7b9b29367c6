"""A worker's side of the protocol.

A program is a module with a class `Program`. The `load` request makes one, and every later
request calls one of its methods. Each lane is a thread that serves its requests one at a time,
the earliest `due` first and otherwise in order of arrival.
"""

import ctypes
import importlib
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from .wire import GREETING, LENGTHS, Message, pack, unpack

_PR_SET_PDEATHSIG = 1


class Refused(Exception):
    """The request or the set-up is at fault. The message is shown, so it must quote no caller."""


class Cancelled(BaseException):
    """Not an Exception, so that it passes through the handlers of a model's own code."""


class Request:
    """One request from the server, and the way to answer it."""

    def __init__(self, message: Message, send: Callable[[bytes], None]) -> None:
        self.id: int = message.fields["id"]
        self.method: str = message.fields["method"]
        self.args: dict[str, Any] = message.fields["args"]
        self.payload = message.payload
        self.cancelled = False
        self._send = send

    def reply(self, payload: bytes = b"", **fields: Any) -> None:
        """Sends one item, or raises Cancelled if nobody waits for it any more."""
        if self.cancelled:
            raise Cancelled
        self._send(pack({"id": self.id, "item": fields}, payload))


def serve(program: str) -> None:
    if sys.platform == "linux":
        # The end of input stops a worker too, but not while a library holds the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    try:
        _Host(program).read_requests()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


class _Host:
    """Owns the loaded program, and the requests that it has yet to serve."""

    def __init__(self, module: str) -> None:
        # The protocol moves to private descriptors, and whatever is printed goes to the log.
        sys.stdout.flush()
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._module = module
        self._program: Any = None
        self._open: dict[int, Request] = {}
        self._lanes: dict[str, queue.PriorityQueue[tuple[float, int]]] = {}
        self._writing = threading.Lock()
        self._send(GREETING)

    def read_requests(self) -> None:
        while len(head := self._input.read(LENGTHS.size)) == LENGTHS.size:
            lengths = LENGTHS.unpack(head)
            self._accept(unpack(self._input.read(sum(lengths)), lengths[0]))

    def _accept(self, message: Message) -> None:
        fields = message.fields
        if "cancel" in fields:
            if request := self._open.get(fields["id"]):
                request.cancelled = True
            return
        self._open[fields["id"]] = Request(message, self._send)
        if fields["lane"] not in self._lanes:
            self._lanes[fields["lane"]] = queue.PriorityQueue()
            lane = self._lanes[fields["lane"]]
            threading.Thread(target=self._serve_lane, args=(lane,), daemon=True).start()
        self._lanes[fields["lane"]].put((fields["due"], fields["id"]))

    def _serve_lane(self, lane: "queue.PriorityQueue[tuple[float, int]]") -> None:
        while True:
            _, number = lane.get()
            outcome = self._run(self._open[number])
            del self._open[number]
            self._send(pack({"id": number, "end": True, **outcome}))

    def _run(self, request: Request) -> dict[str, Any]:
        try:
            if request.method == "load":
                self._program = importlib.import_module(self._module, __package__).Program(request)
            elif not request.cancelled:
                getattr(self._program, request.method)(request)
        except Cancelled:
            pass
        except Refused as error:
            return {"refused": str(error)}
        except (Exception, SystemExit) as error:
            return {
                "error": f"{type(error).__name__}: {error}",
                "out_of_memory": isinstance(error, MemoryError) or "out of memory" in str(error),
                "trace": "".join(traceback.format_tb(error.__traceback__)),
            }
        return {}

    def _send(self, data: bytes) -> None:
        with self._writing:
            self._output.write(data)
            self._output.flush()
