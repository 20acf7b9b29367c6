"""Has the default models call a SIP telephone that answers with synthetic greetings, in µ-law.

A person should be greeted, and the call go on. A machine should get the message after its beep,
and the call then end as `voicemail`.
"""

import statistics
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import anyio
import click
import httpx
import numpy as np

from antiphon.clients import synthesize
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.realtime.recording.format import read_recording
from benchmarks.soak.harness import print_table
from benchmarks.ways_in.sip import SipPhone
from tests.server_process import server_process

GREETING = "Good day, this is the Harbour Hotel, calling about your booking."
MESSAGE = "Please call the hotel."
_BEFORE_BEEP_S = 0.7
_WAIT_S = 8


@dataclass(frozen=True)
class Result:
    is_machine: bool
    taken_for_machine: bool
    delay_s: float | None
    """From the greeting's last sound, or the beep's, to the first sound that followed."""


async def voiced(url: str, parts: list[str | float], beep: list[float] | None) -> Samples:
    pieces = [
        await synthesize(url, part, seed=1) if isinstance(part, str) else _pause(part)
        for part in parts
    ]
    if beep:
        time = np.arange(round(beep[1] * OUTPUT_RATE)) / OUTPUT_RATE
        pieces += [_pause(_BEFORE_BEEP_S), 0.2 * np.sin(2 * np.pi * beep[0] * time)]
    return np.concatenate(pieces).astype(np.float32)


def _pause(seconds: float) -> Samples:
    return silence(round(seconds * OUTPUT_RATE))


async def try_one(url: str, folder: Path, audio: Samples, is_machine: bool) -> Result:
    async with SipPhone.open() as phone, httpx.AsyncClient(base_url=url, trust_env=False) as http:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(phone.pick_up)
            order = {"to": phone.address, "greeting": GREETING, "voicemail": MESSAGE}
            call_id = (await http.post("/v1/phone/calls", json=order)).json()["call_id"]
        await anyio.sleep(0.5)
        ended = await phone.say(audio)
        with anyio.move_on_after(_WAIT_S):
            await phone.hung_up.wait()
        heard = phone.sounds(after=ended)
        await http.post(f"/v1/realtime/calls/{call_id}/hangup")
        await anyio.sleep(0.5)
    entries = read_recording(next(folder.glob(f"*{call_id}*"))).entries
    said = " | ".join(f"{e['role'][0]}: {e['text']}" for e in entries if e["type"] == "message")
    outcome, delay_s = entries[-1]["reason"], heard[0].start - ended if heard else None
    print(f"{'machine' if is_machine else 'person '} {outcome:12} {delay_s or 0:.2f} s  {said}")
    return Result(is_machine, outcome == "voicemail", delay_s)


async def run(cases: Path, at_once: int) -> None:
    greetings = tomllib.loads(cases.read_text("utf-8"))
    results: list[Result] = []
    flags = "--sip-port 0 --allow-numbers sip:*@127.0.0.1:* --max-dials-per-minute 100".split()
    with (
        tempfile.TemporaryDirectory() as folder,
        server_process(*flags, "--no-refuse-when-busy", "--record-dir", folder) as server,
    ):
        url = server.http_url
        waiting = [(await voiced(url, parts, None), False) for parts in greetings["person"]]
        waiting += [
            (await voiced(url, m["says"], m.get("beep")), True) for m in greetings["machine"]
        ]

        async def work() -> None:
            while waiting:
                results.append(await try_one(url, Path(folder), *waiting.pop(0)))

        async with anyio.create_task_group() as tasks:
            for _ in range(at_once):
                tasks.start_soon(work)
    rows = []
    for kind, is_machine in (("People", False), ("Machines", True)):
        ours = [each for each in results if each.is_machine == is_machine]
        right = [each for each in ours if each.taken_for_machine == is_machine]
        delays = [1000 * each.delay_s for each in right if each.delay_s]
        rows.append(
            (kind, f"{len(right)} of {len(ours)}", f"{statistics.median(delays or [0]):.0f}")
        )
    print_table(("Who picks up", "Told rightly", "Median wait for our first sound, ms"), rows)


@click.command(help=__doc__)
@click.option("--set", "name", type=click.Choice(["main", "held_out"]), default="held_out")
@click.option("--at-once", default=3, show_default=True, help="Calls at a time.")
def main(name: str, at_once: int) -> None:
    anyio.run(run, Path(__file__).with_name(f"{name}.toml"), at_once)


if __name__ == "__main__":
    main()
