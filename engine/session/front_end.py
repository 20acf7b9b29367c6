"""Client bytes to scored 32 ms frames: decode, resample, cancel echo, detect voice."""

from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import INPUT_RATE, AudioFormat, PcmDecoder, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.audio.vad import FRAME, VadStream


@dataclass(frozen=True)
class Frame:
    audio: Samples
    voice: float
    """The probability of speech."""


class FrontEnd:
    """Its calls block, and come one at a time from whichever task submits the audio."""

    def __init__(self, vad: VadStream, echo: EchoCanceller) -> None:
        self._vad, self._echo = vad, echo
        self._restart(AudioFormat())
        self._rest = silence()

    def push(self, data: bytes, audio_format: AudioFormat, arrived: float) -> list[Frame]:
        audio = silence()
        if audio_format != self._format:
            audio = self._resampler.flush()
            self._restart(audio_format)
        decoded = self._decoder.decode(data)
        audio = np.concatenate([audio, self._resampler.push(decoded)])
        self._echo.captured(len(decoded) / audio_format.rate, arrived)
        audio = np.concatenate([self._rest, self._echo.clean(audio)])
        whole = len(audio) - len(audio) % FRAME
        frames, self._rest = audio[:whole].reshape(-1, FRAME), audio[whole:]
        return list(map(Frame, frames, self._vad.score(frames)))

    def drain(self) -> Samples:
        """The few milliseconds still inside, which belong to the turn being committed."""
        rest = np.concatenate([self._rest, self._echo.clean(self._resampler.flush(), last=True)])
        self._rest = silence()
        self._restart(self._format)
        return rest

    def _restart(self, audio_format: AudioFormat) -> None:
        self._format = audio_format
        self._decoder = PcmDecoder(audio_format.encoding)
        self._resampler = Resampler(audio_format.rate, INPUT_RATE)
