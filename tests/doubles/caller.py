"""A caller on the real app's ASGI interface, with a microphone and a speaker."""

import base64
import itertools
import json
import math
from contextlib import asynccontextmanager

import anyio
import httpx
import numpy as np
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from antiphon.realtime.app import create_app
from antiphon.realtime.settings import ServerSettings
from tests.doubles.stages import Script, tones

GA, DUPLEX = "/v1/realtime", "/v1/realtime?duplex=1"
AUDIO, DONE = "response.output_audio.delta", "response.done"
STARTED, COMMITTED = "input_audio_buffer.speech_started", "input_audio_buffer.committed"
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
NOT_TRANSCRIBED = "conversation.item.input_audio_transcription.failed"
CALLED = "response.function_call_arguments.done"
_GA_EVENT = TypeAdapter(RealtimeServerEvent)


def pcm(audio):
    return (audio * 32767).astype("<i2").tobytes()


def user_text(text, **fields):
    content = [{"type": "input_text", "text": text}]
    return {"type": "message", "role": "user", "content": content, **fields}


class Server:
    def __init__(self, app):
        self.app = app

    async def health(self):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as client:
            return (await client.get("http://127.0.0.1/health")).json()

    async def post(self, path, **request):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as client:
            return await client.post(f"http://127.0.0.1{path}", **request)

    def metric(self, name, **labels):
        return self.app.state.metrics.registry.get_sample_value(f"antiphon_{name}", labels) or 0

    @asynccontextmanager
    async def connect(self, path=GA, headers=(), kind=None):
        """A bare socket. `kind` is a subclass of Caller, for another protocol."""
        caller = (kind or Caller)(path, strict=path == GA and not headers)
        route, _, query = path.partition("?")
        scope = {
            "type": "websocket",
            "path": route,
            "query_string": query.encode(),
            "headers": [(b"host", b"127.0.0.1"), *headers],
            "extensions": {"websocket.http.response": {}},
        }
        async with anyio.create_task_group() as caller.tasks:
            caller.tasks.start_soon(self.app, scope, caller.next_frame, caller.take_frame)
            try:
                yield caller
            finally:
                caller.drop(1000)

    @asynccontextmanager
    async def call(self, path=GA, headers=(), microphone=True, **session):
        async with self.connect(path, headers) as caller:
            # Pure tones are no test of an echo canceller, which has tests of its own.
            taking = {"echo_cancellation": False} | session.pop("turn_taking", {})
            await caller.send("session.update", session={"turn_taking": taking, **session})
            await caller.until("session.updated")
            if microphone:
                caller.start_microphone()
            yield caller


@asynccontextmanager
async def serving(script=None, **settings):
    app = create_app(ServerSettings(**settings), (script or Script()).load)
    async with app.router.lifespan_context(app):
        yield Server(app)


@asynccontextmanager
async def calling(script=None, path=GA, settings=None, **session):
    async with serving(script, **settings or {}) as server, server.call(path, **session) as caller:
        caller.server = server
        yield caller


class Caller:
    def __init__(self, path, strict):
        self.rate = 16_000 if "duplex" in path else 24_000
        self.events, self.close_code = [], None
        self.muted, self.reading, self.delay_next_s = False, True, 0.0
        self.room = lambda start_s, size: 0.0
        """What else the microphone picks up."""
        self._strict, self._dropped = strict, False
        self._frames, self._unread = anyio.create_memory_object_stream(math.inf)
        self._frames.send_nowait({"type": "websocket.connect"})
        self._began = anyio.current_time()
        self._mic, self._mic_began = np.zeros(0, "f"), None
        self._mic_scope = anyio.CancelScope()

    def now(self):
        return anyio.current_time() - self._began

    async def next_frame(self):
        return await self._unread.receive()

    async def take_frame(self, message):
        if not self.reading:
            await anyio.sleep_forever()
        if message["type"] == "websocket.close":
            self.close_code = message["code"]
        elif message["type"] == "websocket.send" and not self._dropped:
            event = json.loads(message["text"])
            if self._strict:
                _GA_EVENT.validate_python(event)
            self.events.append(event | {"at": self.now()})

    def drop(self, code=1006):
        self._dropped = True
        self._mic_scope.cancel()
        self._frames.send_nowait({"type": "websocket.disconnect", "code": code})

    def send_frame(self, text):
        self._frames.send_nowait({"type": "websocket.receive", "text": text})

    async def send(self, kind, **fields):
        self.send_frame(json.dumps({"type": kind, **fields}))

    async def append(self, data, **fields):
        data = data if isinstance(data, bytes) else pcm(data)
        await self.send(
            "input_audio_buffer.append", audio=base64.b64encode(data).decode(), **fields
        )

    async def ask(self, text="Count.", **response):
        await self.send("conversation.item.create", item=user_text(text))
        await self.send("response.create", response=response)

    async def request(self, kind, answer, **fields):
        count = len(self.seen(answer))
        await self.send(kind, **fields)
        return await self.until(answer, count + 1)

    async def refusal(self, kind, **fields):
        return (await self.request(kind, "error", **fields))["error"]

    def start_microphone(self, chunk_s=0.2):
        self._mic_began = self.now()
        self.tasks.start_soon(self._capture, round(chunk_s * self.rate))

    async def _capture(self, size):
        sent = 0
        with self._mic_scope:
            while True:
                await anyio.sleep_until(self._began + self._mic_began + (sent + size) / self.rate)
                delay_s, self.delay_next_s = self.delay_next_s, 0.0
                await anyio.sleep(delay_s)
                chunk = np.zeros(size, "f")
                spoken = self._mic[sent : sent + size]
                chunk[: len(spoken)] = spoken
                chunk += self.room(self._mic_began + sent / self.rate, size)
                sent += size
                if not self.muted:
                    await self.append(chunk.clip(-1, 1))

    def start_saying(self, speech):
        """Takes words or samples, and returns when the speech will end."""
        audio = tones(speech, self.rate) if isinstance(speech, str) else speech
        start = round((self.now() - self._mic_began) * self.rate)
        self._mic = np.concatenate([np.pad(self._mic, (0, start))[:start], audio])
        return self.now() + len(audio) / self.rate

    async def say(self, text):
        end = self.start_saying(text)
        await anyio.sleep(end - self.now())
        return end

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def types(self):
        return [event["type"] for event in self.events]

    async def until(self, kind, count=1, within_s=90):
        deadline = self.now() + within_s
        while len(self.seen(kind)) < count:
            assert self.now() < deadline, f"no {kind} in {self.types()[-12:]}; {self.seen('error')}"
            await anyio.sleep(0.01)
        return self.seen(kind)[count - 1]

    def transcripts(self):
        return [event["transcript"] for event in self.seen(TRANSCRIBED)]

    def statuses(self):
        return [event["response"]["status"] for event in self.seen(DONE)]

    def spoken(self):
        return "".join(e["delta"] for e in self.seen("response.output_audio_transcript.delta"))

    def playback(self, kind=AUDIO):
        """(start, end, samples) of each delta, played back to back."""
        cursor, played = 0.0, []
        for event in self.seen(kind):
            audio = np.frombuffer(base64.b64decode(event["delta"]), "<i2") / 32768
            start = max(cursor, event["at"])
            cursor = start + len(audio) / 24_000
            played.append((start, cursor, audio))
        return played

    def gaps(self):
        played = self.playback()
        gaps = (after[0] - before[1] for before, after in itertools.pairwise(played))
        return [gap for gap in gaps if gap > 0.005]


def side_response(**metadata):
    """A request for text beside the conversation, marked so that its events can be told apart."""
    marked = {"side": "yes", **metadata}
    return {"conversation": "none", "output_modalities": ["text"], "metadata": marked}


def is_side(event):
    return "side" in (event["response"]["metadata"] or {})


def tool_result(call_id, output="Sunny"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def assert_responses_are_well_formed(caller):
    """One at a time, each created once and done once, and nothing of one outside its span."""
    beside = {e["response"]["id"] for e in caller.seen("response.created") if is_side(e)}
    assert sorted(beside) == sorted(e["response"]["id"] for e in caller.seen(DONE) if is_side(e))
    open_id, finished = None, set()
    for event in caller.events:
        if event.get("response_id", event.get("response", {}).get("id")) in beside:
            continue
        if event["type"] == "response.created":
            assert open_id is None and event["response"]["id"] not in finished
            open_id = event["response"]["id"]
        elif event["type"] == DONE:
            assert event["response"]["id"] == open_id
            finished.add(open_id)
            open_id = None
        elif event["type"].startswith("response.") and "response_id" in event:
            assert event["response_id"] == open_id
    assert open_id is None
