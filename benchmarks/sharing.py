"""How calls share a server: a call's tenth turn, several callers, a burst, and greedy neighbours.

python -m benchmarks.sharing --requests FOLDER
python -m benchmarks.sharing callers --callers 2 --callers 4 --url URL    # any running server
"""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from antiphon.clients.evaluation import Clip, Line, load_clips, place_call, run_scenario, summarize
from antiphon.clients.evaluation.clips import STOCK_LINES, voice_clips
from antiphon.clients.evaluation.scenarios import Trial, ask
from benchmarks.soak.harness import print_table
from benchmarks.turn_latency import SESSION
from tests.server_process import server_process

PARTS = ("tenth", "callers", "burst", "neighbours")
CLIPS = 6
CALLERS = (1, 2, 4, 8)
_TURNS = 10
_TURNS_FOR_EACH_CALLER = 3
_BURST, _BURSTS = 12, 2
_HEAD_START_S = 3
_FACT = "Room {0} is on floor {0}, and its key is kept at the desk. "


class Neighbour:
    """A client that asks for as much as it can. It reads every event, as a real one would."""

    def __init__(self, socket: ClientConnection, clip: Clip) -> None:
        self._socket = socket
        self._clip = clip
        self._done = asyncio.Event()

    async def read(self) -> None:
        async for message in self._socket:
            if json.loads(message)["type"] in ("response.done", "error"):
                self._done.set()

    async def long_prompts(self, number: int) -> None:
        facts = "".join(_FACT.format(number * 100 + room) for room in range(100))
        await self._send("session.update", session={"type": "realtime", "instructions": facts})
        await self._ask("Where is the first room?")

    async def costly_events(self, number: int) -> None:
        await self._send("session.update", session={"type": "realtime", "tools": [0] * 390_000})
        await self._send("response.create", response={"say": "www.example.com/" + "_" * 1980 + "x"})
        await asyncio.sleep(1)

    async def many_items(self, number: int) -> None:
        await self._add(f"This is message number {number}.")
        await asyncio.sleep(0)

    async def long_texts(self, number: int) -> None:
        await self._ask(f"Write a very long story about {number} sailors.", "text")

    async def fast_speech(self, number: int) -> None:
        samples = np.pad(self._clip.samples, (0, 12_000))
        audio = base64.b64encode((samples * 32767).astype("<i2").tobytes()).decode()
        await self._send("input_audio_buffer.append", audio=audio)
        await asyncio.sleep(0.1)

    async def _ask(self, text: str, modality: str = "audio") -> None:
        await self._add(text)
        self._done.clear()
        await self._send("response.create", response={"output_modalities": [modality]})
        await self._done.wait()

    async def _add(self, text: str) -> None:
        content = [{"type": "input_text", "text": text}]
        item = {"type": "message", "role": "user", "content": content}
        await self._send("conversation.item.create", item=item)

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send(json.dumps({"type": kind, **fields}))


Habit = Callable[[Neighbour, int], Awaitable[None]]
HABITS: dict[str, Habit] = {
    "Long prompts": Neighbour.long_prompts,
    "Costly events": Neighbour.costly_events,
    "Thousands of items": Neighbour.many_items,
    "Long text responses": Neighbour.long_texts,
    "Speech at full speed": Neighbour.fast_speech,
}


@asynccontextmanager
async def beside(url: str, habit: Habit, clip: Clip) -> AsyncIterator[None]:
    async def keep_on() -> None:
        # A server may end such a call, and the neighbour then places another.
        async for socket in connect(url.replace("http", "ws", 1) + "/v1/realtime", max_size=None):
            neighbour = Neighbour(socket, clip)
            reading = asyncio.create_task(neighbour.read())
            try:
                with suppress(ConnectionClosed):
                    for number in range(2, 1_000_000):
                        await habit(neighbour, number)
            finally:
                reading.cancel()
                socket.transport.abort()

    task = asyncio.create_task(keep_on())
    await asyncio.sleep(_HEAD_START_S)
    try:
        yield
    finally:
        task.cancel()


def _row(name: object, trials: list[Trial]) -> list[object]:
    served = [trial for trial in trials if not trial.error]
    times = [ms for trial in served if (ms := trial.measures["reply_ms"])]
    shares = summarize(served) if served else {}
    middle = round(median(times)) if times else ""
    failed = len(trials) - len(served)
    return [name, len(served), failed, middle, shares.get("answered"), shares.get("stalled")]


_HEADS = ("Calls", "Refused or broken", "Median reply, ms", "Answered", "Stalled")


async def tenth_turn(line: Line, clips: list[Clip]) -> None:
    """The first and the last turn are the same request."""
    rows = []
    for first in clips[:2]:
        times = []
        async with place_call(line) as call:
            for clip in (first, *(clips * _TURNS)[2:_TURNS], first):
                await ask(call, clip)
                end_s = call.record().utterances[-1].end_s
                audio = call.seen("response.audio.delta", end_s)
                times.append(round((audio[0]["at_s"] - end_s) * 1000) if audio else None)
        rows.append([first.name, *times])
    print_table(("First audio, ms, by turn", *map(str, range(1, _TURNS + 1))), rows)


async def several_callers(line: Line, clips: list[Clip], counts: tuple[int, ...]) -> None:
    async def caller(index: int, count: int) -> list[Trial]:
        await asyncio.sleep(index * 8 / count)
        trials = []
        for turn in range(_TURNS_FOR_EACH_CALLER):
            trials += await run_scenario("turns", line, [clips[(index + turn) % len(clips)]])
            # A caller who was refused tries again after about the length of a call.
            await asyncio.sleep(8 if trials[-1].error else 0)
        return trials

    rows = []
    for count in counts:
        calls = await asyncio.gather(*(caller(index, count) for index in range(count)))
        rows.append(_row(count, [trial for trials in calls for trial in trials]))
    print_table(("Callers", *_HEADS), rows)


async def burst(line: Line, clips: list[Clip]) -> None:
    """All dial in the same instant and speak at once. The second burst follows the first."""
    rows = []
    for number in range(_BURSTS):
        calls = (run_scenario("turns", line, [clips[i % len(clips)]]) for i in range(_BURST))
        trials = [trial for (trial,) in await asyncio.gather(*calls)]
        times = [ms for trial in trials if (ms := trial.measures.get("reply_ms"))]
        rows.append([*_row(number + 1, trials), round(np.percentile(times, 90)), max(times)])
    print_table((f"Burst of {_BURST}", *_HEADS, "p90, ms", "Slowest, ms"), rows)


async def neighbours(line: Line, clips: list[Clip]) -> None:
    rows = [_row("None", await run_scenario("turns", line, clips))]
    for name, habit in HABITS.items():
        async with beside(line.url, habit, clips[0]):
            rows.append(_row(name, await run_scenario("turns", line, clips)))
    print_table(("Neighbour", *_HEADS), rows)


async def run(
    url: str,
    parts: tuple[str, ...],
    requests: tuple[Path, ...],
    limit: int,
    counts: tuple[int, ...],
) -> None:
    clips = load_clips(requests, limit) or await voice_clips(url, STOCK_LINES["requests"][:limit])
    line = Line(url, settings=SESSION)
    if "tenth" in parts:
        await tenth_turn(line, clips)
    if "callers" in parts:
        await several_callers(line, clips, counts)
    if "burst" in parts:
        await burst(line, clips)
    if "neighbours" in parts:
        await neighbours(line, clips)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--url", help="A running server. Without it, one is started.")
@click.option("--requests", multiple=True, type=click.Path(exists=True, path_type=Path))
@click.option("-n", "limit", default=CLIPS, show_default=True, help="At most this many recordings.")
@click.option("--callers", "counts", multiple=True, default=CALLERS, show_default=True)
def main(
    parts: tuple[str, ...],
    url: str | None,
    requests: tuple[Path, ...],
    limit: int,
    counts: tuple[int, ...],
) -> None:
    with ExitStack() as stack:
        url = url or stack.enter_context(server_process()).http_url
        asyncio.run(run(url, parts or PARTS, requests, limit, counts))


if __name__ == "__main__":
    main()
