"""A voice agent with one tool, which can be interrupted and then answers the new question.

python demos/barge_in_agent.py                          # the server voices both questions
python demos/barge_in_agent.py first.wav second.wav     # your recordings
python demos/barge_in_agent.py --live                   # microphone and speaker
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from antiphon.clients import (
    ClientError,
    DeviceSpeaker,
    DuplexClient,
    Event,
    Samples,
    Speaker,
    Tool,
    ToolCall,
    VirtualSpeaker,
    microphone,
    paced_chunks,
    read_audio,
    synthesize,
)
from antiphon.clients.audio import INPUT_RATE
from antiphon.clients.server import DEFAULT_URL
from antiphon.clients.terminal import errors_as_messages, printable
from antiphon.demos.captions import Captions

INSTRUCTIONS = "You are a friendly voice assistant. Tell stories at length; keep answers short."
QUESTIONS = ("Tell me a long story about a fox.", "Wait, what time is it in Tokyo?")
INTERRUPT_AFTER_MS = 1000
PATIENCE_S = 120


async def tell_time(call: ToolCall) -> str:
    # A slow tool would also watch `call.interrupted`, which is set if the caller speaks up.
    click.echo(f"[tool: local_time {printable(call.arguments)}]")
    return datetime.now(ZoneInfo(call.arguments["zone"])).strftime("%A, %H:%M")


LOCAL_TIME = Tool(
    name="local_time",
    description="The current day and time in a time zone.",
    parameters={
        "type": "object",
        "properties": {"zone": {"type": "string", "description": "Such as Europe/Paris"}},
        "required": ["zone"],
    },
    handler=tell_time,
)


def make_agent(url: str, api_key: str | None, speaker: Speaker) -> DuplexClient:
    return DuplexClient(
        url, api_key=api_key, speaker=speaker, tools=[LOCAL_TIME], instructions=INSTRUCTIONS
    )


async def show_captions(agent: DuplexClient, events: AsyncIterator[Event]) -> None:
    if not agent.capabilities.get("supports_tools"):
        click.echo(
            "This server's model cannot call tools, so the agent runs without its clock.\n"
            "For one that can: antiphon serve --llm-url http://localhost:11434/v1 --llm-model NAME"
        )
    captions = Captions()
    async for event in events:
        captions.show(event)


async def run_live(url: str, api_key: str | None) -> None:
    with DeviceSpeaker() as speaker:
        async with make_agent(url, api_key, speaker) as agent, asyncio.TaskGroup() as tasks:
            tasks.create_task(show_captions(agent, agent.events()))
            await agent.say("Hello! Ask me for a story, and interrupt me whenever you like.")
            await agent.stream(microphone())


async def run_scripted(url: str, api_key: str | None, files: tuple[Path, ...]) -> None:
    questions = [read_audio(file) for file in files] or [
        await synthesize(url, text, rate=INPUT_RATE, api_key=api_key) for text in QUESTIONS
    ]
    speaker = VirtualSpeaker()
    async with asyncio.TaskGroup() as tasks, make_agent(url, api_key, speaker) as agent:
        tasks.create_task(show_captions(agent, agent.events()))
        try:
            await asyncio.wait_for(play_the_caller(agent, speaker, *questions), PATIENCE_S)
        except TimeoutError:
            raise ClientError(f"the agent had not answered after {PATIENCE_S} s") from None


async def play_the_caller(
    agent: DuplexClient, speaker: Speaker, first: Samples, second: Samples
) -> None:
    await agent.stream(paced_chunks(first))
    await agent.commit()
    async for reply in agent.responses():
        while not reply.done and speaker.played_ms(reply.id) < INTERRUPT_AFTER_MS:
            await asyncio.sleep(0.05)
        if reply.transcript and not reply.interrupted:
            break

    await agent.stream(paced_chunks(second))
    await agent.commit()
    async for reply in agent.responses():
        if await reply.wait() == "failed":
            raise ClientError(f"the reply failed: {reply.error}")
        # A reply that only calls the tool has no words; the spoken one follows it.
        if reply.transcript and not reply.interrupted:
            break


@click.command()
@click.argument("files", nargs=-1, type=Path)
@click.option("--url", default=DEFAULT_URL, show_default=True)
@click.option("--api-key", envvar="ANTIPHON_API_KEY", show_envvar=True)
@click.option("--live", is_flag=True, help="Use the microphone and speaker.")
def main(files: tuple[Path, ...], url: str, api_key: str | None, live: bool) -> None:
    """Ask the first of two FILES, and interrupt the answer with the second."""
    if len(files) not in ((0,) if live else (0, 2)):
        raise click.UsageError("give two recordings, or none, or --live")
    with errors_as_messages(), suppress(KeyboardInterrupt):
        asyncio.run(run_live(url, api_key) if live else run_scripted(url, api_key, files))


if __name__ == "__main__":
    main()
