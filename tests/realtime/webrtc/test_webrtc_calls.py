"""WebRTC calls from aiortc, on loopback, with scripted stages."""

import json
import sys
from contextlib import aclosing, asynccontextmanager

import anyio
import psutil
import pytest
from aiortc.sdp import SessionDescription
from openai import AsyncOpenAI
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from antiphon.realtime.webrtc import negotiation
from benchmarks.ways_in.callers import WebRtcCaller
from tests.doubles.caller import AUDIO, DONE, TRANSCRIBED
from tests.doubles.receptionist import INTERRUPTION, REQUEST, receptionist
from tests.doubles.stages import COUNT, Script, tones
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


@pytest.mark.parametrize("label", ["realtime-channel", ""])
async def test_webrtc_takes_the_first_data_channel_whatever_its_label(label):
    async with serving() as server, aclosing(Caller(label)) as caller:
        second = caller.connection.createDataChannel("oai-events")
        await caller.accept((await server.http("POST", CALLS, content=await caller.offer())).text)
        caller.send("session.update", session={"type": "realtime", "instructions": "Heard."})
        assert (await caller.until("session.updated"))["session"]["instructions"] == "Heard."
        await eventually(lambda: second.readyState == "closed")


async def test_webrtc_asks_for_redundancy_and_declines_video():
    async with serving() as server, aclosing(Caller()) as caller:
        caller.connection.addTransceiver("video", "sendonly")
        answer = (await server.http("POST", CALLS, content=await caller.offer())).text
    (opus,) = SessionDescription.parse(answer).media[0].rtp.codecs
    assert opus.parameters == {"useinbandfec": 1}
    assert "a=inactive" in answer.partition("m=video")[2]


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
