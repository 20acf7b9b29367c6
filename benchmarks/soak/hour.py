"""One session fed a long stretch of audio faster than real time: does its memory level off?"""

import time

import numpy as np

from benchmarks.soak.harness import VITALS, print_table, running_server
from benchmarks.soak.line import DONE, GA, QUESTION, ROOM_NOISE, Line, open_line

_TURNS_A_MINUTE, _ROWS = 6, 6


async def ten_seconds(line: Line) -> None:
    """A question, and the room during the reply, which the echo canceller works on."""
    replies = line.seen[DONE]
    await line.pour(QUESTION + ROOM_NOISE * 2)
    await line.until(DONE, replies + 1)
    await line.pour(ROOM_NOISE * 6)
    # By the clock the reply is still playing, and the next question would interrupt it.
    await line.send("output_audio_buffer.clear")
    await line.configure()


async def run(minutes: int) -> None:
    async with running_server("cascade", slots=1) as server, open_line(server.url + GA) as line:
        # With this lead, a reply is sent whole and not at the pace of playback.
        await line.configure(lead_ms=30_000)
        began, readings = time.monotonic(), [await server.read()]
        for _ in range(minutes):
            for _ in range(_TURNS_A_MINUTE):
                await ten_seconds(line)
            readings.append(await server.read())
        speed = minutes * 60 / (time.monotonic() - began)
        shown = sorted({minutes * row // _ROWS for row in range(_ROWS + 1)} | {1})
        print_table(("Minutes of audio", *VITALS), [(m, *readings[m].vitals()) for m in shown])
        later = [reading.rss_mb for reading in readings[minutes // 2 :]]
        slope = np.polyfit(range(len(later)), later, 1)[0]
        print(
            f"RSS in the second half: {slope * 1024:+.0f} KiB a minute. "
            f"Replies completed: {line.outcomes['completed']} of {minutes * _TURNS_A_MINUTE}. "
            f"Speed: {speed:.0f} times real time. Tracebacks: {server.tracebacks()}.\n"
        )
