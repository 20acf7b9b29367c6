"""Webhooks, signatures and tokens, and the agent's client library, over real sockets."""

import json
from xml.etree.ElementTree import fromstring

import anyio
import pytest
from twilio.request_validator import RequestValidator
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from antiphon.clients import DuplexClient, ServerError, incoming_calls
from tests.realtime.phone.carrier import STARTS
from tests.realtime.sockets import eventually, serving

pytestmark = pytest.mark.anyio

TWILIO, TELNYX = "/v1/phone/twilio", "/v1/phone/telnyx"
KEYED = {"api_key": "key", "twilio_auth_token": "token", "telnyx_token": "a&b"}
FORM = {"CallSid": "CA1", "From": '+1555"<0100', "To": "Zoë", "Digits": "", "Tag": ["b", "a"]}


class Multi(dict):
    def getlist(self, name):
        return self[name] if isinstance(self[name], list) else [self[name]]


def signed(url, form=(), token="token", algorithm="HMAC_SHA1"):
    """Headers as Twilio's own package makes them."""
    signature = RequestValidator(token).compute_signature(url, Multi(form), algorithm)
    return {
        "X-Twilio-Signature": signature,
        "X-Twilio-Webhooks-Signature-Settings": f"algorithm={algorithm}",
    }


async def handshake(server, path, headers=()):
    try:
        async with connect(server.url + path, additional_headers=headers, proxy=None):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize("algorithm", ["HMAC_SHA1", "HMAC_SHA256"])
async def test_twilios_webhook_and_stream_need_its_signature(algorithm):
    base = "://voice.example/desk" + TWILIO
    async with serving(public_url="https://voice.example/desk/", **KEYED) as server:

        async def webhook(headers, form=FORM):
            return await server.http("POST", f"{TWILIO}?line=a%20b", data=form, headers=headers)

        headers = signed(f"https{base}?line=a%20b", FORM, algorithm=algorithm)
        stream = fromstring((await webhook(headers)).content).find("Connect/Stream")
        assert stream.attrib == {"url": f"wss{base}"}
        assert [each.get("value") for each in stream] == [FORM["From"], "Zoë"]
        assert (await webhook(headers, FORM | {"From": "other"})).status_code == 401
        assert (await webhook({"Authorization": "Bearer key"})).status_code == 401

        for url in (f"wss{base}", f"wss{base}/", f"wss://voice.example:443/desk{TWILIO}"):
            assert await handshake(server, TWILIO, signed(url, algorithm=algorithm)) == 101
        for wrong in ({}, signed(f"wss{base}", token="other"), signed(f"wss://other{TWILIO}")):
            assert await handshake(server, TWILIO, wrong) == 401
        assert server.metric("refusals_total", reason="unverified_carrier") == 5


async def test_without_a_public_url_the_host_header_names_the_server():
    async with serving(**KEYED) as server:
        headers = signed(f"https://voice.example{TWILIO}?From=1") | {"Host": "voice.example"}
        response = await server.http("GET", f"{TWILIO}?From=1", headers=headers)
    assert f'url="wss://voice.example{TWILIO}"' in response.text


async def test_telnyx_needs_its_token_in_the_url_or_a_header():
    async with serving(**KEYED) as server:
        assert (await server.http("POST", f"{TELNYX}?token=wrong")).status_code == 401
        response = await server.http("POST", f"{TELNYX}?token=a%26b", data={"From": "1"})
        stream = fromstring(response.content).find("Connect/Stream")
        assert (stream.get("bidirectionalMode"), stream.get("bidirectionalCodec")) == (
            "rtp",
            "PCMU",
        )
        assert await handshake(server, stream.get("url").partition(str(server.port))[2]) == 101
        assert await handshake(server, TELNYX, {"x-telnyx-streaming-auth-token": "a&b"}) == 101
        assert await handshake(server, TELNYX, {"Authorization": "Bearer key"}) == 401


async def test_a_server_with_a_key_and_no_carriers_secret_takes_no_calls_and_says_why():
    async with serving(api_key="key") as server:
        assert (await server.http("POST", TWILIO, headers=signed("", token=""))).status_code == 401
        refusal = await server.http("POST", TWILIO, headers={"Authorization": "Bearer key"})
        assert "--twilio-auth-token" in refusal.json()["error"]["message"]
        assert await handshake(server, TWILIO) == await handshake(server, f"{TELNYX}?token=") == 401


async def test_a_full_server_gives_a_busy_signal():
    async with serving(max_sessions=1) as server, server.call():
        response = await server.http("POST", TWILIO)
    assert fromstring(response.content).find("Reject").get("reason") == "busy"


async def test_a_client_secret_neither_hears_of_calls_nor_attaches_to_them():
    async with serving(**KEYED) as server:
        key = {"Authorization": "Bearer key"}
        minted = await server.http("POST", "/v1/realtime/client_secrets", headers=key)
        secret = {"Authorization": f"Bearer {minted.json()['value']}"}
        for path in ("/v1/phone/calls", "/v1/realtime?call_id=x", "/v1/duplex?call_id=x"):
            assert await handshake(server, path, secret) == 401
            assert await handshake(server, path, key) == 101
        hang_up = await server.http("POST", "/v1/realtime/calls/x/hangup", headers=secret)
        assert hang_up.status_code == 401


async def test_the_client_library_answers_a_call_and_hangs_it_up():
    async def agent(server, seen):
        async for call in incoming_calls(server.url, api_key="key"):
            async with DuplexClient(server.url, api_key="key", call_id=call.id) as client:
                response = await client.say("Clinic.")
                seen += [call.caller, await response.wait(), response.transcript]
            return

    seen = []
    async with serving(**KEYED) as server, anyio.create_task_group() as tasks:
        tasks.start_soon(agent, server, seen)
        await eventually(server.connections)
        await anyio.sleep(0.2)
        async with connect(f"{server.url}{TELNYX}?token=a%26b", proxy=None) as phone:
            await phone.send(json.dumps({"event": "start", "start": STARTS["telnyx"]}))
            events = [json.loads(message)["event"] async for message in phone]
        with pytest.raises(ServerError, match="no telephone or WebRTC call"):
            async with DuplexClient(server.url, api_key="key", call_id="call_0"):
                pass
    assert seen == ["+15550100", "completed", "Clinic."] and "media" in events


async def test_a_draining_server_still_lets_an_agent_attach_to_a_call_and_hang_it_up():
    async with serving() as server:
        server.app.state.switchboard.draining = True
        assert await handshake(server, "/v1/realtime") == await handshake(server, TWILIO) == 503
        assert await handshake(server, "/v1/realtime?call_id=x") == 101
        hang_up = await server.http("POST", "/v1/realtime/calls/x/hangup")
        assert hang_up.json()["error"]["code"] == "call_not_found"


@pytest.mark.parametrize("kind", ["data", "files"])
async def test_a_webhook_has_the_same_size_limit_in_either_encoding(kind):
    async with serving() as server:
        answer = await server.http("POST", "/v1/phone/twilio", **{kind: {"From": "1" * 70_000}})
    assert answer.status_code == 413
