"""ASR behind any OpenAI-compatible endpoint: vLLM, another Antiphon or a hosted one."""

import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from antiphon.engine.asr.base import Recognition, TranscribeOptions
from antiphon.engine.asr.qwen3.header import Qwen3Header
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.compute import Due
from antiphon.engine.errors import StageError
from antiphon.engine.language.codes import language_code
from antiphon.engine.runtime.audio_service import AudioService


@dataclass(frozen=True)
class RemoteRecognizer:
    service: AudioService

    # A server may leave Qwen3-ASR's header on. Any other text passes through untouched.
    post_processor = Qwen3Header

    def check(self, options: TranscribeOptions) -> None:
        """Only the endpoint knows its languages."""

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        language = language_code(options.language) if options.language else None
        fields = {"model": self.service.model, "language": language, "prompt": options.context()}
        async with self.service.post(
            "audio/transcriptions",
            data={name: value for name, value in fields.items() if value},
            files={"file": ("speech.wav", wav_bytes(audio, INPUT_RATE), "audio/wav")},
        ) as response:
            body = await response.aread()
        try:
            text = json.loads(body)["text"].strip()
        except (ValueError, KeyError, TypeError, AttributeError):
            raise StageError("the ASR endpoint's reply is not JSON with a text") from None
        yield Recognition(text, language)
