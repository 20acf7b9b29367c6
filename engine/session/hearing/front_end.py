"""Client bytes to scored 32 ms frames: decode, resample, cancel echo, detect voice."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pywebrtc_audio import NoiseSuppressor

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.levels import Leveller, OffsetRemover, decibels
from antiphon.engine.audio.pcm import INPUT_RATE, AudioFormat, PcmDecoder, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.audio.vad import FRAME, VadStream

_SUPPRESSION_12_DB = 1
_COMFORT_NOISE = 10
"""If the echo suppressor's output has this many times the power of its input, it is added noise."""


@dataclass(frozen=True)
class ScoredFrame:
    audio: Samples
    voice: float
    """The probability of speech."""
    may_be_echo: bool = False
    level: float = -math.inf
    """In decibels below full scale."""
    is_room: bool = False
    """Any voice in this frame is someone else's, and not the caller's."""

    def as_room(self) -> Self:
        return replace(self, voice=0.0, is_room=True)


class FrontEnd:
    """Runs one caller's audio through the filters. It blocks, so it runs in a thread."""

    def __init__(self, vad: VadStream, echo: EchoCanceller) -> None:
        self.reduce_noise = False
        self._suppressor: NoiseSuppressor | None = None
        self._vad = vad
        self._echo = echo
        self._offset = OffsetRemover()
        self._leveller = Leveller()
        self._restart(AudioFormat())
        self._rest = np.stack([silence()] * 3)

    def push(self, data: bytes, audio_format: AudioFormat, arrived: float) -> list[ScoredFrame]:
        audio = silence()
        if audio_format != self._format:
            audio = self._resampler.flush()
            self._restart(audio_format)
        decoded = self._decoder.decode(data)
        audio = self._offset.push(np.concatenate([audio, self._resampler.push(decoded)]))
        self._echo.captured(len(decoded) / audio_format.rate, arrived)
        cleaned = self._echo.clean(audio)
        rows = np.concatenate([self._rest, [*cleaned, self._denoised(cleaned[1])]], axis=1)
        whole = rows.shape[1] - rows.shape[1] % FRAME
        suppressed, subtracted, denoised = rows[:, :whole].reshape(3, -1, FRAME)
        self._rest = rows[:, whole:]
        suppressed_ceiling, subtracted_ceiling = self._echo.ceilings()
        # The echo suppressor also dents the caller's voice. A frame that is much louder than the
        # echo could be is therefore scored from the signal with the echo only subtracted.
        subtracted_power = np.square(subtracted).mean(axis=1)
        suppressed_power = np.square(suppressed).mean(axis=1)
        clear = subtracted_power > subtracted_ceiling
        faint = ~clear & (suppressed_power < suppressed_ceiling)
        # On a silent line the suppressor adds a noise of its own, which the leveller would raise.
        as_it_came = clear | (suppressed_power > _COMFORT_NOISE * subtracted_power)
        judged = np.asarray(np.where(as_it_came[:, None], subtracted, suppressed), np.float32)
        levels = decibels(subtracted)
        scores = self._vad.score(self._leveller.push(judged, levels))
        # The detector goes on for about 100 ms after a sound has ended, which would delay a reply.
        voice = np.where(levels < self._leveller.silence_level, 0, scores).tolist()
        return list(map(ScoredFrame, denoised, voice, faint.tolist(), levels.tolist()))

    def drain(self) -> Samples:
        """Returns the few milliseconds that the filters still hold, for the turn that is ending."""
        last = self._echo.clean(self._offset.push(self._resampler.flush()), last=True)
        rest = np.concatenate([self._rest[2], last[1]])
        self._rest = self._rest[:, :0]
        self._restart(self._format)
        return rest

    def _denoised(self, audio: Samples) -> Samples:
        """Reduces noise for the recognizer. Voice detection gains next to nothing by it."""
        if not (self.reduce_noise and len(audio)):
            return audio
        self._suppressor = self._suppressor or NoiseSuppressor(INPUT_RATE, level=_SUPPRESSION_12_DB)
        return self._suppressor.process(audio)

    def _restart(self, audio_format: AudioFormat) -> None:
        self._format = audio_format
        self._decoder = PcmDecoder(audio_format.encoding)
        self._resampler = Resampler(audio_format.rate, INPUT_RATE)
