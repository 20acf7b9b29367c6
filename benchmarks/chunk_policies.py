"""Compares the chunk policies on a real voice, at several numbers of simultaneous streams.

    python -m benchmarks.chunk_policies

Within a round every policy speaks the same texts with the same seeds, back to back, so a noisy
machine troubles them alike. Figures are medians over rounds of the mean over streams.
"""

import asyncio
import statistics
import time
from dataclasses import astuple, dataclass
from typing import get_args

import click

from antiphon.engine.audio.pcm import OUTPUT_RATE
from antiphon.engine.compute import ComputePool
from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings.speech import ChunkPolicyName, TtsSettings
from antiphon.engine.tts.chunking import PlaybackCursor
from antiphon.engine.tts.piper.voice import load_piper
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions

TEXTS = (
    "Of course. The next train to the coast leaves from platform four in ten minutes.",
    "I have moved your appointment to Thursday morning. Is there anything else?",
    "Rain is likely this afternoon, so take an umbrella if you are going out.",
    "Yes, we are open. The kitchen takes its last orders at half past nine.",
)


@dataclass(frozen=True)
class Result:
    first_audio_s: float
    real_time_factor: float
    gap_s: float


async def listen(speaker: Speaker, number: int) -> Result:
    """One stream, whose work is due when its listener would run dry, as a call's is."""
    cursor, started = PlaybackCursor(), time.monotonic()
    first_audio_s = spoken_s = 0.0
    text, options = TEXTS[number % len(TEXTS)], SpeechOptions(seed=number)
    async for chunk in speaker.speak(text, options, lambda: cursor.ends_at or started):
        now, duration_s = time.monotonic(), len(chunk.audio) / OUTPUT_RATE
        first_audio_s = first_audio_s or now - started
        cursor.arrive(duration_s, now)
        spoken_s += duration_s
    return Result(first_audio_s, (time.monotonic() - started) / spoken_s, cursor.underrun_s)


async def compare(loaded: Speaker, stream_counts: list[int], rounds: int) -> None:
    await loaded.warm_up()
    print("| Streams | Policy | First audio, ms | Real-time factor | Gap, ms | First + gap, ms |")
    print("|---|---|---|---|---|---|")
    policies = get_args(ChunkPolicyName)
    for streams in stream_counts:
        means: dict[str, list[list[float]]] = {policy: [] for policy in policies}
        for round_number in range(rounds):
            for policy in policies:
                speaker = Speaker(loaded.voices, TtsSettings(chunk_policy=policy))
                listeners = [listen(speaker, round_number + n) for n in range(streams)]
                results = map(astuple, await asyncio.gather(*listeners))
                means[policy].append([statistics.mean(c) for c in zip(*results, strict=True)])
        for policy, rows in means.items():
            first, factor, gap = (statistics.median(c) for c in zip(*rows, strict=True))
            print(
                f"| {streams} | {policy} | {first * 1000:.0f} | {factor:.3f} "
                f"| {gap * 1000:.0f} | {(first + gap) * 1000:.0f} |"
            )


@click.command(help=__doc__)
@click.option("--voice", default=TtsSettings().voice, show_default=True)
@click.option("--streams", type=int, multiple=True, default=(1, 4, 8), show_default=True)
@click.option("--rounds", default=5, show_default=True)
@click.option("--threads", default=2, show_default=True)
def main(voice: str, streams: tuple[int, ...], rounds: int, threads: int) -> None:
    compute = ComputePool(threads=threads)
    try:
        speaker = load_piper(TtsSettings(voice=voice), default_cache_dir(), compute)
        asyncio.run(compare(speaker, list(streams), rounds))
    finally:
        compute.close()


if __name__ == "__main__":
    main()
