"""Calls that ring here over SIP, on virtual time."""

import random
import struct

import anyio
import numpy as np
import pytest
from pydantic import ValidationError

from antiphon.engine.audio.pcm import PcmDecoder, encode
from antiphon.realtime.phone.codecs import open_codec
from antiphon.realtime.settings import ServerSettings
from tests.doubles.stages import COUNT, Script, replying, tones
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.phone.carrier import AGENTS, INCOMING
from tests.realtime.phone.sip.network import PHONE, SERVER, digest, sip_server


def said(script):
    return [text for role, text in script.llm.prompt() if role == "user"]


@on_virtual_time
async def test_a_call_is_greeted_answered_and_hung_up_and_leaves_no_port_open():
    script = replying("It is noon.")
    async with sip_server(script, phone_greeting="Good day.") as phone:
        ports = set(phone.network.ports)
        answer = await phone.invite("Record-Route: <sip:near;lr>", "Record-Route: <sip:far;lr>")
        await anyio.sleep(2)
        await phone.say("what time is it")
        await anyio.sleep(3)
        phone.request("BYE")
        assert (await phone.next()).kind == "200"
        await anyio.sleep(0.1)
        assert phone.server.metric("sessions") == 0 and set(phone.network.ports) == ports
    assert answer.all("Record-Route") == ["<sip:near;lr>", "<sip:far;lr>"]
    assert "RTP/AVP 0 96\r\n" in answer.body and "BYE" not in phone.kinds()
    assert script.llm.prompt() == [("assistant", "Good day."), ("user", "what time is it")]
    assert phone.heard_s() == pytest.approx(1.5, abs=0.01)
    steps = np.diff([struct.unpack("!HI", packet[2:8]) for packet in phone.packets], axis=0)
    assert {tuple(step) for step in steps} == {(1, 160)}


@on_virtual_time
async def test_an_interruption_silences_the_line_and_cuts_the_history():
    script = replying(COUNT, "Sunny.")
    async with sip_server(script) as phone:
        await phone.invite()
        await phone.say("count")
        await anyio.sleep(3)
        await phone.say("what is the weather")
        await anyio.sleep(4)
    kept = script.llm.prompt()[-2][1]
    assert COUNT.startswith(kept) and abs(phone.heard_s() - 0.3 * (len(kept.split()) + 1)) < 0.35


@on_virtual_time
async def test_g722_carries_wideband_audio_both_ways():
    script, codec = replying("It is noon."), open_codec("G722")
    async with sip_server(script) as phone:
        phone._send_audio = anyio.sleep_forever
        answer = await phone.invite(sdp=phone.sdp("18 9 0"))
        for index, frame in enumerate(np.pad(tones("hello"), (0, 60_000)).reshape(-1, 320)):
            phone.rtp(9, 160 * index, codec.encode(frame))
            await anyio.sleep(0.02)
    assert "RTP/AVP 9\r\n" in answer.body and said(script) == ["hello"]
    assert {len(payload) for payload in phone.payloads(9)} == {160}
    heard = PcmDecoder().decode(codec.decode(b"".join(phone.payloads(9))))
    assert (abs(heard) > 0.05).sum() / 16_000 == pytest.approx(0.9, abs=0.05)


@on_virtual_time
async def test_each_key_counts_once_whether_it_comes_by_rtp_or_by_info():
    script = Script()
    async with sip_server(script) as phone:
        await phone.invite()
        for index, key in enumerate("11"):
            await anyio.sleep(0.2)
            phone.press(key, 1600 * index)
        phone.request("INFO", body="Signal=#\r\nDuration=160\r\n")
        await anyio.sleep(1)
    assert said(script) == ["(Pressed on the keypad: 11#)"]


@pytest.mark.parametrize("hold", [{"extra": "a=sendonly\r\n"}, {"host": "0.0.0.0"}])
@on_virtual_time
async def test_on_hold_the_reply_waits_and_the_music_is_not_heard(hold):
    script = replying(COUNT)
    async with sip_server(script) as phone:
        first = await phone.invite()
        await phone.say("count")
        await anyio.sleep(2)
        await phone.invite(sdp=phone.sdp(**hold))
        sent = len(phone.packets)
        await phone.say("what is the weather")
        await anyio.sleep(40)
        assert len(phone.packets) == sent
        last = await phone.invite()
        await anyio.sleep(6)
    assert len(script.llm.requests) == 1 and phone.heard_s() > 5.7
    assert first.body.split("m=")[1] == last.body.split("m=")[1]


@on_virtual_time
async def test_a_call_may_begin_without_an_offer_and_move_to_another_codec_and_address():
    async with sip_server() as phone:
        offer = await phone.invite(sdp="", answer=phone.sdp())
        await anyio.sleep(1)
        assert "RTP/AVP 9 0 8 101" in offer.body and len(phone.payloads(0)) > 40
        assert (await phone.invite(sdp=phone.sdp("18"))).kind == "488"
        other = phone.another("192.0.2.9")
        phone.network.loses = lambda data, source, target: source == phone.audio_address
        assert (await phone.invite(sdp=other.sdp("9"))).kind == "200"
        await anyio.sleep(1)
    assert len(other.payloads(9)) > 40


@on_virtual_time
async def test_audio_goes_to_where_it_comes_from_behind_nat_and_a_strangers_is_ignored():
    script = Script()
    async with sip_server(script) as phone:
        await phone.invite(sdp=phone.sdp(host="10.0.0.5"))
        await anyio.sleep(0.1)
        frames = tones("what is the weather", 8000).reshape(-1, 160)
        strangers = [phone.another("192.0.2.9"), phone.another(PHONE, 5080)]
        for index, frame in enumerate(frames):
            for stranger in strangers:
                stranger.audio_target = phone.audio_target
                stranger.rtp(0, 160 * index, encode(frame, "ulaw"))
            await anyio.sleep(0.02)
        await phone.say("hello")
        await anyio.sleep(3)
    assert said(script) == ["hello"] and phone.heard_s() > 0.5
    assert not any(stranger.packets for stranger in strangers)


@on_virtual_time
async def test_lost_and_repeated_messages_make_one_call_that_still_ends():
    async with sip_server(max_call_s=5) as phone:
        lost = []

        def loses_the_first_of_each(data, source, target):
            kind = data[:11]
            is_first = kind in (b"SIP/2.0 200", b"BYE sip:pho") and kind not in lost
            lost.extend([kind] * is_first)
            return is_first

        phone.network.loses = loses_the_first_of_each
        phone.request("INVITE", body=phone.sdp())
        phone.network.send(phone.sent, phone.address, SERVER)
        phone.other = (await phone.next("200"))["To"]
        phone.request("ACK")
        phone.respond(await phone.next("BYE"), 200)
        await anyio.sleep(40)
        assert phone.server.metric("sessions_started_total") == 1
    assert len(lost) == 2 and [phone.kinds().count(kind) for kind in ("200", "BYE")] == [1, 1]


@on_virtual_time
async def test_a_caller_who_never_acknowledges_is_hung_up_on():
    async with sip_server(phone_idle_s=0) as phone:
        phone.request("INVITE", body=phone.sdp())
        await phone.next("BYE", within_s=33)
        assert phone.server.metric("sessions") == 0


@on_virtual_time
async def test_a_full_server_is_busy_and_a_draining_one_hangs_up():
    async with sip_server(max_sessions=1) as phone:
        await phone.invite()
        assert (await phone.another().invite()).kind == "486"
        phone.tasks.start_soon(phone.server.app.state.switchboard.drain)
        phone.respond(await phone.next("BYE"), 200)
        assert (await phone.another(port=5080).invite()).kind == "503"


@on_virtual_time
async def test_the_call_rings_until_an_agent_accepts_or_rejects_it_or_the_caller_gives_up():
    script = Script()
    async with sip_server(script) as phone, phone.server.connect(AGENTS) as agent:

        async def ring(port, count):
            caller = phone.another(port=port)
            caller.request("INVITE", "X-Room: 12", "Authorization: secret", body=caller.sdp())
            await anyio.sleep(1)
            assert caller.kinds() == ["180"]
            event = await agent.until(INCOMING, count)
            return caller, f"/v1/realtime/calls/{event['data']['call_id']}", event

        await anyio.sleep(0.1)
        caller, route, event = await ring(5070, 1)
        await phone.server.post(f"{route}/reject", json={"status_code": 486})
        assert (await caller.next()).kind == "486"
        caller, route, _ = await ring(5080, 2)
        caller.request("CANCEL")
        assert [(await caller.next()).kind for _ in range(2)] == ["200", "487"]
        await anyio.sleep(0.1)
        assert (await phone.server.post(f"{route}/accept", json={})).status_code == 404
        caller, route, _ = await ring(5090, 3)
        await phone.server.post(f"{route}/accept", json={"type": "realtime", "instructions": "Hi."})
        answer = await caller.next(within_s=0.1)
        caller._hear_from(answer.body)
        await caller.say("hello")
        await anyio.sleep(2)
    assert script.llm.requests[-1].instructions == "Hi."
    assert (event["from"], event["to"], event["carrier"]) == ("+15550100", "+15550199", "sip")
    headers = {header["name"]: header["value"] for header in event["data"]["sip_headers"]}
    assert headers["X-Room"] == "12" and "Authorization" not in headers


@on_virtual_time
async def test_only_listed_addresses_may_call_and_only_the_far_end_may_hang_up():
    async with sip_server() as phone:
        stranger = phone.another("192.0.2.9")
        assert (await stranger.invite()).kind == "403"
        await phone.invite()
        stranger.call_id, stranger.other, stranger.number = phone.call_id, "<sip:a@b>;tag=x", 9
        stranger.request("BYE")
        assert (await stranger.next()).kind == "481" and phone.server.metric("sessions") == 1
        phone.request("REFER", "Refer-To: <sip:+19005550100@192.0.2.9>")
        assert (await phone.next()).kind == "405"


@on_virtual_time
async def test_a_password_admits_one_call_from_one_address():
    async with sip_server(sip_user="desk", sip_password="swordfish") as phone:
        challenge = (await phone.invite())["WWW-Authenticate"]

        def proof(password):
            return "Authorization: " + digest(challenge, "INVITE", "sip:a@b", "desk", password)

        assert (await phone.invite(proof("trout"))).kind == "401"
        assert (await phone.another().invite(proof("swordfish"))).kind == "401"
        assert (await phone.invite(proof("swordfish"))).kind == "200"


def test_sip_beyond_loopback_needs_a_guard():
    ServerSettings(sip_port=5060)
    with pytest.raises(ValidationError, match="--sip-allow"):
        ServerSettings(sip_port=5060, sip_host="0.0.0.0")
    with pytest.raises(ValidationError, match="--sip-allow"):
        ServerSettings(sip_port=5060, host="0.0.0.0", api_key="k")


@on_virtual_time
async def test_damaged_messages_and_packets_leave_another_call_alone():
    chance, script = random.Random(0), Script()
    pieces = [b"", b"\x00", b"\xff", b"-1", b"9" * 30, b"\r\n", b";", b"<", b'"', b" ", b":", b"["]

    def damaged(data):
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data = data[:at] + chance.choice(pieces) + data[at + chance.choice([0, 1, 4, 20]) :]
        return data

    async with sip_server(script, max_sessions=2, phone_idle_s=0, idle_timeout_s=1) as phone:
        await phone.invite()
        for _ in range(300):
            other = phone.another()
            other._send_audio = anyio.lowlevel.checkpoint
            phone.network.loses = lambda *_: False
            send = phone.network.send
            if chance.random() < 0.3 and (await other.invite()).kind == "200":
                packet = struct.pack("!BBHII", 0x80, chance.choice([0, 9, 96]), 1, 1, 7) + b"ab"
                for _ in range(5):
                    send(damaged(packet * 2), other.audio_address, other.audio_target)
            for method in ("INVITE", "UPDATE", "NOTIFY", "CANCEL", "BYE"):
                phone.network.loses = lambda *_: True
                other.request(method, body=other.sdp())
                phone.network.loses = lambda *_: False
                send(damaged(other.sent), other.address, SERVER)
            await anyio.sleep(0.1)
        await phone.say("hello")
        await anyio.sleep(45)
        assert said(script) == ["hello"] and phone.server.metric("sessions") == 1
        assert len([address for address in phone.network.ports if address[0] == SERVER[0]]) == 2
    assert not phone.server.metric("errors_total", stage="session")
