"""ASR behind any OpenAI-compatible endpoint: vLLM, another Antiphon or a hosted one."""

import json
import math
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from antiphon.engine.asr.base import Recognition, TranscribeOptions
from antiphon.engine.asr.qwen3.header import Qwen3Header
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute, Due
from antiphon.engine.errors import StageError
from antiphon.engine.language.codes import language_code
from antiphon.engine.runtime.audio_service import AudioService, BadRequest, open_service
from antiphon.engine.runtime.http import read_start
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(
    settings: EngineSettings, compute: Compute
) -> AsyncIterator["RemoteRecognizer"]:
    async with open_service(
        "asr", settings.asr_url, settings.asr_model, settings.asr_api_key, settings.stage_timeout_s
    ) as service:
        yield RemoteRecognizer(service)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return []


@dataclass
class RemoteRecognizer:
    service: AudioService
    gives_scores: bool | None = None
    """Whether it takes the fields that ask for its confidence. None until that is known."""

    # A server may leave Qwen3-ASR's header on. Any other text passes through untouched.
    post_processor = Qwen3Header

    def check(self, options: TranscribeOptions) -> None:
        """Only the endpoint knows its languages."""

    async def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        model = self.service.model or ""
        fields = _fields(model, options)
        scores = {} if self.gives_scores is False else _score_fields(model)
        try:
            body = await self._post(audio, fields | scores)
            self.gives_scores = bool(scores)
        except BadRequest:
            if self.gives_scores is not None:
                raise
            body = await self._post(audio, fields)
            self.gives_scores = False
        try:
            reply = json.loads(body)
            text = reply["text"].strip()
            language = options.language or _detected_language(reply)
            heard = Recognition(text, language and language_code(language), _confidence(reply))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise StageError("the ASR endpoint's reply is not JSON with a text") from None
        yield heard

    async def _post(self, audio: Samples, fields: dict[str, Any]) -> bytes:
        files = {"file": ("speech.wav", wav_bytes(audio, INPUT_RATE), "audio/wav")}
        async with self.service.post("audio/transcriptions", data=fields, files=files) as response:
            return await read_start(response)


def _score_fields(model: str) -> dict[str, str]:
    """They ask for the confidence by which words that were made up from a noise are told."""
    if model.startswith("gpt-"):
        return {} if "diarize" in model else {"include[]": "logprobs"}
    return {"response_format": "verbose_json"}


def _fields(model: str, options: TranscribeOptions) -> dict[str, Any]:
    """Endpoints refuse what their model cannot do, so its name decides what is asked for."""
    fields: dict[str, Any] = {"model": model, "prompt": options.context()}
    if model.startswith("gpt-transcribe"):
        fields["languages[]"] = [language_code(each) for each in options.possible_languages]
    elif options.language:
        fields["language"] = language_code(options.language)
    return {name: value for name, value in fields.items() if value}


def _detected_language(reply: dict[str, Any]) -> str | None:
    listed = (each["code"] for each in reply.get("languages") or ())
    return next(listed, reply.get("language")) or None


def _confidence(reply: dict[str, Any]) -> float:
    """The mean token's probability. An endpoint that gives none is taken at its word."""
    scores = [token.get("logprob") for token in reply.get("logprobs") or ()]
    scores += [segment.get("avg_logprob") for segment in reply.get("segments") or ()]
    known = [min(score, 0) for score in scores if score is not None]
    return math.exp(fmean(known)) if known else 1.0
