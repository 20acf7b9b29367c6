"""Asks the first question, and any second one over the reply to it."""

import asyncio
import json
import sys

from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner
from microphone import Microphone

report = {"events": [], "errors": [], "zones": [], "audio_bytes": 0}


@function_tool
def local_time(zone: str) -> str:
    """Tells the time."""
    report["zones"].append(zone)
    return "half past nine"


async def main(url, question, interruption=None):
    agent = RealtimeAgent("Assistant", tools=[local_time] if interruption else [])
    config = {"url": f"{url}/v1/realtime", "api_key": "any"}
    microphone, turns_left = Microphone(), 3 if interruption else 1
    async with await RealtimeRunner(agent).run(model_config=config) as session:
        feeding = asyncio.create_task(microphone.feed(session.send_audio))
        microphone.say(question)
        async for event in session:
            report["events"].append(event.type)
            if event.type == "error":
                report["errors"].append(repr(event.error))
                break
            if event.type == "history_updated":
                messages = [item for item in event.history if item.type == "message"]
                report["history"] = [
                    (item.role, "".join(part.transcript or "" for part in item.content))
                    for item in messages
                ]
            elif event.type == "audio":
                report["audio_bytes"] += len(event.audio.data)
                if interruption and report["audio_bytes"] > 72_000:
                    microphone.say(interruption)
                    interruption = None
            elif event.type == "agent_end" and not (turns_left := turns_left - 1):
                break
        feeding.cancel()
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
