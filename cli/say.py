"""`antiphon say`: text to an audio file, with no server."""

import sys
from contextlib import aclosing
from pathlib import Path
from typing import Any

import anyio
import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.engine.audio.encoders import CONTAINERS, FileFormat, encode_stream, encode_whole
from antiphon.engine.compute import Compute
from antiphon.engine.loading import open_compute, open_speaker
from antiphon.engine.runtime.text_files import read_text
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions

_STDOUT = Path("-")
_SHOWN = ("voice*", "pronunciations", "profile", "device", "tts*", "ref_*", "cache_dir", "threads")


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The file to write, or - to stream to standard output.  [default: speech.wav]",
)
@click.option(
    "--txt-prompts",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A text file to speak instead, each line to a file of its own.",
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the files of --txt-prompts.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(list(CONTAINERS)),
    help="By default the one that --output's suffix names, or wav.",
)
@click.option("--speed", type=click.FloatRange(0.25, 4), default=1.0, show_default=True)
@click.option("--seed", type=int, help="Makes the audio repeatable.")
@click.option("--language", "spoken_language", help="Picks a loaded voice of this language.")
@click.option("--style", help="How to speak, for voices that follow instructions.")
@settings_options(EngineSettings, shown=_SHOWN)
def say(
    words: tuple[str, ...],
    output: Path | None,
    txt_prompts: Path | None,
    output_dir: Path | None,
    file_format: FileFormat | None,
    speed: float,
    seed: int | None,
    spoken_language: str | None,
    style: str | None,
    **flags: Any,
) -> None:
    """Speak TEXT into an audio file."""
    file_format = file_format or _format_of(output)
    if txt_prompts and output_dir and not (words or output):
        prompts = enumerate(_read_prompts(txt_prompts), 1)
        texts = {output_dir / f"{number:04}.{file_format}": text for number, text in prompts}
    elif " ".join(words).strip() and not (txt_prompts or output_dir):
        texts = {output or Path(f"speech.{file_format}"): " ".join(words)}
    else:
        raise click.UsageError("give either TEXT [-o FILE], or --txt-prompts FILE --output-dir DIR")

    settings = load_settings(EngineSettings, flags)
    options = SpeechOptions(speed=speed, language=spoken_language, instructions=style, seed=seed)

    async def speak_all(compute: Compute) -> None:
        async with open_speaker(settings, compute) as speaker:
            for note in speaker.cast(options).notes:
                click.echo(f"note: {note}", err=True)
            for path, text in texts.items():
                await _write(speaker, compute, text, options, file_format, path)

    try:
        with open_compute(settings) as compute:
            anyio.run(speak_all, compute)
    except BrokenPipeError:
        raise  # The player was closed, which click takes quietly.
    except OSError as error:
        raise click.ClickException(str(error)) from error


async def _write(
    speaker: Speaker,
    compute: Compute,
    text: str,
    options: SpeechOptions,
    file_format: FileFormat,
    path: Path,
) -> None:
    async with aclosing(speaker.speak(text, options)) as chunks:
        audio = (chunk.audio async for chunk in chunks)
        if path == _STDOUT:
            async for piece in encode_stream(audio, file_format, compute):
                sys.stdout.buffer.write(piece)
                sys.stdout.buffer.flush()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(await encode_whole(audio, file_format, compute))
            click.echo(path)


def _format_of(output: Path | None) -> FileFormat:
    suffix = output.suffix[1:].lower() if output else ""
    suffix = {"": "wav", "ogg": "opus", "raw": "pcm"}.get(suffix, suffix)
    for name in CONTAINERS:
        if name == suffix:
            return name
    raise click.UsageError(f"cannot write .{suffix} files; choose from {', '.join(CONTAINERS)}")


def _read_prompts(path: Path) -> list[str]:
    text = read_text(path)
    prompts = [line.strip() for line in text.splitlines() if line.strip("\x1a\ufeff\u200b").strip()]
    if not prompts:
        raise click.ClickException(f"{path} holds no text")
    return prompts
