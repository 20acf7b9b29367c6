"""Real peers' habits, and what goes wrong between two messages, on virtual time."""

import struct
from logging import WARNING

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.pcm import encode
from antiphon.realtime.phone.sip.endpoint import Endpoint
from tests.doubles.stages import COUNT, NOISE, Script, replying, tones
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.phone.asking import Asked
from tests.realtime.phone.carrier import AGENTS, INCOMING
from tests.realtime.phone.sip.network import PHONE, sip_server
from tests.realtime.phone.sip.test_incoming import said
from tests.realtime.phone.sip.test_outgoing import ACCOUNT, CHALLENGE, TRUNK, dial


def hang_up(phone):
    (call,) = phone.server.app.state.switchboard._calls.values()
    call.end("client_close")


@on_virtual_time
async def test_a_caller_who_sends_no_packets_in_silence_is_answered_promptly():
    script = replying("It is noon.", "Sunny.")
    async with sip_server(script) as phone:
        phone._send_audio = anyio.sleep_forever
        await phone.invite()
        began = anyio.current_time()
        for words in ("what time is it", "what is the weather"):
            heard_s = phone.heard_s()
            speech = tones(words, 8000)
            for frame in np.pad(speech, (800, 800 + -len(speech) % 160)).reshape(-1, 160):
                phone.rtp(0, round((anyio.current_time() - began) * 8000), encode(frame, "ulaw"))
                await anyio.sleep(0.02)
            await anyio.sleep(1.2)
            assert phone.heard_s() > heard_s
            await anyio.sleep(3)
    assert said(script) == ["what time is it", "what is the weather"]


@pytest.mark.parametrize("hold", [True, False])
@on_virtual_time
async def test_a_far_end_that_vanishes_in_mid_reply_does_not_keep_its_slot(hold):
    async with sip_server(replying(COUNT), idle_timeout_s=20, phone_idle_s=0) as phone:
        await phone.invite()
        await phone.say("count")
        await anyio.sleep(2)
        if hold:
            await phone.invite(sdp=phone.sdp(extra="a=sendonly\r\n"))
        phone.network.loses = lambda *_: True
        await anyio.sleep(60)
        assert phone.server.metric("sessions") == 0


@on_virtual_time
async def test_a_long_hold_is_not_taken_for_a_silent_caller():
    async with sip_server() as phone:
        await phone.invite()
        await phone.say("hello")
        await anyio.sleep(4)
        heard_s = phone.heard_s()
        await phone.invite(sdp=phone.sdp(extra="a=sendonly\r\n"))
        await anyio.sleep(60)
        await phone.invite()
        await anyio.sleep(5)
        assert phone.server.metric("sessions") == 1 and phone.heard_s() == heard_s


@pytest.mark.parametrize("offer", [True, False])
@on_virtual_time
async def test_a_call_that_begins_on_hold_is_greeted_once_it_can_hear(offer):
    async with sip_server(phone_greeting="Good day.") as phone:
        held = phone.sdp(extra="a=inactive\r\n")
        await phone.invite(**{"sdp": held} if offer else {"sdp": "", "answer": held})
        await anyio.sleep(3)
        await phone.invite()
        await anyio.sleep(3)
    assert phone.heard_s() == pytest.approx(0.6, abs=0.05)


@on_virtual_time
async def test_audio_follows_a_move_behind_nat_although_the_old_port_still_sends():
    async with sip_server() as phone:
        await phone.invite(sdp=phone.sdp(host="10.0.0.5"))
        await anyio.sleep(1)
        other = phone.another(PHONE, 5080)
        await phone.invite(sdp=other.sdp(host="10.0.0.5"))
        await anyio.sleep(0.1)
        phone.network.loses = lambda data, source, target: source == phone.audio_address
        other._hear_from(f"m=audio {phone.audio_target[1]}")
        await anyio.sleep(1)
    assert len(other.packets) > 40


@on_virtual_time
async def test_a_bye_is_repeated_until_the_network_is_back():
    async with sip_server() as phone:
        await phone.invite()
        await anyio.sleep(1)
        phone.network.loses = lambda *_: True
        hang_up(phone)
        await anyio.sleep(10)
        phone.network.loses = lambda *_: False
        phone.respond(await phone.next("BYE"), 200)


@pytest.mark.parametrize("first", [180, 407])
@on_virtual_time
async def test_a_call_that_is_called_off_before_any_response_does_not_ring_on(first):
    async with sip_server(**TRUNK, **ACCOUNT, sip_register=False) as pbx:
        dial(pbx)
        invite = await pbx.next("INVITE")
        hang_up(pbx)
        await anyio.sleep(5)
        # A CANCEL that came before its INVITE would be refused, and the telephone would ring on.
        assert "CANCEL" not in pbx.kinds()
        pbx.respond(invite, first, f"Proxy-Authenticate: {CHALLENGE}")
        await pbx.next("CANCEL" if first == 180 else "ACK")
        await anyio.sleep(1)
    assert {each["CSeq"] for each in pbx.messages if each.kind == "INVITE"} == {invite["CSeq"]}


@pytest.mark.parametrize("when", ["answer", "hang-up"])
@on_virtual_time
async def test_losing_the_route_to_one_peer_ends_only_that_call(when, monkeypatch):
    def no_route(self, peer):
        raise OSError(101, "Network is unreachable")

    async with sip_server(**TRUNK) as pbx:
        dial(pbx)
        await pbx.pick_up()
        await anyio.sleep(when == "hang-up")
        with monkeypatch.context() as patch:
            patch.setattr(Endpoint, "address_for", no_route)
            if when == "hang-up":
                hang_up(pbx)
            await anyio.sleep(5)
        assert pbx.server.metric("sessions") == 0
        assert (await pbx.another().invite()).kind == "200"


@on_virtual_time
async def test_a_transfer_that_succeeds_after_its_time_releases_the_line(ended):
    async with sip_server(**TRUNK, ring_s=5) as phone, phone.server.connect(AGENTS) as agent:
        await anyio.sleep(0.1)
        await phone.invite()
        route = f"/v1/realtime/calls/{(await agent.until(INCOMING))['call_id']}/refer"
        transfer = Asked(phone, route, target_uri="tel:+15550123")
        phone.respond(await phone.next("REFER"), 202)
        assert (await transfer.response()).status_code == 424
        phone.request("NOTIFY", "Event: refer", body="SIP/2.0 200 OK\r\n")
        phone.respond(await phone.next("BYE", within_s=3), 200)
    assert ended() == ["transferred"]


@on_virtual_time
async def test_keys_by_info_may_be_spelled_in_other_ways():
    script = Script()
    async with sip_server(script) as phone:
        await phone.invite()
        for body in ("Signal= 1\r\nDuration=100", "signal=10\r\n", "5", "Signal=16", "Signal=11"):
            phone.request("INFO", body=body)
            await anyio.sleep(0.2)
        await anyio.sleep(1)
    assert said(script) == ["(Pressed on the keypad: 1*5#)"]


@on_virtual_time
async def test_a_refresh_without_an_offer_leaves_our_description_as_it_is():
    async with sip_server() as phone:
        first = await phone.invite()
        phone.request("UPDATE")
        assert (await phone.next()).kind == "200"
        assert (await phone.invite()).body == first.body


@on_virtual_time
async def test_an_offer_may_be_one_part_of_several():
    async with sip_server() as phone:
        parts = ["Content-Type: application/sdp\r\n\r\n" + phone.sdp(), "\r\n\x01\x10\x49\r\n"]
        body = "".join(f"--b\r\n{part}" for part in parts) + "--b--\r\n"
        answer = await phone.invite("content-type: Multipart/Mixed;boundary=b", sdp=body)
    assert answer.kind == "200"


@pytest.mark.parametrize("hello", [True, False])
@on_virtual_time
async def test_the_click_of_a_handset_does_not_hold_up_the_greeting(hello):
    async with sip_server(**TRUNK) as pbx:
        dial(pbx, greeting="Good day.")
        await pbx.pick_up()
        await pbx.say(NOISE)
        await anyio.sleep(2)
        if hello:
            await pbx.say("hello")
        await anyio.sleep(1.8)
        assert pbx.heard_s() == pytest.approx(0.6, abs=0.02)


@on_virtual_time
async def test_a_bye_reaches_a_caller_behind_nat_between_two_private_networks():
    async with sip_server() as phone:
        await phone.invite("Contact: <sip:phone@172.17.0.2>")
        await anyio.sleep(1)
        hang_up(phone)
        bye = await phone.next("BYE")
        phone.respond(bye, 200)
    assert bye.first == "BYE sip:phone@172.17.0.2 SIP/2.0"


@on_virtual_time
async def test_a_port_on_loopback_says_why_it_cannot_call_out(caplog):
    async with sip_server(sip_host="127.0.0.1", allow_numbers=["sip:*"]) as phone:
        placed = await dial(phone, to="sip:desk@pbx.example").response()
    assert placed.json()["status"] == "unreachable" and not phone.messages
    assert any("--sip-host" in each.message for each in caplog.records if each.levelno >= WARNING)


@pytest.mark.parametrize("jump", ["source", "number", "timestamp"])
@on_virtual_time
async def test_packets_may_last_30_ms_and_their_numbering_may_start_anew(jump):
    script = Script()
    async with sip_server(script) as phone:
        phone._send_audio = anyio.sleep_forever
        await phone.invite(sdp=phone.sdp(extra="a=ptime:30\r\n"))
        speech = np.pad(tones("what time is it", 8000), (8000, 8000))
        for index, frame in enumerate(speech.reshape(-1, 240)):
            fields = {"number": index, "timestamp": 240 * index, "source": 7}
            fields[jump] += 50_000 * (index > 20)
            packet = struct.pack("!BBHII", 0x80, 0, *fields.values()) + encode(frame, "ulaw")
            phone.network.send(packet, phone.audio_address, phone.audio_target)
            await anyio.sleep(0.03)
    assert said(script) == ["what time is it"]
