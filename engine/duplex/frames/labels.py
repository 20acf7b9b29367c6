"""Cuts a continuous model's stream into stretches of speech, so that each can be a response."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import resample
from antiphon.engine.duplex.continuous import ContinuousModel, Frame, FrameStream
from antiphon.engine.duplex.native import NativeInput, NativeOutput

AUDIBLE = 0.01
"""A frame's level, about -40 dBFS, above which it is more than the codec's own hiss."""
END_AFTER_S = 1.0
"""Speech is over after this long with no sound and no text."""
_MARGIN = 64
"""Input samples on each side of a frame that keep the resampler's edge effects out of it."""


class Labeller:
    """Owns the time since the model last made a sound. Pure."""

    def __init__(self, period_s: float) -> None:
        self._quiet_frames_to_end = round(END_AFTER_S / period_s)
        self._quiet_frames_left = 0

    def label(self, frame: Frame) -> NativeOutput:
        """Pauses within a stretch stay in it, so it plays just as the model timed it."""
        if frame.text or frame.audio.std() > AUDIBLE:
            self._quiet_frames_left = self._quiet_frames_to_end
        elif self._quiet_frames_left:
            self._quiet_frames_left -= 1
        else:
            return NativeOutput(listen=True)
        return NativeOutput(False, frame.text, frame.audio, not self._quiet_frames_left)

    def cut(self) -> None:
        self._quiet_frames_left = 0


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
            yield _Conversation(stream, Labeller(self.period_s))


class _Conversation:
    """Owns the end of the last unit, which the next one is resampled with."""

    def __init__(self, stream: FrameStream, labeller: Labeller) -> None:
        self._stream = stream
        self._labeller = labeller
        self._tail = silence(2 * _MARGIN)

    async def step(self, unit: NativeInput) -> NativeOutput:
        # A streaming resampler holds its last samples back, and the model needs whole frames.
        window = np.concatenate([self._tail, unit.audio])
        self._tail = window[-2 * _MARGIN :]
        margin = _MARGIN * OUTPUT_RATE // INPUT_RATE
        audio = resample(window, INPUT_RATE, OUTPUT_RATE)[margin:-margin]
        frame = await self._stream.step(audio, unit.force_listen)
        if unit.force_listen:
            self._labeller.cut()
            return NativeOutput(listen=True)
        return self._labeller.label(frame)
