"""`antiphon transcribe`: an audio file to text, with no server."""

import dataclasses
import io
import json
from collections.abc import AsyncIterator
from typing import Any, BinaryIO

import anyio
import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.asr.recording import Passage, merge_deltas, transcribe_recording
from antiphon.engine.asr.subtitles import to_srt, to_vtt
from antiphon.engine.audio.files import read_audio
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.compute import Compute
from antiphon.engine.loading import open_compute, open_recognizer
from antiphon.engine.settings import EngineSettings


def _to_json(passages: list[Passage]) -> str:
    text = "".join(passage.text for passage in passages)
    segments = [dataclasses.asdict(passage) for passage in passages]
    return json.dumps({"text": text, "segments": segments}, ensure_ascii=False) + "\n"


_RENDERERS = {"json": _to_json, "srt": to_srt, "vtt": to_vtt}


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--format",
    "text_format",
    type=click.Choice(["text", *_RENDERERS]),
    default="text",
    show_default=True,
)
@click.option("--language", "spoken_language", help="An ISO 639-1 code. By default, detected.")
@click.option("--prompt", help="Names and terms that the recording holds.")
@settings_options(EngineSettings, shown=("profile", "device", "asr*", "cache_dir", "threads"))
def transcribe(
    file: BinaryIO, text_format: str, spoken_language: str | None, prompt: str | None, **flags: Any
) -> None:
    """Print the words spoken in FILE, or in standard input for -."""
    settings = load_settings(EngineSettings, flags)
    source = file if file.seekable() else io.BytesIO(file.read())
    options = TranscribeOptions(spoken_language, prompt, word_times=text_format != "text")

    async def run(compute: Compute) -> None:
        audio = await read_audio(source, compute)
        async with open_recognizer(settings, compute) as recognizer:
            deltas = transcribe_recording(audio, recognizer, SileroVad(), compute, options)
            await _print(deltas, text_format)

    with open_compute(settings) as compute:
        anyio.run(run, compute)


async def _print(deltas: AsyncIterator[Passage], text_format: str) -> None:
    if text_format == "text":
        async for delta in deltas:
            click.echo(delta.text, nl=False)
        click.echo()
    else:
        passages = merge_deltas([delta async for delta in deltas])
        click.echo(_RENDERERS[text_format](passages), nl=False)
