"""A late turn of one call against an early one: does a long history slow the reply?"""

import asyncio
import statistics
import time
from dataclasses import dataclass

import click

from antiphon.clients import OUTPUT_RATE, DuplexClient, Samples, synthesize
from antiphon.clients.audio import INPUT_RATE
from benchmarks.soak.harness import Server, print_table, running_server
from tests.doubles.stages import tones

_QUESTIONS = (
    "What is the capital of France?",
    "Name a fruit that is yellow.",
    "How many legs does a spider have?",
    "Which planet is the largest?",
    "What do bees make?",
    "Name an animal that lives in the sea.",
    "What colour is grass?",
    "Which season comes after winter?",
    "What can I cook with eggs?",
    "Where do penguins live?",
)
_WINDOW = 2 * len(_QUESTIONS)
"""Whole rounds of the questions, so that early and late turns are asked the same."""
_EARLY = slice(20 - _WINDOW // 2, 20 + _WINDOW // 2)
_POLL_S = 0.04


@dataclass(frozen=True)
class Turn:
    reply_s: float
    cpu_s: float


async def rest(server: Server, at_most_s: float) -> float:
    """Skips only that part of a real call in which the server has nothing to do.

    It prefills, and shortens the history, while a reply plays, so it must be given that time.
    Returns its CPU time so far.
    """
    deadline, cpu_s = time.monotonic() + at_most_s, (await server.read()).cpu_s
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL_S)
        before, cpu_s = cpu_s, (await server.read()).cpu_s
        if cpu_s - before < _POLL_S / 4:
            break
    return cpu_s


async def take_turn(server: Server, client: DuplexClient, question: Samples) -> Turn:
    cpu_s = (await server.read()).cpu_s
    await client.send_audio(question)
    await client.update()  # Answered once the audio is in.
    await rest(server, len(question) / INPUT_RATE)
    committed = time.monotonic()
    await client.commit()
    response = await anext(client.responses())
    await anext(response.audio())
    reply_s = time.monotonic() - committed
    if await response.wait() == "failed":
        raise click.ClickException(f"a reply failed: {response.error}")
    played_s = len(response.samples) / OUTPUT_RATE
    # Told that all was heard, the server keeps the whole reply when its playback is cut short.
    await client.acknowledge(response, round(played_s * 1000) + 1)
    await client.send({"type": "output_audio_buffer.clear"})
    await client.update()
    return Turn(reply_s, await rest(server, played_s) - cpu_s)


def open_call(server: Server) -> DuplexClient:
    return DuplexClient(
        server.url,
        turn_detection=None,
        # With this lead, a reply is sent whole and not at the pace of playback.
        turn_taking={"lead_ms": 30_000, "echo_cancellation": False},
        temperature=0,
        max_output_tokens=24,
    )


def median_ms(turns: list[Turn]) -> float:
    return statistics.median(turn.reply_s for turn in turns) * 1000


def row(name: str, turns: list[Turn]) -> list[str]:
    slowest_ms = max(turn.reply_s for turn in turns) * 1000
    cpu_ms = statistics.median(turn.cpu_s for turn in turns) * 1000
    return [name, *(f"{ms:,.0f}" for ms in (median_ms(turns), slowest_ms, cpu_ms))]


async def run(turns: int, real_models: bool) -> None:
    async with running_server("real" if real_models else "cascade", slots=2) as server:
        questions = [tones("what time is it")]
        if real_models:
            questions = [await synthesize(server.url, q, rate=INPUT_RATE) for q in _QUESTIONS]

        async def go_on(client: DuplexClient, taken: list[Turn]) -> None:
            async with asyncio.timeout(120):
                question = questions[len(taken) % len(questions)]
                taken.append(await take_turn(server, client, question))

        old, young = list[Turn](), list[Turn]()
        async with open_call(server) as old_call:
            for _ in range(turns - _EARLY.stop):
                await go_on(old_call, old)
            # A machine's speed drifts over minutes, so a new call takes turns with the old one.
            async with open_call(server) as young_call:
                for _ in range(_EARLY.stop):
                    await go_on(old_call, old)
                    await go_on(young_call, young)
            words = sum(len(item["content"][0]["text"].split()) for item in old_call.history)
    early, late, alongside = old[_EARLY], old[-_WINDOW:], young[_EARLY]
    early_turns = f"{_EARLY.start + 1} to {_EARLY.stop}"
    rows = [
        row(early_turns, early),
        row(f"{turns - _WINDOW + 1} to {turns}", late),
        row(f"{early_turns} of a new call, in between those", alongside),
    ]
    print_table(("Turns", "Commit to audio, median ms", "Slowest, ms", "CPU a turn, ms"), rows)
    print(
        f"Late turns take {median_ms(late) / median_ms(early):.2f} times as long as early ones, "
        f"and {median_ms(late) / median_ms(alongside):.2f} times the new call's (target 1.15). "
        f"History: {words:,} words. Models: {'real' if real_models else 'scripted'}.\n"
    )
