"""Many live calls in one process: is silence still fed to each model on time?

Each caller asks a question in real time and then stops sending, which is when the continuation
runs. With the cascade it ends the turn, and the microphone opens again for the reply. A native
model gets a commit, and lives on the continuation for all of its reply.
"""

import asyncio
import itertools
import random
import time

import numpy as np

from benchmarks.soak.harness import print_table, running_server
from benchmarks.soak.line import CHUNK_S, DONE, GA, QUESTION, ROOM_NOISE, Line, open_line

_RAMP_S = 10


async def speak(line: Line, frames: list[str]) -> None:
    began = time.monotonic()
    for count, frame in enumerate(frames, 1):
        await asyncio.sleep(began + count * CHUNK_S - time.monotonic())
        await line.socket.send(frame)


async def keep_talking(
    url: str, native: bool, echo: bool, delay_s: float, lines: list[Line]
) -> None:
    await asyncio.sleep(delay_s)
    async with open_line(url + GA) as line:
        await line.configure(echo_cancellation=echo)
        lines.append(line)
        for turn in itertools.count(1):
            await speak(line, QUESTION)
            if native:
                await line.send("input_audio_buffer.commit")
            else:
                await line.until("response.created", turn)
                await speak(line, ROOM_NOISE * 3)
            await line.until(DONE, turn)
            await speak(line, ROOM_NOISE)


async def measure(models: str, sessions: int, seconds: int, front_end: bool) -> list[object]:
    chance, lines = random.Random(0), list[Line]()

    def completed() -> int:
        return sum(line.outcomes["completed"] for line in lines)

    async with (
        running_server(models, sessions, silero=front_end) as server,
        asyncio.TaskGroup() as tasks,
    ):
        callers = [
            tasks.create_task(keep_talking(server.url, models == "native", front_end, at, lines))
            for at in (chance.uniform(0, _RAMP_S) for _ in range(sessions))
        ]
        while len(lines) < sessions:
            await asyncio.sleep(0.5)
        before, began, replies = await server.read(), time.monotonic(), completed()
        await asyncio.sleep(seconds)
        after, elapsed_s = await server.read(), time.monotonic() - began
        replies = completed() - replies
        for caller in callers:
            caller.cancel()
    late_ms = np.array(after.measured["continuation_lateness"]) * 1000
    return [
        models,
        sessions,
        replies,
        len(late_ms),
        " / ".join(f"{ms:.1f}" for ms in np.percentile(late_ms, [50, 99, 100])),
        f"{np.percentile(after.measured['input_lag'], 99) * 1000:.0f}",
        len(after.measured.get("underrun", ())),
        f"{(after.cpu_s - before.cpu_s) / elapsed_s:.0%}",
        f"{after.rss_mb:.0f}",
    ]


async def run(
    models: tuple[str, ...], sessions: tuple[int, ...], seconds: int, front_end: bool
) -> None:
    heads = ("Scripted model", "Calls", "Replies", "Silent units", "Lateness p50 / p99 / max, ms")
    heads += ("Input lag p99, ms", "Underruns", "CPU", "RSS, MiB")
    runs = itertools.product(models, sessions)
    print_table(heads, [await measure(model, calls, seconds, front_end) for model, calls in runs])
    print("Target: lateness under 20 ms at p99.\n")
