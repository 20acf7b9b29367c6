"""Greets, hears a question, and edits the history, as a LiveKit agent does."""

import asyncio
import json
import sys

import aiohttp
from livekit import rtc
from livekit.plugins.openai.realtime import RealtimeModel
from microphone import Microphone


async def listen(generation):
    reply = {"text": "", "audio_s": 0}
    async for message in generation.message_stream:
        async for frame in message.audio_stream:
            reply["audio_s"] += frame.duration
        async for text in message.text_stream:
            reply["text"] += text
    return reply


async def main(url, question):
    report, generations, microphone = {"errors": [], "heard": []}, asyncio.Queue(), Microphone()
    async with aiohttp.ClientSession() as http:
        session = RealtimeModel(base_url=f"{url}/v1", api_key="any", http_session=http).session()
        session.on("error", lambda error: report["errors"].append(repr(error)))
        session.on(
            "input_audio_transcription_completed",
            lambda event: event.is_final and report["heard"].append(event.transcript),
        )
        await session.update_instructions("Answer in one short sentence.")
        report["greeting"] = await listen(await session.generate_reply(instructions="Say hello."))

        async def push(data):
            session.push_audio(rtc.AudioFrame(data, 24_000, 1, len(data) // 2))

        session.on("generation_created", lambda event: generations.put_nowait(event))
        feeding = asyncio.create_task(microphone.feed(push))
        await asyncio.sleep(1)
        microphone.say(question)
        report["answer"] = await listen(await generations.get())
        session.interrupt()
        context = session.chat_ctx.copy()
        del context.items[0]
        context.add_message(role="user", content="Thank you.")
        await session.update_chat_ctx(context)
        report["history"] = [(item.role, item.text_content) for item in session.chat_ctx.items]
        feeding.cancel()
        await session.aclose()
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
