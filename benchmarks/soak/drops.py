"""Connections dropped at random stages: is all that they held given back?"""

import asyncio
import random
import socket
import struct
from collections import Counter
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlsplit

import click

from benchmarks.soak.harness import VITALS, Reading, Server, print_table, running_server
from benchmarks.soak.line import (
    AUDIO,
    DONE,
    DUPLEX,
    GA,
    QUESTION,
    ROOM_NOISE,
    Line,
    ServerFull,
    open_line,
)

STAGES = (
    "handshake",
    "connected",
    "configuring",
    "caller speaking",
    "transcribing",
    "reply starting",
    "reply playing",
    "reply held",
    "between turns",
)
_AT_ONCE, _SLOTS, _BATCHES = 12, 16, 5


async def advance(line: Line, stage: str) -> None:
    """Takes a call as far as `stage`."""
    steps = {
        "configuring": lambda: line.send("session.update", session={}),
        "caller speaking": lambda: _begin_speaking(line),
        "transcribing": lambda: line.pour(QUESTION[5:] + ROOM_NOISE),
        "reply starting": lambda: line.until("response.created"),
        "reply playing": lambda: _hear_reply(line),
        "reply held": lambda: line.pour(QUESTION[:2]),
        "between turns": lambda: line.until(DONE),
    }
    for name in STAGES[2 : STAGES.index(stage) + 1]:
        await steps[name]()


async def _begin_speaking(line: Line) -> None:
    await line.until("session.updated")
    await line.configure()
    await line.pour(QUESTION[:5])
    await line.until("input_audio_buffer.speech_started")


async def _hear_reply(line: Line) -> None:
    await line.until(AUDIO, 3)
    # Audio that comes in during a reply is what starts the echo canceller.
    await line.pour(ROOM_NOISE)


async def drop_one(server: Server, stage: str, chance: random.Random) -> None:
    if stage == "handshake":
        address = urlsplit(server.url)
        _, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write(f"GET {GA} HTTP/1.1\r\nHost: {address.netloc}\r\nUpgrade: webs".encode())
        writer.close()
        return
    path, manner = chance.choice([GA, DUPLEX]), chance.choice(["reset", "vanish", "goodbye"])
    async with open_line(server.url + path) as line:
        await advance(line, stage)
        await asyncio.sleep(chance.uniform(0, 0.05))
        if manner == "reset":
            tcp = line.socket.transport.get_extra_info("socket")
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if manner != "goodbye":
            line.socket.transport.abort()


async def drop_once_admitted(server: Server, stage: str, chance: random.Random) -> None:
    """A busy server holds a slot until it has read as far as the drop, so it can be full."""
    for _ in range(200):
        with suppress(ServerFull):
            return await drop_one(server, stage, chance)
        await asyncio.sleep(0.1)
    raise click.ClickException("the server has been full for 20 s: it has lost slots")


async def drop_batch(server: Server, stages: list[str], chance: random.Random) -> Reading:
    """Returns the busiest of the readings taken meanwhile."""
    left = iter(stages)

    async def keep_dropping(own_chance: random.Random) -> None:
        for stage in left:
            await drop_once_admitted(server, stage, own_chance)

    callers = [keep_dropping(random.Random(chance.random())) for _ in range(_AT_ONCE)]
    work, readings = asyncio.gather(*callers), []
    while not work.done():
        readings.append(await server.read())
        await asyncio.wait([work], timeout=0.5)
    await work
    return max(readings, key=lambda reading: reading.tasks)


async def fill_every_slot(server: Server) -> int:
    """How many of the calls, all open at once, got a whole reply."""
    async with AsyncExitStack() as stack:
        lines = [await stack.enter_async_context(open_line(server.url + GA)) for _ in range(_SLOTS)]

        async def converse(line: Line) -> None:
            await line.configure()
            await line.pour(QUESTION + ROOM_NOISE * 2)
            await line.until(DONE)

        await asyncio.gather(*map(converse, lines), return_exceptions=True)
        return sum(line.outcomes["completed"] for line in lines)


async def run(connections: int, seed: int) -> None:
    chance = random.Random(seed)
    stages = chance.choices(STAGES, k=connections)
    async with running_server("cascade", _SLOTS) as server:
        rows = [("At the start", *(await server.read()).vitals(), "")]
        usable_before = await fill_every_slot(server)
        rows.append(("After filling every slot once", *(await server.settled()).vitals(), ""))
        for batch in range(_BATCHES):
            first, last = (connections * edge // _BATCHES for edge in (batch, batch + 1))
            busiest = " / ".join(
                map(str, (await drop_batch(server, stages[first:last], chance)).vitals())
            )
            rows.append((f"After {last} drops", *(await server.settled()).vitals(), busiest))
        usable_after = await fill_every_slot(server)
        print_table(("Server at rest", *VITALS, "The three at their busiest"), rows)
        print(
            f"Slots that carried a turn: {usable_before} of {_SLOTS} before, {usable_after} after. "
            f"Stage failures: {(await server.read()).failures}. Tracebacks: {server.tracebacks()}."
        )
    counts = Counter(stages)
    print(f"Dropped at: {', '.join(f'{stage} {counts[stage]}' for stage in STAGES)}.\n")
