"""A Live client on the real app's ASGI interface. It checks each event against OpenAI's types."""

import base64
from contextlib import asynccontextmanager

from openai.types.live import ServerEvent
from pydantic import TypeAdapter

from tests.doubles.caller import Caller, pcm, serving

LIVE = "/v1/live/sessions"
AUDIO = "session.output_audio.delta"
HEARD, SAID = "session.input_transcript.delta", "session.output_transcript.delta"
DELEGATED = "session.delegation.created"
CLOCK = {"type": "function", "name": "clock", "parameters": {"type": "object"}}
RESPONSES = {"type": "responses", "responses": {"model": "thinker", "tools": [CLOCK]}}
_EVENT = TypeAdapter(ServerEvent)


class LiveCaller(Caller):
    async def take_frame(self, message):
        if message["type"] == "websocket.send":
            _EVENT.validate_json(message["text"])
        await super().take_frame(message)

    async def append(self, data):
        audio = base64.b64encode(data if isinstance(data, bytes) else pcm(data)).decode()
        await self.send("session.input_audio.append", audio=audio)

    async def add_context(self, kind, content, delegation_id=None):
        request = f"session.{kind}.append"
        return await self.request(
            request, f"{request}ed", content=content, delegation_id=delegation_id
        )

    def text(self, kind=SAID):
        return "".join(event["delta"] for event in self.seen(kind))

    def speech(self):
        """(start, end) of each delta that is not silent, as a player would play it."""
        return [(start, end) for start, end, audio in self.playback(AUDIO) if audio.any()]

    def wrapped(self):
        return [event["event"] for event in self.seen("response.event")]


@asynccontextmanager
async def calling(script=None, microphone=True, **session):
    async with serving(script) as server, server.connect(LIVE, kind=LiveCaller) as caller:
        caller.server = server
        await caller.request("session.start", "session.started", session={"model": "m", **session})
        if microphone:
            caller.start_microphone(0.1)
        yield caller
