"""Where a WebRTC call's media goes. Every server here is the test's own, on loopback."""

import shutil
import socket
import subprocess
from contextlib import aclosing, asynccontextmanager

import anyio
import pytest
from aioice import stun
from anyio.abc import SocketAttribute
from pydantic import ValidationError

from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.webrtc import addresses, connection
from tests.doubles.caller import DONE, TRANSCRIBED
from tests.doubles.stages import tones
from tests.realtime.sockets import eventually, serving
from tests.realtime.webrtc.test_webrtc_calls import CALLS, KEY, Caller, udp_ports

pytestmark = pytest.mark.anyio


def hosts_in(sdp):
    return sorted({(each.type, each.host) for each in addresses.candidates_in(sdp)})


def keeping(kind, sdp):
    """The description as if nothing else in it could be reached."""
    lines = sdp.splitlines(keepends=True)
    return "".join(line for line in lines if "=candidate" not in line or f"typ {kind}" in line)


async def holds_a_turn(caller, answer):
    await caller.accept(answer)
    await caller.say(tones("hello", 24_000))
    await caller.until(DONE)
    return (await caller.until(TRANSCRIBED))["transcript"] == "hello"


@asynccontextmanager
async def stun_server(public):
    """Tells every sender that its address is `public`."""

    async def reflect():
        async for data, sender in udp:
            asked = stun.parse_message(data)
            reply = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, asked.transaction_id)
            reply.attributes["XOR-MAPPED-ADDRESS"] = public
            await udp.sendto(bytes(reply), *sender)

    async with (
        await anyio.create_udp_socket(local_host="127.0.0.1") as udp,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(reflect)
        yield f"stun:127.0.0.1:{udp.extra(SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()


@pytest.fixture
async def turn_port(tmp_path):
    if not shutil.which("turnserver"):
        pytest.skip("this test needs turnserver on PATH (apt install coturn)")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"""-n --listening-ip 127.0.0.1 --relay-ip 127.0.0.1 --listening-port {port}
        --lt-cred-mech --user me:secret --realm test --allow-loopback-peers --relay-threads 1
        --no-cli --no-tls --no-dtls --log-file stdout --pidfile pid --userdb users"""
    with subprocess.Popen(
        ["turnserver", *flags.split()], cwd=tmp_path, stdout=subprocess.DEVNULL
    ) as coturn:

        def listens():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        try:
            await eventually(listens)
            yield port
        finally:
            coturn.kill()


async def test_media_has_its_own_address_while_http_stays_behind_a_proxy():
    async with serving(webrtc_host="127.0.0.2") as server, aclosing(Caller()) as caller:
        answer = (await server.http("POST", CALLS, content=await caller.offer())).text
        assert hosts_in(answer) == [("host", "127.0.0.2")]
        assert await holds_a_turn(caller, answer)


async def test_an_address_that_is_not_the_servers_own_is_named_as_the_cause():
    async with serving(webrtc_host="203.0.113.7") as server, aclosing(Caller()) as caller:
        response = await server.http("POST", CALLS, content=await caller.offer())
        assert server.metric("sessions") == 0
    assert response.status_code == 503 and "--webrtc-host" in response.text


def test_settings_with_which_no_call_could_connect_are_refused():
    public = {"webrtc_public_ip": "203.0.113.7", "api_key": "key"}
    for loopback in ({}, {"host": "localhost"}, {"host": "0.0.0.0", "webrtc_host": "::1"}):
        with pytest.raises(ValidationError, match="set --webrtc-host"):
            ServerSettings(**public, **loopback)
    assert ServerSettings(**public, webrtc_host="0.0.0.0").host == "127.0.0.1"
    assert ServerSettings(**public, host="0.0.0.0").media_host == "0.0.0.0"
    with pytest.raises(ValidationError, match="needs --webrtc-turn-url or"):
        ServerSettings(webrtc_send_first=True)


async def test_the_answer_has_the_public_address_and_the_private_one_still_works():
    async with serving(webrtc_public_ip="127.0.0.9") as server, aclosing(Caller()) as caller:
        answer = (await server.http("POST", CALLS, content=await caller.offer())).text
        assert hosts_in(answer) == [("host", "127.0.0.1"), ("srflx", "127.0.0.9")]
        assert len({each.port for each in addresses.candidates_in(answer)}) == 1
        await caller.accept(keeping("host", answer))


async def test_the_operators_stun_server_is_asked_and_clients_are_told_of_it_and_of_the_relay():
    relay = {"webrtc_turn_url": "turn:127.0.0.1:1", "webrtc_turn_login": "17:me:secret"}
    async with (
        stun_server(("127.0.0.9", 4321)) as stun_url,
        serving(api_key="key", webrtc_stun_url=stun_url, **relay) as server,
        aclosing(Caller()) as caller,
    ):
        answer = await server.http("POST", CALLS, content=await caller.offer(), headers=KEY)
        assert (await server.http("GET", CALLS)).status_code == 401
        told = (await server.http("GET", CALLS, headers=KEY)).json()
    assert "127.0.0.9 4321 typ srflx" in answer.text
    turn = {"urls": "turn:127.0.0.1:1", "username": "17:me", "credential": "secret"}
    assert told == {"installed": True, "ice_servers": [{"urls": stun_url}, turn]}


@pytest.mark.parametrize(
    ("send_first", "public"), [(False, False), (False, True), (True, False), (True, True)]
)
async def test_an_offered_address_is_sent_to_only_if_it_is_public_and_the_operator_asks(
    monkeypatch, send_first, public
):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 0.5)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.bind(("127.0.0.3", 0))
        client.setblocking(False)
        if public:
            monkeypatch.setattr(addresses, "is_public", lambda host: host == "127.0.0.3")
        candidate = f"a=candidate:9 1 udp 2130706431 127.0.0.3 {client.getsockname()[1]} typ host"
        async with (
            stun_server(("127.0.0.9", 4321)) as stun_url,
            serving(webrtc_stun_url=stun_url, webrtc_send_first=send_first) as server,
        ):
            async with aclosing(Caller()) as caller:
                offer = (await caller.offer()).replace("a=end-of-candidates", candidate)
            assert candidate in offer
            assert (await server.http("POST", CALLS, content=offer)).status_code == 201
            # Nobody answers, so the server gives up and closes its port.
            await eventually(lambda: server.metric("sessions") == 0 and len(udp_ports()) == 2)
        if send_first and public:
            assert stun.parse_message(client.recv(2000)).message_class == stun.Class.REQUEST
        else:
            with pytest.raises(BlockingIOError):
                client.recv(2000)


def test_only_public_addresses_count_and_only_so_many_udp_candidates():
    private = "127.0.0.1 10.1.2.3 169.254.1.1 100.64.0.1 224.0.1.1 ::1 fd00::2 ::ffff:10.1.2.3"
    assert not any(map(addresses.is_public, private.split()))
    assert addresses.is_public("11.22.33.44")
    unusable = ["udp 1 a.local 5 typ host", "tcp 1 10.0.0.1 5 typ host", "udp 1 ::1 99999 typ host"]
    usable = [f"udp 1 10.0.0.1 {port} typ host" for port in range(1, 100)]
    offer = "\r\n".join(f"a=candidate:1 1 {rest}" for rest in ["junk", *unusable, *usable])
    found = addresses.of_client(offer, sender=None)
    assert [(each.host, each.port) for each in found] == [("10.0.0.1", n) for n in range(1, 17)]


@pytest.mark.parametrize("transport", ["udp", "tcp"])
async def test_a_call_goes_through_the_relay_although_the_offer_has_no_address(
    turn_port, transport, monkeypatch
):
    # The relay sends to the sender's address, at a port that has to be this test's own.
    async with await anyio.create_udp_socket(local_host="127.0.0.1") as unread:
        monkeypatch.setattr(addresses, "_DISCARD_PORT", unread.extra(SocketAttribute.local_port))
        url = f"turn:127.0.0.1:{turn_port}?transport={transport}"
        relay = {"webrtc_turn_url": url, "webrtc_turn_login": "me:secret"}
        async with serving(webrtc_send_first=True, **relay) as server:
            async with aclosing(Caller()) as caller:
                offer = keeping("none", await caller.offer())
                answer = (await server.http("POST", CALLS, content=offer)).text
                assert await holds_a_turn(caller, keeping("relay", answer))
            await eventually(lambda: server.metric("sessions") == 0 and len(udp_ports()) == 1)


async def test_a_relay_that_refuses_the_login_is_named_in_the_log(turn_port, caplog):
    relay = {"webrtc_turn_url": f"turn:127.0.0.1:{turn_port}", "webrtc_turn_login": "me:wrong"}
    async with serving(webrtc_send_first=True, **relay) as server, aclosing(Caller()) as caller:
        await caller.accept((await server.http("POST", CALLS, content=await caller.offer())).text)
    assert "the TURN server gave no relay" in caplog.text
