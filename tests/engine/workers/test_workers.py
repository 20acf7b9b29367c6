"""The worker mechanism, under an interpreter that has nothing installed."""

import asyncio
import subprocess
import sys
import venv
from contextlib import aclosing
from dataclasses import replace

import anyio
import psutil
import pytest

from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.workers.worker import WorkerSpec, open_worker
from tests.engine.conftest import FIXTURES

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    (next(folder.glob("lib/*/site-packages")) / "loud.pth").write_text("import os; print('hook')")
    return str(folder / "bin" / "python")


@pytest.fixture
def fault(tmp_path):
    """Code written to this file runs when the model loads."""
    return tmp_path / "fault.py"


@pytest.fixture
def spec(bare_python, fault):
    variables = {"PYTHONPATH": str(FIXTURES)}
    load = {"fault": str(fault)}
    return WorkerSpec("echo", bare_python, "echo_program", load, 60, 60, variables=variables)


async def test_frames_survive_printing_and_keys_stay_in_the_server(spec, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEY", "secret")
    payload = bytes(range(256)) * 20_000
    async with open_worker(spec) as worker:
        assert (await (await worker.connect()).call("echo", {}, payload)).payload == payload
    assert "ANTIPHON_API_KEY" not in worker.facts["variables"]
    assert not psutil.pid_exists(worker.facts["pid"])


async def test_a_closed_stream_frees_its_lane(spec):
    async with open_worker(spec) as worker:
        connection = await worker.connect()
        async with aclosing(connection.stream("count", {})) as items:
            assert [(await anext(items)).fields["number"] for _ in range(3)] == [0, 1, 2]
        with anyio.fail_after(60):
            assert (await connection.call("echo", {})).fields["pid"] == worker.facts["pid"]


async def inverted(connection, *numbers):
    items = connection.stream("invert", {"numbers": numbers})
    return [(item.fields["result"], item.fields["batch"]) async for item in items]


async def test_requests_share_steps_up_to_the_batch_and_a_failed_step_ends_only_its_own(spec):
    async with open_worker(spec) as worker:
        connection = await worker.connect()
        async with aclosing(connection.stream("block", {})) as blocking:
            await anext(blocking)
            short, long, late, _ = await asyncio.gather(
                inverted(connection, 1),
                inverted(connection, 2, 4, 8),
                inverted(connection, 10),
                connection.call("release", {}, lane="other"),
            )
        assert (short, long, late) == ([(1, 2)], [(0.5, 2), (0.25, 2), (0.125, 1)], [(0.1, 2)])
        with pytest.raises(StageError, match="ZeroDivisionError"):
            await inverted(connection, 1, 0)
        async with aclosing(connection.stream("invert", {"numbers": [1] * 10**5})) as endless:
            await anext(endless)
        # The cancelled request has left, so this one's last step is its alone.
        assert (await inverted(connection, 1, 1, 2))[-1] == (0.5, 1)


async def test_a_lane_serves_the_earliest_deadline_and_holds_up_no_other(spec):
    async with open_worker(spec) as worker:
        connection = await worker.connect()
        async with aclosing(connection.stream("block", {})) as blocked:
            await anext(blocked)
            connection.post("echo", {"name": "late"}, due=2)
            connection.post("echo", {"name": "soon"}, due=1)
            await connection.call("release", {}, lane="other")
        last = await connection.call("echo", {"name": "last"}, due=3)
    assert last.fields["served"] == ["soon", "late", "last"]


async def test_an_exception_fails_one_request_and_quotes_no_caller(spec, caplog):
    async with open_worker(spec) as worker:
        connection = await worker.connect()
        with pytest.raises(StageError, match=r"raised KeyError$"):
            await connection.call("fail", {"words": "my password"})
        await connection.call("echo", {})
    assert "echo_program.py" in caplog.text and "password" not in caplog.text


async def test_a_crash_fails_its_request_and_the_next_finds_a_new_process(spec):
    async with open_worker(spec) as worker:
        old, pid = await worker.connect(), worker.facts["pid"]
        with pytest.raises(StageError, match="exit status 7"):
            await old.call("crash", {})
        assert (await (await worker.connect()).call("echo", {})).fields["pid"] != pid
        with pytest.raises(StageError, match="crashed"):
            await old.call("echo", {})


async def test_a_hung_request_is_ended_even_after_its_caller_has_left(spec):
    async with open_worker(spec) as worker:
        old, pid = await worker.connect(), worker.facts["pid"]
        async with aclosing(old.stream("block", {}, timeout_s=2)) as blocked:
            await anext(blocked)
        with anyio.fail_after(60):
            await old.lost.wait()
        await (await worker.connect()).call("echo", {})
        assert not psutil.pid_exists(pid)


async def test_a_worker_that_cannot_restart_is_reported_down_and_tried_again(spec, fault):
    async with open_worker(spec) as worker:
        fault.write_text("raise MemoryError")
        with pytest.raises(StageError):
            await (await worker.connect()).call("crash", {})
        with pytest.raises(StageError, match="is down"):
            await worker.connect()
        fault.unlink()
        with anyio.fail_after(60):
            while not worker.alive:
                await anyio.sleep(0.05)
        await (await worker.connect()).call("echo", {})


@pytest.mark.parametrize(
    ("code", "changes", "message"),
    [
        ("import absent", {}, "No module named 'absent'.*install what it lacks"),
        ("raise RuntimeError('CUDA out of memory')", {}, "out of memory.*free some memory"),
        ("os.kill(os.getpid(), 9)", {}, "out of memory"),
        ("raise Refused('wrong revision')", {}, "cannot start echo: wrong revision"),
        ("print('last words'); os._exit(3)", {}, "exit status 3.*last words"),
        ("hang()", {"start_timeout_s": 0.5}, "raise --worker-start-timeout-s"),
        ("", {"python": "/nowhere/python"}, "with /nowhere/python"),
    ],
)
async def test_a_failed_start_says_why(spec, fault, code, changes, message):
    fault.write_text(code)
    with pytest.raises(SetupError, match=message):
        async with open_worker(replace(spec, **changes)):
            pass


async def test_a_worker_dies_with_a_server_that_is_killed(spec):
    script = f"""
import anyio
from antiphon.engine.workers.worker import WorkerSpec, open_worker
async def main():
    async with open_worker({spec!r}) as worker:
        print(worker.facts["pid"], flush=True)
        await anyio.sleep_forever()
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as server:
        try:
            worker = psutil.Process(int(server.stdout.readline()))
        finally:
            server.kill()
    with anyio.fail_after(60):
        while _runs(worker):
            await anyio.sleep(0.05)


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
