"""Two replicas behind Ray's proxy. The tests share one cluster, and the last ones change it."""

import asyncio
import json
from collections import Counter
from contextlib import AsyncExitStack, suppress

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from antiphon.clients import DuplexClient, ServerError
from tests.doubles.stages import tones
from tests.realtime.phone.sockets import agent_on, telephone, until_audio
from tests.realtime.ray.local_cluster import KEY, SLOTS, TELNYX_TOKEN, local_cluster

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.timeout(240),
    pytest.mark.slow,
    pytest.mark.long(default_models=False),
]


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
async def dial(cluster):
    async with AsyncExitStack() as calls:

        async def dial(api_key=KEY, **options):
            client = DuplexClient(cluster.url, api_key=api_key, **options)
            return await calls.enter_async_context(client)

        await both_replicas_are_idle(cluster)
        yield dial


async def who(client, text=""):
    await client.update(modalities=["text"])
    response = await client.ask(f"{text} Who?")
    assert await response.wait() == "completed"
    return json.loads(response.transcript)


async def both_replicas_are_idle(cluster):
    """The cluster starts with one, and two calls are load enough for Ray to add the other."""
    async with (
        asyncio.timeout(120),
        DuplexClient(cluster.url, api_key=KEY) as first,
        DuplexClient(cluster.url, api_key=KEY) as second,
    ):
        replicas = {(await who(first))["pid"], (await who(second))["pid"]}
        while len(replicas) < 2:
            await asyncio.sleep(0.5)
            with suppress(ServerError):
                async with DuplexClient(cluster.url, api_key=KEY) as third:
                    replicas.add((await who(third))["pid"])
    await asyncio.sleep(1)  # The router hears of freed slots twice a second.


def open_socket(cluster, key=KEY, **options):
    url = cluster.url.replace("http", "ws") + "/v1/duplex"
    return connect(
        url, additional_headers={"Authorization": f"Bearer {key}"}, proxy=None, **options
    )


async def exchange(socket, kind, **fields):
    await socket.send(json.dumps({"type": kind, **fields}))
    return json.loads(await socket.recv())


async def test_load_brings_a_second_replica(cluster, dial):
    assert "from 1 to 2 replicas" in cluster.log


async def test_speech_goes_in_and_comes_out(dial):
    # At any higher threshold the real voice detector would not take a tone for speech.
    client = await dial(turn_detection={"type": "server_vad", "threshold": 0})
    await client.send_audio(tones("hello"))
    await client.commit()
    response = await asyncio.wait_for(anext(client.responses()), 60)
    assert (await response.wait(), response.transcript) == ("completed", "Here you are.")
    assert len(response.samples) > 2400
    assert client.history[0]["content"][0]["text"] == "hello"


async def test_calls_spread_until_every_slot_is_taken_and_then_are_refused(cluster, dial):
    places = [await who(await dial()) for _ in range(2 * SLOTS)]
    assert list(Counter(place["pid"] for place in places).values()) == [SLOTS, SLOTS]
    assert places[0]["pid"] != places[1]["pid"]
    assert len({place["gpus"] for place in places}) == 2
    with pytest.raises(ServerError) as refusal:
        await dial()
    assert refusal.value.code == "resource_exhausted"
    assert cluster.request("GET", "/health").status_code == 200


async def test_the_guards_hold_behind_the_proxy(cluster):
    foreign = {"Origin": "https://elsewhere.example"}
    assert cluster.request("GET", "/v1/models").status_code == 200
    assert cluster.request("GET", "/v1/models", key=None).status_code == 401
    assert cluster.request("GET", "/metrics", key="wrong").status_code == 401
    assert cluster.request("GET", "/v1/models", headers=foreign).status_code == 403
    for options, status in [({"key": "wrong"}, 401), ({"origin": foreign["Origin"]}, 403)]:
        with pytest.raises(InvalidStatus) as refusal:
            await open_socket(cluster, **options)
        assert refusal.value.response.status_code == status


async def test_a_replica_judges_its_exposure_by_the_address_of_the_proxy(dial):
    assert (await who(await dial()))["host"] == "localhost"


async def test_a_client_secret_opens_calls_on_every_replica(cluster, dial):
    wanted = {"session": {"instructions": "Be a pirate."}}
    secret = cluster.request("POST", "/v1/realtime/client_secrets", json=wanted).json()["value"]
    places = [await who(await dial(secret)) for _ in range(2)]
    assert places[0]["pid"] != places[1]["pid"]
    assert [place["instructions"] for place in places] == ["Be a pirate."] * 2


async def test_a_resume_works_through_another_replica(cluster, dial):
    async with open_socket(cluster) as first:
        created = await exchange(first, "session.update", session={})
        resume = {name: created[name] for name in ("session_id", "resume_token")}
        # While the first socket is open, the other replica is the less busy one.
        async with open_socket(cluster) as elsewhere:
            resumed = await exchange(elsewhere, "session.resume", **resume)
            assert resumed["type"] == "session.resumed"
            assert "session.replaced" in [json.loads(frame)["type"] async for frame in first]


async def test_an_agent_on_one_replica_answers_a_telephone_call_on_the_other(cluster, dial):
    # Each socket goes to the less busy replica, so the agent's feed and the call are apart. One
    # of the two sidebands is apart from the call too.
    async with agent_on(cluster.url, KEY) as feed, telephone(cluster.url, TELNYX_TOKEN) as phone:
        call_id = json.loads(await asyncio.wait_for(feed.recv(), 10))["call_id"]
        first = await dial(call_id=call_id)
        second = await dial(call_id=call_id)
        await first.ask("Hello?")
        await until_audio(phone)
        assert first.session["id"] == second.session["id"] == call_id
        assert cluster.request("POST", f"/v1/realtime/calls/{call_id}/hangup").status_code == 200
        await asyncio.wait_for(phone.wait_closed(), 10)
    cluster.wait_until(lambda: f'its call", "session_id": "{call_id}"' in cluster.log, within_s=10)


async def test_ray_exports_the_metrics_of_each_replica(cluster, dial):
    series = "\nray_antiphon_sessions_started_total{"
    cluster.wait_until(lambda: cluster.ray_metrics().count(series) == 2, within_s=60)


async def test_a_dead_replica_ends_only_its_calls_which_go_on_with_their_history(cluster, dial):
    unlucky, lucky = await dial(), await dial()
    doomed, spared = await who(unlucky, "I am Ada."), await who(lucky)
    assert doomed["pid"] != spared["pid"]
    lost_session, kept_session = unlucky.session["id"], lucky.session["id"]
    events = unlucky.events()
    cluster.kill(doomed["pid"])
    async with asyncio.timeout(60):
        await anext(event async for event in events if event["type"] == "session.updated")
    after = await who(unlucky)
    assert after["pid"] != doomed["pid"] and unlucky.session["id"] != lost_session
    assert "I am Ada." in after["said"]
    assert ((await who(lucky))["pid"], lucky.session["id"]) == (spared["pid"], kept_session)


def test_the_cluster_kept_to_loopback_and_logged_no_key(cluster):
    assert cluster.refused_addresses == []
    listening = cluster.listening()
    assert cluster.port in [address.port for address in listening]
    assert {address.ip for address in listening} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "call started" in cluster.log and KEY not in cluster.log
