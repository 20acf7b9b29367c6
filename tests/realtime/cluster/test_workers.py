"""`antiphon serve --workers 2`, with scripted stages. Each new socket goes to the emptier one."""

import asyncio
import json
import re
import signal
import stat
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, contextmanager, suppress

import httpx
import psutil
import pytest
from websockets.asyncio.client import connect, unix_connect
from websockets.exceptions import InvalidStatus

from antiphon.clients import DuplexClient, ServerError
from tests.realtime.phone.sockets import agent_on, telephone, until_audio
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(120)]

KEY, TOKEN, SLOTS = "the-key", "the-carriers-token", 4
SCRIPTED = [f"--{s}-backend=tests.realtime.ray.backends:{s}" for s in ("asr", "llm", "tts")]


@contextmanager
def two_workers(folder, *flags):
    flags = ("--workers=2", f"--max-sessions={SLOTS}", *SCRIPTED, *flags)
    with server_process(*flags, env={"TMPDIR": str(folder)}) as server:
        server.folder = next(folder.glob("antiphon-*"))
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = (f"--api-key={KEY}", f"--telnyx-token={TOKEN}")
    flags += (f"--record-dir={tmp_path_factory.mktemp('calls')}",)
    with two_workers(tmp_path_factory.mktemp("w"), *flags) as server:
        yield server


@pytest.fixture
async def dial(server):
    async with AsyncExitStack() as calls:
        await eventually(lambda: metric(server, "sessions") == 0)
        await asyncio.sleep(0.3)  # The workers post their count of connections ten times a second.
        yield lambda **options: calls.enter_async_context(
            DuplexClient(server.http_url, api_key=KEY, **options)
        )


def request(server, method, path, **options):
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.request(
        method, server.http_url + path, headers=headers, trust_env=False, **options
    )


def metric(server, name):
    text = request(server, "GET", "/metrics").text
    (value,) = re.findall(rf"^antiphon_{name} (\S+)$", text, re.MULTILINE)
    return float(value)


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.1)


async def who(client):
    await client.update(modalities=["text"])
    response = await client.ask("Who?")
    assert await response.wait() == "completed"
    return json.loads(response.transcript)


def open_socket(server):
    headers = {"Authorization": f"Bearer {KEY}"}
    return connect(f"{server.ws_url}/v1/duplex", additional_headers=headers, proxy=None)


async def exchange(socket, kind, **fields):
    await socket.send(json.dumps({"type": kind, **fields}))
    return json.loads(await socket.recv())


def was_relayed(server, call_id):
    return f"relaying a client to its call session_id={call_id}" in server.log


async def test_a_burst_is_spread_over_the_workers_and_shares_one_limit(server, dial):
    started = metric(server, "sessions_started_total")
    results = await asyncio.gather(*(dial() for _ in range(3 * SLOTS)), return_exceptions=True)
    refused = [each.code for each in results if isinstance(each, ServerError)]
    assert refused == ["resource_exhausted"] * 2 * SLOTS
    assert metric(server, "sessions") == metric(server, "sessions_started_total") - started == SLOTS


async def test_any_worker_gives_the_recordings_of_them_all(server, dial):
    clients = [await dial(), await dial()]
    answers = [await who(client) for client in clients]
    assert answers[0] != answers[1]
    for client in clients:
        query = {"search": client.session["id"]}
        (call,) = request(server, "GET", "/v1/recordings", params=query).json()["data"]
        record = request(server, "GET", f"/v1/recordings/{call['id']}/record.jsonl")
        assert client.session["id"] in record.text and call["outcome"] == "unfinished"


async def test_calls_go_to_the_emptier_worker(server, dial):
    pids = Counter([(await who(await dial()))["pid"] for _ in range(SLOTS)])
    assert list(pids.values()) == [SLOTS // 2] * 2
    memory = sum(psutil.Process(pid).memory_info().rss for pid in pids)
    if sys.platform == "linux":
        assert metric(server, "process_resident_memory_bytes") == pytest.approx(memory, rel=0.1)


async def test_a_resume_and_its_hang_up_reach_the_calls_own_worker(server, dial):
    async with open_socket(server) as first:
        created = await exchange(first, "session.update", session={"session_id": "mine"})
        resume = {"session_id": "mine", "resume_token": created["resume_token"]}
        for kind, fields, code in [
            ("session.update", {"session": {"session_id": "mine"}}, "session_exists"),
            ("session.resume", resume | {"resume_token": "wrong"}, "invalid_resume_token"),
        ]:
            async with open_socket(server) as other:
                error = (await exchange(other, kind, event_id="e1", **fields))["error"]
                assert (error["code"], error["event_id"]) == (code, "e1")
                await other.wait_closed()
                assert other.close_code == 1008
        async with open_socket(server) as second:
            assert (await exchange(second, "session.resume", **resume))["type"] == "session.resumed"
            assert "session.replaced" in [json.loads(frame)["type"] async for frame in first]
            second.transport.abort()
    assert was_relayed(server, "mine")
    await asyncio.sleep(0.3)
    assert metric(server, "sessions") == 1
    async with open_socket(server) as third:
        assert (await exchange(third, "session.resume", **resume))["type"] == "session.resumed"
    await eventually(lambda: "session_id=mine reason=disconnected" in server.log)


async def test_a_dropped_call_gives_its_slot_to_a_caller_on_any_worker(server, dial):
    async with open_socket(server) as dropped:
        await exchange(dropped, "session.update", session={"session_id": "dropped"})
        for _ in range(SLOTS - 1):
            await dial()
        dropped.transport.abort()
    await asyncio.sleep(0.3)
    # This idle socket goes to the dropped call's worker, which sends the next to the other.
    async with open_socket(server), open_socket(server):
        await dial()
    await eventually(lambda: "session_id=dropped reason=evicted" in server.log)


async def test_an_agent_answers_and_hangs_up_calls_on_both_workers(server, dial):
    call_ids = []
    async with AsyncExitStack() as stack:
        feed = await stack.enter_async_context(agent_on(server.http_url, KEY))
        phones = []
        for _ in range(2):
            phones.append(await stack.enter_async_context(telephone(server.http_url, TOKEN)))
            call_ids.append(json.loads(await asyncio.wait_for(feed.recv(), 10))["call_id"])
            await (await dial(call_id=call_ids[-1])).ask("Hello?")
            await until_audio(phones[-1])
        for call_id, phone in zip(call_ids, phones, strict=True):
            assert request(server, "POST", f"/v1/realtime/calls/{call_id}/hangup").is_success
            await asyncio.wait_for(phone.wait_closed(), 10)
    assert any(was_relayed(server, call_id) for call_id in call_ids)
    assert request(server, "POST", f"/v1/realtime/calls/{call_ids[0]}/hangup").status_code == 404


async def test_the_channel_between_workers_is_private_and_takes_no_api_key(server):
    assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    workers = psutil.Process(server.process.pid).children()
    ports = {c.laddr.port for w in workers for c in w.net_connections() if c.status == "LISTEN"}
    assert ports == {server.port}
    for headers in ({}, {"Authorization": f"Bearer {KEY}"}):
        with pytest.raises(InvalidStatus, match="401"):
            await unix_connect(
                str(next(server.folder.glob("*.socket"))), additional_headers=headers
            )


async def test_a_dead_worker_loses_only_its_calls_and_is_replaced(server, dial):
    unlucky, lucky = await dial(), await dial()
    doomed, spared = (await who(unlucky))["pid"], (await who(lucky))["pid"]
    assert doomed != spared
    kept_session, started = lucky.session["id"], metric(server, "sessions_started_total")
    events = unlucky.events()
    psutil.Process(doomed).kill()
    assert ((await who(lucky))["pid"], lucky.session["id"]) == (spared, kept_session)
    async with asyncio.timeout(60):
        await anext(event async for event in events if event["type"] == "session.updated")
    assert request(server, "GET", "/health").json()["status"] == "ok"
    await eventually(lambda: server.log.count("is taking calls") == 3)
    assert (await who(await dial()))["pid"] not in (doomed, spared)
    assert metric(server, "sessions") == 3
    assert metric(server, "sessions_started_total") == started + 2
    assert "Traceback" not in server.log


async def test_a_keyless_servers_secrets_recordings_and_drain_cover_all_workers(tmp_path_factory):
    records = tmp_path_factory.mktemp("records")
    with two_workers(tmp_path_factory.mktemp("w"), f"--record-dir={records}") as server:
        wanted = {"session": {"instructions": "Be a pirate."}}
        secret = request(server, "POST", "/v1/realtime/client_secrets", json=wanted).json()["value"]
        await asyncio.sleep(0.3)
        async with (
            DuplexClient(server.http_url, api_key=secret) as first,
            DuplexClient(server.http_url, api_key=secret) as second,
        ):
            places = [await who(first), await who(second)]
        assert places[0]["pid"] != places[1]["pid"]
        assert [place["instructions"] for place in places] == ["Be a pirate."] * 2
        async with open_socket(server) as first, open_socket(server) as second:
            for socket in (first, second):
                await exchange(socket, "session.update", session={})
            server.process.send_signal(signal.SIGTERM)
            for socket in (first, second):
                assert "session.draining" in [json.loads(frame)["type"] async for frame in socket]
                assert socket.close_code == 1001
        assert server.process.wait(20) == 0 and "Traceback" not in server.log
    assert len(list(records.glob("*/record.jsonl"))) == 4 and not server.folder.exists()


async def test_workers_whose_supervisor_is_killed_stop(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("w")) as server:
        workers = psutil.Process(server.process.pid).children()
        server.process.kill()

        def running(worker):
            with suppress(psutil.NoSuchProcess):
                return worker.status() != psutil.STATUS_ZOMBIE

        await eventually(lambda: not any(map(running, workers)))
        assert not server.folder.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers=0"], "a number from 1 up, or auto"),
        (["--workers=2", "--llm-backend=torch"], "its own copy of the torch back end's model"),
        (["--workers=2", *SCRIPTED, "--language=klingon"], "Error: --language: unknown language"),
    ],
)
def test_workers_that_cannot_start_end_the_command_with_the_cause(flags, message):
    command = [sys.executable, "-m", "antiphon.cli", "serve", "--port=0", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr
