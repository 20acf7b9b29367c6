"""What happened in a call and when, and the figures that follow from it."""

import base64
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from antiphon.clients import OUTPUT_RATE, Event, Samples
from antiphon.clients.audio import from_pcm16, join
from antiphon.clients.events import CALLER_TRANSCRIPT


class CallLog:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.events: list[Event] = []
        self._clock = clock
        self._started = clock()
        self._audio: list[Samples] = []
        self._question_began_ms = 0
        self._sound_end_ms: int | None = None
        self._commit_ms: int | None = None

    def add(self, event: Event) -> None:
        """Logs it without its audio, and without the token that would let a reader take over."""
        entry = {"at_ms": self._now_ms(), **event}
        entry.pop("resume_token", None)
        if event["type"] == "response.audio.delta":
            self._audio.append(from_pcm16(base64.b64decode(entry.pop("delta"))))
            entry["samples"] = len(self._audio[-1])
        self.events.append(entry)

    def mark_speech_end(self, in_s: float) -> None:
        """The question starts to be sent now, and its last sound is that far into it."""
        self._question_began_ms = self._now_ms()
        self._sound_end_ms = self._question_began_ms + round(in_s * 1000)

    def mark_commit(self) -> None:
        self._commit_ms = self._now_ms()

    def audio(self) -> Samples:
        return join(self._audio)

    def summary(self) -> dict[str, Any]:
        deltas = self._of("response.audio.delta")
        gaps = [
            (later["at_ms"], later["at_ms"] - earlier["at_ms"])
            for earlier, later in pairwise(deltas)
            if earlier["response_id"] == later["response_id"]
        ]
        commit_ms = float("inf") if self._commit_ms is None else self._commit_ms
        speech_end_ms = self._speech_end_ms()
        paced = speech_end_ms is not None
        asked_ms = speech_end_ms if paced else self._commit_ms
        # The answer is the last reply: any before it were cut short by more of the question.
        answer = [delta for delta in deltas if delta["response_id"] == deltas[-1]["response_id"]]
        ended_ms = min((e["at_ms"] for e in self._of_last_turn_end()), default=commit_ms)
        return {
            "caller": [event["transcript"] for event in self._of(CALLER_TRANSCRIPT)],
            "assistant": [e["transcript"] for e in self._of("response.audio_transcript.done")],
            "reply_ms": answer[0]["at_ms"] - asked_ms if answer and asked_ms is not None else None,
            "reply_measured_from": "end_of_speech" if paced else "commit",
            "turn_ended_by": "server" if ended_ms < commit_ms else "client",
            "speech_end_ms": speech_end_ms,
            "commit_ms": self._commit_ms,
            "server_timing": [
                {"total_ms": event["total_ms"], **event["stages"]}
                for event in self._of("turn.timing")
            ],
            "audio_s": round(sum(delta["samples"] for delta in deltas) / OUTPUT_RATE, 3),
            "audio_deltas": len(deltas),
            "delta_gaps_ms": {
                "before_commit": _spread([gap for at_ms, gap in gaps if at_ms < commit_ms]),
                "after_commit": _spread([gap for at_ms, gap in gaps if at_ms >= commit_ms]),
            },
            "errors": [event["error"] for event in self._of("error")],
        }

    def _speech_end_ms(self) -> int | None:
        """A level cannot tell a last word from a knock after it, but the server's detector can."""
        stops = self._of("input_audio_buffer.speech_stopped")
        if self._sound_end_ms is None or not stops or "voice_end_ms" not in stops[-1]:
            return self._sound_end_ms
        return min(self._sound_end_ms, self._question_began_ms + int(stops[-1]["voice_end_ms"]))

    def _of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]

    def _of_last_turn_end(self) -> list[Event]:
        """A turn that the server has ended is confirmed again when the client commits it."""
        commits = self._of("input_audio_buffer.committed")
        return [event for event in commits if event["item_id"] == commits[-1]["item_id"]]

    def _now_ms(self) -> int:
        return round((self._clock() - self._started) * 1000)


def _spread(gaps: list[int]) -> dict[str, float | None]:
    median = statistics.median(gaps) if gaps else None
    return {"count": len(gaps), "median": median, "max": max(gaps, default=None)}
