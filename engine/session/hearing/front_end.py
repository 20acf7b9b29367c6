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
from antiphon.engine.audio.vad import FRAME, Vad

_SUPPRESSION_12_DB = 1
_RESAMPLING_SLACK = 4
"""The resampler may give out this many samples more than the length of its input suggests."""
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


@dataclass(frozen=True)
class _Filtered:
    """Whole frames that lack only their probability of speech."""

    audio: Samples
    for_detector: Samples
    may_be_echo: list[bool]
    levels: list[float]
    silence_level: float

    def scored(self, scores: list[float]) -> list[ScoredFrame]:
        # The detector goes on for about 100 ms after a sound has ended, which would delay a reply.
        pairs = zip(scores, self.levels, strict=True)
        voice = [0.0 if level < self.silence_level else score for score, level in pairs]
        return list(map(ScoredFrame, self.audio, voice, self.may_be_echo, self.levels))


class FrontEnd:
    """Runs one caller's audio through the filters."""

    def __init__(self, vad: Vad, echo: EchoCanceller) -> None:
        self.reduce_noise = False
        self._suppressor: NoiseSuppressor | None = None
        self._vad = vad
        self._stream = vad.open()
        self._echo = echo
        self._offset = OffsetRemover()
        self._leveller = Leveller()
        self._restart(AudioFormat())
        self._gathered = b""
        self._rest = np.stack([silence()] * 3)
        """The start of the next frame: suppressed, subtracted and denoised."""

    async def push_live(
        self, data: bytes, audio_format: AudioFormat, arrived: float
    ) -> list[ScoredFrame]:
        """Takes a short chunk on the event loop, since going to a thread would cost as much again.

        The filters cost about the same for any short length, so they wait until a frame is whole.
        """
        self._echo.captured(len(data) / audio_format.bytes_per_second, arrived)
        if audio_format == self._format and not self._completes_frame(len(data)):
            self._gathered += data
            return []
        filtered = self._filter(data, audio_format)
        return filtered.scored(await self._vad.score(self._stream, filtered.for_detector))

    def push(self, data: bytes, audio_format: AudioFormat, arrived: float) -> list[ScoredFrame]:
        """Takes a long chunk. It blocks, so it runs in a thread."""
        self._echo.captured(len(data) / audio_format.bytes_per_second, arrived)
        filtered = self._filter(data, audio_format)
        return filtered.scored(self._stream.score(filtered.for_detector))

    def drain(self) -> Samples:
        """Returns the little that the filters still hold, for the turn that is ending."""
        _, last = self._echo.clean(self._offset.push(self._resampled(b"", last=True)), last=True)
        rest = np.concatenate([self._rest[2], last])
        self._rest = self._rest[:, :0]
        self._restart(self._format)
        return rest

    def _completes_frame(self, size: int) -> bool:
        seconds = (len(self._gathered) + size) / self._format.bytes_per_second
        count = int(seconds * INPUT_RATE) + _RESAMPLING_SLACK
        return len(self._rest[0]) + self._echo.most_from(count) >= FRAME

    def _resampled(self, data: bytes, last: bool = False) -> Samples:
        data, self._gathered = self._gathered + data, b""
        return self._resampler.push(self._decoder.decode(data), last)

    def _filter(self, data: bytes, audio_format: AudioFormat) -> _Filtered:
        audio = silence()
        if audio_format != self._format:
            audio = self._resampled(b"", last=True)
            self._restart(audio_format)
        audio = self._offset.push(np.concatenate([audio, self._resampled(data)]))
        cleaned = self._echo.clean(audio)
        rows = np.concatenate([self._rest, [*cleaned, self._denoised(cleaned[1])]], axis=1)
        whole = rows.shape[1] - rows.shape[1] % FRAME
        suppressed, subtracted, denoised = rows[:, :whole].reshape(3, -1, FRAME)
        self._rest = rows[:, whole:]
        judged, faint = subtracted, [False] * len(subtracted)
        if ceilings := self._echo.ceilings():
            judged, faint = _beside_echo(suppressed, subtracted, *ceilings)
        levels = decibels(subtracted).tolist()
        raised = self._leveller.push(judged, levels)
        return _Filtered(denoised, raised, faint, levels, self._leveller.silence_level)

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


def _beside_echo(
    suppressed: Samples, subtracted: Samples, suppressed_ceiling: float, subtracted_ceiling: float
) -> tuple[Samples, list[bool]]:
    """The frames in which to look for a voice, and whether each is faint enough to be the echo."""
    # The echo suppressor also dents the caller's voice. A frame that is much louder than the
    # echo could be is therefore scored from the signal with the echo only subtracted.
    subtracted_power = np.vecdot(subtracted, subtracted) / FRAME
    suppressed_power = np.vecdot(suppressed, suppressed) / FRAME
    clear = subtracted_power > subtracted_ceiling
    faint = ~clear & (suppressed_power < suppressed_ceiling)
    # On a silent line the suppressor adds a noise of its own, which the leveller would raise.
    as_it_came = clear | (suppressed_power > _COMFORT_NOISE * subtracted_power)
    judged = np.asarray(np.where(as_it_came[:, None], subtracted, suppressed), np.float32)
    return judged, faint.tolist()
