"""Speech from any OpenAI-compatible endpoint: vLLM-Omni, speaches or another Antiphon."""

import io
import wave
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx
import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.compute import Due
from antiphon.engine.errors import StageError
from antiphon.engine.runtime.audio_service import AudioService
from antiphon.engine.tts.remote.requests import OpenAi, SpeechApi, with_defaults
from antiphon.engine.tts.speaking_rate import SpeakingRate
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.clauses import joined_words
from antiphon.engine.tts.voice import Framing

_FRAME_S = 0.02
_NOT_PCM = ("json", "text/", "mpeg", "mp3", "wav", "ogg", "flac", "aac")
_WAV_HEADER = 44


@dataclass
class RemoteVoice:
    service: AudioService
    name: str
    sample_rate: int
    speaking_rate: SpeakingRate = field(default_factory=SpeakingRate)
    api: SpeechApi = field(default_factory=OpenAi)
    defaults: SpeechOptions = field(default_factory=SpeechOptions)

    language = None
    # The frames are samples already, so waiting for a large chunk would gain nothing.
    framing = Framing(_FRAME_S, smallest=1, steady=2)

    @property
    def hints(self) -> frozenset[str]:
        return self.api.hints

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator["_Segment"]:
        fields = {
            "model": self.service.model,
            "input": joined_words(words),
            "voice": None if self.name == "default" else self.name,
            "stream": True,
            "stream_format": "audio",
            **self.api.fields(with_defaults(options, self.defaults), self.sample_rate),
        }
        body = {name: value for name, value in fields.items() if value is not None}
        async with self.service.post("audio/speech", json=body) as response:
            if body["response_format"] == "wav":
                frames = _wav_frames(response, self.sample_rate)
            else:
                frames = _pcm_frames(response, self.sample_rate)
            yield _Segment(self, frames, words, body.get("speed", 1))


async def _pcm_frames(response: httpx.Response, rate: int) -> AsyncIterator[Samples]:
    if any(kind in response.headers.get("content-type", "") for kind in _NOT_PCM):
        raise StageError("the TTS endpoint did not answer with raw PCM")
    decoder = PcmDecoder()
    async for data in response.aiter_bytes(2 * round(_FRAME_S * rate)):
        yield decoder.decode(data)


async def _wav_frames(response: httpx.Response, rate: int) -> AsyncIterator[Samples]:
    """A streamed WAV file of any rate and channels, as mono at `rate`."""
    unread = b""
    resampler = None
    async for data in response.aiter_bytes(2 * round(_FRAME_S * rate)):
        unread += data
        if resampler is None:
            their_rate, channels = _wav_format(unread[:_WAV_HEADER])
            resampler = Resampler(their_rate, rate)
            unread = unread[_WAV_HEADER:]
        whole = len(unread) - len(unread) % (2 * channels)
        yield resampler.push(PcmDecoder().decode(unread[:whole]).reshape(-1, channels).mean(axis=1))
        unread = unread[whole:]
    if resampler:
        yield resampler.flush()


def _wav_format(header: bytes) -> tuple[int, int]:
    try:
        with wave.open(io.BytesIO(header)) as file:
            if file.getsampwidth() == 2 and 8000 <= file.getframerate() <= 192_000:
                return file.getframerate(), file.getnchannels()
    except (wave.Error, EOFError, RuntimeError):
        pass
    raise StageError("the TTS endpoint did not answer with 16-bit WAV; check --tts-api")


class _Segment:
    """Owns one clause while it is being spoken."""

    def __init__(
        self, voice: RemoteVoice, frames: AsyncIterator[Samples], words: Sequence[str], speed: float
    ) -> None:
        self._voice = voice
        self._frames = frames
        self._words = words
        self._speed = speed
        self.word_starts = voice.speaking_rate.word_starts(words, speed)

    async def talk(self) -> AsyncGenerator[Samples]:
        samples = 0
        async for frame in self._frames:
            samples += len(frame)
            yield frame
        if not samples:
            raise StageError("the TTS endpoint sent no audio")
        self._voice.speaking_rate.learn(self._words, samples / self._voice.sample_rate, self._speed)

    async def code2wav(self, frames: Sequence[Samples]) -> Samples:
        return np.concatenate([silence(), *frames])
