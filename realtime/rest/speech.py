"""POST /v1/audio/speech."""

import base64
import io
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, field_validator, model_validator
from starlette.requests import Request
from starlette.responses import Response

from antiphon.engine.audio.encoders import CONTAINERS, FileFormat, encode_stream, encode_whole
from antiphon.engine.audio.files import read_audio
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.compute import Compute, in_background
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.realtime.calls.agent import Pronunciations
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.base64_input import read_base64
from antiphon.realtime.http.errors import validate
from antiphon.realtime.rest.streaming import EVENT_STREAM, event, streamed

_LONGEST_REFERENCE_S = 60


class SpeechRequest(BaseModel):
    input: str = Field(max_length=4096)
    voice: str | None = None
    speed: float = Field(1.0, ge=0.25, le=4)
    language: str | None = None
    instructions: str | None = Field(None, max_length=4096)
    seed: int | None = None
    task_type: Literal["CustomVoice", "VoiceDesign", "Base"] | None = None
    ref_audio: str | None = None
    ref_text: str | None = Field(None, max_length=4096)
    pronunciations: Pronunciations = {}
    response_format: FileFormat = "mp3"
    sample_rate: Literal[8000, 16000, 24000, 48000] = 24000
    stream: bool | None = None
    stream_format: Literal["audio", "sse"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, body: Any) -> Any:
        if isinstance(body, dict):
            return {name: value for name, value in body.items() if value is not None}
        return body

    @field_validator("voice", mode="before")
    @classmethod
    def _voice_may_be_an_object(cls, voice: Any) -> Any:
        return voice.get("id", voice) if isinstance(voice, dict) else voice

    @field_validator("input")
    @classmethod
    def _input_is_not_blank(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("there is no text to speak")
        return text

    @property
    def streams(self) -> bool:
        """Unless told, every format streams that loses nothing by it."""
        if self.stream_format is not None:
            return True
        return (
            not CONTAINERS[self.response_format].states_length
            if self.stream is None
            else self.stream
        )


@asynccontextmanager
async def create_speech(request: Request) -> AsyncGenerator[Response]:
    speaker: Speaker = request.app.state.stages.speaker
    compute: Compute = request.app.state.stages.compute
    body = validate(SpeechRequest, await request.body())
    options = SpeechOptions(
        voice=body.voice,
        speed=body.speed,
        language=body.language,
        instructions=body.instructions,
        seed=body.seed,
        task_type=body.task_type,
        ref_audio=await _reference(body.ref_audio, compute) if body.ref_audio else None,
        ref_text=body.ref_text,
        pronunciations=tuple(body.pronunciations.items()),
    )
    casting = speaker.cast(options)
    headers = {"X-Antiphon-Voice": quote(casting.voice.name)}
    if casting.notes:
        headers["X-Antiphon-Fallback"] = quote("; ".join(casting.notes), safe=" ,;")
    media_type = CONTAINERS[body.response_format].media_type

    async with aclosing(speaker.speak(body.input, options, in_background)) as chunks:
        audio = (chunk.audio async for chunk in chunks)
        if not body.streams:
            file = await encode_whole(audio, body.response_format, compute, body.sample_rate)
            yield Response(file, 200, headers, media_type)
            return
        pieces = encode_stream(audio, body.response_format, compute, body.sample_rate)
        if body.stream_format == "sse":
            pieces = _events(pieces)
            media_type = EVENT_STREAM
        async with streamed(pieces, media_type, headers, "speech.audio.error") as response:
            yield response


async def _events(pieces: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    async with aclosing(pieces):
        async for piece in pieces:
            yield event("speech.audio.delta", audio=base64.b64encode(piece).decode())
    # Clients require the field, but nothing here is billed by the token.
    usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    yield event("speech.audio.done", usage=usage)


async def _reference(url: str, compute: Compute) -> Samples:
    """Only inline audio: a request never makes the server open a path or an address."""
    head, _, data = url.partition(",")
    try:
        if not (head.startswith("data:") and head.endswith(";base64")):
            raise ValueError("send the audio itself, as a base64 data: URL")
        file = io.BytesIO(await read_base64(data))
        return await read_audio(file, compute, OUTPUT_RATE, _LONGEST_REFERENCE_S)
    except ValueError as error:
        raise WireError(None, f"ref_audio: {error}", "ref_audio") from error
