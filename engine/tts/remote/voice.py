"""Speech from any OpenAI-compatible endpoint: vLLM-Omni, another Antiphon or a hosted one."""

import base64
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx
import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, PcmDecoder, Samples, silence
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.compute import Due
from antiphon.engine.errors import StageError
from antiphon.engine.runtime.audio_service import AudioService
from antiphon.engine.tts.pace import Pace
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.clauses import joined_words
from antiphon.engine.tts.voice import Framing

_FRAME_S = 0.02
_NOT_PCM = ("json", "text/", "mpeg", "mp3", "wav", "ogg", "flac", "aac")


@dataclass
class RemoteVoice:
    service: AudioService
    name: str
    sample_rate: int
    pace: Pace = field(default_factory=Pace)

    language = None
    hints = frozenset({"speed", "seed", "instructions", "task_type", "ref_audio", "ref_text"})
    # The frames are samples already, so waiting for a large chunk would gain nothing.
    framing = Framing(_FRAME_S, smallest=1, steady=2)

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator["_Segment"]:
        body = self._body(joined_words(words), options)
        async with self.service.post("audio/speech", json=body) as response:
            if any(kind in response.headers.get("content-type", "") for kind in _NOT_PCM):
                raise StageError("the TTS endpoint did not answer with raw PCM")
            yield _Segment(self, response, words, options.speed)

    def _body(self, text: str, options: SpeechOptions) -> dict[str, Any]:
        """Only what was asked for, since endpoints differ in the fields that they know."""
        reference = None
        if options.ref_audio is not None:
            file = wav_bytes(options.ref_audio, OUTPUT_RATE)
            reference = "data:audio/wav;base64," + base64.b64encode(file).decode()
        fields = {
            "model": self.service.model,
            "input": text,
            "voice": None if self.name == "default" else self.name,
            "response_format": "pcm",
            "stream": True,
            "stream_format": "audio",
            "speed": None if options.speed == 1 else options.speed,
            "language": options.language,
            "instructions": options.instructions,
            "seed": options.seed,
            "task_type": options.task_type,
            "ref_audio": reference,
            "ref_text": options.ref_text,
        }
        return {name: value for name, value in fields.items() if value is not None}


class _Segment:
    """Owns one clause while it is being spoken."""

    def __init__(
        self, voice: RemoteVoice, response: httpx.Response, words: Sequence[str], speed: float
    ) -> None:
        self._voice = voice
        self._response = response
        self._words = words
        self._speed = speed
        self.word_starts = voice.pace.word_starts(words, speed)

    async def talk(self) -> AsyncGenerator[Samples]:
        rate = self._voice.sample_rate
        decoder = PcmDecoder()
        samples = 0
        async for data in self._response.aiter_bytes(2 * round(_FRAME_S * rate)):
            frame = decoder.decode(data)
            samples += len(frame)
            yield frame
        if not samples:
            raise StageError("the TTS endpoint sent no audio")
        self._voice.pace.learn(self._words, samples / rate, self._speed)

    async def code2wav(self, frames: Sequence[Samples]) -> Samples:
        return np.concatenate([silence(), *frames])
