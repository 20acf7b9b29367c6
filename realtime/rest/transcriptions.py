"""POST /v1/audio/transcriptions."""

import io
import math
import zlib
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.asr.recording import Passage, merge_deltas, transcribe_recording
from antiphon.engine.asr.subtitles import to_srt, to_vtt
from antiphon.engine.asr.word_times import TimedWord
from antiphon.engine.audio.files import read_audio
from antiphon.engine.audio.pcm import INPUT_RATE
from antiphon.engine.errors import InvalidInput
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import is_multipart
from antiphon.realtime.http.errors import validate
from antiphon.realtime.rest.streaming import EVENT_STREAM, event, streamed


class TranscriptionRequest(BaseModel):
    language: str | None = Field(None, max_length=32)
    languages: tuple[Annotated[str, Field(max_length=32)], ...] = ()
    prompt: str | None = Field(None, max_length=8192)
    keywords: tuple[Annotated[str, Field(max_length=80)], ...] = ()
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    timestamp_granularities: list[Literal["segment", "word"]] = []
    stream: bool = False


@asynccontextmanager
async def create_transcription(request: Request) -> AsyncGenerator[Response]:
    stages = request.app.state.stages
    settings = request.app.state.settings
    body, file = await _read_form(request)
    if body.stream and body.response_format not in ("json", "text"):
        raise WireError(None, "stream: only the json and text formats can stream", "stream")
    wants_words = "word" in body.timestamp_granularities
    if wants_words and body.response_format != "verbose_json":
        param = "timestamp_granularities"
        raise WireError(None, f"{param}: word times need the verbose_json format", param)
    word_times = wants_words or body.response_format in ("srt", "vtt")
    languages = body.languages or ((body.language,) if body.language else settings.language)
    options = TranscribeOptions.among(languages, body.prompt, body.keywords)
    options = replace(options, word_times=word_times)
    stages.recognizer.check(options)
    try:
        audio = await read_audio(file, stages.compute, max_seconds=settings.max_audio_s)
    except InvalidInput as error:
        raise WireError(None, f"file: {error}", "file") from error

    deltas = transcribe_recording(audio, stages.recognizer, stages.vad, stages.compute, options)
    async with aclosing(deltas):
        if body.stream:
            async with streamed(_events(deltas), EVENT_STREAM) as response:
                yield response
        else:
            passages = merge_deltas([delta async for delta in deltas])
            rendered = await stages.compute.run_light(
                partial(_render, passages, len(audio) / INPUT_RATE, body)
            )
            if any(passage.words_estimated for passage in passages):
                rendered.headers["X-Antiphon-Fallback"] = "word times are estimates"
            yield rendered


async def _read_form(request: Request) -> tuple[TranscriptionRequest, io.BytesIO]:
    # Any other form has no file, and a URL-encoded one is slow to decode.
    if not is_multipart(request):
        raise _no_file()
    try:
        async with request.form(max_files=1, max_fields=128) as form:
            upload = form.get("file")
            if not isinstance(upload, UploadFile):
                raise _no_file()
            fields: dict[str, Any] = {name: value for name, value in form.items() if value}
            for name in ("timestamp_granularities", "languages", "keywords"):
                fields[name] = [
                    each for each in form.getlist(f"{name}[]") + form.getlist(name) if each
                ]
            # A copy, since a decoding job that is abandoned can outlive the form's file.
            return validate(TranscriptionRequest, fields), io.BytesIO(await upload.read())
    except HTTPException as error:
        raise WireError(None, f"the form cannot be read: {error.detail}") from error
    except FormParserError as error:
        raise WireError(None, "the form is not valid multipart data") from error


def _no_file() -> WireError:
    return WireError(None, "file: send the audio as a multipart file", "file")


async def _events(deltas: AsyncGenerator[Passage]) -> AsyncGenerator[bytes]:
    text = ""
    async for delta in deltas:
        text += delta.text
        yield event("transcript.text.delta", delta=delta.text)
    yield event("transcript.text.done", text=text)


def _render(passages: Sequence[Passage], duration_s: float, body: TranscriptionRequest) -> Response:
    text = "".join(passage.text for passage in passages)
    match body.response_format:
        case "json":
            return JSONResponse({"text": text})
        case "text":
            return PlainTextResponse(text + "\n")
        case "srt":
            return PlainTextResponse(to_srt(passages))
        case "vtt":
            return PlainTextResponse(to_vtt(passages), media_type="text/vtt")
        case "verbose_json":
            verbose = {
                "task": "transcribe",
                "language": body.language or _main_language(passages),
                "duration": duration_s,
                "text": text,
                "segments": [_segment(*numbered) for numbered in enumerate(passages)],
            }
            if "word" in body.timestamp_granularities:
                verbose["words"] = [_word(word) for passage in passages for word in passage.words]
            return JSONResponse(verbose)


def _word(word: TimedWord) -> dict[str, Any]:
    """As OpenAI gives them: without the space and the punctuation around them."""
    bare = word.text.strip(' .,;:!?…¡¿"“”«»()。，、；！？') or word.text.strip()
    return {"word": bare, "start": round(word.start_s, 3), "end": round(word.end_s, 3)}


def _main_language(passages: Sequence[Passage]) -> str:
    characters = Counter[str]()
    for passage in passages:
        characters[passage.language or ""] += len(passage.text)
    return max(characters, key=characters.__getitem__, default="")


def _segment(number: int, passage: Passage) -> dict[str, Any]:
    text = passage.text.encode()
    return {
        "id": number,
        "start": round(passage.start_s, 3),
        "end": round(passage.end_s, 3),
        "text": passage.text,
        "avg_logprob": math.log(max(passage.confidence, 1e-9)),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        # Whisper's internals. Typed clients require them, and other recognizers have none.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
