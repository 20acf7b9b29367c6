"""Talk to an Antiphon server: from a file, from text that the server voices, or live.

antiphon talk --input-wav question.wav
antiphon talk --say "What is the capital of France?"
antiphon talk
"""

import asyncio
import base64
import json
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from antiphon.clients import (
    OUTPUT_RATE,
    ClientError,
    DeviceSpeaker,
    DuplexClient,
    Event,
    Samples,
    Speaker,
    VirtualSpeaker,
    microphone,
    paced_chunks,
    read_audio,
    synthesize,
    write_wav,
)
from antiphon.clients.audio import INPUT_RATE, speech_span
from antiphon.clients.events import declined_because
from antiphon.clients.server import DEFAULT_URL
from antiphon.clients.terminal import errors_as_messages
from antiphon.demos.call_log import CallLog
from antiphon.demos.captions import Captions


@dataclass(frozen=True)
class Options:
    url: str
    api_key: str | None
    model: str | None
    voice: str | None
    instructions: str | None
    input_wav: Path | None
    say: str | None
    ref_audio: Path | None
    output_dir: Path
    chunk_ms: int
    timeout_s: float
    realtime_pacing: bool
    require_audio: bool


@click.command()
@click.option("--url", default=DEFAULT_URL, show_default=True, help="The server.")
@click.option("--api-key", envvar="ANTIPHON_API_KEY", show_envvar=True, help="If it wants one.")
@click.option("--model", help="The model to ask for.")
@click.option("--voice", help="The assistant's voice.")
@click.option("--instructions", help="The assistant's instructions.")
@click.option("--input-wav", type=Path, metavar="FILE", help="The question, in any audio format.")
@click.option("--say", metavar="TEXT", help="The question, for the server to voice first.")
@click.option("--ref-audio", type=Path, metavar="FILE", help="A voice, for models that copy one.")
@click.option("--output-dir", type=Path, metavar="DIR", default="out", show_default=True)
@click.option("--chunk-ms", type=click.IntRange(10, 5000), default=200, show_default=True)
@click.option(
    "--timeout-s",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    help="How long to wait for the server, and for the whole reply after the question.",
)
@click.option(
    "--realtime-pacing/--no-realtime-pacing",
    default=True,
    help="Send a file at the pace of speech (the default), or all at once.",
)
@click.option("--require-audio", is_flag=True, help="Fail if no audio comes back.")
def talk(**flags: Any) -> None:
    """Talk to a server. With no --input-wav or --say, on the microphone and speaker."""
    options = Options(**flags)
    if options.input_wav and options.say is not None:
        raise click.UsageError("give --input-wav or --say, not both")
    live = options.input_wav is None and options.say is None
    with errors_as_messages():
        if live:
            with suppress(KeyboardInterrupt):
                asyncio.run(talk_live(options))
        else:
            asyncio.run(ask_once(options))


async def ask_once(options: Options) -> None:
    """Streams one question, commits it, and waits for the whole answer."""
    question = await load_question(options)
    client = make_client(options, VirtualSpeaker())
    with recorded(options) as log:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow(client.events(), log))
            async with client:
                await send_question(client, question, options, log)
                events = client.events()
                log.mark_commit()
                await client.commit()
                try:
                    await asyncio.wait_for(until_answered(events), options.timeout_s)
                except TimeoutError:
                    late = f"the reply had not ended after {options.timeout_s:g} s (--timeout-s)"
                    raise ClientError(late) from None
    if options.require_audio and not len(log.audio()):
        raise ClientError("the server sent no audio")


async def talk_live(options: Options) -> None:
    """The microphone stays open while the assistant speaks, so it can be interrupted."""
    with DeviceSpeaker() as speaker, recorded(options) as log:
        client = make_client(options, speaker)
        events = client.events()
        async with client, asyncio.TaskGroup() as tasks:
            click.echo("Listening. Speak over a reply to interrupt it; Ctrl-C hangs up.")
            tasks.create_task(follow(events, log))
            await client.stream(microphone(chunk_ms=options.chunk_ms))


async def load_question(options: Options) -> Samples:
    if options.input_wav:
        return read_audio(options.input_wav)
    return await synthesize(
        options.url,
        options.say or "",
        rate=INPUT_RATE,
        api_key=options.api_key,
        timeout_s=options.timeout_s,
    )


def make_client(options: Options, speaker: Speaker) -> DuplexClient:
    settings: dict[str, Any] = {
        "model": options.model,
        "voice": options.voice,
        "instructions": options.instructions,
        "ref_audio": options.ref_audio and as_data_url(options.ref_audio),
    }
    return DuplexClient(
        options.url,
        api_key=options.api_key,
        speaker=speaker,
        timeout_s=options.timeout_s,
        reconnect_s=min(options.timeout_s, 30),
        **{name: value for name, value in settings.items() if value is not None},
    )


def as_data_url(recording: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        wav = Path(folder, "voice.wav")
        write_wav(wav, read_audio(recording, OUTPUT_RATE))
        return "data:audio/wav;base64," + base64.b64encode(wav.read_bytes()).decode()


async def send_question(
    client: DuplexClient, question: Samples, options: Options, log: CallLog
) -> None:
    if options.realtime_pacing:
        if span := speech_span(question, INPUT_RATE):
            log.mark_speech_end(in_s=span[1])
        await client.stream(paced_chunks(question, chunk_ms=options.chunk_ms))
    else:
        size = INPUT_RATE * options.chunk_ms // 1000
        for start in range(0, len(question), size):
            await client.send_audio(question[start : start + size])


async def follow(events: AsyncIterator[Event], log: CallLog) -> None:
    captions = Captions()
    try:
        async for event in events:
            log.add(event)
            captions.show(event)
    finally:
        captions.end_line()


async def until_answered(events: AsyncIterator[Event]) -> None:
    """After the commit, the server either finishes a reply or says that none is coming."""
    committed = False
    async for event in events:
        committed |= event["type"] == "input_audio_buffer.committed"
        status = event["response"]["status"] if event["type"] == "response.done" else None
        if status == "failed":
            error = (event["response"].get("status_details") or {}).get("error") or {}
            raise ClientError(f"the reply failed: {error.get('message', 'no reason given')}")
        if event["type"] == "client.reconnected" and not event["resumed"]:
            raise ClientError("the server lost the session before the reply ended")
        if committed and (status in ("completed", "incomplete") or declined_because(event)):
            return


@contextmanager
def recorded(options: Options) -> Iterator[CallLog]:
    """Saves what there is however the call ends. One that never began overwrites nothing."""
    folder = options.output_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClientError(f"cannot make the folder {folder}: {error.strerror}") from error
    log = CallLog()
    try:
        yield log
    finally:
        if log.events:
            summary = log.summary()
            write_wav(folder / "output.wav", log.audio())
            lines = "".join(json.dumps(event) + "\n" for event in log.events)
            (folder / "events.jsonl").write_text(lines)
            (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
            if summary["reply_ms"] is not None:
                since = summary["reply_measured_from"].replace("_", " ")
                ender = f"the {summary['turn_ended_by']} ended the turn"
                click.echo(f"Reply time: {summary['reply_ms']} ms from the {since} ({ender})")
            click.echo(f"Wrote {folder / 'output.wav'}, events.jsonl and summary.json")


if __name__ == "__main__":
    talk()
