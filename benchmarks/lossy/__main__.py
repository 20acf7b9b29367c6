"""Books a room with the starter agent, by SIP and by WebRTC, over a bad network.

The server and the callers are each in a network namespace of their own, so run it as

    unshare --map-root-user --net python -m benchmarks.lossy

with the default models already downloaded. It fails unless every booking is right.
"""

import json
import tempfile
from pathlib import Path

import anyio
import click

from antiphon.clients import synthesize
from antiphon.demos import __file__ as demos_file
from antiphon.engine.audio.pcm import Samples
from antiphon.realtime.recording.format import read_recording
from benchmarks.lossy.link import FAR, NEAR, Link
from benchmarks.ways_in import callers, sip
from tests.server_process import server_process

WAYS = {"sip": sip.dial, "webrtc": callers.webrtc}
BOOKINGS = [("Friday", 3, "three"), ("Monday", 5, "five"), ("Saturday", 6, "six")]
_PORT = 5060
AGENT = Path(demos_file).parent / "starter" / "agent.toml"


async def book(way: str, lines: list[Samples]) -> None:
    async with WAYS[way](f"ws://{FAR}:{_PORT}", NEAR) as caller:
        ended = 0.0
        for line in [*lines, None]:
            await caller.first_sound(after=ended)
            await caller.wait_for_quiet()
            if line is not None:
                ended = await caller.say(line)


def calls_made(folder: Path) -> list[dict[str, object]]:
    """Prints the latest call, and returns the arguments of its tool calls."""
    entries = read_recording(max(folder.iterdir())).entries
    for entry in entries:
        if entry["type"] in ("message", "tool_call"):
            print(f"  {entry.get('role', 'tool')}: {entry.get('text') or entry.get('arguments')}")
    return [json.loads(entry["arguments"]) for entry in entries if entry["type"] == "tool_call"]


async def run(bookings: int, loss: float, jitter_ms: float, seed: int) -> bool:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--host 0.0.0.0 --port {_PORT} --allow-unauthenticated --sip-port {_PORT}".split()
        flags += ["--sip-allow", NEAR, "--agent", str(AGENT), "--record-dir", folder]
        offline = {"HF_HUB_OFFLINE": "1"}
        with server_process(*flags, env=offline, launcher=("unshare", "--net")) as server:
            link = Link(server.process.pid, loss, jitter_ms / 1000, seed)
            for day, nights, in_words in BOOKINGS[:bookings]:
                request = f"I would like to book a room on {day}, for {in_words} nights."
                url = f"http://{FAR}:{_PORT}"
                lines = [await synthesize(url, text, seed=1) for text in (request, "Yes, please.")]
                for way in WAYS:
                    print(f"{way}:")
                    await book(way, lines)
                    await anyio.sleep(1)
                    results.append(calls_made(Path(folder)) == [{"day": day, "nights": nights}])
            link.close()
    print(f"{sum(results)} of {len(results)} bookings were right. Packets: {dict(link.packets)}")
    return all(results)


@click.command(help=__doc__)
@click.option("-n", "bookings", default=len(BOOKINGS), help="Bookings for each way.")
@click.option("--loss", default=0.03, show_default=True)
@click.option("--jitter-ms", default=40.0, show_default=True, help="Either side of the mean delay.")
@click.option("--seed", default=0, show_default=True)
def main(bookings: int, loss: float, jitter_ms: float, seed: int) -> None:
    raise SystemExit(not anyio.run(run, bookings, loss, jitter_ms, seed))


if __name__ == "__main__":
    main()
