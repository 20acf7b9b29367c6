"""Gathers the calls' frames into steps of the one batch that the model runs.

Calls keep their own time. A step takes whichever frames are waiting and masks the other rows, so
a quiet server answers at once, and a busy one serves every call in each step.
"""

from dataclasses import dataclass, field

import anyio
import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, Samples, encode
from antiphon.engine.duplex.continuous import Frame
from antiphon.engine.errors import InvalidInput, StageError
from antiphon.engine.workers.connection import Connection

_GATHER_S = 0.002
"""A call that is behind has its next frame ready within this, and must not miss the next step."""


@dataclass
class _Row:
    connection: Connection
    audio: Samples
    muted: bool
    done: anyio.Event = field(default_factory=anyio.Event)
    result: Frame | str = ""
    """The frame, or why there is none."""


class Batch:
    """Owns the frames that wait for the next step."""

    def __init__(self) -> None:
        self._waiting: dict[int, _Row] = {}
        self._news = anyio.Event()

    async def step(self, connection: Connection, slot: int, audio: Samples, muted: bool) -> Frame:
        row = self._waiting[slot] = _Row(connection, audio, muted)
        self._news.set()
        try:
            await row.done.wait()
        finally:
            # The frame of a call that has ended must not reach the slot's next caller.
            if self._waiting.get(slot) is row:
                del self._waiting[slot]
        if isinstance(row.result, str):
            raise StageError(row.result)
        return row.result

    async def run(self) -> None:
        while True:
            while not self._waiting:
                self._news = anyio.Event()
                await self._news.wait()
            # After a restart, some rows belong to a worker that is gone. They fail by themselves.
            connection = next(iter(self._waiting.values())).connection
            slots = [slot for slot, row in self._waiting.items() if row.connection is connection]
            await self._step(connection, {slot: self._waiting.pop(slot) for slot in slots})
            await anyio.sleep(_GATHER_S)

    async def _step(self, connection: Connection, rows: dict[int, _Row]) -> None:
        args = {"slots": list(rows), "muted": [row.muted for row in rows.values()]}
        heard = encode(np.concatenate([row.audio for row in rows.values()]), "float32")
        results: list[Frame | str]
        try:
            fields, spoken = await connection.call("step", args, heard)
            frames = np.split(PcmDecoder("float32").decode(spoken), len(rows))
            results = list(map(Frame, frames, fields["texts"]))
        except (StageError, InvalidInput) as error:
            results = [str(error)] * len(rows)
        for row, result in zip(rows.values(), results, strict=True):
            row.result = result
            row.done.set()
