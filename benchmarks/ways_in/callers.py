"""A caller for each way in. All send 20 ms of audio at a time, and note when sound would play."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
import httpx
import numpy as np
from aiortc import MediaStreamTrack, RTCPeerConnection, RTCSessionDescription
from aiortc.rtp import RtpPacket
from av import Packet
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from antiphon.engine.audio.pcm import PcmDecoder, Samples, encode, silence
from antiphon.engine.audio.resample import resample
from antiphon.realtime.webrtc import negotiation, opus

CHUNK_S = 0.02
_LOUD = 0.02


class Sound(NamedTuple):
    start: float
    end: float
    audio: Samples


class Caller:
    """A microphone and a loudspeaker, on the event loop's clock."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self.played: list[Sound] = []
        self._unsent = silence()
        self._next_chunk_at: float | None = None

    async def say(self, speech: Samples) -> float:
        """Takes audio at 24 kHz. Returns the time at which its last loud sample was spoken."""
        audio = resample(speech, 24_000, self.rate)
        self._unsent = audio
        began = (self._next_chunk_at or anyio.current_time()) - CHUNK_S
        while len(self._unsent):
            await anyio.sleep(CHUNK_S)
        return began + np.flatnonzero(np.abs(audio) > _LOUD)[-1] / self.rate

    async def next_chunk(self) -> Samples:
        self._next_chunk_at = self._next_chunk_at or anyio.current_time()
        await anyio.sleep_until(self._next_chunk_at)
        self._next_chunk_at += CHUNK_S
        size = round(CHUNK_S * self.rate)
        chunk, self._unsent = self._unsent[:size], self._unsent[size:]
        return np.pad(chunk, (0, size - len(chunk)))

    def play(self, audio: Samples, rate: int) -> None:
        now = asyncio.get_running_loop().time()
        start = max(now, self.played[-1].end if self.played else 0)
        self.played.append(Sound(start, start + len(audio) / rate, audio))

    def flush(self) -> None:
        self.played = [sound for sound in self.played if sound.start < anyio.current_time()]

    def sounds(self, after: float) -> list[Sound]:
        late = (sound for sound in self.played if sound.start > after)
        return [sound for sound in late if np.abs(sound.audio).max(initial=0) > _LOUD]

    async def first_sound(self, after: float, within_s: float = 60) -> float:
        with anyio.fail_after(within_s):
            while not (sounds := self.sounds(after)):
                await anyio.sleep(0.05)
        start, end, audio = sounds[0]
        return start + (end - start) * np.flatnonzero(np.abs(audio) > _LOUD)[0] / len(audio)

    async def wait_for_quiet(self, quiet_s: float = 1.5) -> None:
        while self.sounds(after=anyio.current_time() - quiet_s):
            await anyio.sleep(0.1)


Event = dict[str, Any]


@asynccontextmanager
async def _over_socket(
    caller: Caller,
    socket: ClientConnection,
    wrap: Callable[[Samples], Event],
    take: Callable[[Event], None],
) -> AsyncIterator[Caller]:
    async def send() -> None:
        with suppress(ConnectionClosed):
            while True:
                await socket.send(json.dumps(wrap(await caller.next_chunk())))

    async def receive() -> None:
        async for message in socket:
            take(json.loads(message))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send)
        tasks.start_soon(receive)
        yield caller
        tasks.cancel_scope.cancel()


def _text(audio: Samples, encoding: Any = "pcm16") -> str:
    return base64.b64encode(encode(audio, encoding)).decode()


def _samples(text: str, encoding: Any = "pcm16") -> Samples:
    return PcmDecoder(encoding).decode(base64.b64decode(text))


@asynccontextmanager
async def realtime(url: str) -> AsyncIterator[Caller]:
    caller = Caller(24_000)

    def wrap(audio: Samples) -> Event:
        return {"type": "input_audio_buffer.append", "audio": _text(audio)}

    def take(event: Event) -> None:
        if event["type"] == "response.output_audio.delta":
            caller.play(_samples(event["delta"]), caller.rate)

    async with (
        connect(f"{url}/v1/realtime", proxy=None) as socket,
        _over_socket(caller, socket, wrap, take),
    ):
        yield caller


@asynccontextmanager
async def live(url: str) -> AsyncIterator[Caller]:
    caller = Caller(24_000)

    def wrap(audio: Samples) -> Event:
        return {"type": "session.input_audio.append", "audio": _text(audio)}

    def take(event: Event) -> None:
        if event["type"] == "session.output_audio.delta":
            caller.play(_samples(event["delta"]), caller.rate)

    async with connect(f"{url}/v1/live/sessions", proxy=None) as socket:
        # With no tools, like the other ways. A client delegation would add one to the prompt.
        session = {"model": "any", "delegation": {"type": "responses"}}
        await socket.send(json.dumps({"type": "session.start", "session": session}))
        async with _over_socket(caller, socket, wrap, take):
            yield caller


@asynccontextmanager
async def telephone(carrier: str, url: str) -> AsyncIterator[Caller]:
    caller = Caller(8_000)
    chunks = iter(range(1, 10**9))

    def wrap(audio: Samples) -> Event:
        chunk = next(chunks)
        place = {"chunk": str(chunk), "timestamp": str(20 * chunk)}
        return {"event": "media", "media": {"payload": _text(audio, "ulaw"), **place}}

    async def return_mark(event: Event, at: float) -> None:
        await anyio.sleep_until(at)
        with suppress(ConnectionClosed):
            await socket.send(json.dumps(event))

    def take(event: Event) -> None:
        if event["event"] == "media":
            caller.play(_samples(event["media"]["payload"], "ulaw"), caller.rate)
        elif event["event"] == "mark":
            marks.start_soon(return_mark, event, caller.played[-1].end)
        elif event["event"] == "clear":
            caller.flush()

    async with (
        connect(f"{url}/v1/phone/{carrier}", proxy=None) as socket,
        anyio.create_task_group() as marks,
    ):
        start = {"streamSid": "MZ1"} if carrier == "twilio" else {}
        await socket.send(json.dumps({"event": "start", "start": start}))
        async with _over_socket(caller, socket, wrap, take):
            yield caller
        marks.cancel_scope.cancel()


class _Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self, caller: Caller) -> None:
        super().__init__()
        self._caller = caller
        self._encoder = opus.Encoder(caller.rate)

    async def recv(self) -> "Packet[Any]":
        return self._encoder.encode(encode(await self._caller.next_chunk()))


class WebRtcCaller(Caller):
    """aiortc on loopback. Like the other callers it has no jitter buffer, which a browser adds.

    It shares the server's cores, so it uses the server's light codecs in place of aiortc's.
    """

    def __init__(self, label: str = "oai-events") -> None:
        super().__init__(opus.RTP_RATE)
        self.events: list[Event] = []
        self.connection: RTCPeerConnection = negotiation.new_connection()
        self.sender = self.connection.addTrack(_Microphone(self))
        self._decoder = opus.Decoder()
        negotiation.divert(self.connection.getReceivers()[0], self._hear)
        self.channel = self.connection.createDataChannel(label)
        self.channel.on("message", lambda text: self.events.append(json.loads(text)))

    async def offer(self, host: str = "127.0.0.1") -> str:
        negotiation.bind_to(self.connection, [host])
        await self.connection.setLocalDescription()
        return self.connection.localDescription.sdp

    async def accept(self, answer: str) -> None:
        await self.connection.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        with anyio.fail_after(20):
            while not self.events:
                await anyio.sleep(0.01)

    async def aclose(self) -> None:
        await asyncio.shield(self.connection.close())

    def _hear(self, packet: RtpPacket) -> None:
        audio = PcmDecoder("pcm16").decode(self._decoder.decode(packet.payload, packet.timestamp))
        # A WebRTC receiver that has fallen behind catches up during silence.
        behind = self.played and self.played[-1].end > anyio.current_time() + CHUNK_S / 2
        if len(audio) and (not behind or np.abs(audio).max() > _LOUD / 10):
            self.play(audio, self.rate)


@asynccontextmanager
async def webrtc(url: str, host: str = "127.0.0.1") -> AsyncIterator[Caller]:
    async with aclosing(WebRtcCaller()) as caller, httpx.AsyncClient(trust_env=False) as http:
        calls = url.replace("ws", "http", 1) + "/v1/realtime/calls"
        response = await http.post(calls, content=await caller.offer(host), timeout=60)
        await caller.accept(response.raise_for_status().text)
        yield caller
