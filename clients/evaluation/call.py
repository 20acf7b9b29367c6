"""A caller made of recordings: an open microphone and a speaker, on one clock."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from antiphon.clients.audio import OUTPUT_RATE, Samples, audible_times
from antiphon.clients.duplex import DuplexClient
from antiphon.clients.evaluation.clips import Clip
from antiphon.clients.evaluation.record import CallRecord, Utterance
from antiphon.clients.events import Event
from antiphon.clients.server import DEFAULT_URL
from antiphon.clients.speaker import VirtualSpeaker

Agent = Callable[..., DuplexClient]
"""Makes the client for a call, from a URL and keyword arguments of `DuplexClient`."""

_ROOM_NOISE = 10 ** (-60 / 20)
_ECHO_DELAY = round(0.1 * OUTPUT_RATE)


@dataclass(frozen=True)
class Line:
    """Where to call, and what lies between the caller and the server."""

    url: str = DEFAULT_URL
    api_key: str | None = None
    chunk_ms: int = 200
    jitter_ms: int = 0
    echo_db: float | None = None
    patience_s: float = 15
    settings: Mapping[str, Any] = field(default_factory=dict)


class SimulatedCall:
    """Made by `place_call`. `client` is there for anything other than speaking."""

    def __init__(self, line: Line, agent: Agent = DuplexClient) -> None:
        self.line = line
        self.speaker = VirtualSpeaker()
        self.client = agent(
            line.url,
            api_key=line.api_key,
            input_rate=OUTPUT_RATE,
            speaker=self.speaker,
            reconnect_s=0,  # A dropped call is a finding, not something to paper over.
        )
        self.events: list[Event] = []
        self._utterances: list[Utterance] = []
        self._voice: list[tuple[int, Samples]] = []
        self._mute_at_s = math.inf

    def now(self) -> float:
        return self.speaker.now()

    def speak(self, clip: Clip, after_s: float = 0) -> Utterance:
        """Returns at once, with the times at which the clip's sound will start and end."""
        at_s = self.now() + after_s
        self._voice.append((round(at_s * OUTPUT_RATE), clip.samples))
        self._utterances.append(Utterance(at_s + clip.start_s, at_s + clip.end_s))
        return self._utterances[-1]

    def mute(self, at_s: float) -> None:
        """From then on, nothing at all is sent."""
        self._mute_at_s = at_s

    async def sleep_until(self, at_s: float) -> None:
        await asyncio.sleep(at_s - self.now())

    async def wait_for(self, condition: Callable[[], object], timeout_s: float) -> bool:
        deadline = self.now() + timeout_s
        while not condition() and self.now() < deadline:
            await asyncio.sleep(0.025)
        return bool(condition())

    def seen(self, kind: str, since_s: float = 0) -> list[Event]:
        return [e for e in self.events if e["type"] == kind and e["at_s"] >= since_s]

    @property
    def has_open_response(self) -> bool:
        return len(self.seen("response.created")) > len(self.seen("response.done"))

    def record(self) -> CallRecord:
        assistant = self.speaker.recording()
        replies = [event["response"]["id"] for event in self.seen("response.created")]
        return CallRecord(
            caller=self._voice_between(0, len(assistant)),
            assistant=assistant,
            utterances=list(self._utterances),
            events=list(self.events),
            audible={
                reply: audible_times(self.speaker.recording(reply), OUTPUT_RATE)
                for reply in replies
            },
        )

    async def _listen(self, events: AsyncIterator[Event]) -> None:
        async for event in events:
            entry = {**event, "at_s": self.now()}
            if event["type"] == "response.audio.delta":
                pcm_bytes = len(entry.pop("delta").rstrip("=")) * 3 // 4
                entry["duration_s"] = pcm_bytes / 2 / OUTPUT_RATE
            self.events.append(entry)

    async def _microphone(self) -> AsyncIterator[Samples]:
        size = OUTPUT_RATE * self.line.chunk_ms // 1000
        room = np.random.default_rng(0)
        for start in count(round(self.now() * OUTPUT_RATE), size):
            late_s = random.uniform(0, self.line.jitter_ms / 1000)
            await self.sleep_until((start + size) / OUTPUT_RATE + late_s)
            if start / OUTPUT_RATE >= self._mute_at_s:
                return
            chunk = self._voice_between(start, start + size)
            chunk += room.normal(0, _ROOM_NOISE, size)
            if self.line.echo_db is not None:
                echo = self.speaker.recording() * np.float32(10 ** (self.line.echo_db / 20))
                _mix(chunk, echo, _ECHO_DELAY - start)
            yield chunk

    def _voice_between(self, start: int, end: int) -> Samples:
        track = np.zeros(end - start, np.float32)
        for position, samples in self._voice:
            _mix(track, samples, position - start)
        return track


@asynccontextmanager
async def place_call(line: Line, agent: Agent = DuplexClient) -> AsyncIterator[SimulatedCall]:
    """Raises `ClientError` if the call cannot be placed, or breaks."""
    call = SimulatedCall(line, agent)
    events = call.client.events()
    async with call.client:
        if line.settings:
            await call.client.update(**line.settings)
        try:
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(call._listen(events))
                transmitting = tasks.create_task(call.client.stream(call._microphone()))
                yield call
                listening.cancel()
                transmitting.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


def _mix(track: Samples, samples: Samples, at: int) -> None:
    """Adds whatever part of `samples`, placed at `at`, falls within the track."""
    first, last = max(at, 0), min(at + len(samples), len(track))
    if first < last:
        track[first:last] += samples[first - at : last - at]
