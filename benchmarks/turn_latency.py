"""A turn's time by stage, against the plain baseline, and what the server costs to run."""

import asyncio
import statistics
import time
from pathlib import Path

import click
import psutil

from antiphon.clients.evaluation import Line, load_clips, run_scenario, summarize, voice_clips
from antiphon.clients.evaluation.call import place_call
from antiphon.clients.evaluation.clips import STOCK_LINES, Clip
from antiphon.clients.evaluation.record import CallRecord
from antiphon.clients.evaluation.scenarios import Trial
from antiphon.engine.loading import open_compute
from antiphon.engine.settings import EngineSettings
from benchmarks.baseline import Baseline
from benchmarks.soak.harness import print_table
from benchmarks.stage_chart import STAGES, Turn, draw_stages
from tests.server_process import server_process

INSTRUCTIONS = "You are a helpful assistant on the phone. Keep your answers short."
SESSION = {"instructions": INSTRUCTIONS, "input_audio_transcription": {"language": "en"}}
_IDLE_S = 20


class Bench:
    def __init__(self, url: str, pid: int, clips: list[Clip]) -> None:
        self._url, self._server, self._clips = url, psutil.Process(pid), clips
        self.rows: list[list[object]] = []
        self.turns: dict[str, list[Turn]] = {}
        self.peak_mb: dict[int, float] = {}

    async def call(self, name: str, chunk_ms: int, callers: int = 1) -> None:
        turns = self.turns[name] = []

        def note(trial: Trial, record: CallRecord | None) -> None:
            resident_mb = self._server.memory_info().rss / 1e6
            self.peak_mb[callers] = max(self.peak_mb.get(callers, 0), resident_mb)
            if record and (heard_ms := trial.measures["reply_ms"]):
                times = record.of("turn.timing")[-1]["stages"]
                models = {stage: times[f"{stage}_ms"] for stage in STAGES[1:]}
                turns.append({"endpoint": heard_ms - sum(models.values()), **models})

        line = Line(self._url, chunk_ms=chunk_ms, settings=SESSION)
        trials = await run_scenario("turns", line, self._clips, callers=callers, on_call=note)
        shares = summarize(trials)
        self._add_row(name, *(shares.get(key) for key in ("answered", "cut_in", "stalled")))

    async def baseline(self, name: str, chunk_ms: int) -> None:
        with open_compute(EngineSettings()) as compute:
            plain = Baseline(compute, INSTRUCTIONS)
            await plain.turn(self._clips[0], 0)
            self.turns[name] = [await plain.turn(clip, chunk_ms / 1000) for clip in self._clips]
        self._add_row(name, "", "", "")

    async def silent_cpu(self) -> float:
        async with place_call(Line(self._url)):
            await asyncio.sleep(2)
            before = sum(self._server.cpu_times()[:2])
            await asyncio.sleep(_IDLE_S)
            return (sum(self._server.cpu_times()[:2]) - before) / _IDLE_S

    def median_ms(self, name: str) -> float:
        return statistics.median(sum(turn.values()) for turn in self.turns[name])

    def _add_row(self, name: str, *shares: object) -> None:
        totals = [sum(turn.values()) for turn in self.turns[name]]
        high = statistics.quantiles(totals, n=10, method="inclusive")[-1]
        stages = [statistics.median(turn[stage] for turn in self.turns[name]) for stage in STAGES]
        self.rows.append([name, *map(round, (self.median_ms(name), high, *stages)), *shares])


async def run(requests: tuple[Path, ...], limit: int, picture: Path) -> None:
    with server_process():
        pass  # Fills the cache, so that the start that is timed finds the models there.
    began = time.perf_counter()
    with server_process("--no-refuse-when-busy") as server:
        start_s = time.perf_counter() - began
        url = server.http_url
        clips = load_clips(requests, limit) or await voice_clips(url, STOCK_LINES["requests"] * 2)
        bench = Bench(url, server.process.pid, clips)
        await bench.call("Antiphon", 200)
        await bench.baseline("Plain baseline", 200)
        await bench.call("Antiphon, 20 ms chunks", 20)
        await bench.call("Antiphon, 4 callers", 200, callers=4)
        silent = await bench.silent_cpu()
    heads = (f"{len(clips)} requests, ms", "Median", "p90", *STAGES)
    print_table((*heads, "Answered", "Cut in", "Stalled"), bench.rows)
    one, four = bench.peak_mb[1], bench.peak_mb[4]
    ratio = bench.median_ms("Plain baseline") / bench.median_ms("Antiphon")
    print(f"The baseline takes {ratio:.1f} times as long.")
    print(f"Start: {start_s:.1f} s. A silent caller: {silent:.1%} of a core.")
    print(f"Resident: {one:.0f} MB with one call, {(four - one) / 3:.0f} MB for each further one.")
    draw_stages(bench.turns, picture)
    print(f"Drew {picture}")


@click.command(help=__doc__)
@click.option(
    "--requests",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Recordings, or folders of them. Without any, the server voices the caller.",
)
@click.option("-n", "limit", default=20, show_default=True, help="At most this many recordings.")
@click.option("--picture", default="out/turn.png", show_default=True, type=Path)
def main(requests: tuple[Path, ...], limit: int, picture: Path) -> None:
    asyncio.run(run(requests, limit, picture))


if __name__ == "__main__":
    main()
