"""How evenly silence is fed to a native duplex model after a commit, on the real clock.

The model is scripted: its units last 1 s and each takes it 400 ms. The rest is the real app.
With --continuous it is like Moshi: an 80 ms frame, which takes it 40 ms, for a minute.

    python -m benchmarks.cadence
    python -m benchmarks.cadence --continuous
"""

import anyio
import click
import numpy as np

from tests.doubles.caller import DONE, DUPLEX, Caller, calling
from tests.doubles.stages import FrameModel, Script, UnitModel, tones

PERIOD_S, CHUNK_S = 1.0, 0.2


async def ask_and_fall_silent(caller: Caller) -> None:
    speech = tones("tell me a story please", caller.rate)
    size = round(CHUNK_S * caller.rate)
    for start in range(0, len(speech), size):
        await anyio.sleep(CHUNK_S)
        await caller.append(speech[start : start + size])
    await caller.send("input_audio_buffer.commit", response_create=True)


async def measure(units: int, work_s: float, continuous: bool) -> None:
    model = UnitModel(reply_units=units + 1, work_s=work_s, period_s=PERIOD_S)
    script = Script(native=model)
    if continuous:
        model = FrameModel([(3, 3 + units * FrameModel.period_s)], work_s)
        script = Script(continuous=model)
    period_ms = model.period_s * 1000
    async with calling(script, DUPLEX, microphone=False) as caller:
        await ask_and_fall_silent(caller)
        committed_at = anyio.current_time()
        await caller.until(DONE, within_s=2 * units + 30)
    # The client's last chunk holds several 80 ms frames, which go in one after the other.
    settled_at = committed_at + continuous * CHUNK_S * 2
    submitted = np.array([at for at in model.times if at > settled_at][: units + 1])
    if caller.statuses() != ["completed"] or len(submitted) <= units:
        raise click.ClickException(f"{len(submitted)} units, and a reply {caller.statuses()}")
    intervals_ms = np.diff(submitted) * 1000
    drift_ms = (submitted[-1] - submitted[0] - units * model.period_s) * 1000
    gaps = caller.gaps()
    print("| Measure | Result | Target |\n|---|---|---|")
    target = f"{0.98 * period_ms:,g} to {1.02 * period_ms:,g} ms"
    print(f"| Mean interval between units | {intervals_ms.mean():,.1f} ms | {target} |")
    print(f"| Shortest, longest | {intervals_ms.min():,.1f}, {intervals_ms.max():,.1f} ms | |")
    print(f"| Drift over {units} units | {drift_ms:+.1f} ms | none |")
    print(f"| Gaps in playback over 5 ms | {len(gaps)}, {sum(gaps) * 1000:.0f} ms in all | none |")


@click.command(help=__doc__)
@click.option("--continuous", is_flag=True)
@click.option("--units", type=click.IntRange(2, 3000), help="[default: a minute's worth]")
@click.option("--work-ms", type=click.IntRange(0), help="[default: 400, or 40 if continuous]")
def main(continuous: bool, units: int | None, work_ms: int | None) -> None:
    usual_units, usual_ms = (750, 40) if continuous else (60, 400)
    work_ms = usual_ms if work_ms is None else work_ms
    anyio.run(measure, units or usual_units, work_ms / 1000, continuous)


if __name__ == "__main__":
    main()
