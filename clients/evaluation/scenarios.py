"""What the caller does in each kind of call, and how many such calls are run together."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from antiphon.clients.errors import ClientError
from antiphon.clients.evaluation import measures
from antiphon.clients.evaluation.call import Line, SimulatedCall, place_call
from antiphon.clients.evaluation.clips import Clip
from antiphon.clients.evaluation.measures import Measures
from antiphon.clients.evaluation.record import CallRecord, Utterance
from antiphon.clients.events import declined_because

# Spoken verbatim, so that every overlap meets the same reply whichever model is served.
MONOLOGUE = (
    "The river begins as a trickle of melted snow high in the mountains and gathers a hundred "
    "little streams on its long way down through the forest, where it turns the wheels of old "
    "mills and runs under narrow stone bridges before it widens among the farms and orchards of "
    "the valley, carrying barges full of grain and timber past villages and market towns, until "
    "at last it slows among the reeds and sandbanks of the coast and slips quietly into the sea."
)

_HESITATION_S = 1.0
_LONGEST_REPLY_S = 20
_AFTERMATH_S = 3
_STAGGER_S = 4


@dataclass(frozen=True)
class Scenario:
    clips: str
    script: Callable[[SimulatedCall, Clip], Awaitable[None]]
    measure: Callable[[CallRecord], Measures]


@dataclass(frozen=True)
class Trial:
    """One call. If it broke, it has an `error` and no measures."""

    clip: str
    measures: Measures = field(default_factory=dict)
    caller: str = ""
    assistant: str = ""
    error: str | None = None


async def ask(call: SimulatedCall, clip: Clip) -> None:
    await _hear_out(call, call.speak(clip, _after(call, 0.5)))


async def ask_with_a_pause(call: SimulatedCall, clip: Clip) -> None:
    await ask(call, clip.hesitating(_HESITATION_S))


async def ask_and_mute(call: SimulatedCall, clip: Clip) -> None:
    request = call.speak(clip, _after(call, 0.5))
    call.mute(request.end_s)
    await _hear_out(call, request)


async def talk_over(call: SimulatedCall, clip: Clip) -> None:
    reply = await call.client.say(MONOLOGUE)
    await call.wait_for(lambda: call.seen("response.audio.delta"), call.line.patience_s)
    if not len(reply.samples):
        raise ClientError(f"there was no reply to talk over: {reply.error or 'no audio came'}")
    # An echo canceller needs a few seconds of the reply to learn the room from.
    sound = call.speak(clip, _after(call, 1.5 if call.line.echo_db is None else 4))
    await call.sleep_until(sound.end_s + _AFTERMATH_S)


async def make_a_noise(call: SimulatedCall, clip: Clip) -> None:
    await call.sleep_until(call.speak(clip, _after(call, 0.5)).end_s + _AFTERMATH_S)


SCENARIOS = {
    "turns": Scenario("requests", ask, measures.measure_turn),
    "pauses": Scenario("requests", ask_with_a_pause, measures.measure_turn),
    "mute": Scenario("requests", ask_and_mute, measures.measure_turn),
    "bargein": Scenario("interruptions", talk_over, measures.measure_interruption),
    "backchannel": Scenario("backchannels", talk_over, measures.measure_tolerance),
    "distraction": Scenario("noises", talk_over, measures.measure_tolerance),
    "noise": Scenario("noises", make_a_noise, measures.measure_phantom),
}


async def run_scenario(
    name: str,
    line: Line,
    clips: Sequence[Clip],
    *,
    callers: int = 1,
    on_call: Callable[[Trial, CallRecord | None], None] = lambda *_: None,
) -> list[Trial]:
    """One call for each clip, `callers` at a time. Clips repeat if there are fewer than callers."""
    if not clips:
        return []
    waiting = (clips[index % len(clips)] for index in range(max(len(clips), callers)))
    trials = []

    async def caller(index: int) -> None:
        # People do not all finish their sentences in the same instant.
        await asyncio.sleep(index / callers * _STAGGER_S)
        for clip in waiting:
            trial, record = await _run_trial(SCENARIOS[name], line, clip)
            trials.append(trial)
            on_call(trial, record)

    async with asyncio.TaskGroup() as tasks:
        for index in range(callers):
            tasks.create_task(caller(index))
    return trials


async def _run_trial(scenario: Scenario, line: Line, clip: Clip) -> tuple[Trial, CallRecord | None]:
    try:
        async with place_call(line) as call:
            await scenario.script(call, clip)
            record = call.record()
    except ClientError as error:
        return Trial(clip.name, error=str(error)), None
    verdict = scenario.measure(record)
    return Trial(clip.name, verdict, record.caller_text, record.assistant_text), record


async def _hear_out(call: SimulatedCall, request: Utterance) -> None:
    def since(kind: str) -> bool:
        return bool(call.seen(kind, request.end_s))

    def declined() -> bool:
        return any(map(declined_because, call.seen("response.listen", request.end_s)))

    def finished() -> bool:
        return not (call.has_open_response or call.speaker.playing)

    await call.sleep_until(request.end_s)
    await call.wait_for(lambda: since("response.audio.delta") or declined(), call.line.patience_s)
    if since("response.audio.delta"):
        await call.wait_for(finished, _LONGEST_REPLY_S)


def _after(call: SimulatedCall, seconds: float) -> float:
    """Where in a chunk a sound falls changes the timing, so each call picks a place at random."""
    return seconds + random.uniform(0, call.line.chunk_ms / 1000)
