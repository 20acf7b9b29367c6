"""A worker's side of the protocol.

A program is a module with a class `Program`. The `load` request makes one, and every later
request calls one of its methods. Each lane is a thread that takes its requests with the earliest
`due` first, and otherwise in order of arrival.

A plain method has its lane to itself until it returns. A method may instead be a generator that
yields a `Step` whenever it needs the model. The lane then keeps up to `Program.batch` such requests
under way, and runs their steps together.
"""

import ctypes
import importlib
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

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


class Step(NamedTuple):
    """Asks for `run([item])[0]`. Several requests' steps with the same `run` are one call."""

    run: Callable[[list[Any]], Sequence[Any]]
    item: Any


Steps = Generator[Step, Any, None]


class _UnderWay(NamedTuple):
    request: Request
    steps: Steps
    step: Step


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
        under_way: list[_UnderWay] = []
        while True:
            while not under_way or (len(under_way) < self._program.batch and not lane.empty()):
                request = self._open[lane.get()[1]]
                under_way += _resume(request, self._serve(request), None)
            under_way = _step_together(under_way)

    def _serve(self, request: Request) -> Steps:
        outcome = yield from self._run(request)
        del self._open[request.id]
        self._send(pack({"id": request.id, "end": True, **outcome}))

    def _run(self, request: Request) -> Generator[Step, Any, dict[str, Any]]:
        try:
            if request.method == "load":
                self._program = importlib.import_module(self._module, __package__).Program(request)
            elif not request.cancelled:
                yield from getattr(self._program, request.method)(request) or ()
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


def _step_together(under_way: list[_UnderWay]) -> list[_UnderWay]:
    """Runs every request's step, and returns the requests that then ask for another."""
    going_on = []
    for run in dict.fromkeys(each.step.run for each in under_way):
        batch = [each for each in under_way if each.step.run == run]
        try:
            results = run([each.step.item for each in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (request, steps, _), result in zip(batch, results, strict=True):
            going_on += _resume(request, steps, Cancelled() if request.cancelled else result)
    return going_on


def _resume(request: Request, steps: Steps, result: Any) -> list[_UnderWay]:
    """Gives a request its step's result, or its error. The list is empty if the request ends."""
    try:
        step = steps.throw(result) if isinstance(result, BaseException) else steps.send(result)
    except StopIteration:
        return []
    return [_UnderWay(request, steps, step)]
