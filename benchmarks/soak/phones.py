"""Many telephone calls in 20 ms frames: what does each cost, and is its audio heard on time?

The models are scripted, and voice detection and echo cancelling are real. A caller speaks for 2 s,
hears a reply of 3 s, and begins again. Audio is late by the time from when its frame was due at the
caller until the session has heard it. Timers are what sends a reply's audio and feeds silence.
"""

import asyncio
import itertools
import time
from functools import partial
from urllib.parse import urlsplit

import numpy as np

from benchmarks.soak.carrier import FRAME_S, Carrier
from benchmarks.soak.harness import print_table, running_server

KINDS = ("quiet", "talking", "echoing")
_RAMP_S = 6
"""About one turn, so that the callers do not all speak at once."""
_PHASES = 10


async def keep_time(carriers: list[Carrier]) -> None:
    """Real calls are not in step, so each sends at one of several moments within a frame."""
    began = time.monotonic()
    for count in itertools.count():
        due = began + count * FRAME_S / _PHASES
        await asyncio.sleep(due - time.monotonic())
        for carrier in carriers[count % _PHASES :: _PHASES]:
            carrier.tick(due)


async def measure(kind: str, calls: int, seconds: int, workers: int) -> list[object]:
    carriers: list[Carrier] = []
    async with running_server("cascade", calls, workers=workers) as server:
        clock = asyncio.create_task(keep_time(carriers))
        dial = partial(Carrier, talks=kind != "quiet", echoes=kind == "echoing")
        connect = partial(asyncio.get_running_loop().create_connection, dial, "127.0.0.1")
        for _ in range(calls):
            carriers.append((await connect(urlsplit(server.url).port))[1])
            await asyncio.sleep((1 if kind == "quiet" else _RAMP_S) / calls)
        before, began, own_cpu_s = await server.read(), time.monotonic(), time.process_time()
        replies = -sum(carrier.replies for carrier in carriers)
        await asyncio.sleep(seconds)
        after, elapsed_s = await server.read(), time.monotonic() - began
        replies += sum(carrier.replies for carrier in carriers)
        own_cpu_s = time.process_time() - own_cpu_s
        clock.cancel()
        for carrier in carriers:
            carrier.transport.abort()
    late = (np.percentile(after.measured[name], [50, 99]) * 1000 for name in ("heard", "timer"))
    return [
        kind,
        calls,
        replies,
        f"{(after.cpu_s - before.cpu_s) / elapsed_s / calls:.2%}",
        *(f"{median:.1f} / {p99:.1f}" for median, p99 in late),
        len(after.measured.get("underrun", ())),
        f"{after.rss_mb:.0f}",
        f"{own_cpu_s / elapsed_s:.0%}",
    ]


async def run(kinds: tuple[str, ...], calls: tuple[int, ...], seconds: int, workers: int) -> None:
    heads = ("Callers", "Calls", "Replies", "Of a core, for a call", "Audio late p50 / p99, ms")
    heads += ("Timers late p50 / p99, ms", "Underruns", "RSS, MiB", "The callers' CPU")
    runs = itertools.product(kinds, calls)
    print_table(heads, [await measure(kind, count, seconds, workers) for kind, count in runs])
    print("Target: under 20 ms late at p99.\n")
