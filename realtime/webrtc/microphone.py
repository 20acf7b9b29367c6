"""The caller's audio track, on its way into the session."""

from contextlib import suppress

import anyio
import numpy as np
from aiortc import MediaStreamTrack
from aiortc.mediastreams import MediaStreamError
from av import AudioFrame

from antiphon.engine.audio.pcm import AudioFormat
from antiphon.engine.session.commands import AppendAudio
from antiphon.realtime.calls.call import Call

_MOST_WAITING_FRAMES = 1_500
_SHORTEST_GAP_S = 0.005
_LONGEST_GAP_S = 1.0


class Timeline:
    """Owns the time up to which the caller has been heard."""

    def __init__(self) -> None:
        self._heard_until_s: float | None = None

    def place(self, frame: AudioFrame) -> AppendAudio:
        """The frame in mono, after silence for any packets that were lost before it.

        Without the lost time, the echo canceller would lose its place in the reply.
        """
        start_s = frame.time or 0.0
        gap_s = 0.0 if self._heard_until_s is None else start_s - self._heard_until_s
        self._heard_until_s = start_s + frame.samples / frame.sample_rate
        lost_s = min(gap_s, _LONGEST_GAP_S) if gap_s > _SHORTEST_GAP_S else 0.0
        lost = bytes(2 * round(lost_s * frame.sample_rate))
        # aiortc decodes to interleaved 16-bit samples.
        channels = frame.to_ndarray().reshape(frame.samples, -1)
        mono = channels.mean(axis=1, dtype=np.float32).astype("<i2")
        return AppendAudio(lost + mono.tobytes(), AudioFormat("pcm16", frame.sample_rate))


async def listen(track: MediaStreamTrack, call: Call) -> None:
    """RTP has no back-pressure, so frames are dropped if the session falls 30 s behind."""
    arriving, waiting = anyio.create_memory_object_stream[AudioFrame](_MOST_WAITING_FRAMES)

    async def read_track() -> None:
        with arriving, suppress(MediaStreamError):
            while isinstance(frame := await track.recv(), AudioFrame):
                with suppress(anyio.WouldBlock):
                    arriving.send_nowait(frame)

    timeline = Timeline()
    with waiting:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read_track)
            async for frame in waiting:
                with call.handling_input():
                    await call.submit(timeline.place(frame))
