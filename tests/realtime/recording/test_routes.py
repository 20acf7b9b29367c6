"""`/v1/recordings`: who gets the recorded calls, and how they are listed."""

import shutil
from pathlib import Path

import pytest

from antiphon.realtime.recording import routes
from tests.realtime.sockets import serving

pytestmark = pytest.mark.anyio

SAMPLE = Path(__file__).with_name("version_1")
KEY = {"Authorization": "Bearer key"}
LIST = "/v1/recordings"
PATHS = (LIST, f"{LIST}/a/record.jsonl", f"{LIST}/a/audio.wav")


def recorded(folder, name, said="hello"):
    record = shutil.copytree(SAMPLE, folder / name) / "record.jsonl"
    record.write_text(record.read_text("utf-8").replace("hello", said), "utf-8")


async def statuses(server, headers=None):
    return {(await server.http("GET", path, headers=headers)).status_code for path in PATHS}


async def test_only_the_key_itself_reaches_a_recording(tmp_path):
    recorded(tmp_path, "a")
    async with serving(api_key="key", record_dir=tmp_path) as server:
        minted = await server.http("POST", "/v1/realtime/client_secrets", json={}, headers=KEY)
        for token in ("", "wrong", minted.json()["value"]):
            assert await statuses(server, {"Authorization": f"Bearer {token}".strip()}) == {401}
        assert await statuses(server, KEY | {"Origin": "https://other.example"}) == {403}
        for name in ("record.jsonl", "audio.wav"):
            given = await server.http("GET", f"{LIST}/a/{name}", headers=KEY)
            assert given.content == (tmp_path / "a" / name).read_bytes()
            assert given.headers["cache-control"] == "no-store"


async def test_a_server_without_a_key_gives_its_recordings_to_nobody(tmp_path):
    recorded(tmp_path, "a")
    async with serving(record_dir=tmp_path, allow_origins=["*"], allow_hosts=["b.test"]) as server:
        for headers in (None, KEY, {"Origin": "https://other.example"}, {"Host": "b.test"}):
            assert await statuses(server, headers) == {403}
    async with serving(api_key="key") as server:
        assert await statuses(server, KEY) == {404}


async def test_no_other_file_is_given(tmp_path):
    recorded(tmp_path, "outer")
    folder = tmp_path / "outer" / "calls"
    recorded(folder, "a")
    (folder / "a" / "notes.txt").write_text("Mine.")
    wanted = ["a/notes.txt", "%2e%2e/audio.wav", "..%2fcalls%2fa/audio.wav", "%00/audio.wav"]
    async with serving(api_key="key", record_dir=folder) as server:
        for path in [*wanted, "b/audio.wav"]:
            assert (await server.http("GET", f"{LIST}/{path}", headers=KEY)).status_code == 404


async def test_calls_come_newest_first_and_a_search_goes_on_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "_MOST_READ", 3)
    for name, said in zip("abcd", ["Café Noir", "half \\ud800", "hello", "hello"], strict=True):
        recorded(tmp_path, name, said)
    (tmp_path / "c" / "record.jsonl").write_text("damaged\n")
    async with serving(api_key="key", record_dir=tmp_path) as server:

        async def listed(**query):
            return (await server.http("GET", LIST, params=query, headers=KEY)).json()

        newest, searched = await listed(), await listed(search="É NOIR")
        rest = await listed(search="É NOIR", after=searched["last_id"])
    assert [call["id"] for call in newest["data"]] == ["d", "b"]
    assert newest["data"][0] == {
        "id": "d",
        "started_at": "2026-12-26T09:44:13.405+00:00",
        "duration_s": 0.96,
        "caller": None,
        "outcome": "disconnected",
        "tools": ["look"],
        "excerpt": "hello",
    }
    assert searched["data"] == [] and searched["has_more"]
    assert [call["excerpt"] for call in rest["data"]] == ["Café Noir"] and not rest["has_more"]
