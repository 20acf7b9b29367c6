"""Cuts a continuous model's stream into stretches of speech, so that each can be a response."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import resample
from antiphon.engine.duplex.continuous import ContinuousModel, FrameStream
from antiphon.engine.duplex.native import NativeInput, NativeOutput

AUDIBLE = 0.01
"""A frame's level, about -40 dBFS, above which it is more than the codec's own hiss."""
END_AFTER_S = 1.0
"""Speech is over after this long with no sound and no text."""
_MARGIN = 64
"""Input samples on each side of a frame that keep the resampler's edge effects out of it."""


@dataclass(frozen=True)
class Labelled:
    """A continuous model in the shape of a `NativeModel`, so that the same pump can feed it."""

    model: ContinuousModel

    @property
    def period_s(self) -> float:
        return self.model.period_s

    @asynccontextmanager
    async def converse(
        self, instructions: str, ref_audio: Samples | None
    ) -> AsyncIterator["_Conversation"]:
        async with self.model.stream(instructions, ref_audio) as stream:
            yield _Conversation(stream, self.period_s)


class _Conversation:
    """Passes each unit on as a frame, and labels the model's frame as speech or as listening."""

    def __init__(self, stream: FrameStream, period_s: float) -> None:
        self._stream = stream
        self._quiet_frames_to_end = round(END_AFTER_S / period_s)
        self._quiet_frames_left = 0
        self._tail = silence(2 * _MARGIN)

    async def step(self, unit: NativeInput) -> NativeOutput:
        # A streaming resampler holds its last samples back, and the model needs whole frames.
        window = np.concatenate([self._tail, unit.audio])
        self._tail = window[-2 * _MARGIN :]
        margin = _MARGIN * OUTPUT_RATE // INPUT_RATE
        audio = resample(window, INPUT_RATE, OUTPUT_RATE)[margin:-margin]
        frame = await self._stream.step(audio, unit.force_listen)
        if unit.force_listen:
            self._quiet_frames_left = 0
            return NativeOutput(listen=True)
        if frame.text or frame.audio.std() > AUDIBLE:
            self._quiet_frames_left = self._quiet_frames_to_end
        elif self._quiet_frames_left:
            # Pauses within a stretch stay in it, so it plays just as the model timed it.
            self._quiet_frames_left -= 1
        else:
            return NativeOutput(listen=True)
        return NativeOutput(False, frame.text, frame.audio, not self._quiet_frames_left)
