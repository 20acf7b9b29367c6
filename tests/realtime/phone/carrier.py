"""A stand-in for a carrier, on the real app's ASGI interface. It plays audio as a line would."""

import base64
import json
from contextlib import asynccontextmanager

import anyio

from antiphon.engine.audio.pcm import PcmDecoder, encode
from tests.doubles.caller import Caller, serving

AGENTS = "/v1/phone/calls"
INCOMING = "realtime.call.incoming"
STARTS = {
    "twilio": {
        "streamSid": "MZ1",
        "callSid": "CA1",
        "customParameters": {"from": "+15550100"},
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
    },
    "telnyx": {
        "call_control_id": "CA1",
        "from": "+15550100",
        "media_format": {"encoding": "PCMU", "sample_rate": 8000, "channels": 1},
    },
}


class Carrier(Caller):
    encoding = "ulaw"
    delay_s = 0.0
    """How long audio takes from the carrier to the caller's ear."""

    def __init__(self, path, strict):
        super().__init__(path, strict=False)
        self.rate, self.chunks = 8000, 0
        self._played_until, self._marks = 0.0, []

    def tell(self, event, **body):
        self.send_frame(json.dumps({"event": event, event: body}))

    def media(self, audio):
        self.chunks += 1
        payload = base64.b64encode(encode(audio, self.encoding)).decode()
        place = {"chunk": str(self.chunks), "timestamp": str(20 * self.chunks)}
        return {"track": "inbound", "payload": payload, **place}

    async def append(self, audio):
        self.tell("media", **self.media(audio))

    async def take_frame(self, message):
        if message["type"] != "websocket.send":
            self.closed_at = self.now()
            return await super().take_frame(message)
        event = json.loads(message["text"])
        self.events.append(event | {"type": event["event"], "at": self.now()})
        if event["event"] == "media":
            self._played_until = max(self._played_until, self.now() + self.delay_s) + 0.02
        elif event["event"] == "mark":
            self._marks.append(event["mark"]["name"])
            self.tasks.start_soon(self._return_mark, self._marks[-1], self._played_until)
        elif event["event"] == "clear":
            self._played_until = 0.0
            while self._marks:
                self.tell("mark", name=self._marks.pop(0))
        return None

    async def _return_mark(self, name, at):
        await anyio.sleep(at - self.now())
        if name in self._marks:
            self._marks.remove(name)
            self.tell("mark", name=name)

    def frames(self):
        return [base64.b64decode(event["media"]["payload"]) for event in self.seen("media")]

    def heard_s(self):
        return (abs(PcmDecoder("ulaw").decode(b"".join(self.frames()))) > 0.05).sum() / 8000


@asynccontextmanager
async def dialling(server, carrier="twilio", microphone=True):
    async with server.connect(f"/v1/phone/{carrier}", kind=Carrier) as phone:
        phone.send_frame(json.dumps({"event": "connected", "version": "1.0.0"}))
        phone.tell("start", **STARTS[carrier])
        if microphone:
            phone.start_microphone(0.02)
        yield phone


@asynccontextmanager
async def calling(script=None, carrier="twilio", microphone=True, **settings):
    async with (
        serving(script, **{"phone_greeting": ""} | settings) as server,
        dialling(server, carrier, microphone) as phone,
    ):
        phone.server = server
        yield phone
