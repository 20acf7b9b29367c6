"""Client bytes to scored 32 ms frames: decode, resample, cancel echo, detect voice."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pywebrtc_audio import NoiseSuppressor

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.levels import Leveller, NoiseGate, OffsetRemover, decibels
from antiphon.engine.audio.pcm import INPUT_RATE, AudioFormat, PcmDecoder, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.audio.vad import FRAME, Vad

_SUPPRESSION_12_DB = 1
_QUIET_WAITS_S = 0.15
_NO_VOICE = 0.1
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
        self._gate = NoiseGate()
        self._stirred = True
        """There may be a sound in what is gathered, or at the end of what came before."""
        self._gathered: list[Samples] = []
        self._flushed = silence()
        """The end of the audio in an earlier format, already resampled."""
        self._rest = np.stack([silence()] * 3)
        """The start of the next frame: suppressed, subtracted and denoised."""

    async def push_live(
        self, data: bytes, audio_format: AudioFormat, arrived: float, only_sound: bool = False
    ) -> list[ScoredFrame]:
        """Takes a short chunk on the event loop, since going to a thread would cost as much again.

        The filters cost about the same for any short length, so they wait until a frame is whole.
        If `only_sound` can matter just now, the line's steady noise waits longer. The first chunk
        with anything else in it ends that wait, so no sound is heard later for it.
        """
        chunk = self._gather(data, audio_format, arrived)
        self._stirred |= not self._gate.is_quiet(chunk, len(chunk) / audio_format.rate)
        seconds = sum(map(len, self._gathered)) / audio_format.rate
        if only_sound and not self._stirred and seconds < _QUIET_WAITS_S:
            return []
        most = self._echo.most_from(int(seconds * INPUT_RATE) + _RESAMPLING_SLACK)
        if len(self._rest[0]) + most < FRAME and not len(self._flushed):
            return []
        filtered = self._filter()
        frames = filtered.scored(await self._vad.score(self._stream, filtered.for_detector))
        self._stirred = not frames or frames[-1].voice >= _NO_VOICE
        return frames

    def push(self, data: bytes, audio_format: AudioFormat, arrived: float) -> list[ScoredFrame]:
        """Takes a long chunk. It blocks, so it runs in a thread."""
        self._gather(data, audio_format, arrived)
        self._stirred = True
        filtered = self._filter()
        return filtered.scored(self._stream.score(filtered.for_detector))

    def drain(self) -> Samples:
        """Returns the little that the filters still hold, for the turn that is ending."""
        _, last = self._echo.clean(self._offset.push(self._resampled(last=True)), last=True)
        rest = np.concatenate([self._rest[2], last])
        self._rest = self._rest[:, :0]
        self._restart(self._format)
        return rest

    def _gather(self, data: bytes, audio_format: AudioFormat, arrived: float) -> Samples:
        if audio_format != self._format:
            self._flushed = self._resampled(last=True)
            self._restart(audio_format)
        chunk = self._decoder.decode(data)
        self._gathered += [chunk] if len(chunk) else []
        self._echo.captured(len(chunk) / audio_format.rate, arrived)
        return chunk

    def _resampled(self, last: bool = False) -> Samples:
        gathered = np.concatenate([silence(), *self._gathered])
        audio = np.concatenate([self._flushed, self._resampler.push(gathered, last)])
        self._gathered, self._flushed = [], silence()
        return audio

    def _filter(self) -> _Filtered:
        cleaned = self._echo.clean(self._offset.push(self._resampled()))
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
