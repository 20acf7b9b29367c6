"""A finished call. Times are seconds from its start, and audio is at 24 kHz."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from antiphon.clients.audio import Samples
from antiphon.clients.events import CALLER_TRANSCRIPT, Event


@dataclass(frozen=True)
class Utterance:
    """When the caller's sound began and ended."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class CallRecord:
    caller: Samples
    assistant: Samples
    utterances: list[Utterance]
    events: list[Event]
    """Each has `at_s`. Audio deltas have `duration_s` in place of their audio."""
    audible: dict[str, NDArray[np.float64]]
    """For each response, the start of every 10 ms frame of it that could be heard."""

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]

    @property
    def caller_text(self) -> str:
        latest = {event["item_id"]: event["transcript"] for event in self.of(CALLER_TRANSCRIPT)}
        return " ".join(latest.values()).strip()

    @property
    def assistant_text(self) -> str:
        return "".join(event["delta"] for event in self.of("response.audio_transcript.delta"))
