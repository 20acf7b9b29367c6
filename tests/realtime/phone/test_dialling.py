"""Outbound calls, transfers and hang-ups through stand-ins for the carriers' REST APIs."""

import json
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import fromstring

import anyio
import httpx
import pytest
from twilio.request_validator import RequestValidator

from antiphon.realtime.phone import opening
from tests.doubles.caller import serving
from tests.doubles.stages import replying
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.phone.asking import Asked
from tests.realtime.phone.carrier import AGENTS, INCOMING, STARTS, Carrier

PUBLIC = "https://voice.example"
SETTINGS = {
    "public_url": PUBLIC,
    "phone_number": "+15550199",
    "phone_greeting": "",
    "allow_numbers": ["+1555*"],
    "twilio_account_sid": "AC1",
    "twilio_auth_token": "auth",
    "telnyx_token": "secret",
    "telnyx_api_key": "KEY",
    "telnyx_account_sid": "AC1",
    "telnyx_application_sid": "AP1",
}
CALLS = {
    "twilio": "https://api.twilio.com/2010-04-01/Accounts/AC1/Calls{}.json",
    "telnyx": "https://api.telnyx.com/v2/texml/Accounts/AC1/Calls{}",
}
both = pytest.mark.parametrize("name", CALLS)


class Company:
    """Takes the REST requests, and makes the webhooks and the streams."""

    def __init__(self, name):
        self.name, self.requests, self.status = name, [], 200

    def take(self, request):
        text = request.content.decode()
        fields = dict(parse_qsl(text)) if self.name == "twilio" else json.loads(text)
        assert request.headers["authorization"] in ("Basic QUMxOmF1dGg=", "Bearer KEY")
        self.requests.append((str(request.url), fields))
        return httpx.Response(self.status, json={"sid": "CA1"})

    async def request(self, count=1):
        with anyio.fail_after(60):
            while len(self.requests) < count:
                await anyio.sleep(0.01)
        url, fields = self.requests[count - 1]
        markup = fields.get("Twiml" if self.name == "twilio" else "Texml")
        return url, fields, markup and fromstring(markup)

    async def tell(self, url, **form):
        # The request names the tunnel's host, as it does when the server has no key.
        signature = RequestValidator("auth").compute_signature(url, form)
        headers = {"X-Twilio-Signature": signature, "Host": "voice.example"}
        response = await self.server.post(url.removeprefix(PUBLIC), data=form, headers=headers)
        assert response.status_code == 200
        return response.text and fromstring(response.text)

    @asynccontextmanager
    async def stream(self, markup=None, **start):
        url = f"wss://voice.example/v1/phone/{self.name}?token=secret"
        if markup is not None:
            url = markup.find("Connect/Stream").get("url")
            given = {each.get("name"): each.get("value") for each in markup.iter("Parameter")}
            start["customParameters"] = given
        signature = RequestValidator("auth").compute_signature(url, {})
        path = f"{urlsplit(url).path}?{urlsplit(url).query}"
        headers = [(b"x-twilio-signature", signature.encode())]
        async with self.server.connect(path, headers, Carrier) as phone:
            phone.tell("start", **STARTS[self.name] | start)
            phone.start_microphone(0.02)
            yield phone

    async def ring(self):
        url = f"{PUBLIC}/v1/phone/{self.name}?token=secret"
        return await self.tell(url, CallSid="CA1", From="+15550100")


@pytest.fixture
def company(monkeypatch):
    @asynccontextmanager
    async def open_company(name, script=None, **settings):
        made = Company(name)
        client = partial(httpx.AsyncClient, transport=httpx.MockTransport(made.take))
        monkeypatch.setattr(opening, "httpx", SimpleNamespace(AsyncClient=client))
        async with (
            serving(script, **SETTINGS | settings) as made.server,
            made.server.connect(AGENTS) as made.agent,
            anyio.create_task_group() as made.tasks,
        ):
            await anyio.sleep(0.1)
            yield made

    return open_company


async def refer(company):
    call_id = (await company.agent.until(INCOMING))["call_id"]
    await anyio.sleep(4)
    return Asked(company, f"/v1/realtime/calls/{call_id}/refer", target_uri="tel:+15550123")


@both
@on_virtual_time
async def test_an_outbound_call_joins_its_stream_and_waits_for_the_hello(name, company):
    async with company(name) as carrier:
        call = Asked(carrier, "/v1/phone/calls", to="+15550100", via=name, greeting="Good day.")
        url, fields, markup = await carrier.request()
        await anyio.sleep(10)
        async with carrier.stream(markup) as phone:
            assert (await call.response()).json()["status"] == "answered"
            await anyio.sleep(1)
            await phone.say("hello")
            assert not phone.events
            await anyio.sleep(2)
            async with carrier.stream(markup) as second:
                await anyio.sleep(0.1)
    assert url == CALLS[name].format("") and second.close_code == 1008
    assert (fields["To"], fields["From"]) == ("+15550100", "+15550199")
    assert phone.heard_s() == pytest.approx(0.6, abs=0.01) and not carrier.agent.events


@both
@pytest.mark.parametrize(
    ("status", "outcome"), [("busy", "busy"), ("no-answer", "no_answer"), ("failed", "unreachable")]
)
@on_virtual_time
async def test_the_carriers_report_is_the_outcome(name, status, outcome, company, ended):
    async with company(name) as carrier:
        call = Asked(carrier, "/v1/phone/calls", to="+15550100", via=name)
        status_url = (await carrier.request())[1]["StatusCallback"]
        unsigned = await carrier.server.post(f"/v1/phone/{name}/status", data={"CallStatus": "x"})
        await carrier.tell(status_url, CallStatus="ringing")
        await carrier.tell(status_url, CallStatus=status)
        assert (await call.response()).json()["status"] == outcome
    assert ended() == [outcome] and unsigned.status_code == 401


@both
@on_virtual_time
async def test_a_call_of_which_the_carrier_says_nothing_is_called_off(name, company):
    async with company(name) as carrier:
        call = Asked(carrier, "/v1/phone/calls", to="+15550100", via=name)
        assert (await call.response()).json()["status"] == "no_answer"
        assert (await carrier.request(2))[:2] == (
            CALLS[name].format("/CA1"),
            {"Status": "completed"},
        )


@both
@pytest.mark.parametrize("answered", [True, False])
@on_virtual_time
async def test_markup_transfers_the_caller_or_brings_them_back(name, answered, company, ended):
    script = replying("It is noon.")
    async with company(name, script) as carrier:
        async with carrier.stream(await carrier.ring()) as phone:
            await phone.say("what time is it")
            transfer = await refer(carrier)
            url, _, markup = await carrier.request()
            phone.tell("stop")
            await anyio.sleep(0.1)
        await anyio.sleep(10)
        assert url == CALLS[name].format("/CA1") and markup.findtext("Dial/Number") == "+15550123"
        action = markup.find("Dial").get("action")
        if answered:
            on_answer = markup.find("Dial/Number").get("statusCallback")
            await carrier.tell(on_answer, CallStatus="in-progress")
            assert (await transfer.response()).status_code == 200 and ended() == ["transferred"]
            assert (await carrier.tell(action, DialCallStatus="completed"))[0].tag == "Hangup"
            assert len(carrier.requests) == 1
            return
        async with carrier.stream(await carrier.tell(action, DialCallStatus="busy")) as phone:
            assert "busy" in (await transfer.response()).json()["error"]["message"]
            await anyio.sleep(4)
            await phone.say("hello")
            await anyio.sleep(3)
    said = [text for _, text in script.llm.prompt()]
    assert said == ["what time is it", "It is noon.", "Sorry, I couldn't put you through.", "hello"]
    assert phone.heard_s() == pytest.approx(2.7, abs=0.01)


@on_virtual_time
async def test_a_transfer_that_the_carrier_refuses_leaves_the_caller_on_the_line(company, ended):
    async with company("twilio") as carrier, carrier.stream(await carrier.ring()) as phone:
        carrier.status = 400
        assert (await (await refer(carrier)).response()).status_code == 424
        await anyio.sleep(3)
        assert phone.heard_s() == pytest.approx(1.8, abs=0.01) and not ended()


@pytest.mark.parametrize("event", ["call.answered", "call.hangup"])
@on_virtual_time
async def test_call_control_transfers_and_hangs_up_by_command(event, company, ended):
    commands = "https://api.telnyx.com/v2/calls/CA1/actions/"
    async with company("telnyx", max_call_s=20) as carrier, carrier.stream() as phone:
        transfer = await refer(carrier)
        url, fields, _ = await carrier.request()
        news = {"data": {"event_type": event, "payload": {"hangup_cause": "user_busy"}}}
        await carrier.server.post(fields["webhook_url"].removeprefix(PUBLIC), json=news)
        status = (await transfer.response()).status_code
        await anyio.sleep(30)
    assert (url, fields["to"], phone.close_code) == (commands + "transfer", "+15550123", 1000)
    if event == "call.answered":
        assert (status, ended(), len(carrier.requests)) == (200, ["transferred"], 1)
    else:
        assert (status, carrier.requests[1][0]) == (424, commands + "hangup")


@on_virtual_time
async def test_telnyx_does_not_keep_a_caller_on_a_closed_or_refused_stream(company):
    async with company("telnyx", max_sessions=1) as carrier:
        markup = await carrier.ring()
        async with carrier.stream(markup), carrier.stream(call_control_id="v3:a/b"):
            url, _, _ = await carrier.request()
    assert url == "https://api.telnyx.com/v2/calls/v3%3Aa%2Fb/actions/hangup"
    stream = markup.find("Connect/Stream")
    assert (stream.get("enableReconnect"), stream.get("codec")) == ("false", "PCMU")
    assert markup[-1].tag == "Hangup"


@on_virtual_time
async def test_a_shared_key_verifies_the_requests_that_say_they_use_it():
    async with serving(**SETTINGS, twilio_shared_key="shared") as server:

        async def status(key, algorithm):
            url = f"{PUBLIC}/v1/phone/twilio"
            signature = RequestValidator(key).compute_signature(url, {}, algorithm)
            named = {"X-Twilio-Webhooks-Signature-Settings": f"key=k,algorithm={algorithm}"}
            headers = {"X-Twilio-Signature": signature} | (named if algorithm else {})
            return (await server.post("/v1/phone/twilio", headers=headers)).status_code

        assert await status("shared", "HMAC_SHA256") == await status("auth", None) == 200
        assert await status("auth", "HMAC_SHA256") == await status("shared", None) == 401


@on_virtual_time
async def test_a_server_that_cannot_dial_says_what_it_lacks():
    async with serving(allow_numbers=["*"], twilio_auth_token="auth") as server:
        refusal = await server.post("/v1/phone/calls", json={"to": "+15550100", "via": "twilio"})
    message = refusal.json()["error"]["message"]
    assert message.endswith("twilio needs --twilio-account-sid, --phone-number, --public-url")


@pytest.mark.parametrize(("ring_s", "asked_s"), [(1, 5), (300, 120)])
@on_virtual_time
async def test_telnyx_is_asked_to_ring_for_a_time_that_it_takes(ring_s, asked_s, company):
    async with company("telnyx", ring_s=ring_s) as carrier:
        Asked(carrier, "/v1/phone/calls", to="+15550100", via="telnyx")
        assert (await carrier.request())[1]["Timeout"] == asked_s
