"""Reply time and CPU cost for each way in, against the Realtime WebSocket, all in 20 ms chunks.

Reply time runs from the caller's last sound to the reply's first at the caller's loudspeaker, with
the default models. Each request is a new call. The ways take turns, so drift hits all alike.
CPU cost is that of a call that is speaking, with scripted models, so it is the protocol's, the echo
canceller's and the voice detector's.
"""

import statistics
from pathlib import Path

import anyio
import click

from antiphon.clients.evaluation import load_clips, voice_clips
from antiphon.clients.evaluation.clips import STOCK_LINES
from antiphon.engine.audio.pcm import Samples
from benchmarks.soak.harness import print_table, running_server
from benchmarks.ways_in import WAYS
from tests.doubles.stages import tones
from tests.server_process import free_port, server_process

TARGET = 1.15
_TURN_S = 6


async def reply_ms(way: str, url: str, speech: Samples) -> float | None:
    """None if the request got no reply."""
    async with WAYS[way](url) as caller:
        await anyio.sleep(1)
        ended = await caller.say(speech)
        try:
            return 1000 * (await caller.first_sound(after=ended, within_s=15) - ended)
        except TimeoutError:
            return None


async def cpu_shares(ways: list[str], seconds: float) -> dict[str, float]:
    shares = {}
    async with running_server("cascade", slots=4) as server:
        for way in ways:
            async with WAYS[way](server.url) as caller:
                await anyio.sleep(3)
                before = await server.read()
                began = anyio.current_time()
                while anyio.current_time() < began + seconds:
                    await caller.say(tones("what time is it", 24_000))
                    await anyio.sleep(_TURN_S - 1)
                used_s = (await server.read()).cpu_s - before.cpu_s
                shares[way] = used_s / (anyio.current_time() - began)
    return shares


async def run(ways: list[str], requests: tuple[Path, ...], limit: int, cpu_s: float) -> None:
    times: dict[str, list[float]] = {way: [] for way in ways}
    port = free_port()
    with server_process("--phone-greeting", "", "--port", port, "--sip-port", port) as server:
        lines = (STOCK_LINES["requests"] * 2)[:limit]
        clips = load_clips(requests, limit) or await voice_clips(server.http_url, lines)
        for clip in clips:
            for way in ways:
                if (took_ms := await reply_ms(way, server.ws_url, clip.samples)) is not None:
                    times[way].append(took_ms)
    shares = await cpu_shares(ways, cpu_s)
    medians = {way: statistics.median(times[way] or [float("nan")]) for way in ways}
    rows = [
        (
            way,
            f"{len(times[way])} of {len(clips)}",
            f"{medians[way]:.0f}",
            f"{medians[way] / medians['realtime']:.2f}",
            f"{shares[way]:.1%}",
        )
        for way in ways
    ]
    ratio = f"Times Realtime (at most {TARGET})"
    print_table(("Way in", "Answered", "Median reply, ms", ratio, "Of a core, for a call"), rows)


@click.command(help=__doc__)
@click.option(
    "--requests",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Recordings, or folders of them. Without any, the server voices the caller.",
)
@click.option("-n", "limit", default=12, show_default=True, help="At most this many requests.")
@click.option("--cpu-s", default=18.0, show_default=True, help="How long to measure each call.")
@click.option(
    "--way",
    "ways",
    multiple=True,
    type=click.Choice([way for way in WAYS if way != "realtime"]),
    # Telnyx runs the same code as Twilio.
    default=("live", "twilio", "sip", "webrtc"),
    show_default=True,
    help="What to measure beside the Realtime WebSocket.",
)
def main(requests: tuple[Path, ...], limit: int, cpu_s: float, ways: tuple[str, ...]) -> None:
    anyio.run(run, ["realtime", *ways], requests, limit, cpu_s)


if __name__ == "__main__":
    main()
