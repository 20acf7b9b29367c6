"""Calls and transfers that this server dials over SIP, on virtual time."""

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.pcm import PcmDecoder
from tests.doubles import stages
from tests.doubles.stages import COUNT, replying
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.agents.helpers import call_of, written
from tests.realtime.phone.asking import Asked
from tests.realtime.phone.carrier import AGENTS, INCOMING
from tests.realtime.phone.sip.network import sip_server

TRUNK = {"sip_server": "pbx.example", "allow_numbers": ["+1555*"]}
ACCOUNT = {"sip_user": "desk", "sip_password": "swordfish"}
CHALLENGE = 'Digest realm="pbx", nonce="n", qop="auth"'
BEEP = (0.2 * np.sin(np.arange(3200) * 2 * np.pi * 3 / 16)).astype("f")
DESK = '[[transfer]]\nto = "+1 555 0123"\nsay = "One moment, please."\napology = "No luck."\n'


def dial(phone, **order):
    return Asked(phone, "/v1/phone/calls", **{"to": "+1 (555) 0100"} | order)


@pytest.fixture(autouse=True)
def a_machines_words(monkeypatch):
    monkeypatch.setattr(stages, "VOCABULARY", ["*", "hello", "leave", "a", "message", "count"])


@on_virtual_time
async def test_it_registers_with_its_password_renews_in_time_and_leaves():
    async with sip_server(**TRUNK, **ACCOUNT) as pbx:
        pbx.respond(await pbx.next("REGISTER"), 401, f"WWW-Authenticate: {CHALLENGE}")
        proved = await pbx.next("REGISTER")
        pbx.respond(proved, 200, "Expires: 60")
        renewed = await pbx.next("REGISTER")
        pbx.respond(renewed, 500)
        pbx.respond(await pbx.next("REGISTER"), 200)
        assert (await pbx.another("192.0.2.9").invite()).kind == "403"
    assert proved.first == "REGISTER sip:pbx.example SIP/2.0"
    assert 'username="desk"' in proved["Authorization"] and 20 < renewed.at - proved.at < 50
    assert (await pbx.next("REGISTER"))["Expires"] == "0"


@on_virtual_time
async def test_a_person_is_greeted_at_their_first_pause_and_the_proxys_route_is_kept():
    script = replying("It is noon.")
    async with sip_server(script, **TRUNK, **ACCOUNT, sip_register=False) as pbx:
        call = dial(pbx, greeting="Good day.")
        pbx.respond(await pbx.next("INVITE"), 407, f"Proxy-Authenticate: {CHALLENGE}")
        await pbx.next("ACK")
        invite = await pbx.pick_up("Record-Route: <sip:far;lr>, <sip:near;lr>")
        placed = (await call.response()).json()
        await anyio.sleep(1)
        await pbx.say("hello")
        assert pbx.heard_s() == 0
        await anyio.sleep(0.65)
        assert pbx.heard_s() > 0
        await anyio.sleep(2)
        await pbx.say("count")
        await anyio.sleep(4)
        await pbx.server.post(f"/v1/realtime/calls/{placed['call_id']}/keys", json={"keys": "1#"})
        await anyio.sleep(1)
        await pbx.server.post(f"/v1/realtime/calls/{placed['call_id']}/hangup")
        ack, bye = await pbx.next("ACK"), await pbx.next("BYE")
        pbx.respond(bye, 200)
    assert invite.first == "INVITE sip:+15550100@pbx.example SIP/2.0"
    assert placed["status"] == "answered" and invite.all("Proxy-Authorization")
    for request in (ack, bye):
        assert request.all("Route") == ["<sip:near;lr>", "<sip:far;lr>"]
        assert request.first.split()[1] == "sip:phone@192.0.2.7:5060"
    assert script.llm.prompt() == [("user", "hello"), ("assistant", "Good day."), ("user", "count")]
    assert [key[0] for key in pbx.payloads(96) if key[1] & 0x80] == [1, 1, 1, 11, 11, 11]


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (486, "busy"),
        (603, "declined"),
        (404, "unreachable"),
        (180, "no_answer"),
        (0, "unreachable"),
    ],
)
@on_virtual_time
async def test_a_call_that_is_not_answered_has_its_outcome(status, outcome, ended):
    async with sip_server(**TRUNK) as pbx:
        call = dial(pbx)
        invite = await pbx.next("INVITE")
        if status:
            pbx.respond(invite, status)
        assert (await call.response()).json()["status"] == outcome
        if status == 180:
            pbx.respond(await pbx.next("CANCEL"), 200)
            pbx.respond(invite, 487)
        if status:
            assert (await pbx.next("ACK"))["Via"] == invite["Via"]
        await anyio.sleep(5)
        assert len(pbx.network.ports) == 3
    assert ended() == [outcome]


@on_virtual_time
async def test_an_answer_that_crosses_the_cancel_is_hung_up():
    async with sip_server(**TRUNK, ring_s=5) as pbx:
        dial(pbx)
        invite = await pbx.next("INVITE")
        pbx.respond(invite, 180)
        pbx.respond(await pbx.next("CANCEL"), 481)
        pbx.respond(invite, 200, body=pbx.sdp())
        await pbx.next("ACK")
        await pbx.next("BYE")


@pytest.mark.parametrize("pause_s", [0, 0.7])
@pytest.mark.parametrize("beeps", [True, False])
@on_virtual_time
async def test_a_machine_gets_the_message_after_its_beep_or_its_silence(pause_s, beeps, ended):
    async with sip_server(**TRUNK) as pbx:
        dial(pbx, greeting=COUNT, voicemail="Call us back, please.")
        await pbx.pick_up()
        await pbx.say("hello")
        await anyio.sleep(pause_s)
        await pbx.say("leave a message")
        await anyio.sleep(2.5)
        if beeps:
            await pbx.say(BEEP)
        before_s, ready_at = pbx.heard_s(), anyio.current_time()
        bye = await pbx.next("BYE")
        pbx.respond(bye, 200)
    # After a pause the greeting has begun, and stops as it would for any interruption.
    assert before_s < (0.8 if pause_s else 0.001)
    assert pbx.heard_s() - before_s == pytest.approx(1.2, abs=0.02)
    assert bye.at - ready_at < (2 if beeps else 4.5) and ended() == ["voicemail"]


@pytest.mark.parametrize(("after_s", "greetings"), [(0.8, 2), (4.5, 1)])
@on_virtual_time
async def test_a_greeting_that_is_cut_off_at_its_start_is_said_again(after_s, greetings):
    script = replying("It is noon.")
    async with sip_server(script, **TRUNK) as pbx:
        dial(pbx, greeting=COUNT)
        await pbx.pick_up()
        await pbx.say("hello")
        await anyio.sleep(after_s)
        await pbx.say("count a count")
        await anyio.sleep(10)
        await pbx.say("hello")
        await anyio.sleep(3)
    said = [text for role, text in script.llm.prompt() if role == "assistant"]
    assert sum(text.startswith("one") for text in said) == greetings
    assert said[-1] == (COUNT if greetings == 2 else "It is noon.")


@on_virtual_time
async def test_somebody_who_says_nothing_is_greeted_and_ringing_is_no_beep(ended):
    async with sip_server(**TRUNK) as pbx:
        dial(pbx, greeting="Good day.", voicemail=COUNT)
        await pbx.pick_up()
        await pbx.say((0.02 * np.sin(np.arange(8000) * 2 * np.pi * 425 / 8000)).astype("f"))
        await anyio.sleep(6)
        assert pbx.heard_s() == pytest.approx(0.6, abs=0.02) and not ended()


@pytest.mark.parametrize(
    ("to", "status"),
    [
        ("+19005550100", 403),
        ("sip:a@pbx.example.evil.example", 403),
        ("sip:a@evil.example;x=@pbx.example", 400),
        ("+1555\r\nVia: x", 400),
        ("+1555@evil.example", 400),
    ],
)
@on_virtual_time
async def test_only_allowed_numbers_are_dialled(to, status):
    async with sip_server(**TRUNK | {"allow_numbers": ["+1 555*", "sip:*@pbx.example"]}) as pbx:
        assert (await dial(pbx, to=to).response()).status_code == status
    assert not pbx.messages


@on_virtual_time
async def test_calls_a_minute_are_limited():
    async with sip_server(**TRUNK, max_dials_per_minute=2, ring_s=1) as pbx:
        statuses = [(await dial(pbx).response()).status_code for _ in range(3)]
        await anyio.sleep(60)
        assert [*statuses, (await dial(pbx).response()).status_code] == [201, 201, 429, 201]


@pytest.mark.parametrize("ending", ["NOTIFY", "BYE"])
@on_virtual_time
async def test_an_agents_transfer_follows_its_sentence_and_goes_to_the_files_number(
    ending, tmp_path, ended
):
    script = replying(call_of("transfer_to_a_person", to="+19005550100"))
    async with sip_server(script, agent=[written(tmp_path, DESK)]) as phone:
        await phone.invite()
        await phone.say("hello")
        refer = await phone.next("REFER")
        assert phone.heard_s() == pytest.approx(0.9, abs=0.01)
        phone.respond(refer, 202)
        phone.request("NOTIFY", "Event: refer", body="SIP/2.0 180 Ringing\r\n")
        await anyio.sleep(20)
        phone.request(ending, "Event: refer", body="SIP/2.0 200 OK\r\n")
        if ending == "NOTIFY":
            phone.respond(await phone.next("BYE", within_s=1), 200)
        await anyio.sleep(1)
    assert refer["Refer-To"] == "<tel:+15550123>" and ended() == ["transferred"]
    assert phone.heard_s() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("failure", ["refused", "busy", "silent"])
@on_virtual_time
async def test_after_a_failed_transfer_the_caller_is_told_and_can_go_on(failure):
    script = replying(COUNT, "Sunny.")
    async with sip_server(script, **TRUNK) as phone, phone.server.connect(AGENTS) as agent:
        await anyio.sleep(0.1)
        await phone.invite()
        route = f"/v1/realtime/calls/{(await agent.until(INCOMING))['call_id']}/refer"
        assert (await phone.server.post(route, json={"target_uri": "911"})).status_code == 403
        await phone.say("count")
        await anyio.sleep(2)
        transfer = Asked(phone, route, target_uri="tel:+15550123")
        refer = await phone.next("REFER")
        assert phone.heard_s() == pytest.approx(6, abs=0.01)
        phone.respond(refer, 405 if failure == "refused" else 202)
        if failure == "busy":
            phone.request("NOTIFY", "Event: refer", body="SIP/2.0 486 Busy Here\r\n")
        assert (await transfer.response()).json()["error"]["code"] == "transfer_failed"
        await anyio.sleep(4)
        await phone.say("hello")
        await anyio.sleep(3)
    assert refer["Refer-To"] == "<sip:+15550123@pbx.example>"
    apology = ("assistant", "Sorry, I couldn't put you through.")
    assert script.llm.prompt()[-2:] == [apology, ("user", "hello")]


@on_virtual_time
async def test_an_agent_presses_keys_as_tones_where_the_line_has_no_events(tmp_path):
    script = replying(call_of("press_keys", keys="5"))
    async with sip_server(script, agent=[written(tmp_path, "press_keys = true")]) as phone:
        await phone.invite(sdp=phone.sdp("0"))
        await phone.say("hello")
        await anyio.sleep(3)
    audio = PcmDecoder("ulaw").decode(b"".join(phone.payloads(0)))
    spectrum = abs(np.fft.rfft(audio[abs(audio).cumsum() > 0][:800]))
    assert spectrum[:100].argmax() * 10 == 770 and abs(spectrum[100:].argmax() - 33.6) < 1
