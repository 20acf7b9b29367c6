"""LiveKit's GPT-Live model, behind the adapter through which its agents use it."""

import asyncio
import json
import sys

import aiohttp
from livekit import rtc
from livekit.agents import llm
from livekit.plugins.openai.realtime import GPTLiveModel
from microphone import Microphone

report = {"errors": [], "heard": [], "replies": [], "calls": []}


@llm.function_tool
async def clock() -> str:
    """The time."""
    return "12:00"


async def follow(session, generation):
    async for message in generation.message_stream:
        report["replies"].append("")
        async for text in message.text_stream:
            report["replies"][-1] += text
    async for call in generation.function_stream:
        report["calls"].append(call.name)
        context = session.chat_ctx
        output = await clock()
        context.insert(llm.FunctionCallOutput(call_id=call.call_id, output=output, is_error=False))
        await session.update_chat_ctx(context)


async def until_said(word):
    while not any(word in reply for reply in report["replies"]):
        await asyncio.sleep(0.05)


async def main(url, request, interruption):
    microphone = Microphone()
    async with aiohttp.ClientSession() as http, asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        model = GPTLiveModel(base_url=f"{url}/v1", api_key="any", http_session=http)
        session = llm.DuplexRealtimeAdapter(model).session()
        session.on("error", lambda error: report["errors"].append(repr(error)))
        session.on("generation_created", lambda event: tasks.create_task(follow(session, event)))
        session.on(
            "input_audio_transcription_completed",
            lambda event: event.is_final and report["heard"].append(event.transcript),
        )
        # As an AgentSession does at its start.
        await session._update_session(instructions="Be brief.", tools=[clock])

        async def push(data):
            session.push_audio(rtc.AudioFrame(data, 24_000, 1, len(data) // 2))

        feeding = tasks.create_task(microphone.feed(push))
        await session.generate_reply(instructions="Greet the caller.")
        await asyncio.sleep(1)
        microphone.say(request)
        await until_said("six")  # Any sooner, it would be the rest of the request.
        microphone.say(interruption)
        await until_said("noon")
        await asyncio.sleep(1)
        feeding.cancel()
        await session.aclose()
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
