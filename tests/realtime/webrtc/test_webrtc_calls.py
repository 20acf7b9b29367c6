"""WebRTC calls from aiortc, on loopback, with scripted stages."""

import json
import socket
import sys
from contextlib import aclosing, asynccontextmanager

import anyio
import numpy as np
import psutil
import pytest
from aioice import stun
from aiortc.codecs.opus import OpusEncoder
from anyio.abc import SocketAttribute
from av import AudioFrame
from openai import AsyncOpenAI
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from antiphon.realtime.webrtc import connection, negotiation, opus
from benchmarks.ways_in.callers import WebRtcCaller
from tests.doubles.caller import AUDIO, DONE, TRANSCRIBED, pcm
from tests.doubles.receptionist import INTERRUPTION, REQUEST, receptionist
from tests.doubles.stages import COUNT, Script, tones, words_in
from tests.realtime.sockets import eventually, in_order, serving

pytestmark = pytest.mark.anyio

CALLS = "/v1/realtime/calls"
STARTED, STOPPED, CLEARED = (f"output_audio_buffer.{e}" for e in ("started", "stopped", "cleared"))
KEY = {"Authorization": "Bearer key"}


class Caller(WebRtcCaller):
    def send(self, kind, **fields):
        self.channel.send(json.dumps({"type": kind, **fields}))

    def types(self):
        return [event["type"] for event in self.events]

    async def until(self, kind, count=1):
        await eventually(lambda: self.types().count(kind) >= count)
        return [event for event in self.events if event["type"] == kind][count - 1]


@asynccontextmanager
async def calling(server, headers=None):
    async with aclosing(Caller()) as caller:
        response = await server.http("POST", CALLS, content=await caller.offer(), headers=headers)
        assert response.status_code == 201 and response.headers["content-type"] == "application/sdp"
        caller.location = response.headers["location"]
        await caller.accept(response.text)
        yield caller


def udp_ports():
    return psutil.Process().net_connections("udp")


async def test_webrtc_carries_a_turn_and_a_barge_in_and_frees_all_at_the_end():
    script = receptionist()
    async with serving(script) as server:
        async with calling(server) as caller:
            await caller.first_sound(after=await caller.say(tones(REQUEST, 24_000)))
            await anyio.sleep(1.3)  # Any sooner, it would be the rest of the request.
            await caller.first_sound(after=await caller.say(tones(INTERRUPTION, 24_000)))
            await caller.until(STOPPED)
            assert {port.laddr.ip for port in udp_ports()} == {"127.0.0.1"}
        await eventually(lambda: server.metric("sessions") == 0 and not udp_ports())
    for event in caller.events:
        TypeAdapter(RealtimeServerEvent).validate_python(event)
    first = ("response.content_part.added", STARTED, DONE, CLEARED, "conversation.item.truncated")
    assert in_order(caller.types(), "session.created", TRANSCRIBED, *first, STARTED, DONE, STOPPED)
    assert AUDIO not in caller.types()
    (_, cut), question = script.llm.prompt()[-2:]
    assert COUNT.startswith(cut) and "twenty" not in cut and question == ("user", INTERRUPTION)


async def test_webrtc_by_the_sdk_with_a_sideband_a_clear_and_a_hang_up():
    async with (
        serving(api_key="key") as server,
        aclosing(Caller()) as caller,
        AsyncOpenAI(api_key="key", base_url=f"http://127.0.0.1:{server.port}/v1") as sdk,
    ):
        session = {"type": "realtime", "instructions": "From the form."}
        answer = await sdk.realtime.calls.create(sdp=await caller.offer(), session=session)
        call_id = answer.response.headers["location"].rpartition("/")[2]
        async with server.connect(f"/v1/realtime?call_id={call_id}", KEY) as sideband:
            # Asked for before the caller has connected, and not lost.
            await sideband.send("response.create", response={"say": COUNT})
            await anyio.sleep(0.5)
            assert STARTED not in sideband.types()
            await caller.accept(answer.text)
            await caller.first_sound(after=0)
            caller.send("output_audio_buffer.clear")
            await sideband.until(CLEARED)
            await caller.until(CLEARED)
            await sdk.realtime.calls.hangup(call_id)
            assert await sideband.closed() == 1000
        await eventually(lambda: caller.connection.connectionState == "closed")
        assert (await server.http("POST", f"{CALLS}/{call_id}/hangup", headers=KEY)).is_error
    assert caller.events[0]["session"]["instructions"] == "From the form."
    assert sideband.statuses() == ["cancelled"] and sideband.spoken().startswith("one")


async def test_webrtc_takes_a_client_secret_from_another_site_and_is_admitted_and_drained():
    site = "https://app.example"
    async with serving(api_key="key", allow_origins=[site], max_sessions=1) as server:
        body = {"session": {"instructions": "From the secret."}}
        minted = await server.http("POST", "/v1/realtime/client_secrets", json=body, headers=KEY)
        headers = {"Authorization": f"Bearer {minted.json()['value']}", "Origin": site}
        assert (await server.http("POST", CALLS, content="v=0")).status_code == 401
        async with calling(server, headers) as caller, aclosing(Caller()) as second:
            full = await server.http("POST", CALLS, content=await second.offer(), headers=headers)
            await server.app.state.switchboard.drain()
            assert (await caller.until("error"))["error"]["code"] == "server_shutdown"
    assert caller.events[0]["session"]["instructions"] == "From the secret."
    assert full.status_code == 429 and full.json()["error"]["code"] == "resource_exhausted"
    assert full.headers["access-control-expose-headers"] == "Location"


async def test_webrtc_never_probes_an_offered_address_and_gives_up_on_a_silent_client(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 0.7)
    with socket.socket(type=socket.SOCK_DGRAM) as bait:
        bait.bind(("127.0.0.1", 0))
        bait.setblocking(False)
        candidate = f"a=candidate:9 1 udp 2130706431 127.0.0.1 {bait.getsockname()[1]} typ host"
        async with serving() as server:
            async with aclosing(Caller()) as caller:
                offer = (await caller.offer()).replace("a=end-of-candidates", candidate)
            assert candidate in offer
            assert (await server.http("POST", CALLS, content=offer)).status_code == 201
            await eventually(lambda: server.metric("sessions") == 0 and len(udp_ports()) == 1)
        with pytest.raises(BlockingIOError):
            bait.recv(2000)


async def test_webrtc_advertises_the_public_address_and_declines_video():
    async with serving(webrtc_public_ip="127.0.0.9") as server, aclosing(Caller()) as caller:
        caller.connection.addTransceiver("video", "sendonly")
        answer = (await server.http("POST", CALLS, content=await caller.offer())).text
    assert {line.split()[4] for line in answer.splitlines() if "=candidate" in line} == {
        "127.0.0.9"
    }
    assert "a=inactive" in answer.partition("m=video")[2]


async def test_webrtc_asks_the_operators_stun_server_and_tells_clients_of_it_and_of_the_relay():
    async def reflect(udp):
        async for data, sender in udp:
            asked = stun.parse_message(data)
            reply = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, asked.transaction_id)
            reply.attributes["XOR-MAPPED-ADDRESS"] = ("127.0.0.9", 4321)
            await udp.sendto(bytes(reply), *sender)

    async with await anyio.create_udp_socket(local_host="127.0.0.1") as udp:
        stun_url = f"stun:127.0.0.1:{udp.extra(SocketAttribute.local_port)}"
        relay = {"webrtc_turn_url": "turn:127.0.0.1:1", "webrtc_turn_login": "17:me:secret"}
        async with (
            serving(api_key="key", webrtc_stun_url=stun_url, **relay) as server,
            aclosing(Caller()) as caller,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(reflect, udp)
            answer = await server.http("POST", CALLS, content=await caller.offer(), headers=KEY)
            assert (await server.http("GET", CALLS)).status_code == 401
            told = (await server.http("GET", CALLS, headers=KEY)).json()
            tasks.cancel_scope.cancel()
    assert "127.0.0.9 4321 typ srflx" in answer.text
    turn = {"urls": "turn:127.0.0.1:1", "username": "17:me", "credential": "secret"}
    assert told == {"installed": True, "ice_servers": [{"urls": stun_url}, turn]}


def test_webrtc_silence_stays_silent_and_speech_after_it_is_whole():
    encoder, decoder = opus.Encoder(24_000), opus.Decoder()
    sent = np.concatenate([tones("one", 24_000), np.zeros(24_000), tones("two one", 24_000)])
    frames = sent[: len(sent) // 480 * 480].reshape(-1, 480)
    heard = b"".join(decoder.decode(bytes(encoder.encode(pcm(frame)))) for frame in frames)
    audio = np.frombuffer(heard, "<i2")[::3] / 32768
    assert words_in(audio) == ["one", "two", "one"] and abs(audio[8000:19_000]).max() < 0.001
    assert decoder.decode(b"\xff\xff") == b""


def test_webrtc_hears_both_sides_of_a_stereo_sender_as_mono():
    sides = np.stack(
        [np.pad(tones("one", 48_000), (0, 12_000)), np.pad(tones("two", 48_000), (12_000, 0))]
    )
    frame = AudioFrame.from_ndarray((sides.T * 32767).astype("<i2").reshape(1, -1), "s16", "stereo")
    frame.sample_rate, frame.pts = 48_000, 0
    payloads, _ = OpusEncoder().encode(frame)
    audio = np.frombuffer(b"".join(map(opus.Decoder().decode, payloads)), "<i2")[::3] / 32768
    assert words_in(audio) == ["one", "two"]


async def test_webrtc_fills_lost_packets_so_that_the_input_keeps_its_clock(monkeypatch):
    add, dropped = negotiation._InOrder.add, []

    def lossy(buffer, packet, **options):
        if packet.sequence_number % 10 < 2:
            dropped.append(packet)
            return False, []
        return add(buffer, packet, **options)

    async with serving(Script()) as server, calling(server) as caller:
        await caller.say(tones("hello", 24_000))
        await caller.until(DONE)
        first_end = await caller.say(tones("alpha", 24_000))
        await caller.until(DONE, 2)
        monkeypatch.setattr(negotiation._InOrder, "add", lossy)
        await anyio.sleep(2)
        monkeypatch.undo()
        second_end = await caller.say(tones("alpha", 24_000))
        await caller.until(DONE, 3)
    starts = [e["audio_start_ms"] for e in caller.events if e["type"].endswith("speech_started")]
    assert len(dropped) > 20
    assert starts[-1] - starts[-2] == pytest.approx(1000 * (second_end - first_end), abs=70)


async def test_webrtc_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiortc", None)
    async with serving() as server:
        response = await server.http("POST", CALLS, content="v=0")
        assert not (await server.http("GET", CALLS)).json()["installed"]
    assert response.status_code == 501 and "antiphon[webrtc]" in response.text
