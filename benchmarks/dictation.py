"""Plays names, numbers and spelled words into live calls at 8 kHz, and counts the exact ones.

    python -m benchmarks.dictation FOLDER --url ws://127.0.0.1:8000

FOLDER has a subfolder for each kind of clip, and each file is named for what must arrive, as in
"names/Anna Meyer.wav" or "numbers/4155550176.wav". The speaker may say other words around it.
"""

import asyncio
import base64
import json
import re
import time
from pathlib import Path

import click
import numpy as np
from websockets.asyncio.client import connect

from antiphon.clients.audio import read_audio
from antiphon.engine.audio.pcm import encode

RATE = 8000
CHUNK = RATE // 50
LINE_NOISE = 10 ** (-60 / 20)


async def turns_heard(url: str, clip: Path, instructions: str) -> list[str]:
    audio = np.pad(read_audio(clip, RATE), (RATE // 2, 3 * RATE))
    data = encode(audio + np.random.default_rng(0).normal(0, LINE_NOISE, len(audio)), "ulaw")
    heard = {
        "format": {"type": "audio/pcmu"},
        "transcription": {"language": "en"},
        "turn_detection": {"type": "semantic_vad", "create_response": False},
    }
    session = {"type": "realtime", "instructions": instructions, "audio": {"input": heard}}
    turns = []
    async with connect(f"{url}/v1/realtime", proxy=None) as socket:
        await socket.send(json.dumps({"type": "session.update", "session": session}))

        async def listen() -> None:
            async for message in socket:
                event = json.loads(message)
                if event["type"] == "error":
                    raise click.ClickException(event["error"]["message"])
                if event["type"].endswith("input_audio_transcription.completed"):
                    turns.append(event["transcript"])

        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(listen())
            began = time.monotonic()
            for start in range(0, len(data), CHUNK):
                await asyncio.sleep(began + (start + CHUNK) / RATE - time.monotonic())
                chunk = base64.b64encode(data[start : start + CHUNK]).decode()
                await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": chunk}))
            listening.cancel()
    return turns


def arrived(wanted: str, transcript: str) -> bool:
    """Case does not matter, and nor does the way in which a number is grouped."""
    if wanted.isdecimal():
        return re.sub(r"\D", "", transcript) == wanted
    return re.search(rf"\b{re.escape(wanted)}\b", transcript, re.I) is not None


async def run(url: str, kinds: list[Path], hinted: bool, callers: int) -> None:
    lines = asyncio.Semaphore(callers)

    async def call(clip: Path, instructions: str) -> list[str]:
        async with lines:
            return await turns_heard(url, clip, instructions)

    for kind in kinds:
        clips = sorted(kind.iterdir())
        instructions = "You take bookings."
        if hinted:
            instructions += f" Our guests are {', '.join(clip.stem for clip in clips)}."
        results = await asyncio.gather(*(call(clip, instructions) for clip in clips))
        exact = 0
        for clip, turns in zip(clips, results, strict=True):
            exact += (right := arrived(clip.stem, " ".join(turns)))
            if not right or len(turns) != 1:
                click.echo(f"  {clip.stem}: {' | '.join(turns)}")
        whole = sum(len(turns) == 1 for turns in results)
        click.echo(f"{kind.name}: {exact} of {len(clips)} exact, {whole} in one turn")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--url", default="ws://127.0.0.1:8000", show_default=True)
@click.option("--only", multiple=True, help="A subfolder's name.")
@click.option("--hinted", is_flag=True, help="List all the files' names in the instructions.")
@click.option("--callers", default=2, show_default=True, help="Calls at once.")
def main(folder: Path, url: str, only: tuple[str, ...], hinted: bool, callers: int) -> None:
    kinds = [each for each in sorted(folder.iterdir()) if not only or each.name in only]
    asyncio.run(run(url, kinds, hinted, callers))


if __name__ == "__main__":
    main()
