"""How evenly silence is fed to a native duplex model after a commit, on the real clock.

The model is scripted: its units last 1 s and each takes it 400 ms. The rest is the real app.

    python -m benchmarks.cadence
"""

import anyio
import click
import numpy as np

from tests.doubles.caller import DONE, DUPLEX, Caller, calling
from tests.doubles.stages import Script, UnitModel, tones

PERIOD_S, CHUNK_S = 1.0, 0.2


async def ask_and_fall_silent(caller: Caller) -> None:
    speech = tones("tell me a story please", caller.rate)
    size = round(CHUNK_S * caller.rate)
    for start in range(0, len(speech), size):
        await anyio.sleep(CHUNK_S)
        await caller.append(speech[start : start + size])
    await caller.send("input_audio_buffer.commit", response_create=True)


async def measure(units: int, work_s: float) -> None:
    model = UnitModel(reply_units=units + 1, work_s=work_s, period_s=PERIOD_S)
    async with calling(Script(native=model), DUPLEX, microphone=False) as caller:
        await ask_and_fall_silent(caller)
        committed_at = anyio.current_time()
        await caller.until(DONE, within_s=2 * units + 30)
    submitted = np.array([at for at in model.times if at > committed_at][: units + 1])
    if caller.statuses() != ["completed"] or len(submitted) <= units:
        raise click.ClickException(f"{len(submitted)} units, and a reply {caller.statuses()}")
    intervals_ms = np.diff(submitted) * 1000
    drift_ms = (submitted[-1] - submitted[0] - units * PERIOD_S) * 1000
    gaps = caller.gaps()
    print("| Measure | Result | Target |\n|---|---|---|")
    print(f"| Mean interval between units | {intervals_ms.mean():,.1f} ms | 980 to 1,020 ms |")
    print(f"| Shortest, longest | {intervals_ms.min():,.1f}, {intervals_ms.max():,.1f} ms | |")
    print(f"| Drift over {units} units | {drift_ms:+.1f} ms | none |")
    print(f"| Gaps in playback over 5 ms | {len(gaps)}, {sum(gaps) * 1000:.0f} ms in all | none |")


@click.command(help=__doc__)
@click.option("--units", default=60, type=click.IntRange(2, 250), show_default=True)
@click.option("--work-ms", default=400, type=click.IntRange(0), show_default=True)
def main(units: int, work_ms: int) -> None:
    anyio.run(measure, units, work_ms / 1000)


if __name__ == "__main__":
    main()
